"""Checking settings from TOML against their declared types, with errors in plain words."""

import json
from typing import Annotated, TypeAlias, TypeVar, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError

from unmurk.errors import UsageError

Value = TypeVar("Value")

Count: TypeAlias = Annotated[int, Field(ge=0)]
PositiveCount: TypeAlias = Annotated[int, Field(gt=0)]
Amount: TypeAlias = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive: TypeAlias = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]

# By the types of pydantic's errors, whose context fills the braces.
_DEMANDS = {
    "bool_type": "must be true or false",
    "dataclass_type": "must be a table",
    "dict_type": "must be a table",
    "finite_number": "must be finite",
    "float_type": "must be a number",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "cannot be negative",
    "int_type": "must be a whole number",
    "less_than": "must be below {lt:g}",
    "less_than_equal": "must be at most {le:g}",
    "list_type": "must be a list",
    "literal_error": "must be one of {expected}",
    "multiple_of": "must be a multiple of {multiple_of}",
    "string_type": "must be text",
    "tuple_type": "must be a list",
}


def checked(kind: type[Value], table: object) -> Value:
    """The dataclass `kind`, made from `table`."""
    try:
        # Strict about JSON, pydantic still takes a list for a tuple and a table for a dataclass.
        text = json.dumps(table, default=str)
        return TypeAdapter(kind).validate_json(text, strict=True, extra="forbid")
    except ValidationError as error:
        problem = error.errors()[0]
    if problem["type"] == "value_error":  # Raised by the dataclass itself.
        raise problem["ctx"]["error"]
    *within, name = (part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "unexpected_keyword_argument":
        known = "" if within else f"; there are: {', '.join(get_type_hints(kind))}"
        raise UsageError(f"no setting '{name}'{known}")
    if problem["type"] == "missing":
        raise UsageError(f"'{name}' is missing")
    demand = _DEMANDS.get(problem["type"], "is wrong").format(**problem.get("ctx", {}))
    raise UsageError(f"{name} {demand}; it is {problem['input']!r}")
