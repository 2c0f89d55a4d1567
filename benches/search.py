#!/usr/bin/env python3
"""Measures search on real skills: search.py ROLECAST [--lexical] COLLECTION...

Each COLLECTION is a checkout of a repository of skills. All their skills make one pool, and the queries are the prompts
of their `evals/evals.json` files, which stay out of it. The collections that have queries are sorted by name and dealt
in turn to `tuning` and `held out`.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

QUERIES_A_SKILL = 3
FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)


@dataclass
class Query:
    text: str
    skill: str
    collection: str

    def names_its_skill(self) -> bool:
        return self.skill in self.text.lower()


def prompts(folder: Path, name: str) -> list[str]:
    """The prompts that the skill's author means to be this skill's work."""
    try:
        document = json.loads((folder / "evals/evals.json").read_text())
    except (OSError, ValueError):
        return []
    cases = document if isinstance(document, list) else document.get("evals", [])
    wanted = [case for case in cases if case.get("should_trigger", True) and case.get("expected_skill", name) == name]
    texts = [case.get("prompt") or case.get("question") or case.get("query") for case in wanted]
    return [" ".join(text.split()) for text in texts if isinstance(text, str)]


def gather(collections: list[Path]) -> tuple[dict[str, str], list[Query]]:
    """Each skill's file by its name, and the queries. Of skills with one name, the first is taken."""
    pool: dict[str, str] = {}
    queries: list[Query] = []
    for collection in collections:
        for path in sorted(collection.rglob("SKILL.md"), key=lambda path: (len(path.parts), path)):
            name = path.parent.name
            text = path.read_text(errors="replace")
            front = FRONT_MATTER.match(text)
            if name in pool or not front or not re.search(rf"^name: *[\"']?{re.escape(name)}[\"']? *$", front[0], re.M):
                continue
            pool[name] = text
            words = " ".join(text.lower().split())
            unseen = [prompt for prompt in prompts(path.parent, name) if prompt.lower() not in words]
            queries += [Query(prompt, name, collection.name) for prompt in unseen[:QUERIES_A_SKILL]]
    return pool, queries


def without_instructions(text: str) -> str:
    front = FRONT_MATTER.match(text)
    return f"{front[0] if front else ''}."


def rank(command: list[str], pool: dict[str, str], queries: list[Query]) -> list[list[str]]:
    with tempfile.TemporaryDirectory() as home:
        for name, text in pool.items():
            Path(home, "pool", name).mkdir(parents=True)
            Path(home, "pool", name, "SKILL.md").write_text(text)
        options = ["--batch", "--limit", "5", "--no-builtins", "--skills-dir", "pool"]
        env = {"HF_HOME": str(Path.home() / ".cache/huggingface"), **os.environ, "HOME": home}
        lines = "".join(f"{query.text}\n" for query in queries)
        done = subprocess.run(command + options, input=lines, capture_output=True, text=True, cwd=home, env=env)
    if done.returncode:
        sys.exit(done.stderr)
    return [[hit["name"] for hit in json.loads(line)] for line in done.stdout.splitlines()]


def report(label: str, results: list[tuple[Query, list[str]]]) -> None:
    first, five = (sum(query.skill in hits[:top] for query, hits in results) / len(results) for top in (1, 5))
    print(f"  {label:44} {len(results):5} queries, recall@1 {first:.3f}, recall@5 {five:.3f}")


def main() -> None:
    flags = [word for word in sys.argv[2:] if word.startswith("--")]
    collections = sorted((Path(word) for word in sys.argv[2:] if word not in flags), key=lambda path: path.name.lower())
    pool, queries = gather(collections)
    asking = list(dict.fromkeys(query.collection for query in queries))
    command = [str(Path(sys.argv[1]).resolve()), "search", *flags]
    bare = {name: without_instructions(text) for name, text in pool.items()}
    for title, skills in [("with instructions", pool), ("descriptions alone", bare)]:
        print(f"{len(pool)} skills, {title}")
        results = list(zip(queries, rank(command, skills, queries), strict=True))
        for side, names in [("tuning", asking[::2]), ("held out", asking[1::2])]:
            own = [result for result in results if result[0].collection in names]
            report(side, own)
            report("  those that do not name their skill", [result for result in own if not result[0].names_its_skill()])
            for name in names:
                report(f"  {name}", [result for result in own if result[0].collection == name])


if __name__ == "__main__":
    main()
