"""Hands the hints that are Pydantic's to Pydantic. Nothing here imports it for an application that does not use it."""

import json
import sys
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin


def is_field(default: Any) -> bool:
    """Whether a parameter's default is a `Field(...)`."""
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(default, fields.FieldInfo)


def is_pydantics(hint: Any) -> bool:
    """Whether it is one of Pydantic's types, has one of its constraints or validators, or is a union of such."""
    if get_origin(hint) is Annotated:
        return any(map(is_constraint, get_args(hint)[1:]))
    if get_origin(hint) in (Union, UnionType):
        return any(map(is_pydantics, get_args(hint)))
    return hasattr(hint, "__get_pydantic_core_schema__") or hasattr(hint, "__pydantic_validator__")


def is_constraint(note: Any) -> bool:
    is_from_package = type(note).__module__.startswith(("pydantic", "annotated_types"))
    return is_from_package or hasattr(note, "__get_pydantic_core_schema__")


def adapt(hint: Any) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """The hint's JSON Schema, and the function that checks and converts a value."""
    import pydantic

    adapter = pydantic.TypeAdapter(hint)

    def load(value: Any) -> Any:
        try:
            # As JSON, a text is a date even to a strict model.
            return adapter.validate_json(json.dumps(value))
        except pydantic.ValidationError as error:
            raise ValueError("; ".join(map(describe, error.errors()))) from error

    return adapter.json_schema(), load


def describe(error: Any) -> str:
    place = ".".join(map(str, error["loc"]))
    return f"{place}: {error['msg']}" if place else str(error["msg"])
