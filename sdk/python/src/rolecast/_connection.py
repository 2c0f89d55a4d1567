"""JSON-RPC with a `rolecast serve` child process."""

import asyncio
import json
import logging
import os
from collections import deque
from collections.abc import Callable, Mapping
from contextvars import Context, copy_context
from typing import Any, Protocol, cast

from ._errors import ClosedError, InvalidError, RolecastError, ToolError, UnavailableError, refusal
from ._json import encode

MAX_MESSAGE_BYTES = 64 << 20
CLOSE_TIMEOUT_S = 5
CALLBACK_FAILED = -32000
HIDDEN = "the application had an internal error"
LOG = logging.getLogger("rolecast")


def find_binary() -> str:
    bundled = os.path.join(os.path.dirname(__file__), "bin", "rolecast.exe" if os.name == "nt" else "rolecast")
    return os.environ.get("ROLECAST_BIN") or (bundled if os.path.exists(bundled) else "rolecast")


class Request:
    """A request under way: the events that are not yet read, and then its answer."""

    def __init__(self, id: int, params: dict[str, Any], context: Context) -> None:
        self.id = id
        # They hold the run's own tools.
        self.options: dict[str, Any] = params.get("options", {})
        self.run_id = params.get("runId") or self.options.get("runId")
        self.load_output: Callable[[Any], Any] | None = None
        # The latest exception of a callback that the model was not shown.
        self.hidden_error: BaseException | None = None
        # The context of whoever made the request, which its callbacks run in.
        self.context = context
        self.events: deque[Any] = deque()
        self.changed = asyncio.Event()
        self.ended = False
        self.result: Any = None
        self.error: RolecastError | None = None

    async def end(self) -> None:
        while not self.ended:
            self.changed.clear()
            await self.changed.wait()


class Callbacks(Protocol):
    async def answer(self, method: str, params: Any, request: Request) -> Any: ...
    def observe(self, event: Any) -> None: ...
    def release(self, activation: int) -> None: ...


