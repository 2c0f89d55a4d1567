"""A model that follows a script, for unit tests with no key and no network."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ._errors import ToolError
from ._invoke import invoke
from .types import ModelReply, ModelRequest

Reply = str | ModelReply
Script = Iterable[Reply] | Callable[[ModelRequest], Reply | Awaitable[Reply]]


def tool_call(name: str, /, **arguments: Any) -> ModelReply:
    """A scripted reply that calls one tool."""
    return {"calls": [{"name": name, "arguments": arguments}]}


class ScriptedModel:
    def __init__(self, script: Script) -> None:
        if isinstance(script, str | dict):
            raise TypeError("a script is a list of replies, or a function that gives one")
        self._script = script if callable(script) else iter(script)

    async def reply(self, request: ModelRequest) -> ModelReply:
        reply = await invoke(self._script, request) if callable(self._script) else next(self._script, None)
        if reply is None:
            raise ToolError("it has no reply left: add one to its script")
        return {"content": reply} if isinstance(reply, str) else reply
