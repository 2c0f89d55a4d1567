"""The callbacks that an application supplies: tools, hooks, observers, and who answers approvals and questions."""

import contextvars
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Generic, NamedTuple, ParamSpec, Protocol, TypedDict, TypeVar, Unpack, overload

from . import _schema
from ._connection import LOG, Request
from ._errors import ToolError
from ._invoke import invoke
from ._middleware import METHODS, Middleware, steps_of, take_step
from ._options import in_seconds
from ._script import Script, ScriptedModel
from .types import Activation, Answer, Approval, ApprovalRequest, Event, HostTool, QuestionRequest

P = ParamSpec("P")
R = TypeVar("R")
SESSION = 0


class ToolOptions(TypedDict, total=False):
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema, in place of the one from the type hints. The function then gets the arguments as JSON."""
    needs_confirmation: bool
    ordered: bool
    idempotent: bool
    timeout: float | timedelta


class Tool(Generic[P, R]):
    """A function that a model can call. Calling it yourself calls the function, with no permission check."""

    def __init__(self, function: Callable[P, R], **options: Unpack[ToolOptions]) -> None:
        if unknown := options.keys() - ToolOptions.__annotations__:
            raise TypeError(f"a tool has no option named '{unknown.pop()}'")
        shape = _schema.Shape(options["parameters"]) if "parameters" in options else _schema.of_function(function)
        self.function, self._load = function, shape.load
        self.spec: HostTool = {
            "name": options.get("name") or function.__name__,
            "description": options.get("description") or inspect.getdoc(function) or "",
            "parameters": shape.schema,
            "needsConfirmation": options.get("needs_confirmation", False),
            "ordered": options.get("ordered", False),
            "idempotent": options.get("idempotent", False),
            "timeout": in_seconds(options.get("timeout")),
            "givesOutput": True,
        }
        if "parameters" not in options:
            # A JSON Schema cannot say all that Pydantic does, so Pydantic decides on its own parts.
            outline = _schema.of_function(function, is_outline=True).schema
            if outline != shape.schema:
                self.spec["outline"] = outline

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def _as_json(self) -> HostTool:
        return self.spec


class Output(NamedTuple):
    """A tool's result with pictures. Each is the bytes of a PNG, JPEG, GIF or WebP file."""

    content: Any = ""
    images: Sequence[bytes] = ()


class ToolContext(NamedTuple):
    """Who and what a tool is called for."""

    caller: str | None
    run_id: str
    call: str
    idempotency_key: str
    """Names this call among all runs, and stays the same if it is made again."""
    metadata: dict[str, Any]


CURRENT_CALL: contextvars.ContextVar[ToolContext] = contextvars.ContextVar("rolecast_call")


def tool_context() -> ToolContext:
    """The context of the call that is running. Outside a tool, it raises `LookupError`."""
    return CURRENT_CALL.get()


class Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Tool[P, R]: ...


@overload
def tool(function: Callable[P, R], /, **options: Unpack[ToolOptions]) -> Tool[P, R]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Decorator: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Makes a function a tool. Its name, docstring and type hints tell the model how to call it."""
    return Tool(function, **options) if function else lambda function: Tool(function, **options)


class Equipment(NamedTuple):
    """What a hook gives one frame: tools, and secrets to blank out of all that the run's tools return."""

    tools: Sequence[Tool[..., Any]] = ()
    conceal: Sequence[str] = ()


OnActivate = Callable[[Activation], Equipment | Awaitable[Equipment]]
Approver = Callable[[ApprovalRequest], Approval | Answer | Awaitable[Approval | Answer]]
Observer = Callable[[Event], object]
OnQuestion = Callable[[QuestionRequest], str | None | Awaitable[str | None]]


class Hook(NamedTuple):
    """A hook that the skills at these paths may use, besides the inline ones."""

    on_activate: OnActivate
    skills: Sequence[str | os.PathLike[str]] = ()


