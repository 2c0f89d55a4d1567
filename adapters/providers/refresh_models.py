#!/usr/bin/env python3
"""Rewrites models.jsonl from the model list in the newest release of LiteLLM (MIT, by Berri AI). It needs pip."""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

# LiteLLM's name for a provider, and ours.
PROVIDERS = {
    "anthropic": "anthropic",
    "deepseek": "deepseek",
    "gemini": "gemini",
    "groq": "groq",
    "mistral": "mistral",
    "moonshot": "kimi",
    "openai": "openai",
}


def download():
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:"]
        subprocess.run([*pip, "--dest", folder, "litellm"], check=True)
        wheel = next(Path(folder).glob("*.whl"))
        print(f"read {wheel.name}")
        return json.loads(zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json"))


def prices(entry, suffix=""):
    keys = {"input": "input_cost_per_token", "output": "output_cost_per_token", "cached": "cache_read_input_token_cost"}
    return {ours: round(entry[key + suffix] * 1e6, 6) for ours, key in keys.items() if entry.get(key + suffix)}


def thinking(entry):
    if entry.get("supports_adaptive_thinking"):
        return "always" if entry.get("thinking_always_on") else "adaptive"
    return "yes" if entry.get("supports_reasoning") else "no"


def facts(name, entry):
    row = {
        "name": name,
        "context": int(entry["max_input_tokens"]),
        "output": int(entry["max_output_tokens"]),
        "thinking": thinking(entry),
        "prices": prices(entry),
    }
    for key in entry:
        thousands = key.removeprefix("input_cost_per_token_above_").removesuffix("k_tokens")
        if thousands.isdigit():
            row["long"] = [int(thousands) * 1000, row["prices"] | prices(entry, f"_above_{thousands}k_tokens")]
    return row


def main():
    needed = ["supports_function_calling", "max_input_tokens", "max_output_tokens"]
    needed += ["input_cost_per_token", "output_cost_per_token"]
    rows = {}
    for key, entry in download().items():
        theirs = entry.get("litellm_provider")
        is_usable = entry.get("mode") in ("chat", "responses") and all(entry.get(field) for field in needed)
        if theirs in PROVIDERS and is_usable and not key.startswith("ft:"):
            name = f"{PROVIDERS[theirs]}:{key.removeprefix(theirs + '/')}"
            rows[name] = facts(name, entry)
    lines = [json.dumps(rows[name], separators=(",", ":")) + "\n" for name in sorted(rows)]
    Path(__file__).with_name("models.jsonl").write_text("".join(lines))


if __name__ == "__main__":
    main()
