"""Plays a scenario: see sdk/scenarios/cases.py. `Session` drives an `AsyncSession`, so this covers both."""

import asyncio
import dataclasses
import json
import logging
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from rolecast import (
    ClosedError,
    Equipment,
    ForbiddenError,
    Hook,
    InvalidError,
    Middleware,
    NotFoundError,
    Output,
    RolecastError,
    RunError,
    Session,
    ToolError,
    tool,
    tool_context,
)

plan = json.load(sys.stdin)
counts = {"ticks": 0, "stalls": 0}
stalled = threading.Event()
hidden, observed = [], []
logging.getLogger("rolecast").addFilter(lambda record: hidden.append(str(record.exc_info[1])))
KINDS = {"invalid": InvalidError, "notFound": NotFoundError, "forbidden": ForbiddenError}


@dataclasses.dataclass
class Total:
    total: int
    tags: list[str]

    def __post_init__(self):
        if self.total % 2 == 0:
            raise ValueError("the total must be odd")


class Guard(Middleware):
    def before_task(self, step):
        if "forbidden" in step["task"]:
            raise ToolError("not here")

    async def before_answer(self, step):
        return {"sendBack": '["final"]'} if step["answer"] == "draft" else None

    def before_model(self, step):
        return {"context": '["nudged"]'} if step["request"]["messages"][-1]["content"] == '["nudge"]' else None

    def after_model(self, step):
        return {"content": "polite"} if step["content"] == "rude" else None

    def before_tool(self, step):
        if step["name"] == "add":
            step["arguments"]["a"] = 20
        if step["name"] == "who":
            fail()
        return {"ask": "It counts."} if step["name"] == "tick" else None

    def after_tool(self, step):
        return {"content": ""} if step["name"] == "echo" else None


@tool
def refuse():
    raise ToolError("closed today")


@tool
def add(a: int, b: int) -> dict[str, int]:
    return {"sum": a + b}


@tool
async def echo(text: str, times: int) -> str:
    return text * times


def fail(*_):
    raise ValueError("out of order")


@tool
async def tick():
    counts["ticks"] += 1


@tool
async def stall():
    counts["stalls"] += 1
    stalled.set()
    try:
        await asyncio.Event().wait()
    finally:
        counts["stalls"] -= 1


def login(activation):
    return Equipment([tool(lambda: f"{activation['caller']} token-1234", name="whoami")], conceal=["token-1234"])


def snake_case(options):
    return {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in options.items()}


def with_tools(holder):
    if "tools" in holder:
        holder["tools"] = [tool(lambda text=text: text, name="mine", parameters={}) for text in holder["tools"]]
    for delegate in holder.get("delegates", []):
        if isinstance(delegate, dict):
            with_tools(delegate)
    return holder


def shown(typed):
    return {"output": dataclasses.asdict(typed.output), "runId": typed.run_id, "usage": typed.usage}


def perform(step):
    prompt, options = step.get("prompt"), snake_case(with_tools(step.get("options", {})))
    name, owner = step.get("name"), step.get("owner")
    match step["do"]:
        case "run":
            return session.run(prompt, **options)
        case "stream":
            return list(session.stream(prompt, **options))
        case "typed":
            return shown(session.typed(Total, prompt, **options))
        case "typedResume":
            return shown(session.typed_resume(Total, step["runId"], **options))
        case "skills":
            return session.skills({"id": owner})
        case "addSkill":
            return session.add_skill(step["skill"], owner)
        case "removeSkill":
            return session.remove_skill(name, owner)
        case "declared":
            return session.declared(name)
        case "approveSkill" | "revokeSkill":
            return session.approve_skill(name, revoke=step["do"] == "revokeSkill")
        case "history":
            return session.history(name, {"id": owner})
        case "runs":
            return session.runs(caller=owner)
        case "forget":
            return session.forget(owner)
        case "hidden":
            return hidden
        case "observed":
            return observed
        case "call":
            return session.call(step["name"], step["arguments"], **options)
        case "resume":
            return session.resume(step["runId"], **options)
        case "streamResume":
            return list(session.stream_resume(step["runId"], **options))
        case "tools":
            return session.tools()
        case "search":
            return session.search(step["query"], 1)
        case "counts":
            session.tools()
            return counts
        case "cancel":
            threading.Thread(target=lambda: stalled.wait() and session.cancel(options["run_id"])).start()
            return session.run(prompt, **options)
        case "abandon":
            for event in session.stream(prompt):
                if event["type"] == "callStarted":
                    return event["type"]
        case "crowd":
            with ThreadPoolExecutor(50) as pool:
                return list(pool.map(lambda _: session.run(prompt)["content"], range(50)))
        case "slow":
            events = session.stream(prompt)
            next(events)
            for _ in range(100):
                session.run('["ok"]')
            return {"ticks": counts["ticks"], "events": 1 + len(list(events))}


def report(work):
    try:
        outcome = {"value": work()}
    except RolecastError as error:
        sort = "run" if isinstance(error, RunError) else "closed" if isinstance(error, ClosedError) else "refused"
        kind = next((kind for kind, one in KINDS.items() if isinstance(error, one)), None)
        outcome = {"error": sort, "message": str(error), "result": getattr(error, "result", None), "kind": kind}
    print(json.dumps(outcome), flush=True)


def play():
    global session
    approvers = {"": None, "throw": fail, "reason": lambda _: {"decision": "no", "reason": "Not today."}}
    extras = plan["extras"]
    session = Session(
        extras.get("workspace"),
        script=extras.get("script"),
        middleware=[Middleware(), Guard()] if "guard" in extras else [],
        observers=[lambda event: observed.append(event["type"])] if "observedEvents" in extras else [],
        observed_events=extras.get("observedEvents"),
        skills=plan["skills"],
        tools=[
            *(add, echo, tick, stall, refuse),
            tool(lambda: Output("a dot", [b"GIF89a\1\0\1\0\0\0\0;"]), name="photo"),
            tool(lambda: fail(), name="fail"),
            tool(lambda: "wiped", name="wipe", needs_confirmation=True),
            tool(lambda: session.call("add", {"a": 2, "b": 3})["content"], name="nested"),
            tool(lambda: os.kill(session.pid, signal.SIGKILL), name="kill"),
            tool(lambda: session.send("steered", '["turned"]'), name="steer"),
            tool(lambda: [tool_context().caller, tool_context().idempotency_key, tool_context().metadata], name="who"),
            tool(lambda: os._exit(0), name="exit"),
        ],
        on_activate={"login": Hook(login, skills=["shelf/trusted"]), "broken": fail},
        approve=approvers.get(plan["approve"], lambda _: plan["approve"]),
        on_question=lambda request: "east" if request["questions"][0]["question"] == "Where?" else None,
        **snake_case(plan["settings"]),
    )
    with session:
        for step in plan["steps"]:
            report(lambda step=step: perform(step))
    sys.exit()


report(play)
