#!/usr/bin/env python3
"""Times the command beside plain tools that do the same reading: command.py ROLECAST SCALE [TREE]

SCALE is the built `scale` example, and TREE a large source tree for grep (default: cargo's registry sources).
It needs ripgrep, and 2 GB in the temporary folder.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

ROLECAST, SCALE = (str(Path(path).resolve()) for path in sys.argv[1:3])
TREE = Path(sys.argv[3] if len(sys.argv) > 3 else Path.home() / ".cargo/registry/src")
WORDS = [
    "ledger",
    "invoice",
    "deploy",
    "review",
    "schema",
    "translate",
    "harbour",
    "cluster",
    "report",
    "migrate",
    "audit",
    "render",
    "index",
]
Job = Callable[[], float]


def command(folder: Path, *args: str) -> Job:
    """A job that runs a program in a folder, and gives its time."""

    def job() -> float:
        started = time.perf_counter()
        done = subprocess.run(
            args, check=False, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        if done.returncode and args[0] == ROLECAST:
            sys.exit(f"{args}: {done.stderr.decode()}")
        return time.perf_counter() - started

    return job


def tool(folder: Path, name: str, **arguments: object) -> Job:
    return command(folder, ROLECAST, "tool", name, json.dumps(arguments), "--allow", "*")


def first_request(folder: Path) -> Job:
    """A job that starts a run, and gives the time until its first request arrives."""

    def job() -> float:
        with socket.create_server(("127.0.0.1", 0)) as server:
            url = f"http://127.0.0.1:{server.getsockname()[1]}/v1"
            started = time.perf_counter()
            args = [ROLECAST, "run", "--model", "openai:m", "--base-url", url, "Go."]
            with subprocess.Popen(args, cwd=folder, stdin=subprocess.DEVNULL) as run:
                server.settimeout(60)
                with server.accept()[0] as connection:
                    connection.recv(1)
                    taken = time.perf_counter() - started
                    run.kill()
        return taken

    return job


def row(name: str, ours: Job, beside: str, theirs: Job, rounds: int = 7) -> None:
    samples = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    mine, other = (statistics.median(column) * 1e3 for column in zip(*samples, strict=True))
    print(f"| {name} | {mine:.1f} | {beside} | {other:.1f} | {mine / other:.2f} |", flush=True)


def skills(folder: Path, count: int) -> None:
    for n in range(count):
        words = " ".join(WORDS[(n * step) % len(WORDS)] + str((n * step) % 97) for step in range(1, 26))
        file = folder / f".agents/skills/skill-{n}/SKILL.md"
        file.parent.mkdir(parents=True)
        file.write_text(f"---\nname: skill-{n}\ndescription: {words}\nallowed-tools: Read, Grep\n---\n{words * 16}\n")
    read = command(folder, "sh", "-c", "find .agents -type f -exec cat {} +")
    row(f"`list`, {count:,} skills", command(folder, ROLECAST, "list", "--json"), "`find`, `cat`", read)
    row(
        f"lexical `search`, {count:,} skills",
        command(folder, ROLECAST, "search", "--lexical", "audit7 ledger3"),
        "the same",
        read,
    )
    row(f"first request of `run`, {count:,} skills", first_request(folder), "the same", read)


def files(folder: Path) -> None:
    for n in range(100_000):
        file = folder / f"d{n % 50}/e{n % 2000}/f{n}.txt"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{WORDS[n % len(WORDS)]} {n}\n" * 20)
    row(
        "`grep`, 100,000 files",
        tool(folder, "grep", pattern="audit 777"),
        "`rg`",
        command(folder, "rg", "-n", "audit 777", "."),
    )
    row(
        "`glob`, 100,000 files",
        tool(folder, "glob", pattern="*7.txt"),
        "`rg --files`",
        command(folder, "rg", "--files", "-g", "*7.txt"),
    )
    row("`bash true`, 100,000 files", tool(folder, "bash", command="true"), "`find`", command(folder, "find", "."))


def large_file(folder: Path) -> None:
    with (folder / "log").open("w") as log:
        for _ in range(1000):
            log.write(("a line of a log, " * 5 + "with its end.\n") * 10_000)
    tail = command(folder, "tail", "-n", "+9999000", "log")
    row("`read` the end of 1 GB", tool(folder, "read", file_path="log", offset=9_999_000), "`tail -n +N`", tail, 3)
    row("`grep`, 1 GB", tool(folder, "grep", pattern="needle"), "`rg`", command(folder, "rg", "-n", "needle", "."), 3)
    row(
        "`bash`, 1 GB of output",
        tool(folder, "bash", command="cat log"),
        "`cat` into `wc -c`",
        command(folder, "sh", "-c", "cat log | wc -c"),
        3,
    )


def start_up(folder: Path) -> None:
    version = command(folder, ROLECAST, "--version")
    row("first request of `run`", first_request(folder), "`--version`", version, 21)
    row("`list`", command(folder, ROLECAST, "list"), "`--version`", version, 21)
    row("`audit planner`", command(folder, ROLECAST, "audit", "planner"), "`--version`", version, 21)
    row("`tool bash true`", tool(folder, "bash", command="true"), "`--version`", version, 21)
    for pattern in ("fn main", r"\b[A-Z]\w+Error::\w+"):
        row(
            f"`grep '{pattern}'`, a source tree",
            tool(TREE, "grep", pattern=pattern),
            "`rg`",
            command(TREE, "rg", "-n", "--hidden", pattern, "."),
        )


def changes(folder: Path) -> None:
    for lines in (100_000, 1_000_000):
        (folder / "big").write_text("".join(f"line {n} of a large file\n" for n in range(lines)))
        copy, last = command(folder, "sh", "-c", "cp big copy && sync copy"), f"line {lines - 1} of a large file"
        edit = tool(folder, "edit", file_path="big", old_string=last, new_string=last)
        row(f"`edit`, {lines:,} lines", edit, "`cp`, `sync`", copy, 3)
        patch = tool(folder, "patch", file_path="big", diff=f"@@ -{lines} +{lines} @@\n-{last}\n+{last}\n")
        row(f"`patch`, {lines:,} lines", patch, "the same", copy, 3)


def stream(provider: str, words: int) -> bytes:
    """A reply of so many text events, in a provider's format."""
    word = "word "
    formats: dict[str, tuple[list[object], object, list[object]]] = {
        "openai": ([], {"choices": [{"delta": {"content": word}}]}, [{"choices": [{"finish_reason": "stop"}]}]),
        "openai-responses": (
            [],
            {"type": "response.output_text.delta", "delta": word},
            [{"type": "response.completed", "response": {}}],
        ),
        "anthropic": (
            [{"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}],
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}},
            [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}],
        ),
        "gemini": (
            [],
            {"candidates": [{"content": {"parts": [{"text": word}]}}]},
            [{"candidates": [{"finishReason": "STOP"}]}],
        ),
    }
    start, text, end = formats[provider]
    return "".join(f"data: {json.dumps(event)}\n\n" for event in [*start, *[text] * words, *end]).encode()


