"""Type hints as JSON Schemas, and JSON as values of those types.

The server checks a value against its schema. Loading it may find more, and then raises `ValueError`.
"""

import dataclasses
import datetime
import decimal
import enum
import inspect
import uuid
from collections import abc
from collections.abc import Callable, Container
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    NotRequired,
    Required,
    Union,
    get_args,
    get_origin,
    get_type_hints,
    is_typeddict,
)

from . import _pydantic

Schema = dict[str, Any]
SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", NoneType: "null"}


class Shape(NamedTuple):
    schema: Schema
    load: Callable[[Any], Any] = lambda value: value
    checks_all: bool = False
    """Set if `load` needs no check by the server first."""


def load_decimal(value: str | float) -> decimal.Decimal:
    try:
        # By way of its text, 19.99 stays 19.99.
        number = decimal.Decimal(str(value))
    except decimal.InvalidOperation:
        number = None
    if number is None or not number.is_finite():
        raise ValueError(f"{value!r} is not a decimal number")
    return number


STANDARD_TYPES = {
    datetime.date: Shape({"type": "string", "format": "date"}, datetime.date.fromisoformat),
    datetime.datetime: Shape({"type": "string", "format": "date-time"}, datetime.datetime.fromisoformat),
    datetime.time: Shape({"type": "string", "format": "time"}, datetime.time.fromisoformat),
    decimal.Decimal: Shape({"anyOf": [{"type": "number"}, {"type": "string"}]}, load_decimal),
    uuid.UUID: Shape({"type": "string", "format": "uuid"}, uuid.UUID),
}


