"""What is particular to Python. The scenarios cover the rest."""

import asyncio
import enum
import os
import signal
import subprocess
import sys
import tempfile
import threading
import unittest
from dataclasses import dataclass, field
from typing import Annotated, Literal, NotRequired, TypedDict

import pydantic

from rolecast import AsyncSession, ClosedError, RolecastError, RunError, Session, tool


class Color(enum.Enum):
    RED = "red"


@dataclass
class Tree:
    color: Color
    children: list["Tree"] = field(default_factory=list)


class Label(TypedDict):
    text: str
    size: NotRequired[Literal["s", "m"]]


class Point(pydantic.BaseModel):
    x: int


class Line(pydantic.BaseModel):
    ends: list[Point]


def setUpModule():
    home = unittest.enterModuleContext(tempfile.TemporaryDirectory())
    os.environ.update(HOME=home, ROLECAST_HOME=home, ROLECAST_WORKSPACE="")


class Types(unittest.TestCase):
    def test_arguments_are_checked_and_built(self):
        @tool
        def draw(tree: Tree, label: Label, line: Line | None = None, count: Annotated[int, "How many."] = 1):
            return [tree.children[0].color is Color.RED, tree, label, line and line.ends[0].x, repr(count)]

        self.assertEqual(draw.spec["parameters"]["properties"]["count"]["description"], "How many.")
        tree = {"color": "red", "children": [{"color": "red"}]}
        good = {"tree": tree, "label": {"text": "a"}, "line": {"ends": [{"x": 4}]}, "count": 2.0}
        with Session(tools=[draw]) as session:
            shown = '[true,{"color":"red","children":[{"color":"red","children":[]}]},{"text":"a"},4,"2"]'
            self.assertEqual(session.call("draw", good)["content"], shown)
            for bad in [{"tree": {**tree, "children": [{}]}}, {"label": {"text": "", "size": "l"}}, {"line": {}}]:
                with self.assertRaisesRegex(RunError, rf"\b{next(iter(bad))}[:/]"):
                    session.call("draw", good | bad)

    def test_a_type_that_json_cannot_hold_is_refused_at_once(self):
        def by_position(a, /): ...
        def of_bytes(a: bytes): ...
        def of_either(a: Tree | Color): ...

        for function in [by_position, of_bytes, of_either]:
            self.assertRaises(TypeError, tool, function)

    def test_every_way_to_fail_is_a_tool_error(self):
        failures = [lambda: float("nan"), lambda: object(), lambda: sys.exit(3), lambda: next(iter([]))]
        with Session(tools=[tool(one, name=f"t{n}") for n, one in enumerate(failures)]) as session:
            for n in range(len(failures)):
                with self.assertLogs("rolecast"):
                    self.assertRaisesRegex(RunError, "succeeded" if n < 2 else "internal", session.call, f"t{n}")


class Lifetime(unittest.TestCase):
    def test_cancelling_a_task_cancels_its_run(self):
        async def main():
            began, stopped = asyncio.Event(), asyncio.Event()

            @tool
            async def stall():
                began.set()
                try:
                    await asyncio.Event().wait()
                finally:
                    stopped.set()

            async with AsyncSession(tools=[stall]) as session:
                task = asyncio.create_task(session.call("stall"))
                await began.wait()
                task.cancel()
                await stopped.wait()
                with self.assertRaises(asyncio.CancelledError):
                    await task

        asyncio.run(main())

    def test_ctrl_c_cancels_the_run_and_leaves_the_session(self):
        @tool
        async def interrupt():
            os.kill(session.pid, signal.SIGINT)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            try:
                await asyncio.Event().wait()
            finally:
                stopped.set()

        stopped = threading.Event()
        self.addCleanup(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
        with Session(tools=[interrupt]) as session:
            self.assertRaises(KeyboardInterrupt, session.call, "interrupt")
            stopped.wait()
            self.assertIn("interrupt", session.tools())

    def test_closing_ends_the_runs_and_reaps_the_process(self):
        session = Session(tools=[tool(lambda: session.close(), name="close")])
        self.assertRaisesRegex(RunError, "cancelled", session.call, "close")
        session.close()
        self.assertRaises(ProcessLookupError, os.kill, session.pid, 0)
        self.assertRaises(ClosedError, session.tools)

    def test_a_session_left_open_does_not_outlive_its_program(self):
        code = "import rolecast; session = rolecast.Session(); session.tools()"
        ran = subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60)
        self.assertEqual((ran.returncode, ran.stderr), (0, b""))

    def test_a_missing_binary_is_named(self):
        self.assertRaisesRegex(RolecastError, "cannot start ./absent", Session, binary="./absent")
