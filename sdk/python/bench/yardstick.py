"""A benchmark driver: `yardstick.py WORKLOAD BASE_URL < plan.json` does a plan's runs and prints their answers.

Permission and schema checks are on. The step limit is raised, and the journal is on, in a temporary folder.
"""

import asyncio
import json
import sys
import tempfile

from rolecast import AsyncSession, SkillDefinition, tool

plan = json.load(sys.stdin)


async def lookup(key: str) -> str:
    return f"{key}\n{plan['payload']}"


def skill(name: str, description: str) -> SkillDefinition:
    names = [spec["name"] for spec in plan["tools"]]
    return {"name": name, "description": description, "systemPrompt": plan["system"], "tools": names}


async def answer(session: AsyncSession) -> str:
    events = session.stream(plan["prompt"], skills=["agent"], events=["text"])
    return "".join([event["text"] async for event in events if event["type"] == "text" and event["frame"] == "0"])


async def main(folder: str) -> list[str]:
    workers = [skill(**plan["delegate"])] if plan["delegate"] else []
    agent = skill("agent", "Gathers records.")
    agent["delegates"] = [worker["name"] for worker in workers]
    async with AsyncSession(
        model=f"openai:{plan['model']}",
        base_url=sys.argv[2],
        max_steps=plan["max_steps"],
        journal=f"{folder}/journal.db",
        skills=[agent, *workers],
        tools=[tool(lookup, **spec) for spec in plan["tools"]],
    ) as session:
        if plan["concurrent"]:
            return await asyncio.gather(*(answer(session) for _ in range(plan["runs"])))
        return [await answer(session) for _ in range(plan["runs"])]


with tempfile.TemporaryDirectory() as folder:
    print("\n".join(asyncio.run(main(folder))))
