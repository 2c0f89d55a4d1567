"""Sessions that share Temporal or PostgreSQL. `.ci/temporal` starts the servers and runs this."""

import asyncio
import os
import tempfile
import unittest
import uuid

from rolecast import AsyncSession, ForbiddenError, RunError, tool, tool_call

ANN = {"id": "ann"}


class OnServers(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        self.environment = {"HOME": self.enterContext(tempfile.TemporaryDirectory())}
        self.journal = f"{os.environ['POSTGRES_URL']}/postgres?sslmode=disable"
        self.id = uuid.uuid4().hex
        self.called, self.may_return = asyncio.Event(), asyncio.Event()

    def with_code(self):
        @tool
        async def refund(order: int) -> str:
            self.called.set()
            await self.may_return.wait()
            return f"refunded {order}"

        def script(request):
            messages = request["messages"]
            return tool_call("refund", order=7) if len(messages) == 1 else messages[-1]["content"]

        return {"tools": [refund], "script": script}

    async def open(self, **options):
        return await self.enterAsyncContext(AsyncSession(environment=self.environment, journal=self.journal, **options))

    async def steer_follow_and_stop(self, starter, other):
        run = asyncio.create_task(starter.run("Refund it.", run_id=self.id, caller=ANN))
        await self.called.wait()
        with self.assertRaises(ForbiddenError):
            await other.send(self.id, "Mine.", {"id": "bob"})
        await other.send(self.id, "In French.", ANN)
        seen = []
        async for event in other.follow(self.id, caller=ANN):
            seen.append(event)
            if event["type"] == "callStarted":
                self.may_return.set()
        self.assertEqual([event["content"] for event in seen if event["type"] == "callEnded"], ["refunded 7"])
        self.assertEqual([seen[-1]["result"]["content"], (await run)["content"]], ["In French."] * 2)

        self.called.clear()
        self.may_return.clear()
        run = asyncio.create_task(starter.run("Refund it.", run_id=f"{self.id}-2", caller=ANN))
        await self.called.wait()
        await other.stop(f"{self.id}-2")
        with self.assertRaisesRegex(RunError, "cancelled"):
            await run

    async def test_replicas(self):
        await self.steer_follow_and_stop(await self.open(**self.with_code()), await self.open())

    async def test_a_session_is_a_worker_for_the_runs_of_others(self):
        server = {"temporal": os.environ["TEMPORAL_ADDRESS"], "temporal_queue": self.id}
        worker = await self.open(**server, **self.with_code())
        working = asyncio.create_task(worker.work())
        await self.steer_follow_and_stop(await self.open(**server), await self.open(**server))
        self.assertFalse(working.done())
        working.cancel()
        await asyncio.wait([working])
