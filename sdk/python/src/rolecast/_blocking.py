"""The session for code that does not use asyncio: an `AsyncSession` on a thread of its own."""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Mapping
from typing import Any, Self, TypeVar, Unpack

from ._errors import ClosedError, InvalidError, RolecastError
from ._session import AsyncSession, SessionOptions, Typed
from .types import (
    Caller,
    Changes,
    Declared,
    Event,
    FollowOptions,
    Hit,
    ResumeOptions,
    RunOptions,
    RunResult,
    RunSummary,
    SkillDefinition,
    Undone,
)

T = TypeVar("T")


class Session:
    """A `rolecast serve` process. Any number of threads can use it at once.

    Its methods are those of `AsyncSession`, but block. Ctrl-C cancels the run that it interrupts.
    """

    def __init__(self, workspace: str | os.PathLike[str] | None = None, **options: Unpack[SessionOptions]) -> None:
        self._session, self._loop = AsyncSession(workspace, **options), asyncio.new_event_loop()
        # Held while work is handed to the loop, so that none arrives after the order to stop.
        self._handover = threading.RLock()
        self._thread = threading.Thread(target=serve, args=[self._loop, self._session], name="rolecast", daemon=True)
        self._thread.start()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        try:
            self._wait(self._session.__aenter__)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels the runs under way, and waits for the process to end."""
        with self._handover:
            self._stop()
        self._thread.join()

    def restart(self) -> None:
        """Starts a new process with the same options if the last has died, and otherwise does nothing."""
        self._wait(self._session.restart)

    @property
    def closed(self) -> bool:
        """Whether the session was closed, or its process has died."""
        return self._session.closed

    @property
    def pid(self) -> int:
        """The id of the process."""
        return self._session.pid

    def run(self, prompt: str, **options: Unpack[RunOptions]) -> RunResult:
        """Runs a prompt. Every ending but an answer raises `RunError`."""
        return self._wait(lambda: self._session.run(prompt, **options))

    def stream(self, prompt: str, **options: Unpack[RunOptions]) -> Generator[Event, None, None]:
        """Runs a prompt as events, of which the last holds the result. Closing the stream cancels the run."""
        return self._iterate(self._session.stream(prompt, **options))

    def typed(self, answer: type[T], prompt: str, **options: Unpack[RunOptions]) -> Typed[T]:
        """Runs a prompt whose answer must fit a type. The model gets two turns to repair one that does not."""
        return self._wait(lambda: self._session.typed(answer, prompt, **options))

    def chat(
        self, body: Mapping[str, Any], *, user_approves: bool = False, **options: Unpack[RunOptions]
    ) -> Generator[str, None, None]:
        """Answers what the AI SDK's `useChat` has posted, as server-sent events. Send them with `CHAT_HEADERS`."""
        return self._iterate(self._session.chat(body, user_approves=user_approves, **options))

    def call(self, name: str, arguments: dict[str, Any] | None = None, **options: Unpack[RunOptions]) -> RunResult:
        """Makes one tool call, `Skill` included, under the same check as a model's."""
        return self._wait(lambda: self._session.call(name, arguments, **options))

    def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> RunResult:
        """Continues a run from the journal. Nothing that it finished is done again."""
        return self._wait(lambda: self._session.resume(run_id, **options))

    def stream_resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> Generator[Event, None, None]:
        """`resume`, as events."""
        return self._iterate(self._session.stream_resume(run_id, **options))

    def typed_resume(self, answer_type: type[T], run_id: str, **options: Unpack[ResumeOptions]) -> Typed[T]:
        """`resume`, for a run that `typed` began."""
        return self._wait(lambda: self._session.typed_resume(answer_type, run_id, **options))

    def send(self, run_id: str, message: str, caller: Caller | None = None) -> None:
        """Steers a run at work, from any thread. It raises if the run has ended."""
        self._wait(lambda: self._session.send(run_id, message, caller))

    def stop(self, run_id: str, caller: Caller | None = None) -> None:
        """Cancels a run, also one of another replica's, and waits for its end."""
        self._wait(lambda: self._session.stop(run_id, caller))

    def follow(self, run_id: str, **options: Unpack[FollowOptions]) -> Generator[Event, None, None]:
        """The events of a run that somebody else has started. Closing the stream does not cancel the run."""
        return self._iterate(self._session.follow(run_id, **options))

    def work(self) -> None:
        """Is a Temporal worker with this session's tools, hooks and middleware, until Ctrl-C or `close`."""
        self._wait(self._session.work)

    def tools(self) -> list[str]:
        """The names of the tools."""
        return self._wait(self._session.tools)

    def search(self, query: str, limit: int | None = None) -> list[Hit]:
        """The skills that best match a query, best first."""
        return self._wait(lambda: self._session.search(query, limit))

    def skills(self, caller: Caller | None = None) -> list[SkillDefinition]:
        """The skills that a caller can see."""
        return self._wait(lambda: self._session.skills(caller))

    def add_skill(self, skill: SkillDefinition, owner: str | None = None) -> None:
        """Registers a skill for the runs that start from now on. With an `owner`, only that caller can see it."""
        self._wait(lambda: self._session.add_skill(skill, owner))

    def remove_skill(self, name: str, owner: str | None = None) -> None:
        """Takes a skill from the runs that start from now on."""
        self._wait(lambda: self._session.remove_skill(name, owner))

    def declared(self, name: str) -> Declared:
        """What a skill or a plugin declares, and whether that is approved."""
        return self._wait(lambda: self._session.declared(name))

    def approve_skill(self, name: str, *, revoke: bool = False) -> Declared:
        """Approves what a skill or a plugin declares, in this workspace and until its files change."""
        return self._wait(lambda: self._session.approve_skill(name, revoke=revoke))

    def history(self, conversation: str, caller: Caller | None = None) -> list[dict[str, Any]]:
        """The messages of a stored conversation."""
        return self._wait(lambda: self._session.history(conversation, caller))

    def runs(
        self, *, caller: str | None = None, conversation: str | None = None, limit: int | None = None
    ) -> list[RunSummary]:
        """The stored runs with their usage, latest first."""
        return self._wait(lambda: self._session.runs(caller=caller, conversation=conversation, limit=limit))

    def forget(self, caller: str) -> int:
        """Erases a caller's runs, conversations and skills, and gives the number of runs."""
        return self._wait(lambda: self._session.forget(caller))

    def diff(self, run_id: str, caller: Caller | None = None) -> Changes:
        """What a run changed in the workspace, by tools or commands."""
        return self._wait(lambda: self._session.diff(run_id, caller))

    def undo(self, run_id: str, caller: Caller | None = None) -> Undone:
        """Takes back a run's changes, and keeps every later one."""
        return self._wait(lambda: self._session.undo(run_id, caller))

    def redo(self, run_id: str, caller: Caller | None = None, files: list[str] | None = None) -> Undone:
        """Reverses `undo` for these files and folders, or for all."""
        return self._wait(lambda: self._session.redo(run_id, caller, files))

    def cancel(self, run_id: str) -> None:
        """Cancels the run under way that was given this `run_id`, from any thread."""
        self._wait(lambda: self._session.cancel(run_id))

    def _iterate(self, events: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        try:
            while event := self._wait(lambda: anext(events, None)):
                yield event
        finally:
            # The stream may be closing already, after Ctrl-C or with its session.
            with contextlib.suppress(RuntimeError, RolecastError):
                self._wait(events.aclose)

    def _wait(self, begin: Callable[[], Awaitable[T]]) -> T:
        if threading.current_thread() is self._thread:
            raise InvalidError("an async callback or an observer cannot wait for a Session: use a plain callback")

        async def work() -> T:
            return await begin()

        with self._handover:
            if not self._stop.alive:
                raise ClosedError("the session is closed")
            outcome = asyncio.run_coroutine_threadsafe(work(), self._loop)
        try:
            return outcome.result()
        finally:
            outcome.cancel()


def serve(loop: asyncio.AbstractEventLoop, session: AsyncSession) -> None:
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        runner.get_loop().run_forever()
        runner.run(session.close())
