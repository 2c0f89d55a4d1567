"""One session that serves many users."""

import asyncio
import contextvars
import os
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rolecast import AsyncSession, Equipment, RunError, Session, SkillDefinition, ToolError, tool
from rolecast.types import Activation, Approval, ApprovalRequest

TENANT = contextvars.ContextVar("tenant", default="nobody")
CRM: SkillDefinition = {"name": "crm", "description": "d", "systemPrompt": "p", "onActivate": "login"}


class Tenants(unittest.IsolatedAsyncioTestCase):
    def setUp(self) -> None:
        self.home = self.enterContext(tempfile.TemporaryDirectory())
        self.approvers: dict[str, str] = {}
        self.both_called = threading.Barrier(2, timeout=30)

    def options(self, **more: Any) -> dict[str, Any]:
        environment = {"HOME": self.home, "PATH": os.environ["PATH"]}
        return {
            "environment": environment,
            "skills": [CRM],
            "on_activate": {"login": self.login},
            "approve": self.approve,
            **more,
        }

    async def login(self, _: Activation) -> Equipment:
        at_login = TENANT.get()
        TENANT.set("set by the hook")

        @tool(needs_confirmation=True)
        def whoami() -> str:
            self.both_called.wait()
            return f"{at_login} {TENANT.get()}"

        return Equipment(tools=[whoami])

    def approve(self, request: ApprovalRequest) -> Approval:
        self.approvers[request["runId"]] = TENANT.get()
        return "once"

    def check(self, contents: list[str]) -> None:
        self.assertEqual(contents, ["ann ann", "bob bob"])
        self.assertEqual(self.approvers, {"ann": "ann", "bob": "bob"})

    async def test_callbacks_run_in_the_context_of_the_task_that_started_the_run(self) -> None:
        async def call(tenant: str) -> str:
            TENANT.set(tenant)
            return (await session.call("whoami", skills=["crm"], run_id=tenant))["content"]

        TENANT.set("opener")
        async with AsyncSession(**self.options()) as session:
            self.check(list(await asyncio.gather(call("ann"), call("bob"))))

    def test_callbacks_run_in_the_context_of_the_thread_that_started_the_run(self) -> None:
        def call(tenant: str) -> str:
            TENANT.set(tenant)
            return session.call("whoami", skills=["crm"], run_id=tenant)["content"]

        TENANT.set("opener")
        with Session(**self.options()) as session, ThreadPoolExecutor(2) as threads:
            self.check(list(threads.map(call, ["ann", "bob"])))

    def test_a_stream_keeps_the_context_in_which_it_was_made(self) -> None:
        def login(_: Activation) -> Equipment:
            raise ToolError(f"no account for {TENANT.get()}")

        with Session(**self.options(on_activate={"login": login})) as session:
            TENANT.set("ann")
            events = session.stream("Hi.", skills=["crm"])
            TENANT.set("reader")
            self.assertRaisesRegex(RunError, "no account for ann", list, events)

    def test_only_a_named_workspace_brings_file_tools(self) -> None:
        for workspace in [None, self.home]:
            with Session(workspace, **self.options()) as session:
                self.assertEqual("read" in session.tools(), workspace is not None)
