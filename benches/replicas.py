"""Two HTTP replicas on one PostgreSQL serve many conversations, while one is killed again and again.

Run it as `.ci/with-postgres python3 benches/replicas.py BINARY`. It fails if a turn is lost, a refund is paid twice,
or one tenant's text reaches another.
"""

import argparse
import asyncio
import json
import os
import random
import re
import secrets
import socket
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from replicas_outside import Json, Outside, read_message

TOKEN = secrets.token_hex(16)
TURNS = ["my kettle leaks", "please refund it", "thank you"]
TENANTS = 50


class Replica:
    """It has a home of its own. The workspace has the same path for all, as it has in containers of one image."""

    def __init__(self, command: list[str], workspace: Path, home: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.command = [*command, "--http", f"127.0.0.1:{self.port}"]
        self.workspace = workspace
        self.home = home
        self.is_up = False

    async def start(self) -> None:
        self.workspace.mkdir(exist_ok=True)
        self.home.mkdir(exist_ok=True)
        environment = {"HOME": str(self.home), "ROLECAST_TOKEN": TOKEN}
        self.process = await asyncio.create_subprocess_exec(
            *self.command, cwd=self.workspace, env=environment, stderr=asyncio.subprocess.PIPE
        )
        assert self.process.stderr
        said = b""
        while b"Listening" not in said:
            line = await self.process.stderr.readline()
            assert line, said.decode()
            said += line
        # A load balancer's health check would do this, and it opens the first connection to the database.
        await self.ask("GET", "/v1/runs/none")
        self.is_up = True

    async def kill(self) -> None:
        self.is_up = False
        if self.process.returncode is None:
            self.process.kill()
        await self.process.wait()

    async def ask(self, method: str, path: str, body: Json | None = None) -> tuple[int, Any]:
        """The status is 0 if the connection was lost."""
        data = json.dumps(body or {}).encode()
        head = f"{method} {path} HTTP/1.1\r\nauthorization: Bearer {TOKEN}\r\ncontent-length: {len(data)}\r\n\r\n"
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            try:
                writer.write(head.encode() + data)
                first_line, reply = await read_message(reader)
            finally:
                writer.close()
        except (OSError, asyncio.IncompleteReadError):
            return 0, {}
        return int(first_line.split()[1]), reply


class Customers:
    def __init__(self, replicas: list[Replica], outside: Outside) -> None:
        self.replicas = replicas
        self.outside = outside
        self.random = random.Random(1)
        self.counts: Counter[str] = Counter()
        self.added_ms: dict[int, list[float]] = defaultdict(list)

    async def ask(self, method: str, path: str, body: Json | None = None) -> tuple[int, Any]:
        return await self.random.choice([replica for replica in self.replicas if replica.is_up]).ask(method, path, body)

    async def turn(self, conversation: str, caller: Json, number: int) -> None:
        """What a backend must do: name each run, and after any failure look how that run stands."""
        run_id = f"{conversation}-{number}"
        options = {"runId": run_id, "conversation": conversation, "caller": caller, "skills": ["support"]}
        start = {"prompt": f"[{conversation}] {TURNS[number]}", "options": options}
        began = time.monotonic()
        was_disturbed = False
        status, run = await self.ask("POST", "/v1/runs?wait=true", start)
        while run.get("status") != "done":
            assert time.monotonic() - began < 120, f"{run_id} is stuck: {run}"
            was_disturbed |= run.get("status") != "waiting"
            resume = f"/v1/runs/{run_id}/resume?wait=true"
            if run.get("status") == "waiting":
                answers = [{"call": run["approval"]["call"], "decision": "once"}]
                status, run = await self.ask("POST", resume, {"caller": caller, "answers": answers})
            elif run.get("status") == "interrupted":
                self.counts["taken over"] += 1
                status, run = await self.ask("POST", resume, {"caller": caller})
            elif status == 404:
                status, run = await self.ask("POST", "/v1/runs?wait=true", start)
            else:
                assert status in (0, 409) or run.get("status") == "running", run
                await asyncio.sleep(0.02)
                status, run = await self.ask("GET", f"/v1/runs/{run_id}")
        assert run["content"].startswith(f"[{conversation}] reply {number}"), run
        self.counts["in doubt"] += run["content"].endswith("unknown")
        assert self.outside.refunds[conversation] == 1 or not run["content"].endswith("refunded"), run
        if not was_disturbed:
            self.added_ms[number].append((time.monotonic() - began - self.outside.thinking.pop(run_id)) * 1000)

    async def converse(self, conversation: str, tenant: int) -> None:
        for number in range(len(TURNS)):
            await self.turn(conversation, {"id": f"tenant-{tenant}"}, number)

    async def check(self, conversation: str, tenant: int) -> None:
        path = f"/v1/conversations/{conversation}?caller=tenant-"
        _, messages = await self.ask("GET", f"{path}{tenant}")
        prompts = [message["content"] for message in messages if message["role"] == "user"]
        assert prompts == [f"[{conversation}] {turn}" for turn in TURNS], prompts
        assert set(re.findall(r"\[(c\w+)\]", json.dumps(messages))) == {conversation}
        assert (await self.ask("GET", f"{path}{tenant + 1}"))[0] == 403
        # This keeps below the server's limit on requests a second.
        await asyncio.sleep(0.001)


async def keep_killing(replica: Replica, customers: Customers, done: asyncio.Event) -> None:
    while not done.is_set():
        await asyncio.sleep(customers.random.uniform(0.2, 1.0))
        await replica.kill()
        customers.counts["kills"] += 1
        await replica.start()


async def serve_all(customers: Customers, names: list[str], at_once: int, rate: float) -> float:
    """Gives the seconds that it took."""
    room = asyncio.Semaphore(at_once)
    began = time.monotonic()

    async def converse(index: int, name: str) -> None:
        await asyncio.sleep(index * len(TURNS) / rate)
        async with room:
            await customers.converse(name, index % TENANTS)

    done = asyncio.Event()
    killing = asyncio.create_task(keep_killing(customers.replicas[1], customers, done))
    try:
        await asyncio.gather(*(converse(index, name) for index, name in enumerate(names)))
        return time.monotonic() - began
    finally:
        done.set()
        await killing


def replica_command(binary: str, folder: Path, port: int) -> list[str]:
    skill = folder / "skills/support"
    skill.mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: support\ndescription: Helps.\ntools: mcp__shop__refund\n---\nHelp.\n")
    (folder / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": {"url": f"http://127.0.0.1:{port}/mcp"}}}))
    journal = f"{os.environ['POSTGRES_URL']}/postgres?sslmode=disable"
    model = ["--model", "openai:scripted", "--base-url", f"http://127.0.0.1:{port}/v1"]
    files = ["--skills-dir", str(skill.parent), "--mcp-config", str(folder / "mcp.json")]
    return [os.path.abspath(binary), "serve", "--journal", journal, "--on-ask", "wait", *model, *files]


async def main(arguments: argparse.Namespace, folder: Path) -> None:
    outside = Outside(TURNS, arguments.model_ms / 1000)
    command = replica_command(arguments.binary, folder, await outside.listen())
    replicas = [Replica(command, folder / "workspace", folder / name) for name in ["steady", "doomed"]]
    customers = Customers(replicas, outside)
    prefix = secrets.token_hex(3)
    names = [f"c{prefix}{index}" for index in range(arguments.conversations)]
    try:
        await asyncio.gather(*(replica.start() for replica in replicas))
        seconds = await serve_all(customers, names, arguments.at_once, arguments.rate)
        for index, name in enumerate(names):
            await customers.check(name, index % TENANTS)
    finally:
        await asyncio.gather(*(replica.kill() for replica in replicas))
    assert not outside.faults, outside.faults[:3]
    assert max(outside.refunds.values()) == 1, outside.refunds.most_common(3)

    turns = len(names) * len(TURNS)
    print(f"{turns} turns, {turns / seconds:.0f} a second, {outside.refunds.total()} refunds, {dict(customers.counts)}")
    added = customers.added_ms
    for label, times in [("plain turns", added[0] + added[2]), ("refunds, with their approval", added[1])]:
        cuts = statistics.quantiles(times, n=100)
        print(f"added to {len(times)} {label}: median {cuts[49]:.1f} ms, 99th percentile {cuts[98]:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("--conversations", type=int, default=1000)
    parser.add_argument("--at-once", type=int, default=100, help="conversations under way")
    parser.add_argument("--rate", type=float, default=float("inf"), help="turns a second to offer")
    parser.add_argument("--model-ms", type=float, default=100, help="how long the model takes")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(parser.parse_args(), Path(scratch)))
