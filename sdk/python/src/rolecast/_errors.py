from .types import RunResult


class RolecastError(Exception):
    """The base of this package's errors. Raised as it is, it means that nothing ran."""


class ClosedError(RolecastError):
    """The session is closed, or its process has died."""


class RunError(RolecastError):
    """A run ended without an answer. `result` holds its status, its id and the work so far."""

    def __init__(self, result: RunResult) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        result = self.result
        detail = result.get("error") or result.get("limit") or ("approval" in result and result["approval"]["name"])
        return f"run {result['runId']} ended as {result['status']}" + (f": {detail}" if detail else "")
