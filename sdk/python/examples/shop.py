"""A clerk delegates to a stock keeper, who calls a function of this program."""

from rolecast import Session, SkillDefinition, tool


@tool
def stock(item: str) -> str:
    """Says how many of an item are in stock."""
    return f"{item}: 42 in stock"


keeper: SkillDefinition = {
    "name": "keeper",
    "description": "Knows what is in stock.",
    "systemPrompt": "Look the item up with the stock tool, and report the count.",
    "tools": ["stock"],
}
clerk: SkillDefinition = {
    "name": "clerk",
    "description": "Answers customers.",
    "systemPrompt": "Ask the keeper about stock, then answer in one sentence.",
    "tools": [],
    "delegates": ["keeper"],
}

with Session(skills=[clerk, keeper], tools=[stock]) as session:
    print(session.run("Do you have any lamps?", skills=["clerk"])["content"])
