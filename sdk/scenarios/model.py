"""A Chat Completions server on loopback, which does what each prompt says."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]


def script(*replies: Json | str) -> str:
    """A prompt for these replies, each a call or an answer. After the last, the model repeats the tools' results."""
    return json.dumps(replies)


def call(name: str, **arguments: Any) -> Json:
    return {"name": name, "arguments": json.dumps(arguments)}


def replies(prompt: str, tools: list[str]) -> list[Json | str]:
    if prompt.startswith("["):
        return list(json.loads(prompt))
    # The examples' prompts are in words.
    if "stock" in tools:
        return [call("stock", item="lamp")]
    return [call(name, task=prompt) for name in tools if name.startswith("delegate_")]


def deltas(request: Json) -> list[Json]:
    messages = request["messages"]
    # A tool's pictures come in a user's message too, whose content is a list.
    last = max(at for at, one in enumerate(messages) if one["role"] == "user" and isinstance(one["content"], str))
    results = [message["content"] for message in messages[last:] if message["role"] == "tool"]
    planned = replies(messages[last]["content"], [tool["function"]["name"] for tool in request.get("tools", [])])
    reply = planned[len(results)] if len(results) < len(planned) else "|".join(results)
    if not isinstance(reply, str):
        return [{"tool_calls": [{"index": 0, "id": f"call{len(messages)}", "function": reply}]}]
    reply = reply.replace("$MESSAGES", str(len(messages) - 1))
    size = max(2, len(reply) // 1000)
    return [{"content": reply[at : at + size]} for at in range(0, len(reply), size)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        choices = [*({"delta": delta} for delta in deltas(request)), {"delta": {}, "finish_reason": "stop"}]
        events = [*(json.dumps({"choices": [choice]}) for choice in choices), "[DONE]"]
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write("".join(f"data: {event}\n\n" for event in events).encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


def start() -> dict[str, str]:
    """Serves until this process ends. Gives the variables that make Rolecast use the server."""
    server = Server(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return {"ROLECAST_MODEL": "openai:scripted", "ROLECAST_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