class Shapes:
    """Works out the shapes of one schema. A class that holds itself goes under `$defs`."""

    def __init__(self, is_outline: bool = False) -> None:
        # An outline leaves out what Pydantic checks.
        self._is_outline = is_outline
        self._definitions: Schema = {}
        self._classes: dict[type, Shape | None] = {}
        self._recursive: set[type] = set()

    def whole(self, shape: Shape) -> Shape:
        return shape._replace(schema={**shape.schema, "$defs": self._definitions}) if self._definitions else shape

    def of(self, hint: Any) -> Shape:
        origin, args = get_origin(hint) or hint, get_args(hint)
        if hint is Any or hint is object:
            return Shape({})
        if origin in (Annotated, Required, NotRequired):
            shape = self._pydantic(hint) if _pydantic.is_pydantics(hint) else self.of(args[0])
            notes = " ".join(note for note in args[1:] if isinstance(note, str))
            return shape._replace(schema=shape.schema | {"description": notes}) if notes else shape
        if _pydantic.is_pydantics(hint):
            return self._pydantic(hint)
        if hasattr(hint, "__supertype__"):
            return self.of(hint.__supertype__)
        if origin in STANDARD_TYPES:
            return STANDARD_TYPES[origin]
        if origin in SCALARS:
            # To JSON Schema, 1.0 is an integer.
            return Shape({"type": SCALARS[origin]}, origin) if origin is int else Shape({"type": SCALARS[origin]})
        if origin is Literal:
            return Shape({"enum": list(args)})
        if origin in (Union, UnionType):
            return self._union(hint, args)
        if origin in (list, abc.Sequence):
            item = self.of(args[0] if args else Any)
            return Shape({"type": "array", "items": item.schema}, lambda items: list(map(item.load, items)))
        if origin in (dict, abc.Mapping) and (not args or args[0] is str):
            item = self.of(args[1] if args else Any)
            schema = {"type": "object", "additionalProperties": item.schema}
            return Shape(schema, lambda items: {key: item.load(value) for key, value in items.items()})
        if isinstance(hint, type) and issubclass(hint, enum.Enum):
            return Shape({"enum": [member.value for member in hint]}, hint)
        if isinstance(hint, type) and (dataclasses.is_dataclass(hint) or is_typeddict(hint)):
            return self._class(hint)
        raise TypeError(f"{hint!r} has no JSON Schema: use JSON's types, an Enum, a dataclass or a TypedDict")

    def of_parameters(self, function: Callable[..., Any], hints: dict[str, Any]) -> Shape:
        parameters = inspect.signature(function).parameters.values()
        if odd := [p.name for p in parameters if p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]:
            raise TypeError(f"a model passes arguments by name, so it cannot fill '{odd[0]}'")
        hints = {p.name: hints.get(p.name, Any) for p in parameters}
        fields = {p.name: p.default for p in parameters if _pydantic.is_field(p.default)}
        hints |= {name: Annotated[hints[name], field] for name, field in fields.items()}
        optional = {name: field for name, field in fields.items() if not field.is_required()}
        required = [p.name for p in parameters if p.default is p.empty or p.name in fields.keys() - optional.keys()]
        shape = self._object(hints, required)
        if not optional:
            return shape

        def load(values: dict[str, Any]) -> Any:
            # Left out, such a parameter would get the `Field` itself.
            missing = optional.keys() - values.keys()
            return shape.load(values) | {
                name: optional[name].get_default(call_default_factory=True) for name in missing
            }

        return Shape(shape.schema, load)

    def _pydantic(self, hint: Any) -> Shape:
        if self._is_outline:
            return Shape({})
        schema, load = _pydantic.adapt(hint)
        self._definitions |= schema.pop("$defs", {})
        return Shape(schema, load, checks_all=True)

    def _object(self, hints: dict[str, Any], required: Container[str]) -> Shape:
        fields = {name: self.of(hint) for name, hint in hints.items()}
        schema = {
            "type": "object",
            "properties": {name: field.schema for name, field in fields.items()},
            "required": [name for name in fields if name in required],
            "additionalProperties": False,
        }

        def load(name: str, value: Any) -> Any:
            try:
                return fields[name].load(value)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from error

        return Shape(schema, lambda values: {name: load(name, value) for name, value in values.items()})

    def _union(self, hint: Any, args: tuple[Any, ...]) -> Shape:
        shapes = [self.of(arg) for arg in args]
        schema = {"anyOf": [shape.schema for shape in shapes]}
        others = [shape for arg, shape in zip(args, shapes, strict=True) if arg is not NoneType]
        if len(others) == 1:
            return Shape(schema, lambda value: None if value is None else others[0].load(value))
        if not all(map(is_plain, args)):
            raise TypeError(f"JSON cannot tell the classes in {hint!r} apart: use a Pydantic model")
        return Shape(schema)

    def _class(self, cls: Any) -> Shape:
        name = f"{cls.__name__}{list(self._classes | {cls: None}).index(cls)}"
        if cls in self._classes:
            self._recursive.update([cls] if self._classes[cls] is None else [])
            later = Shape({"$ref": f"#/$defs/{name}"}, lambda value: self._class(cls).load(value))
            return self._classes[cls] or later
        self._classes[cls] = None
        hints = get_type_hints(cls, localns={cls.__name__: cls}, include_extras=True)
        if is_typeddict(cls):
            # `__required_keys__` misses the marks of hints that are written as strings.
            marks = {key: get_origin(hint) for key, hint in hints.items()}
            unmarked = {key for key in cls.__required_keys__ if marks[key] is not NotRequired}
            fields = self._object(hints, unmarked | {key for key in marks if marks[key] is Required})
        else:
            fields = self.of_parameters(cls, hints)
        shape = self._classes[cls] = Shape(fields.schema, lambda values: cls(**fields.load(values)))
        if cls in self._recursive:
            self._definitions[name] = shape.schema
        return shape


def is_plain(hint: Any) -> bool:
    """Whether JSON's own form of a value already has this type."""
    if get_origin(hint) is Literal:
        return True
    return all(map(is_plain, get_args(hint))) and (
        not isinstance(hint, type) or hint in (*SCALARS, list, dict, object, Any) or is_typeddict(hint)
    )


def of_type(hint: Any) -> Shape:
    shapes = Shapes()
    return shapes.whole(shapes.of(hint))


def of_function(function: Callable[..., Any], is_outline: bool = False) -> Shape:
    shapes = Shapes(is_outline)
    return shapes.whole(shapes.of_parameters(function, get_type_hints(function, include_extras=True)))
