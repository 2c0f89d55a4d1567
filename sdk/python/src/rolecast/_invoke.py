"""Calls an application's function, whether it is plain or `async`."""

import asyncio
import concurrent.futures
import contextvars
import inspect
import threading
from collections.abc import Callable
from typing import Any


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A plain function gets a thread of its own, so that it can block, or use the session, and hold up no other."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: concurrent.futures.Future[Any] = concurrent.futures.Future()

    def work() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(function(*args, **kwargs))
            except StopIteration:
                # asyncio's futures refuse this one, and would never complete.
                outcome.set_exception(RuntimeError("the function raised StopIteration"))
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    result = await asyncio.wrap_future(outcome)
    return await result if inspect.isawaitable(result) else result
