"""The session for asyncio."""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextvars import Context, copy_context
from dataclasses import dataclass
from typing import Any, Generic, Self, TypeVar, Unpack, cast

from . import _schema
from ._connection import LOG, Connection, Request, find_binary
from ._errors import ClosedError, InvalidError, RunError, run_error
from ._host import Approver, Hook, Host, Observer, OnActivate, OnQuestion, Tool
from ._json import dump, encode
from ._middleware import Middleware
from ._options import on_the_wire
from ._script import Script
from ._traces import traceparent
from .types import (
    Attachment,
    Caller,
    Changes,
    Declared,
    Event,
    EventType,
    FollowOptions,
    Hit,
    ResumeOptions,
    RunOptions,
    RunResult,
    RunSummary,
    Settings,
    SkillDefinition,
    Undone,
    Usage,
)

T = TypeVar("T")
PROTOCOL = 1
WINDOW = 256
OPTIONS_OF: dict[str, type] = {"resume": ResumeOptions, "follow": FollowOptions}
CHAT_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache",
    "x-vercel-ai-ui-message-stream": "v1",
    "x-accel-buffering": "no",
}


@dataclass(frozen=True)
class Typed(Generic[T]):
    """An answer of a type, with the run that gave it."""

    output: T
    run_id: str
    usage: Usage
    result: RunResult


def attachment(name: str, data: bytes) -> Attachment:
    """A picture, a PDF or a text, for the `attachments` of a run."""
    return {"name": name, "data": dump(data)}


class SessionOptions(Settings, total=False):
    """The command's settings, and what only an application can give."""

    skills: Iterable[SkillDefinition]
    tools: Iterable[Tool[..., Any]]
    on_activate: Mapping[str, Hook | OnActivate]
    approve: Approver | None
    on_question: OnQuestion | None
    middleware: Iterable[Middleware]
    observers: Iterable[Observer]
    observed_events: list[EventType] | None
    script: Script | None
    binary: str
    environment: Mapping[str, str] | None


