import functools
from typing import Any

from .types import ErrorKind, RunResult


class ToolError(Exception):
    """Raise it in a tool or in middleware to tell the model what went wrong. It never reads other exceptions."""


class RolecastError(Exception):
    """The base of the errors that a session raises. Unless it is a `RunError`, nothing ran."""

    kind: ErrorKind = "other"


class InvalidError(RolecastError):
    """The request, a setting or a skill is wrong. Trying again will not help."""

    kind: ErrorKind = "invalid"


class NotFoundError(RolecastError):
    """There is no such run, conversation or skill."""

    kind: ErrorKind = "notFound"


class ForbiddenError(RolecastError):
    """It belongs to another caller, or a rule or middleware refuses it."""

    kind: ErrorKind = "forbidden"


class BusyError(RolecastError):
    """Another process or task is working on it. Try again later."""

    kind: ErrorKind = "busy"


class ConflictError(RolecastError):
    """It does not fit what is stored: the id is taken, or the run is not waiting."""

    kind: ErrorKind = "conflict"


class AuthError(RolecastError):
    """A provider's key is missing or was refused."""

    kind: ErrorKind = "auth"


class RateLimitError(RolecastError):
    """A provider wants fewer requests, or the quota is used up."""

    kind: ErrorKind = "rateLimit"


class ContextOverflowError(RolecastError):
    """The request does not fit the model's context."""

    kind: ErrorKind = "overflow"


class UnavailableError(RolecastError):
    """A server, a worker or the journal cannot be reached or used."""

    kind: ErrorKind = "unavailable"


BY_KIND: dict[str, type[RolecastError]] = {one.kind: one for one in RolecastError.__subclasses__()}


class ClosedError(UnavailableError):
    """The session is closed, or its process has died."""


class RunError(RolecastError):
    """A run ended without an answer. `result` holds its status, its id and the work so far.

    The error of a failed run also has the class of its kind, such as `RateLimitError`.
    """

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        approval = result.get("approval")
        detail = result.get("error") or result.get("limit") or (approval and approval["name"])
        return f"run {result['runId']} ended as {result['status']}" + (f": {detail}" if detail else "")

    def __reduce__(self) -> tuple[Any, ...]:
        # Task queues pickle errors, and a class that was made for a kind cannot be found by its name.
        return run_error, (self.result,)


class WaitingError(RunError):
    """The run waits on a person. `result["waiting"]` lists the calls, and a resume answers them."""


class LimitError(RunError):
    """A limit stopped the run. `result["limit"]` says which."""


def refusal(message: str, kind: str) -> RolecastError:
    """The error for a request that the server refused."""
    return BY_KIND.get(kind, RolecastError)(message)


def run_error(result: RunResult) -> RunError:
    if result["status"] == "waiting":
        return WaitingError(result)
    if result["status"] == "limit":
        return LimitError(result)
    return failure_class(result.get("kind", "other"))(result)


@functools.cache
def failure_class(kind: str) -> type[RunError]:
    if kind not in BY_KIND:
        return RunError
    return type("RunError", (RunError, BY_KIND[kind]), {"__module__": __name__})