def providers(folder: Path) -> None:
    names = ("openai", "openai-responses", "anthropic", "gemini")
    replies = {f"{name}-{words}": stream(name, words) for name in names for words in (10_000, 100_000)}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + replies[self.path.split("/")[1]])

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in names:
            small, large = (
                command(
                    folder,
                    ROLECAST,
                    "run",
                    "--model",
                    f"{name}:m",
                    "--base-url",
                    f"http://127.0.0.1:{server.server_port}/{name}-{words}",
                    "Go.",
                )
                for words in (10_000, 100_000)
            )
            row(f"`{name}`, a reply of 100,000 events", large, "10,000 events", small, 3)
        server.shutdown()


def journal(folder: Path) -> None:
    subprocess.run([SCALE, "journal", f"{os.environ['ROLECAST_HOME']}/journal/runs.db"], check=True)
    latest = json.loads(subprocess.check_output([ROLECAST, "runs", "--json", "--limit", "1"]))[0]["runId"]
    version = command(folder, ROLECAST, "--version")
    for args in (["runs"], ["runs", "--json"], ["replay", latest], ["view", latest]):
        name = " ".join(args).replace(latest, "ID")
        row(f"`{name}`, 10,000 runs stored", command(folder, ROLECAST, *args), "`--version`", version)
    row("first request of `run`, 10,000 runs stored", first_request(folder), "`--version`", version)


def main() -> None:
    print("| job | ms | beside | ms | ratio |\n|---|---|---|---|---|")
    groups: list[Callable[[Path], None]] = [
        start_up,
        lambda f: skills(f, 1000),
        lambda f: skills(f, 10_000),
        files,
        large_file,
        changes,
        providers,
        journal,
    ]
    for group in groups:
        with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
            os.environ.update(HOME=home, ROLECAST_HOME=f"{home}/state")
            group(Path(folder))


if __name__ == "__main__":
    main()
