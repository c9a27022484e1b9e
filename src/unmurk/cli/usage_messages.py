"""The message for a command line that cannot be parsed, in plain words."""

import typer

_KINDS = {int: "a whole number", float: "a number"}


def usage_message(error: typer.TyperException) -> str:
    """What is wrong, on one line. For a refused value: what its option takes, and what it got."""
    # Typer checks values with pydantic, and passes on its wording.
    findings = getattr(error.__cause__, "errors", None)
    if not (isinstance(error, typer.BadParameter) and error.param and callable(findings)):
        return " ".join(error.format_message().split())
    parameter, given = error.param, findings()[0]["input"]
    described = parameter.type_descriptor
    limits = described.parameter_info
    name = max(parameter.opts, key=len)
    if described.choices:
        wanted = f"one of {', '.join(map(str, described.choices))}"
    elif wanted := _KINDS.get(described.item_type, ""):
        if limits.min is not None and limits.max is not None:
            wanted += f" from {limits.min} to {limits.max}"
        elif limits.min is not None or limits.max is not None:
            wanted += f" of {limits.min} or more" if limits.max is None else f" up to {limits.max}"
    elif described.is_path:
        return f"{given}: cannot be used for {name}: it is missing, or may not be read"
    else:
        return f"{name} cannot be '{given}'"
    return f"{name} must be {wanted}, not '{given}'"
