"""An application's own code around every model call and tool call."""

import copy
from collections.abc import Awaitable
from typing import Any, TypeAlias, TypeVar

from ._invoke import invoke
from .types import (
    AnswerChange,
    AnswerStep,
    ContextChange,
    ModelStep,
    ReplyChange,
    ReplyStep,
    ResultChange,
    ResultStep,
    TaskStep,
    ToolChange,
    ToolStep,
)

T = TypeVar("T")
Change: TypeAlias = T | None | Awaitable[T | None]

METHODS = {
    "beforeTask": "before_task",
    "beforeAnswer": "before_answer",
    "beforeModel": "before_model",
    "afterModel": "after_model",
    "beforeTool": "before_tool",
    "afterTool": "after_tool",
}
# The keys of a step that a change can replace.
CHANGEABLE = {
    "afterModel": ["content", "calls"],
    "beforeTool": ["arguments"],
    "afterTool": ["status", "content", "images"],
}


class Middleware:
    """Override the methods that you need, as plain or `async` functions.

    Each returns what it changes, or None. An exception refuses the step, and the reason is a `ToolError`'s text.
    """

    def before_task(self, step: TaskStep) -> Change[ContextChange]:
        """Called when a frame gets a task, such as a run's prompt."""
        return None

    def before_answer(self, step: AnswerStep) -> Change[AnswerChange]:
        """Called when a frame is about to end with an answer. It can send the model back to work."""
        return None

    def before_model(self, step: ModelStep) -> Change[ContextChange]:
        """Called before each request to a model."""
        return None

    def after_model(self, step: ReplyStep) -> Change[ReplyChange]:
        """Called with each reply, after its text has streamed."""
        return None

    def before_tool(self, step: ToolStep) -> Change[ToolChange]:
        """Called before each tool call. The schema and the permission check come afterwards."""
        return None

    def after_tool(self, step: ResultStep) -> Change[ResultChange]:
        """Called with each call's result. An exception withholds the result, but does not undo the call."""
        return None


def steps_of(middleware: Middleware) -> list[str]:
    """The steps that it overrides. A misspelled one would guard nothing, so it is an error."""
    if not isinstance(middleware, Middleware):
        raise TypeError(f"{middleware!r} is not an instance of a subclass of rolecast.Middleware")
    known = METHODS.values()
    for name in dir(middleware):
        if name.startswith(("before", "after")) and name not in known and callable(getattr(middleware, name)):
            raise TypeError(f"middleware has no step named '{name}': the steps are {', '.join(known)}")

    def is_overridden(name: str) -> bool:
        return getattr(getattr(middleware, name), "__func__", None) is not getattr(Middleware, name)

    return [step for step, name in METHODS.items() if is_overridden(name)]


async def take_step(middleware: Middleware, method: str, step: dict[str, Any]) -> dict[str, Any]:
    """Gives the change. One that was made to the step itself counts too."""
    before = {key: copy.deepcopy(step[key]) for key in CHANGEABLE.get(method, ())}
    change = await invoke(getattr(middleware, METHODS[method]), step)
    if change is not None and not isinstance(change, dict):
        raise TypeError(f"{METHODS[method]} must return a dict of changes, or None")
    return {key: step[key] for key in before if step[key] != before[key]} | (change or {})
