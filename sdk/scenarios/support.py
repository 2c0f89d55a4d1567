"""Uses examples/support.py as its customers and staff would: `support.py [POSTGRES_URL]`.

Two replicas share the journal. The AI SDK's client talks to one of them.
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

import model
from model import call, script

SDK = Path(__file__).resolve().parent.parent
EXAMPLE = SDK / "python" / "examples" / "support.py"


@contextmanager
def replica(home: str) -> Iterator[int]:
    """Gives its port. What it prints goes to the file `paid`."""
    passed = ("PATH", "PYTHONPATH", "ROLECAST_BIN", "SSL_CERT_FILE")
    env = {key: os.environ[key] for key in passed if key in os.environ}
    env |= {**MODEL, "HOME": home, "CUSTOMER_TOKENS": "a=ann,b=bob", "STAFF_TOKEN": "s"}
    env |= {"DATABASE_URL": sys.argv[1]} if sys.argv[1:] else {}
    with socket.create_server(("127.0.0.1", 0)) as listener, open(Path(home, "paid"), "a") as paid:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "support:app", "--fd", str(fd), "--log-level", "warning"]
        server = subprocess.Popen(command, cwd=EXAMPLE.parent, env=env, stdout=paid, pass_fds=[fd])
    with server:
        try:
            yield port
        finally:
            server.terminate()


def ask(port: int, token: str, path: str, body: Any = None, content_type: str = "application/json") -> tuple[int, Any]:
    connection = HTTPConnection("127.0.0.1", port, timeout=60)
    headers = {"authorization": f"Bearer {token}", "content-type": content_type}
    connection.request("POST" if body else "GET", path, json.dumps(body) if isinstance(body, dict) else body, headers)
    response = connection.getresponse()
    return response.status, json.load(response)


def say(port: int, token: str, text: str, file: str = "") -> tuple[int, Any]:
    parts = [('name="text"', text)] + ([('name="file"; filename="receipt.txt"', file)] if file else [])
    body = "".join(f"--cut\r\ncontent-disposition: form-data; {name}\r\n\r\n{value}\r\n" for name, value in parts)
    return ask(port, token, "/chats/1", body + "--cut--\r\n", "multipart/form-data; boundary=cut")


def check(first: int, second: int, paid: Path) -> None:
    assert say(first, "nobody", script("Hello."))[0] == 401
    _, turn = say(first, "a", script(call("handoff_billing"), "Your receipt, please."))
    assert turn.get("status") == "done", turn

    # The other replica goes on as billing, which alone has the tool.
    _, turn = say(second, "a", script(call("refund", order=7, amount=19.99)), file="Order 7: 49.90")
    assert turn["status"] == "waiting", turn
    assert "Order 7: 49.90" in json.dumps(ask(first, "a", "/chats/1")[1])
    assert ask(first, "b", "/chats/1")[0] == 404
    assert ask(first, "a", "/refunds")[0] == 403
    [waiting] = [one["approval"] for one in ask(first, "s", "/refunds")[1]]
    assert (waiting["caller"], waiting["arguments"], paid.read_text()) == ("ann", {"order": 7, "amount": 19.99}, "")

    decision = {"call": waiting["call"], "pay": True}
    assert ask(first, "s", f"/refunds/bob/{turn['run']}", decision)[0] == 403
    _, turn = ask(first, "s", f"/refunds/ann/{turn['run']}", decision)
    uuid.UUID(turn["reply"])
    ask(second, "s", f"/refunds/ann/{turn['run']}", decision)
    assert paid.read_text() == f"paying 19.99 to ann under the key {turn['run']}:{waiting['call']}\n", paid.read_text()
    assert ask(second, "s", "/refunds") == (200, [])

    # A further message cancels the refund that waits.
    _, turn = say(first, "a", script(call("refund", order=7, amount=5)))
    [waiting] = [one["approval"] for one in ask(second, "s", "/refunds")[1]]
    assert say(second, "a", script("Goodbye."))[1]["status"] == "done"
    assert ask(first, "s", "/refunds") == (200, [])
    assert ask(first, "s", f"/refunds/ann/{turn['run']}", {"call": waiting["call"], "pay": True})[0] == 409

    client = SDK / "typescript" / "tests" / "support.mjs"
    subprocess.run(["node", client, f"http://127.0.0.1:{first}/api/chat", "b"], check=True, timeout=60)
    assert paid.read_text().count("paying") == 1


assert len(EXAMPLE.read_text().splitlines()) < 150
MODEL = model.start()
with tempfile.TemporaryDirectory() as home, replica(home) as first, replica(home) as second:
    check(first, second, Path(home, "paid"))
print("support.py hands off, takes an upload, and pays a refund once")
