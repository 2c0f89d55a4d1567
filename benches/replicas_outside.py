"""What lies outside the replicas of `replicas.py`: a scripted model, and a shop's MCP server that pays refunds."""

import asyncio
import json
import re
import time
from collections import Counter, defaultdict
from typing import Any

Json = dict[str, Any]


async def read_message(reader: asyncio.StreamReader) -> tuple[str, Any]:
    """The first line and the JSON body of an HTTP request or response."""
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    length = re.search(r"(?i)content-length: (\d+)", head)
    return head.splitlines()[0], json.loads(await reader.readexactly(int(length[1]) if length else 0) or "{}")


class Outside:
    def __init__(self, turns: list[str], model_seconds: float) -> None:
        self.turns = turns
        self.model_seconds = model_seconds
        self.refunds: Counter[str] = Counter()
        # The seconds that the model took, by run.
        self.thinking: dict[str, float] = defaultdict(float)
        self.faults: list[Any] = []

    async def listen(self) -> int:
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0, backlog=4096)
        return int(self.server.sockets[0].getsockname()[1])

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                first_line, request = await read_message(reader)
                status, kind, body = await self.respond(first_line, request)
                head = f"HTTP/1.1 {status} -\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
                writer.write((head + body).encode())
        except (OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            writer.close()

    async def respond(self, first_line: str, request: Json) -> tuple[int, str, str]:
        if not first_line.startswith("POST"):
            return 405, "text/plain", ""
        if "/chat/completions" in first_line:
            chunk = json.dumps({"choices": [await self.complete(request["messages"])]})
            return 200, "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"
        if "id" not in request:
            return 202, "text/plain", ""
        return 200, "application/json", json.dumps({"jsonrpc": "2.0", "id": request["id"], **self.shop(request)})

    async def complete(self, messages: list[Json]) -> Json:
        """Every request must hold one conversation's turns, each once, and nobody else's."""
        prompts = [message["content"] for message in messages if message["role"] == "user"]
        conversation, *others = set(re.findall(r"\[(c\w+)\]", json.dumps(messages)))
        if others or prompts != [f"[{conversation}] {turn}" for turn in self.turns[: len(prompts)]]:
            self.faults.append(messages)
        number = len(prompts) - 1
        began = time.monotonic()
        await asyncio.sleep(self.model_seconds)
        self.thinking[f"{conversation}-{number}"] += time.monotonic() - began

        last = messages[-1]
        if last["role"] == "user" and "refund" in last["content"]:
            function = {"name": "mcp__shop__refund", "arguments": json.dumps({"order": conversation})}
            call = {"index": 0, "id": "refund", "type": "function", "function": function}
            return {"index": 0, "delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}
        outcome = re.findall("refunded|unknown", last["content"])[0] if last["role"] == "tool" else ""
        return {"index": 0, "delta": {"content": f"[{conversation}] reply {number} {outcome}"}, "finish_reason": "stop"}

    def shop(self, request: Json) -> Json:
        match request["method"]:
            case "initialize":
                info = {"name": "shop", "version": "1"}
                return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
            case "tools/list":
                schema = {"type": "object", "properties": {"order": {"type": "string"}}}
                return {"result": {"tools": [{"name": "refund", "description": "Refunds.", "inputSchema": schema}]}}
            case "tools/call":
                self.refunds[request["params"]["arguments"]["order"]] += 1
                return {"result": {"content": [{"type": "text", "text": "refunded"}]}}
        return {"error": {"code": -32601, "message": "no such method"}}
