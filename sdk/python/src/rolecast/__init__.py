"""Run declarative skills with any model, under permissions that hold."""

from ._blocking import Session
from ._errors import (
    AuthError,
    BusyError,
    ClosedError,
    ConflictError,
    ContextOverflowError,
    ForbiddenError,
    InvalidError,
    LimitError,
    NotFoundError,
    RateLimitError,
    RolecastError,
    RunError,
    ToolError,
    UnavailableError,
    WaitingError,
)
from ._host import Equipment, Hook, Output, Tool, ToolContext, tool, tool_context
from ._middleware import Middleware
from ._script import tool_call
from ._session import CHAT_HEADERS, AsyncSession, Typed, attachment
from .types import Activation, Answer, Approval, ApprovalRequest, Event, QuestionRequest, RunResult, SkillDefinition

__all__ = [
    "Activation",
    "Answer",
    "Approval",
    "ApprovalRequest",
    "AsyncSession",
    "AuthError",
    "BusyError",
    "CHAT_HEADERS",
    "ClosedError",
    "ConflictError",
    "ContextOverflowError",
    "Equipment",
    "Event",
    "ForbiddenError",
    "Hook",
    "InvalidError",
    "LimitError",
    "Middleware",
    "NotFoundError",
    "Output",
    "QuestionRequest",
    "RateLimitError",
    "RolecastError",
    "RunError",
    "RunResult",
    "Session",
    "SkillDefinition",
    "Tool",
    "ToolContext",
    "ToolError",
    "Typed",
    "UnavailableError",
    "WaitingError",
    "attachment",
    "tool",
    "tool_call",
    "tool_context",
]
