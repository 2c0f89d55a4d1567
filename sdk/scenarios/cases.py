"""The scenarios that every client passes.

Each client has a player, which reads `{settings, skills, approve, extras, steps}` on standard input, opens a session,
and prints a line for each step: `{value}`, or `{error, message, result, kind}` with the error as "run", "closed" or
"refused". `kind` is told from the error's class.

Every player offers the same callbacks:

- Tools: `add(a, b)` gives `{sum}`; `echo(text, times)`; `fail` throws; `refuse` throws a tool error; `photo` gives a
  picture; `wipe` needs confirmation; `tick` counts its
  calls; `stall` waits to be cancelled; `nested` calls `add` through the session; `kill` kills the server; `exit` ends
  the player at once; `steer` sends the run `steered` a script that answers "turned"; `who` gives its
  caller, its idempotency key and the metadata.
- Hooks: `login` gives a tool `whoami`, which names the caller and a concealed token; `broken` throws.
- The approver gives `approve`, throws if that is "throw", and refuses with a reason if that is "reason".
- The question "Where?" gets the answer "east", and any other is declined.
- The option `tools`, also of a delegate, is a list of texts. For each, the player gives a tool `mine` that returns it.
- A typed answer has a `total`, which a validator wants to be odd, and `tags`.
- The step `hidden` gives the errors that were logged, and `observed` the types of the events that the observer got.

`extras` can have the `workspace`, a `script`, the `observedEvents` of an observer, and `guard` for this middleware:

- A task that has "forbidden" is refused with "not here". The request `["nudge"]` gets the context `["nudged"]`.
- The reply "rude" becomes "polite", and the answer "draft" is sent back with `["final"]`.
- `add` gets the arguments 20 and 3, `tick` asks, `who` makes it throw, and the result of `echo` becomes empty.
"""

import json
import re
from typing import Any

from model import Json, call, script

Step = tuple[Json, Any]


def skill(name: str, **fields: Any) -> Json:
    return {"name": name, "description": f"The {name} skill.", "systemPrompt": "Do as told.", **fields}


SKILLS = [
    skill("lead", tools=[], delegates=["adder"]),
    skill("adder", tools=["add"]),
    skill("crm", onActivate="login"),
    skill("faulty", onActivate="broken"),
]
FILES = {
    "shelf/zebra/SKILL.md": "---\nname: zebra\ndescription: Counts zebra stripes.\n---\nCount.\n",
    "shelf/trusted/SKILL.md": "---\nname: trusted\ndescription: Bound.\non-activate: login\n---\nHi.\n",
    "shelf/wiper/SKILL.md": "---\nname: wiper\ndescription: Wipes.\ntools: [wipe]\n---\nHi.\n",
    "shelf/stranger/SKILL.md": "---\nname: stranger\ndescription: Unbound.\non-activate: login\n---\nHi.\n",
}


def session(*steps: Step, approve: str = "", extras: Json | None = None, **settings: Any) -> Json:
    settings = {"skillsDir": ["shelf"], **settings}
    return {"settings": settings, "skills": SKILLS, "approve": approve, "extras": extras or {}, "steps": steps}


def run(*replies: Json | str, do: str = "run", **options: Any) -> Json:
    return {"do": do, "prompt": script(*replies), "options": options}


def direct(name: str, arguments: Json, **options: Any) -> Json:
    return {"do": "call", "name": name, "arguments": arguments, "options": options}


def resume(run_id: str, do: str = "resume", **options: Any) -> Json:
    return {"do": do, "runId": run_id, "options": options}


def ask(question: str) -> Json:
    return call("ask_user", questions=[{"question": question}])


def has(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)


def says(content: object, *statuses: str) -> Json:
    return {"value": {"status": "done", "content": content, "toolCalls": [{"status": status} for status in statuses]}}


def ends(status: str, **fields: Any) -> Json:
    return {"error": "run", "message": has(status), "result": {"status": status, **fields}}


