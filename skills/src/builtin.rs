//! The skills that ship with Rolecast.

use rolecast_core::model::ToolSpec;
use rolecast_core::{Scope, Skill};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((
            $name,
            include_str!(concat!("../builtin/", $name, "/SKILL.md")),
            include_str!(concat!("../builtin/", $name, "/evals/evals.json")),
        )),*]
    };
}

/// A skill's name, text and evals.
type Files = (&'static str, &'static str, &'static str);

const GUIDE: [Files; 1] = files!["builtin-tools"];
const FILES: &[Files] = &files![
    "api-design",
    "backend",
    "code-review",
    "code-search",
    "coder",
    "critic",
    "data-analyst",
    "delegate-task",
    "doc-generator",
    "explain-code",
    "find-bugs",
    "find-skills",
    "general",
    "network-engineer",
    "planner",
    "prose-editor",
    "release-notes-writer",
    "researcher",
    "security-auditor",
    "security-red-teamer",
    "skill-writer",
    "sql-writer",
    "summarizer",
    "support-triager",
    "test-writer",
    "translator",
    "tutor",
    "webdev"
];

fn load(&(name, text, _): &Files) -> Skill {
    crate::parse(text, name).expect("the tests load every built-in skill").in_scope(Scope::Builtin)
}

/// Every built-in skill but the [`tools_guide`], sorted by name.
pub fn all() -> Vec<Skill> {
    FILES.iter().map(load).collect()
}

/// The skill of that name among [`all`].
pub fn get(name: &str) -> Option<Skill> {
    FILES.iter().find(|file| file.0 == name).map(load)
}

/// The text of the `SKILL.md` of a skill among [`all`].
pub fn text(name: &str) -> Option<&'static str> {
    FILES.iter().find(|file| file.0 == name).map(|file| file.1)
}

/// The text of a built-in skill's `evals/evals.json`.
pub fn evals(name: &str) -> Option<&'static str> {
    FILES.iter().chain(&GUIDE).find(|file| file.0 == name).map(|file| file.2)
}

macro_rules! shortcuts {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        pub fn $name() -> Skill {
            get(stringify!($name)).expect("each shortcut names a built-in skill")
        }
    )*};
}

shortcuts! {
    /// Answers a question from web and local sources, with citations.
    researcher,
    /// Judges work against its goal.
    critic,
    /// Splits a goal among the [`researcher`], [`coder`] and [`critic`].
    planner,
    /// Changes code and runs the tests.
    coder,
    /// Condenses a text or file.
    summarizer
}

/// The `builtin-tools` skill, which describes the given tools.
pub fn tools_guide(tools: &[ToolSpec]) -> Skill {
    let mut skill = load(&GUIDE[0]);
    skill.definition.system_prompt.extend(tools.iter().map(describe));
    skill
}

fn describe(ToolSpec { name, description, parameters }: &ToolSpec) -> String {
    let is_required = |name: &str| parameters["required"].as_array().is_some_and(|all| all.iter().any(|n| n == name));
    let mut text = format!("\n\n### {name}\n{description}");
    for (argument, schema) in parameters["properties"].as_object().into_iter().flatten() {
        text += &format!("\n- `{argument}{}`", if is_required(argument) { "" } else { "?" });
        text.extend(schema["type"].as_str().map(|kind| format!(" ({kind})")));
        text.extend(schema["description"].as_str().map(|about| format!(": {about}")));
    }
    text
}
