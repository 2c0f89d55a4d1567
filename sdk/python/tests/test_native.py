"""Python's own types, errors and traces."""

import http.server
import os
import pickle
import signal
import tempfile
import threading
import unittest
import warnings
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated
from uuid import UUID

import pydantic
from opentelemetry.sdk.trace import TracerProvider
from pydantic import Field

import rolecast
from rolecast import RunError, Session, tool, tool_call

ID = "12345678-1234-5678-1234-567812345678"


def setUpModule():
    home = unittest.enterModuleContext(tempfile.TemporaryDirectory())
    os.environ.update(HOME=home, ROLECAST_HOME=home, ROLECAST_WORKSPACE="")


class Booking(pydantic.BaseModel, strict=True):
    day: date

    @pydantic.field_validator("day")
    @classmethod
    def on_a_weekday(cls, day: date) -> date:
        if day.weekday() > 4:
            raise ValueError("we are closed at weekends")
        return day


@dataclass
class Payment:
    id: UUID
    amount: Annotated[Decimal, Field(gt=0)]


class Types(unittest.TestCase):
    def test_dates_decimals_and_uuids_go_in_and_out(self):
        @tool
        def pay(id: UUID, amount: Decimal, day: date, at: datetime | None = None):
            self.assertEqual((id, amount, day, at.hour), (UUID(ID), Decimal("19.99"), date(2030, 1, 2), 3))
            return [Payment(id, amount), {day: {id}}, timedelta(seconds=90), pydantic.HttpUrl("https://a.example")]

        good = {"id": ID, "amount": 19.99, "day": "2030-01-02", "at": "2030-01-02T03:00:00Z"}
        with Session(tools=[pay, tool(lambda: UUID(ID), name="new")]) as session:
            shown = f'[{{"id":"{ID}","amount":"19.99"}},{{"2030-01-02":["{ID}"]}},"PT90.000000S","https://a.example/"]'
            self.assertEqual(session.call("pay", good)["content"], shown)
            self.assertEqual(session.call("new")["content"], ID)
            for name, bad in [("id", "7"), ("amount", "NaN"), ("amount", "much"), ("day", "soon")]:
                self.assertRaisesRegex(RunError, f"{name}: ", session.call, "pay", good | {name: bad})

    def test_pydantics_constraints_hold_wherever_they_are_written(self):
        def pay(
            a: Annotated[int, Field(gt=0, description="A count.")],
            b: int = Field(le=5),
            c: list[pydantic.PositiveInt] = Field(default_factory=list),  # noqa: B008
            d: Payment | None = None,
            e: Annotated[str, pydantic.AfterValidator(str.upper), "A code."] = "",
        ):
            return [a, b, c, e]

        with warnings.catch_warnings(action="error"):
            pay = tool(pay)
        schema = pay.spec["parameters"]
        self.assertEqual(
            schema["properties"]["a"], {"type": "integer", "exclusiveMinimum": 0, "description": "A count."}
        )
        self.assertEqual((schema["required"], schema["properties"]["e"]["description"]), (["a", "b"], "A code."))
        good = {"a": 1, "b": 5, "e": "x"}
        with Session(tools=[pay]) as session:
            self.assertEqual(session.call("pay", good)["content"], '[1,5,[],"X"]')
            for bad in [{"a": 0}, {"b": 6}, {"c": [0]}, {"d": {"id": ID, "amount": "-1"}}]:
                self.assertRaisesRegex(RunError, rf"\b{next(iter(bad))}[:/]", session.call, "pay", good | bad)

    def test_pydantic_has_the_last_word_on_its_own_hints(self):
        code = Annotated[str, pydantic.StringConstraints(strip_whitespace=True, max_length=3)]

        @tool
        def pay(code: code, count: Annotated[int, Field(gt=0)] | None = None, note: str | None = None):
            return code

        with Session(tools=[pay], script=['"abc "']) as session:
            self.assertEqual(session.call("pay", {"code": "abc "})["content"], "abc")
            self.assertEqual(session.typed(code, "A code.").output, "abc")
            refused = {
                "count: Input should be greater than 0": {"count": -1},
                '/note: value is not of type "string", or else': {"note": []},
                "/count: value is less than or equal to the minimum of 0;": {"count": -1, "note": []},
            }
            for reason, bad in refused.items():
                self.assertRaisesRegex(RunError, reason, session.call, "pay", {"code": "abc"} | bad)

    def test_a_time_can_be_a_timedelta(self):
        minute = timedelta(minutes=1)
        with Session(script=["Hi."], timeout=minute, tools=[tool(lambda: "", name="f", timeout=minute)]) as session:
            self.assertEqual(session.run("Hi.", timeout=minute)["content"], "Hi.")

    def test_a_validators_complaint_gets_a_repair_turn(self):
        def script(request):
            heard = request["messages"][-1]["content"]
            return '{"day": "2030-01-07"}' if "day: Value error, we are closed" in heard else '{"day": "2030-01-05"}'

        with Session(script=script) as session:
            typed = session.typed(Booking, "Book.", run_id="booked")
            self.assertEqual((typed.output.day, typed.run_id, typed.result["steps"]), (date(2030, 1, 7), "booked", 2))
            # The journal has the complaint, so the run can be taken up with no validator.
            self.assertEqual(session.resume("booked")["output"], {"day": "2030-01-07"})


