"""`check.py scenarios PLAYER...` plays every case through a client. `check.py example COMMAND...` runs an example."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import model
from cases import CASES, FILES

TIMEOUT_S = 60


def fits(actual: Any, wanted: Any) -> bool:
    """An object may have more keys than are wanted."""
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(key in actual and fits(actual[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(fits, actual, wanted))
    if isinstance(wanted, re.Pattern):
        return isinstance(actual, str) and bool(wanted.search(actual))
    return bool(wanted(actual) if callable(wanted) else actual == wanted)


def execute(command: list[str], home: str, text: str = "", folder: Path | None = None) -> tuple[str, str]:
    inherited = {key: os.environ[key] for key in ("PATH", "PYTHONPATH", "ROLECAST_BIN") if key in os.environ}
    env = {**inherited, **MODEL, "HOME": home}
    ran = subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", env=env, cwd=folder, timeout=TIMEOUT_S
    )
    if ran.returncode:
        sys.exit(f"{command} failed with {ran.returncode}:\n{ran.stderr}")
    return ran.stdout, ran.stderr


def play(player: list[str], sessions: list[model.Json], home: str) -> list[str]:
    workspace, faults = Path(home, "workspace"), []
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True)
        (workspace / name).write_text(text)
    for session in sessions:
        steps, expected = zip(*session["steps"], strict=True)
        output, errors = execute(player, home, json.dumps({**session, "steps": steps}), workspace)
        outcomes = [json.loads(line) for line in output.split("\n") if line] + [None] * len(steps)
        for step, outcome, wanted in zip(steps, outcomes, expected, strict=False):
            if not fits(outcome, wanted):
                faults.append(f"  step: {step!s:.300}\n  want: {wanted!s:.300}\n  got:  {outcome!s:.900}\n{errors}")
        if noise := [line for line in errors.splitlines() if "its approval failed" not in line]:
            faults.append("\n".join(["  standard error:", *noise]))
    return faults


def scenarios(player: list[str]) -> bool:
    failed = 0
    for name, sessions in CASES.items():
        with tempfile.TemporaryDirectory() as home:
            if faults := play(player, sessions, home):
                failed += 1
                print(f"FAILED {name}", *faults, sep="\n")
    print(f"{Path(player[-1]).name}: {len(CASES) - failed} of {len(CASES)} scenarios pass")
    return not failed


def example(command: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as home:
        output, errors = execute(command, home)
    print(f"{Path(command[-1]).name}: {output}{errors}", end="")
    return output == "lamp: 42 in stock\n"


MODEL = model.start()
sys.exit(not {"scenarios": scenarios, "example": example}[sys.argv[1]](sys.argv[2:]))
