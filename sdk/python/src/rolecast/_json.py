"""Python's values as JSON."""

import base64
import dataclasses
import datetime
import decimal
import enum
import json
import os
import sys
import uuid
from collections import abc
from typing import Any


def dump(value: Any) -> Any:
    """One step towards JSON, for a value that the `json` module does not know."""
    if hasattr(value, "_as_json"):
        return value._as_json()
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, decimal.Decimal | uuid.UUID):
        return str(value)
    if isinstance(value, datetime.timedelta):
        return f"{'-' if value.days < 0 else ''}PT{abs(value).total_seconds():f}S"
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, bytes | bytearray):
        return base64.b64encode(value).decode()
    if isinstance(value, abc.Mapping):
        return dict(value)
    if isinstance(value, abc.Collection):
        return list(value)
    if type(value).__module__.startswith("pydantic"):
        return sys.modules["pydantic"].TypeAdapter(type(value)).dump_python(value, mode="json")
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def plain(value: Any) -> Any:
    """The whole value in JSON's own types, keys included."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return plain(dump(value))


ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False, default=dump)


def encode(value: Any) -> str:
    try:
        return ENCODER.encode(value)
    except TypeError:
        # The encoder asks `dump` about values only, and not about keys such as dates.
        return ENCODER.encode(plain(value))
