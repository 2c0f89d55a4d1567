"""Python's own types, errors and traces."""

import http.server
import os
import pickle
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