class Host:
    def __init__(
        self,
        tools: Iterable[Tool[..., Any]],
        hooks: Mapping[str, Hook | OnActivate],
        approve: Approver | None,
        on_question: OnQuestion | None,
        middleware: Iterable[Middleware],
        observers: Iterable[Observer],
        script: Script | None,
    ) -> None:
        self._tools: dict[int, dict[str, Tool[..., Any]]] = {SESSION: {}}
        self._hooks = {name: hook if isinstance(hook, Hook) else Hook(hook) for name, hook in hooks.items()}
        self._approve = approve
        self._on_question = on_question
        self._middleware = list(middleware)
        self._observers = list(observers)
        if any(map(inspect.iscoroutinefunction, self._observers)):
            raise TypeError("an observer must be a plain function: let it start a task for slow work")
        self._model = None if script is None else ScriptedModel(script)
        self.offer = {
            "tools": shelve(tools, self._tools[SESSION]),
            "hooks": [{"name": name, "skills": hook.skills} for name, hook in self._hooks.items()],
            "approver": approve is not None,
            "onQuestion": on_question is not None,
            "middleware": [steps_of(one) for one in self._middleware],
            "observer": bool(self._observers),
            "scripted": script is not None,
        }

    async def answer(self, method: str, params: Any, request: Request) -> Any:
        if method == "tool":
            return await call_tool(self._find_tool(params, request), params)
        if method == "checkArguments":
            await invoke(checked, self._find_tool(params, request)._load, params["arguments"])
            return None
        if method in METHODS:
            return await take_step(self._middleware[params["middleware"]], method, params)
        if method == "model" and self._model:
            return await self._model.reply(params)
        if method == "checkOutput" and request.load_output:
            await invoke(checked, request.load_output, params["output"])
            return None
        if method == "activate":
            return await self._activate(params)
        if method == "approve" and self._approve:
            return await invoke(self._approve, params)
        if method == "ask" and self._on_question:
            return await invoke(self._on_question, params)
        raise LookupError(f"this client has no method named '{method}'")

    def release(self, activation: int) -> None:
        self._tools.pop(activation, None)

    def observe(self, event: Event) -> None:
        for observer in self._observers:
            try:
                observer(event)
            except Exception:
                LOG.exception("an observer failed")

    def _find_tool(self, params: Any, request: Request) -> Tool[..., Any]:
        if "delegate" in params:
            delegates = (one for one in request.options["delegates"] if not isinstance(one, str))
            tools = {one["name"]: one.get("tools") for one in delegates}[params["delegate"]]
        elif "ofRun" in params:
            tools = request.options["tools"]
        else:
            return self._tools[params["activation"]][params["name"]]
        found: Tool[..., Any] = {one.spec["name"]: one for one in tools}[params["name"]]
        return found

    async def _activate(self, activation: Activation) -> dict[str, object]:
        # The shelf is made first, so that a release during the hook leaves nothing behind.
        shelf = self._tools[activation["activation"]] = {}
        equipment = await invoke(self._hooks[activation["hook"]].on_activate, activation)
        if not isinstance(equipment, Equipment) or isinstance(equipment.conceal, str):
            raise TypeError("a hook must return Equipment(tools=[...], conceal=[...])")
        return {"tools": shelve(equipment.tools, shelf), "conceal": equipment.conceal}


async def call_tool(called: Tool[..., Any], params: Any) -> dict[str, Any]:
    context = ToolContext(
        params["caller"], params["runId"], params["call"], params["idempotencyKey"], params["metadata"]
    )
    CURRENT_CALL.set(context)
    result = await invoke(called.function, **checked(called._load, params["arguments"]))
    if isinstance(result, Output):
        return {"content": result.content, "images": [{"data": image} for image in result.images]}
    return {"content": result}


def checked(load: Callable[[Any], Any], value: Any) -> Any:
    """A validator's complaint is meant for the model, which can then repair its value."""
    try:
        return load(value)
    except ValueError as error:
        raise ToolError(str(error)) from error


def shelve(tools: Iterable[Tool[..., Any]], shelf: dict[str, Tool[..., Any]]) -> list[HostTool]:
    specs = []
    for one in tools:
        if not isinstance(one, Tool):
            raise TypeError(f"{one!r} is not a tool: decorate it with @rolecast.tool")
        shelf.setdefault(one.spec["name"], one)
        specs.append(one.spec)
    return specs