class Connection(asyncio.SubprocessProtocol):
    def __init__(self, host: Callbacks) -> None:
        self._host = host
        self._requests: dict[int, Request] = {}
        self._callbacks: dict[int, asyncio.Task[None]] = {}
        self._last_id = 0
        self._unread = bytearray()
        self._closed: str | None = None
        self._gone = asyncio.Event()

    async def start(self, binary: str, environment: Mapping[str, str] | None) -> None:
        spawn = asyncio.get_running_loop().subprocess_exec
        try:
            self._process, _ = await spawn(lambda: self, binary, "serve", stderr=None, env=environment)
        except OSError as error:
            raise UnavailableError(f"cannot start {binary} ({error}): install it, or set ROLECAST_BIN") from error
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self.pid = self._process.get_pid()

    @property
    def closed(self) -> bool:
        return self._closed is not None

    def begin(self, method: str, params: dict[str, Any], context: Context) -> Request:
        if self._closed:
            raise ClosedError(self._closed)
        self._last_id += 1
        self._send({"jsonrpc": "2.0", "id": self._last_id, "method": method, "params": params})
        request = self._requests[self._last_id] = Request(self._last_id, params, context)
        return request

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        return await self.finish(self.begin(method, params, copy_context()))

    async def finish(self, request: Request) -> Any:
        try:
            await request.end()
        finally:
            await self.abandon(request)
        if request.error:
            raise request.error
        return request.result

    async def abandon(self, request: Request) -> None:
        """Cancels a request that has not ended. Once this returns, its run can be resumed."""
        if not request.ended:
            self.notify("cancel", {"id": request.id})
            await request.end()

    def cancel(self, run_id: str) -> None:
        for request in self._requests.values():
            if request.run_id == run_id:
                self.notify("cancel", {"id": request.id})

    def notify(self, method: str, params: object) -> None:
        self._send({"jsonrpc": "2.0", "method": method, "params": params})

    async def close(self) -> None:
        self._closed = self._closed or "the session is closed"
        self._input.close()
        try:
            await asyncio.wait_for(self._gone.wait(), CLOSE_TIMEOUT_S)
        except TimeoutError:
            pass
        finally:
            self._process.close()
        await self._gone.wait()

    def _send(self, message: object) -> None:
        # Half of a surrogate pair, as in a file name that is not UTF-8, has no place in JSON.
        line = (encode(message) + "\n").encode(errors="replace")
        if len(line) > MAX_MESSAGE_BYTES:
            raise InvalidError("a message is over 64 MiB: pass large data in a file")
        if not self._input.is_closing():
            self._input.write(line)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            self._unread += whole
            lines, self._unread = self._unread.replace(b"\n", b","), bytearray()
            try:
                # One call for all the lines costs far less than one for each.
                messages = json.loads(b"[" + lines + b"]")
            except ValueError as error:
                self._closed = f"rolecast serve wrote something that is not JSON: {error}"
                self._process.close()
                return
            for message in messages:
                self._receive(message)
        self._unread += rest

    def _receive(self, message: dict[str, Any]) -> None:
        method = message.get("method")
        if method == "event":
            params = message["params"]
            request = self._requests[params["id"]]
            if not request.events:
                request.changed.set()
            request.events.append(params["event"])
        elif method == "observed":
            origin = self._requests.get(message["params"]["id"])
            (origin.context.copy() if origin else Context()).run(self._host.observe, message["params"]["event"])
        elif method is None:
            error = message.get("error")
            if answered := self._requests.pop(message["id"], None):
                answered.result = message.get("result")
                answered.error = error and refusal(error["message"], error.get("data", {}).get("kind", "other"))
                answered.ended = True
                answered.changed.set()
        elif "id" in message:
            self._start_callback(message["id"], method, message["params"])
        elif method == "cancel" and message["params"]["id"] in self._callbacks:
            self._callbacks[message["params"]["id"]].cancel()
        elif method == "release":
            self._host.release(message["params"]["activation"])

    def _start_callback(self, id: int, method: str, params: dict[str, Any]) -> None:
        request = self._requests.get(params.pop("requestId", 0))
        if request is None:
            self._fail(id, "the callback names no request: use a client and a command of the same release")
            return
        # Each callback gets a copy, so that what it sets does not reach the others.
        task = asyncio.create_task(self._answer(id, method, params, request), context=request.context.copy())
        self._callbacks[id] = task
        task.add_done_callback(lambda _: self._callbacks.pop(id))

    async def _answer(self, id: int, method: str, params: Any, request: Request) -> None:
        has_returned = False
        try:
            result = await self._host.answer(method, params, request)
            has_returned = True
            self._send({"jsonrpc": "2.0", "id": id, "result": result})
        except ToolError as error:
            self._fail(id, str(error))
        except asyncio.CancelledError:
            self._fail(id, "the callback was cancelled")
        except (Exception, SystemExit) as error:
            request.hidden_error = error
            LOG.exception("the callback %s failed", params["name"] if method == "tool" else method)
            self._fail(id, lost_result(error) if has_returned and method == "tool" else HIDDEN)

    def _fail(self, id: int, message: str) -> None:
        self._send({"jsonrpc": "2.0", "id": id, "error": {"code": CALLBACK_FAILED, "message": message[: 1 << 16]}})

    def connection_lost(self, exc: Exception | None) -> None:
        self._closed = self._closed or f"rolecast serve has died, with exit status {self._process.get_returncode()}"
        for request in self._requests.values():
            request.error, request.ended = ClosedError(self._closed), True
            request.changed.set()
        self._requests.clear()
        for task in self._callbacks.values():
            task.cancel()
        self._gone.set()


def lost_result(error: BaseException) -> str:
    reason = error if isinstance(error, InvalidError) else "it cannot be written as JSON"
    return f"The call succeeded, so do not repeat it. Its result is lost, as {reason}"