class AsyncSession:
    """A `rolecast serve` process. It carries any number of runs at once.

    Without a `workspace` it has no tools for files or commands.
    Open it with `async with`. Cancelling a task cancels the run that it awaits.
    """

    def __init__(self, workspace: str | os.PathLike[str] | None = None, **options: Unpack[SessionOptions]) -> None:
        host = Host(
            options.pop("tools", ()),
            options.pop("on_activate", {}),
            options.pop("approve", None),
            options.pop("on_question", None),
            options.pop("middleware", ()),
            options.pop("observers", ()),
            options.pop("script", None),
        )
        self._command = options.pop("binary", "") or find_binary(), options.pop("environment", None)
        self._opening = {
            "workspace": workspace,
            "skills": list(options.pop("skills", ())),
            "observedEvents": options.pop("observed_events", None),
            "settings": on_the_wire(options, SessionOptions),
            **host.offer,
        }
        self._host = host
        self._opened: Connection | None = None
        self._is_closed_for_good = False
        self._restarting = asyncio.Lock()

    async def __aenter__(self) -> Self:
        if self._opened:
            raise InvalidError("a session opens once: make another")
        await self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Cancels the runs under way, and waits for the process to end."""
        async with self._restarting:
            if self._opened:
                self._is_closed_for_good = True
                await self._opened.close()

    async def restart(self) -> None:
        """Starts a new process with the same options if the last has died, and otherwise does nothing."""
        async with self._restarting:
            if self._is_closed_for_good:
                raise ClosedError("the session is closed")
            if self._connection.closed:
                await self._connection.close()
                await self._start()

    async def _start(self) -> None:
        connection = Connection(self._host)
        await connection.start(*self._command)
        self._opened = connection
        try:
            await connection.request("open", {"protocol": PROTOCOL, **self._opening})
        except BaseException:
            await connection.close()
            raise

    @property
    def closed(self) -> bool:
        """Whether the session is not open, or its process has died."""
        return self._opened is None or self._opened.closed

    @property
    def pid(self) -> int:
        """The id of the process."""
        return self._connection.pid

    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        """Runs a prompt. Every ending but an answer raises `RunError`."""
        return await self._finish("run", options, prompt=prompt)

    def stream(self, prompt: str, **options: Unpack[RunOptions]) -> AsyncGenerator[Event, None]:
        """Runs a prompt as events, of which the last holds the result. Closing the stream cancels the run."""
        return self._stream("run", options, copy_context(), prompt=prompt)

    async def typed(self, answer: type[T], prompt: str, **options: Unpack[RunOptions]) -> Typed[T]:
        """Runs a prompt whose answer must fit a type. The model gets two turns to repair one that does not."""
        shape = _schema.of_type(answer)
        return await self._typed("run", shape, {**options, "output_schema": shape.schema}, prompt=prompt)

    def chat(
        self, body: Mapping[str, Any], *, user_approves: bool = False, **options: Unpack[RunOptions]
    ) -> AsyncGenerator[str, None]:
        """Answers what the AI SDK's `useChat` has posted, as server-sent events. Send them with `CHAT_HEADERS`."""
        return server_sent(self._stream("chat", options, copy_context(), body=body, userApproves=user_approves))

    async def chat_response(
        self, body: Mapping[str, Any], *, user_approves: bool = False, **options: Unpack[RunOptions]
    ) -> Any:
        """`chat`, as a response for FastAPI or Starlette. If the run cannot start, it raises."""
        from starlette.responses import StreamingResponse

        events = self.chat(body, user_approves=user_approves, **options)
        return StreamingResponse(starting_with(await anext(events), events), headers=CHAT_HEADERS)

    async def call(
        self, name: str, arguments: dict[str, Any] | None = None, **options: Unpack[RunOptions]
    ) -> RunResult:
        """Makes one tool call, `Skill` included, under the same check as a model's."""
        return await self._finish("call", options, name=name, arguments=arguments or {})

    async def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> RunResult:
        """Continues a run from the journal. Nothing that it finished is done again."""
        return await self._finish("resume", options, runId=run_id)

    def stream_resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> AsyncGenerator[Event, None]:
        """`resume`, as events."""
        return self._stream("resume", options, copy_context(), runId=run_id)

    async def typed_resume(self, answer_type: type[T], run_id: str, **options: Unpack[ResumeOptions]) -> Typed[T]:
        """`resume`, for a run that `typed` began."""
        return await self._typed("resume", _schema.of_type(answer_type), options, runId=run_id)

    async def send(self, run_id: str, message: str, caller: Caller | None = None) -> None:
        """Steers a run at work, which reads the message before its next request. It raises if the run has ended."""
        await self._connection.request("send", {"runId": run_id, "message": message, "caller": caller})

    async def stop(self, run_id: str, caller: Caller | None = None) -> None:
        """Cancels a run, also one of another replica's, and waits for its end."""
        await self._connection.request("stop", {"runId": run_id, "caller": caller})

    def follow(self, run_id: str, **options: Unpack[FollowOptions]) -> AsyncGenerator[Event, None]:
        """The events of a run that somebody else has started. Closing the stream does not cancel the run."""
        return self._stream("follow", options, copy_context(), runId=run_id)

    async def work(self) -> None:
        """Is a Temporal worker with this session's tools, hooks and middleware, until its task is cancelled."""
        await self._connection.request("work", {})

    async def tools(self) -> list[str]:
        """The names of the tools."""
        return cast(list[str], await self._connection.request("tools", {}))

    async def search(self, query: str, limit: int | None = None) -> list[Hit]:
        """The skills that best match a query, best first."""
        return cast(list[Hit], await self._connection.request("search", {"query": query, "limit": limit}))

    async def skills(self, caller: Caller | None = None) -> list[SkillDefinition]:
        """The skills that a caller can see."""
        return cast(list[SkillDefinition], await self._connection.request("skills", {"caller": caller}))

    async def add_skill(self, skill: SkillDefinition, owner: str | None = None) -> None:
        """Registers a skill for the runs that start from now on. With an `owner`, only that caller can see it."""
        await self._connection.request("addSkill", {"skill": skill, "owner": owner})

    async def remove_skill(self, name: str, owner: str | None = None) -> None:
        """Takes a skill from the runs that start from now on."""
        await self._connection.request("removeSkill", {"name": name, "owner": owner})

    async def declared(self, name: str) -> Declared:
        """What a skill or a plugin declares, and whether that is approved."""
        return cast(Declared, await self._connection.request("declared", {"name": name}))

    async def approve_skill(self, name: str, *, revoke: bool = False) -> Declared:
        """Approves what a skill or a plugin declares, in this workspace and until its files change."""
        return cast(Declared, await self._connection.request("approveSkill", {"name": name, "revoke": revoke}))

    async def history(self, conversation: str, caller: Caller | None = None) -> list[dict[str, Any]]:
        """The messages of a stored conversation."""
        params = {"conversation": conversation, "caller": caller}
        return cast(list[dict[str, Any]], await self._connection.request("history", params))

    async def runs(
        self, *, caller: str | None = None, conversation: str | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        """The stored runs with their usage, latest first."""
        params = {"caller": caller, "conversation": conversation, "limit": limit}
        return cast(list[RunSummary], await self._connection.request("runs", params))

    async def forget(self, caller: str) -> int:
        """Erases a caller's runs, conversations and skills, and gives the number of runs."""
        return cast(int, await self._connection.request("forget", {"caller": caller}))

    async def diff(self, run_id: str, caller: Caller | None = None) -> Changes:
        """What a run changed in the workspace, by tools or commands."""
        return cast(Changes, await self._connection.request("diff", {"runId": run_id, "caller": caller}))

    async def undo(self, run_id: str, caller: Caller | None = None) -> Undone:
        """Takes back a run's changes, and keeps every later one."""
        return cast(Undone, await self._connection.request("undo", {"runId": run_id, "caller": caller}))

    async def redo(self, run_id: str, caller: Caller | None = None, files: list[str] | None = None) -> Undone:
        """Reverses `undo` for these files and folders, or for all."""
        return cast(Undone, await self._connection.request("redo", {"runId": run_id, "caller": caller, "files": files}))

    async def cancel(self, run_id: str) -> None:
        """Cancels the run under way that was given this `run_id`. Whoever awaits it gets a `RunError`."""
        self._connection.cancel(run_id)

    @property
    def _connection(self) -> Connection:
        if not self._opened:
            raise ClosedError("the session is not open: use it in `async with`")
        return self._opened

    async def _finish(self, method: str, options: Mapping[str, object], **params: object) -> RunResult:
        request = self._begin(method, options, copy_context(), params)
        await self._connection.finish(request)
        return done(request)

    async def _typed(
        self, method: str, shape: _schema.Shape, options: Mapping[str, object], **params: object
    ) -> Typed[Any]:
        checks = {"check_output": True, "check_replaces_schema": shape.checks_all}
        request = self._begin(method, {**options, **checks}, copy_context(), params)
        request.load_output = shape.load
        await self._connection.finish(request)
        result = done(request)
        return Typed(shape.load(result.get("output")), result["runId"], result["usage"], result)

    def _begin(
        self, method: str, options: Mapping[str, object], context: Context, params: dict[str, object]
    ) -> Request:
        sent = on_the_wire(options, OPTIONS_OF.get(method, RunOptions))
        if "traceparent" not in sent and (parent := context.copy().run(traceparent)):
            sent["traceparent"] = parent
        return self._connection.begin(method, {**params, "options": sent}, context)

    async def _stream(
        self, method: str, options: Mapping[str, object], context: Context, **params: object
    ) -> AsyncGenerator[Event, None]:
        """It is given the context, because a generator runs in that of its reader, who may be another task."""
        connection = self._connection
        request = self._begin(method, options, context, {**params, "window": WINDOW})
        events, read = request.events, 0
        try:
            while events or not request.ended:
                if not events:
                    request.changed.clear()
                    await request.changed.wait()
                    continue
                yield events.popleft()
                read += 1
                if read == WINDOW // 2:
                    connection.notify("credit", {"id": request.id, "events": read})
                    read = 0
        finally:
            await connection.abandon(request)
        if request.error:
            raise request.error
        done(request)


def done(request: Request) -> RunResult:
    result: RunResult = request.result
    if result["status"] != "done":
        raise run_error(result) from (request.hidden_error if result["status"] == "failed" else None)
    return result


async def server_sent(chunks: AsyncGenerator[Any, None]) -> AsyncGenerator[str, None]:
    async with contextlib.aclosing(chunks):
        try:
            async for chunk in chunks:
                yield f"data: {encode(chunk)}\n\n"
        except RunError as error:
            # The browser has been told how the run ended, but not why.
            if error.result["status"] in ("failed", "limit"):
                LOG.error("%s", error)
    yield "data: [DONE]\n\n"


async def starting_with(first: str, rest: AsyncGenerator[str, None]) -> AsyncGenerator[str, None]:
    async with contextlib.aclosing(rest):
        yield first
        async for event in rest:
            yield event