def refused(pattern: str, **fields: Any) -> Json:
    return {"error": "refused", "message": has(pattern), **fields}


def lists(name: str, is_listed: bool = True) -> Json:
    return {"value": lambda skills: (name in [skill["name"] for skill in skills]) == is_listed}


def total(number: int) -> str:
    return json.dumps({"total": number, "tags": ["a"]})


def events(*types: str) -> Json:
    return {"value": [{"type": type} for type in types]}


def text_is(text: str) -> Json:
    return {"value": lambda events: "".join(event["text"] for event in events if event["type"] == "text") == text}


ADD, SUM, WIPE = call("add", a=2, b=3), '{"sum":5}', call("wipe")
BLOCKED = has("blocked by permission policy")
ODD_TEXT = 'a\n"b"\u2028\u00e9\U0001f98a\\\0'
TICKS = 150
HIDDEN = "the application had an internal error"
DONE = {"value": None}
ZEBRA = {"name": "zebra", "tools": ["stripes"]}

CASES: dict[str, list[Json]] = {
    "delegation": [
        session(
            (run(call("delegate_adder", task=script(ADD)), skills=["lead"]), says(SUM, "ok", "ok")),
            (run(call("delegate_zebra", task=script("many")), delegates=["zebra"]), says("many", "ok")),
            (run("hi", skills=["shelf/zebra"]), says("hi")),
            (run("hi", skills=["zebar"]), refused("zebra")),
        )
    ],
    "one permission check": [
        session(
            (run(ADD, skills=["lead"]), says(BLOCKED, "denied")),
            (run(ADD, policy={"deny": ["add"]}), says(BLOCKED, "denied")),
            (run(call("tick"), policy={"allow": ["tick"]}), says(BLOCKED, "denied")),
            (direct("tick", {}), ends("failed", toolCalls=[{"status": "denied"}])),
            (run(WIPE), says(has("nobody to ask"), "denied")),
            (run(ADD, caller={"id": "a", "role": "guest"}), says(BLOCKED, "denied")),
            ({"do": "counts"}, {"value": {"ticks": 0}}),
            deny=["tick"],
            roles={"guest": {"deny": ["add"]}},
        ),
        session((run(WIPE), says("wiped", "ok")), allow=["wipe"]),
    ],
    "approvals": [
        session((run(WIPE), says("wiped", "ok")), approve="once"),
        session((run(WIPE), says(has("refused"), "denied")), (run(ADD), says(SUM, "ok")), approve="no"),
        session((run(WIPE), says(BLOCKED, "denied")), approve="throw"),
        session((run(WIPE), says(BLOCKED, "denied")), approve="perhaps"),
        session((run(WIPE), says(has("Not today"), "denied")), approve="reason"),
    ],
    "questions": [
        session((run(ask("Where?"), ask("Why?")), says(has("^east.*declined"), "ok", "error"))),
        session(
            (run(ask("Why?"), runId="q"), ends("waiting", waiting=[{"type": "question", "question": {"call": "0/1"}}])),
            (resume("q", answers=[{"call": "0/1", "text": "Because."}]), says("Because.", "ok")),
            onAsk="wait",
        ),
    ],
    "a run's own options": [
        session(
            (run(call("who"), runId="r", caller={"id": "a"}, metadata={"k": 1}), says('["a","r:0/1",{"k":1}]', "ok")),
            (run(ADD, ADD, maxSteps=1), ends("limit", limit="steps")),
            (run("$MESSAGES", history=[{"role": "user", "content": "[]"}]), says(has("^[12]$"))),
            (run("hi", messages=True), {"value": {"messages": [{"role": "user"}, {"content": "hi"}]}}),
            (run(WIPE, runId="w"), ends("waiting")),
            (resume("w", answers=[{"call": "0/1", "decision": "once"}]), says("wiped", "ok")),
            approve="wait",
        )
    ],
    "steering": [
        session(
            (run(call("steer"), runId="steered"), says("turned", "ok")),
            (run(call("steer")), says(HIDDEN, "error")),
            ({"do": "hidden"}, {"value": [has("not at work")]}),
        )
    ],
    "tool errors": [
        session(
            (run(call("fail"), ADD), says(f"{HIDDEN}|{SUM}", "error", "ok")),
            ({"do": "hidden"}, {"value": [has("out of order")]}),
            (run(call("refuse")), says("closed today", "error")),
            (run(call("add", a="two", b=3)), says(has(r"\ba: "), "error")),
            (direct("echo", {"text": "x", "times": 65 << 20}), ends("failed", error=has("succeeded.*over 64 MiB"))),
        )
    ],
    "text arrives whole": [
        session(
            (run(ODD_TEXT, do="stream"), text_is(ODD_TEXT)),
            (direct("echo", {"text": ODD_TEXT, "times": 30_000}), says(ODD_TEXT * 30_000, "ok")),
            (run("word " * 400, do="stream"), text_is("word " * 400)),
        )
    ],
    "events": [
        session(
            (
                run(ADD, "ok", do="stream"),
                events(
                    *("frameStarted", "modelAsked", "modelReplied", "callStarted", "decided", "callEnded"),
                    *("modelAsked", "text", "modelReplied", "frameEnded", "runEnded"),
                ),
            ),
            (run(ADD, "ok", do="stream", events=["text", "callEnded"]), events("callEnded", "text")),
            (run(do="stream", events=["txet"]), refused("txet.*text")),
            (run(ADD, ADD, ADD, do="stream"), ends("limit", limit="steps")),
            (run(do="stream", skills=["nobody"]), refused("nobody")),
            maxSteps=2,
        )
    ],
    "typed answer": [
        session(
            (
                run(do="typed", runId="t"),
                {"value": {"output": {"total": 5}, "runId": "t", "usage": {"outputTokens": 7}}},
            ),
            (run(do="typed"), ends("failed", error=has("2 repairs: .*must be odd"))),
            (run(do="typed", runId="w"), ends("waiting")),
            (resume("w", do="typedResume", answer="once"), {"value": {"output": {"total": 3, "tags": ["a"]}}}),
            extras={
                "script": [
                    *(total(4), {"content": total(5), "outputTokens": 7}),
                    *(total(2), "no JSON", total(2)),
                    *({"calls": [{"name": "wipe"}]}, total(2), total(3)),
                ]
            },
            approve="wait",
        )
    ],
    "a scripted model": [
        session(
            (run(), says("Five.", "ok")),
            (run(), ends("failed", error=has("no reply left"))),
            extras={"script": [{"calls": [{"name": "add", "arguments": {"a": 2, "b": 3}}]}, "Five."]},
        )
    ],
    "middleware": [
        session(
            (run("forbidden"), {**ends("failed", error=has("not here")), "kind": "forbidden"}),
            (run("nudge"), says("nudged")),
            (run("rude"), says("polite")),
            (run("draft"), says("final")),
            (run(ADD), says('{"sum":23}', "ok")),
            (run(call("tick")), says(has("nobody to ask"), "denied")),
            (run(call("who")), says(has(f"refused: {HIDDEN}$"), "denied")),
            (direct("echo", {"text": "secret", "times": 1}), says("", "ok")),
            extras={"guard": True},
        )
    ],
    "observers": [
        session(
            (run(ADD), says(SUM, "ok")),
            (run("ok", do="stream", events=["text"]), events("text")),
            ({"do": "observed"}, {"value": ["callEnded", "runEnded", "runEnded"]}),
            extras={"observedEvents": ["callEnded", "runEnded"]},
        )
    ],
    "pictures": [
        session(
            (
                run(call("photo"), messages=True),
                {"value": {"messages": [{}, {}, {"content": "a dot", "images": [{"mediaType": "image/gif"}]}, {}]}},
            )
        )
    ],
    "a run's own tools and delegates": [
        session(
            (
                run(
                    *(call("mine"), call("delegate_zebra", task=script(call("mine"), ADD))),
                    tools=["the root's"],
                    delegates=[{"name": "zebra", "tools": ["the zebra's"]}],
                ),
                says(has("^the root's.the zebra's.There is no tool named 'add'"), "ok", "ok", "ok", "error"),
            ),
            (run(call("mine")), says(has("no tool named"), "error")),
            (run(call("mine"), tools=["x"], policy={"deny": ["mine"]}), says(BLOCKED, "denied")),
            (
                run(call("delegate_adder", task=script(ADD, ADD)), delegates=[{"name": "adder", "maxSteps": 1}]),
                says(has("limit"), "error", "ok"),
            ),
            (
                run(
                    call("delegate_adder", task=script(ADD)), delegates=[{"name": "adder", "policy": {"deny": ["add"]}}]
                ),
                says(BLOCKED, "ok", "denied"),
            ),
            (
                run(WIPE, call("delegate_zebra", task=script(call("mine"))), runId="w", delegates=[ZEBRA]),
                ends("waiting"),
            ),
            (resume("w", answer="once"), refused("pass that delegate again")),
            (resume("w", answer="once", delegates=[ZEBRA]), says("wiped|stripes", "ok", "ok", "ok")),
            approve="wait",
        )
    ],
    "adding and removing skills": [
        session(
            ({"do": "addSkill", "skill": skill("new", tools=["add"])}, DONE),
            ({"do": "addSkill", "skill": skill("own"), "owner": "ada"}, DONE),
            ({"do": "addSkill", "skill": skill("bad name")}, refused("name", kind="invalid")),
            (run(ADD, skills=["new"]), says(SUM, "ok")),
            (run("hi", skills=["own"], caller={"id": "ada"}), says("hi")),
            (run("hi", skills=["own"], caller={"id": "bo"}), refused("own")),
            ({"do": "skills", "owner": "ada"}, lists("own")),
            ({"do": "skills", "owner": "bo"}, lists("own", False)),
            ({"do": "removeSkill", "name": "new"}, DONE),
            (run("hi", skills=["new"]), refused("new")),
            ({"do": "removeSkill", "name": "own"}, refused("no public skill", kind="notFound")),
        )
    ],
    "approving a skill": [
        session(
            ({"do": "addSkill", "skill": skill("new")}, DONE),
            ({"do": "removeSkill", "name": "zebra"}, DONE),
            ({"do": "declared", "name": "wiper"}, {"value": {"approved": False, "tools": ["wiper: wipe"]}}),
            (run(WIPE, skills=["wiper"]), says(has("nobody to ask"), "denied")),
            ({"do": "approveSkill", "name": "wiper"}, {"value": {"approved": True}}),
            (run(WIPE, skills=["wiper"]), says("wiped", "ok")),
            ({"do": "revokeSkill", "name": "wiper"}, {"value": {"approved": False}}),
            (run(WIPE, skills=["wiper"]), says(has("nobody to ask"), "denied")),
            ({"do": "skills", "owner": "ada"}, lists("new")),
            ({"do": "skills", "owner": "ada"}, lists("zebra", False)),
            extras={"workspace": "."},
        )
    ],
    "a caller's records": [
        session(
            (run("hi", conversation="talk", caller={"id": "ada"}, runId="first"), says("hi")),
            (run("hi", caller={"id": "bo"}), says("hi")),
            ({"do": "addSkill", "skill": skill("own"), "owner": "ada"}, DONE),
            ({"do": "history", "name": "talk", "owner": "ada"}, {"value": [{"role": "user"}, {"content": "hi"}]}),
            ({"do": "history", "name": "talk", "owner": "bo"}, refused("another caller", kind="forbidden")),
            ({"do": "runs", "owner": "ada"}, {"value": [{"runId": "first", "status": "done"}]}),
            ({"do": "forget", "owner": "ada"}, {"value": 1}),
            ({"do": "history", "name": "talk", "owner": "ada"}, refused("no conversation", kind="notFound")),
            ({"do": "skills", "owner": "ada"}, lists("own", False)),
            ({"do": "runs", "owner": "bo"}, {"value": [{"caller": "bo"}]}),
        )
    ],
    "catalog": [
        session(
            ({"do": "tools"}, {"value": lambda names: {"add", "Skill"} <= set(names) and "read" not in names}),
            ({"do": "search", "query": "zebra stripes"}, {"value": [{"name": "zebra"}]}),
            (direct("add", {"a": 2, "b": 3}), says(SUM, "ok")),
            (direct("Skill", {"skill_name": "adder", "prompt": script(ADD)}), says(SUM, "ok", "ok")),
            (direct("Skill", {"skill_name": "x"}), ends("failed", error=has("Skill 'x' not found"))),
        )
    ],
    "hooks": [
        session(
            (run(call("whoami"), skills=["crm"], caller={"id": "ada"}), says("ada [redacted]", "ok")),
            (run(call("whoami"), skills=["trusted"], caller={"id": "bo"}), says("bo [redacted]", "ok")),
            (run(call("whoami")), says(has("no tool named"), "error")),
            (run(skills=["stranger"]), refused("not registered")),
            (run(skills=["faulty"]), ends("failed", error=has(HIDDEN))),
        )
    ],
    "cancel and resume": [
        session(
            (run(call("tick"), call("stall"), "end", do="cancel", runId="stopped"), ends("cancelled", runId="stopped")),
            ({"do": "counts"}, {"value": {"ticks": 1, "stalls": 0}}),
            (resume("stopped"), says("end", "ok", "error")),
            ({"do": "counts"}, {"value": {"ticks": 1}}),
            (run(call("stall"), do="abandon"), {"value": "callStarted"}),
            ({"do": "counts"}, {"value": {"stalls": 0}}),
        )
    ],
    "resume in another process": [
        session((run(WIPE, runId="held"), ends("waiting", approval={"name": "wipe"})), onAsk="wait"),
        session(
            (resume("held", do="streamResume", answer="once"), text_is("wiped")),
            (run("$MESSAGES", after="held"), says("5")),
            (resume("unknown"), refused("unknown")),
        ),
        session((resume("held"), refused("needs the journal")), noJournal=True),
    ],
    "a stored conversation": [
        session((run("$MESSAGES", conversation="talk"), says("1"))),
        session(
            (run("$MESSAGES", conversation="talk"), says("3")),
            (run("$MESSAGES", conversation="talk", caller={"id": "other"}), refused("another caller")),
        ),
    ],
    "many runs at once": [
        session(
            (run(call("nested"), do="crowd"), {"value": [SUM] * 50}),
            noJournal=True,
        )
    ],
    "a slow reader holds back its own run alone": [
        session(
            (
                # The player reads one event, waits through 100 other runs, notes the ticks, and reads the rest.
                run(*[call("tick")] * TICKS, "end", do="slow"),
                {"value": {"ticks": lambda ticks: ticks < 60, "events": 5 * TICKS + 7}},
            ),
            maxSteps=TICKS + 1,
            noJournal=True,
        )
    ],
    "bad settings": [session(({"do": "tools"}, refused("Did you mean 'bash'")), deny=["bsah"])],
    "the server dies": [
        session(
            (run(call("kill"), do="stream"), {"error": "closed", "message": has("died")}),
            ({"do": "tools"}, {"error": "closed", "message": has("died")}),
        )
    ],
    # The server shares the player's standard error, so the check ends only when both have.
    "the client dies": [session((run(call("exit")), None))],
}
