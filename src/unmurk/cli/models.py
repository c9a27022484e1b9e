"""`unmurk models`."""

import json
from typing import Annotated, Any

import typer

from unmurk.models.catalog import BUILT_IN, BuiltIn
from unmurk.models.metadata import read_info


def command(
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
) -> None:
    """List the built-in models, with their size, training data and terms.

    \b
    Examples:
      unmurk models
      unmurk models --json
    """
    for model in BUILT_IN.values():
        facts = _facts(model)
        if as_json:
            print(json.dumps(facts))
            continue
        size = "no weights" if model.classical else "downloaded on first use"
        if facts["bytes"]:
            size = f"{facts['parameters']:,} parameters, {facts['bytes'] / 1000:,.0f} kB"
        print(f"{model.name} ({model.task}): {model.summary}")
        print(f"  size:           {size}")
        print(f"  training data:  {model.training_data}")
        print(f"  terms:          {model.terms}\n")


def _facts(model: BuiltIn) -> dict[str, Any]:
    info = read_info(model.path) if model.path.is_file() else None
    return {
        "name": model.name,
        "task": model.task,
        "summary": model.summary,
        "parameters": info.parameters if info else 0 if model.classical else None,
        "bytes": model.path.stat().st_size if info else None,
        "training_data": model.training_data,
        "terms": model.terms,
    }
