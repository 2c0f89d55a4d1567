"""A support service for many customers, with a hand-off, an upload, and refunds that wait for the staff.

    pip install fastapi python-multipart uvicorn
    CUSTOMER_TOKENS=ann-secret=ann STAFF_TOKEN=staff-secret uvicorn support:app

With DATABASE_URL set to a postgres:// URL, any number of replicas can serve the same conversations.
"""

import os
import secrets
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from decimal import Decimal
from typing import Annotated, Any
from uuid import NAMESPACE_OID, UUID, uuid5

from fastapi import Body, Depends, FastAPI, Form, HTTPException, Request, UploadFile
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import Field

import rolecast
from rolecast import RunResult, SkillDefinition, ToolError, tool, tool_context
from rolecast.types import Answer, Caller, RunOptions

# These stand in for your sign-in and your shop.
CUSTOMERS = dict(pair.rsplit("=", 1) for pair in os.environ["CUSTOMER_TOKENS"].split(","))
STAFF_TOKEN = os.environ["STAFF_TOKEN"]
ORDER_TOTALS = {7: Decimal("49.90")}
STATUS_CODES = {"invalid": 400, "forbidden": 403, "notFound": 404, "busy": 409, "conflict": 409, "rateLimit": 429}


@tool(needs_confirmation=True, idempotent=True)
async def refund(order: int, amount: Annotated[Decimal, Field(gt=0, decimal_places=2)]) -> UUID:
    """Pays money back to the customer, and gives the payment's id."""
    if amount > ORDER_TOTALS.get(order, 0):
        raise ToolError(f"the customer has not paid that much for order {order}")
    # A payment service pays once for each key, so a call that a crash cut off can be made again.
    call = tool_context()
    print(f"paying {amount} to {call.caller} under the key {call.idempotency_key}", flush=True)
    return uuid5(NAMESPACE_OID, call.idempotency_key)


TRIAGE: SkillDefinition = {
    "name": "triage",
    "description": "Greets customers.",
    "systemPrompt": "Answer simple questions. Hand anything about money to billing.",
    "tools": [],
    "handoffs": ["billing"],
}
BILLING: SkillDefinition = {
    "name": "billing",
    "description": "Handles payments and refunds.",
    "systemPrompt": "Ask for a receipt, and refund no more than it shows.",
    "tools": ["refund"],
}
session = rolecast.AsyncSession(
    skills=[TRIAGE, BILLING], tools=[refund], on_ask="wait", journal=os.environ.get("DATABASE_URL")
)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    async with session:
        yield


# If the session's process has died, the next request starts another. The journal has the conversations.
app = FastAPI(lifespan=lifespan, dependencies=[Depends(session.restart)])
Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]


async def customer(bearer: Bearer) -> Caller:
    if bearer.credentials not in CUSTOMERS:
        raise HTTPException(401)
    return {"id": CUSTOMERS[bearer.credentials]}


async def staff(bearer: Bearer) -> None:
    if not secrets.compare_digest(bearer.credentials.encode(), STAFF_TOKEN.encode()):
        raise HTTPException(403)


Customer = Annotated[Caller, Depends(customer)]


@app.exception_handler(rolecast.RolecastError)
async def on_error(_: Request, error: rolecast.RolecastError) -> JSONResponse:
    return JSONResponse({"error": error.kind}, STATUS_CODES.get(error.kind, 502))


def turn_of(caller: Caller, chat: str) -> RunOptions:
    return {"skills": ["triage"], "caller": caller, "conversation": f"{caller['id']}:{chat}"}


async def reply_of(run: Awaitable[RunResult]) -> dict[str, str]:
    try:
        result = await run
    except rolecast.WaitingError as error:
        result = error.result
    return {"run": result["runId"], "status": result["status"], "reply": result["content"]}


@app.post("/chats/{chat}")
async def say(caller: Customer, chat: str, text: Annotated[str, Form()], file: UploadFile | None = None) -> Any:
    files = [rolecast.attachment(file.filename or "upload", await file.read())] if file else []
    options = turn_of(caller, chat) | {"attachments": files}
    return await reply_of(session.run(text, **options))


@app.get("/chats/{chat}")
async def transcript(caller: Customer, chat: str) -> Any:
    messages = await session.history(f"{caller['id']}:{chat}", caller)
    return [{"role": one["role"], "text": one["content"]} for one in messages if one["role"] != "tool"]


@app.post("/api/chat")
async def use_chat(caller: Customer, body: Annotated[dict[str, Any], Body()]) -> Any:
    """The same chats as a stream, for the AI SDK's `useChat`."""
    return await session.chat_response(body, **turn_of(caller, str(body.get("id"))))


@app.get("/refunds", dependencies=[Depends(staff)])
async def waiting_refunds() -> Any:
    """A customer's next message cancels a refund that waits, and the model can then ask for it again."""
    waiting = []
    for run in await session.runs(limit=1000):
        if run["status"] == "waiting":
            # Following a run that has no answer raises at its end. It may also have gone on since it was listed.
            with suppress(rolecast.RolecastError):
                async for event in session.follow(run["runId"], caller={"id": run["caller"] or ""}):
                    if event["type"] == "runEnded":
                        waiting += event["result"].get("waiting", [])
    return waiting


@app.post("/refunds/{customer_id}/{run}", dependencies=[Depends(staff)])
async def decide(customer_id: str, run: str, call: Annotated[str, Body()], pay: Annotated[bool, Body()]) -> Any:
    answer: Answer = {"call": call, "decision": "once" if pay else "no"}
    return await reply_of(session.resume(run, caller={"id": customer_id}, answers=[answer]))