class Errors(unittest.TestCase):
    def test_an_exception_is_logged_and_is_the_cause_but_no_model_reads_it(self):
        class Guard(rolecast.Middleware):
            def before_task(self, step):
                raise KeyError("password")

        with Session(script=[], middleware=[Guard()]) as session, self.assertLogs("rolecast") as logs:
            with self.assertRaises(rolecast.ForbiddenError) as raised:
                session.run("Hi.")
        error = raised.exception
        self.assertNotIn("password", str(error.result))
        self.assertIn("password", logs.output[0])
        self.assertIsInstance(error.__cause__, KeyError)
        for copy in error, pickle.loads(pickle.dumps(error)):
            self.assertTrue(isinstance(copy, RunError) and isinstance(copy, rolecast.ForbiddenError))

    def test_waits_and_limits_have_classes(self):
        tools = [tool(lambda: "", name="pay", needs_confirmation=True)]
        with Session(script=lambda _: tool_call("pay"), tools=tools, on_ask="wait") as session:
            self.assertRaises(rolecast.WaitingError, session.run, "Hi.")
            self.assertRaises(rolecast.LimitError, session.run, "Hi.", max_steps=1, policy={"deny": ["pay"]})
            typo = {"name": "coder", "policy": {"deny": ["payy"]}}
            self.assertRaisesRegex(rolecast.InvalidError, "mean 'pay'", session.run, "Hi.", delegates=[typo])

    def test_an_unknown_option_is_answered_in_pythons_spelling(self):
        self.assertRaisesRegex(rolecast.InvalidError, "'maxSteps'.*'max_steps'", Session, maxSteps=2)
        with Session(script=[]) as session:
            self.assertRaisesRegex(rolecast.InvalidError, "'max_steps'", session.run, "Hi.", maxSteps=2)

    def test_a_session_whose_process_died_restarts_and_stops_what_was_left(self):
        kill = tool(lambda: os.kill(session.pid, signal.SIGKILL), name="kill")
        pay = tool(lambda: self.fail("it paid"), name="pay", needs_confirmation=True)
        script = [tool_call("pay"), tool_call("kill") | {"inputTokens": 7}]
        with Session(script=script, tools=[kill, pay], on_ask="wait") as session:
            self.assertRaises(rolecast.WaitingError, session.run, "Pay.", run_id="waits")
            self.assertRaises(rolecast.ClosedError, session.run, "Die.", run_id="dies")
            self.assertTrue(session.closed)
            session.restart()
            self.assertFalse(session.closed)
            session.stop("waits")
            session.stop("dies")
            dies, waits = session.runs(limit=2)
            self.assertEqual([dies["status"], waits["status"]], ["cancelled"] * 2)
            self.assertEqual(dies["usage"]["inputTokens"], 7)
            answers = [{"call": "0/1", "decision": "once"}]
            self.assertRaises(rolecast.ConflictError, session.resume, "waits", answers=answers)
        self.assertRaises(rolecast.ClosedError, session.restart)

    def test_stop_ends_a_run_whose_children_wait(self):
        pay = tool(lambda: self.fail("it paid"), name="pay", needs_confirmation=True)
        clerk = {"name": "clerk", "description": "Pays.", "systemPrompt": "CLERK", "tools": ["pay"]}
        for background in False, True:

            def script(request, background=background):
                if "CLERK" in request["system"]:
                    return tool_call("pay")
                start = tool_call("task", agent="clerk", prompt="Pay.", run_in_background=background)
                return start if len(request["messages"]) == 1 else "Under way."

            with Session(script=script, tools=[pay], skills=[clerk], on_ask="wait") as session:
                with self.assertRaises(rolecast.WaitingError) as waiting:
                    session.run("Go.", conversation=f"children {background}")
                session.stop(waiting.exception.result["runId"])
                self.assertEqual(session.runs(limit=1)[0]["status"], "cancelled")
                told = str(session.history(f"children {background}"))
                self.assertTrue("cancelled" in told and "is waiting" not in told, told)

    def test_a_misspelled_step_of_a_middleware_is_refused(self):
        class Guard(rolecast.Middleware):
            def before_tools(self, step): ...

        for middleware in Guard(), Guard:
            self.assertRaises(TypeError, Session, middleware=[middleware])

    def test_a_bad_picture_does_not_fail_its_call(self):
        with Session(tools=[tool(lambda: rolecast.Output("Paid.", [b"text"]), name="pay")]) as session:
            self.assertRegex(session.call("pay")["content"], r"^Paid\.\s+.*left out")


class Traces(unittest.TestCase):
    def test_a_runs_spans_go_under_the_current_span(self):
        received = bytearray()

        class Collector(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                received.extend(self.rfile.read(int(self.headers["content-length"])))
                self.send_response_only(200)
                self.end_headers()

        collector = self.enterContext(http.server.HTTPServer(("127.0.0.1", 0), Collector))
        threading.Thread(target=collector.serve_forever).start()
        self.addCleanup(collector.shutdown)
        endpoint = f"http://127.0.0.1:{collector.server_port}"
        environment = {"HOME": os.environ["HOME"], "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint}
        tracer = TracerProvider().get_tracer("test")
        with Session(script=["Hi.", "Hi."], environment=environment) as session:
            with tracer.start_as_current_span("first") as first:
                session.run("Hi.")
            with tracer.start_as_current_span("second") as second:
                events = session.stream("Hi.")
            list(events)
        for span in first.context, second.context:
            self.assertIn(span.trace_id.to_bytes(16), received)
            self.assertIn(span.span_id.to_bytes(8), received)
