"""Keyword arguments as the protocol's options."""

import difflib
from collections.abc import Mapping
from datetime import timedelta

from ._errors import InvalidError


def on_the_wire(options: Mapping[str, object], known: type) -> dict[str, object]:
    """Names are checked here, since the server would suggest one in its own spelling. `known` is a `TypedDict`."""
    for name in options.keys() - known.__annotations__.keys():
        hint = "".join(f" Did you mean '{near}'?" for near in difflib.get_close_matches(name, known.__annotations__, 1))
        raise InvalidError(f"there is no option named '{name}'.{hint}")
    return {camel_case(name): in_seconds(v) if isinstance(v, timedelta) else v for name, v in options.items()}


def in_seconds(time: float | timedelta | None) -> float | None:
    return time.total_seconds() if isinstance(time, timedelta) else time


def camel_case(name: str) -> str:
    return name[0] + name.title().replace("_", "")[1:]
