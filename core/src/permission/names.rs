//! The standard tool names, which skill files share with other products.
//!
//! They are part of the rule language: a skill that says `Read(docs/**)` must load, and be checked, with no tool
//! registered. How a call is matched is still up to its tool.

use super::PatternKind::{self, Command, Host, Path, Skill, Text};
use super::{NET, SECRET};

/// The one tool that widens a grant, which is why the check knows it by name.
pub(crate) const ACTIVATE_SKILL: &str = "activate_skill";

const STANDARD: [(&str, PatternKind); 32] = [
    ("read", Path),
    ("ls", Path),
    ("glob", Path),
    ("write", Path),
    ("edit", Path),
    ("patch", Path),
    ("Skill", Skill),
    ("load_skill", Skill),
    (ACTIVATE_SKILL, Skill),
    ("search_skills", Skill),
    ("task", Skill),
    ("parallel_task", Skill),
    ("run_team", Skill),
    ("grep", Text),
    ("bash", Command),
    ("web_fetch", Host),
    ("web_search", Text),
    ("git_worktree", Text),
    ("batch", Text),
    ("install_skill", Text),
    ("create_skill", Text),
    ("send_message", Text),
    ("task_output", Text),
    ("task_stop", Text),
    ("ask_user", Text),
    ("todo_write", Text),
    ("task_create", Text),
    ("task_update", Text),
    ("task_get", Text),
    ("task_list", Text),
    ("team_create", Text),
    ("team_delete", Text),
];

const OTHER_SPELLINGS: &[(&str, &str)] = &[
    ("bashoutput", "task_output"),
    ("killshell", "task_stop"),
    ("killbash", "task_stop"),
    ("multiedit", "edit"),
    ("notebookedit", "edit"),
    ("notebookread", "read"),
    ("readfile", "read"),
    ("writefile", "write"),
    ("applypatch", "patch"),
    ("shell", "bash"),
    ("agent", "task"),
    ("askuserquestion", "ask_user"),
    ("slashcommand", "Skill"),
    ("editfile", "edit"),
    ("listdirectory", "ls"),
    ("fetchurl", "web_fetch"),
];

/// Swarm manifests and AgentsKit's skills put one of these before a tool's name, as in `pm_shell`.
const PREFIXES: [&str; 2] = ["pm_", "filesystem_"];
/// The tools that such a name can mean.
const PREFIXED: [&str; 10] =
    ["read", "ls", "glob", "grep", "write", "edit", "patch", "bash", "web_fetch", "web_search"];
/// Spellings that are too common to mean one of our tools without a prefix.
const AFTER_PREFIX: [(&str, &str); 8] = [
    ("list", "ls"),
    ("listdir", "ls"),
    ("listfiles", "ls"),
    ("findfiles", "glob"),
    ("search", "grep"),
    ("searchfiles", "grep"),
    ("runcommand", "bash"),
    ("fetch", "web_fetch"),
];

/// A restriction on one of these holds for every call that writes.
pub(super) const WRITERS: [&str; 3] = ["write", "edit", "patch"];

/// The built-in tool that `name` means, in any letter case or in another product's spelling; else `name` itself.
pub fn canonical_tool_name(name: &str) -> &str {
    let Some(rest) = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)) else {
        return tool_spelled(name, &[]).unwrap_or(name);
    };
    tool_spelled(rest, &AFTER_PREFIX).filter(|tool| PREFIXED.contains(tool)).unwrap_or(name)
}

fn tool_spelled(name: &str, more: &[(&'static str, &'static str)]) -> Option<&'static str> {
    let own = STANDARD.into_iter().map(|(name, _)| (name, name));
    let mut spellings = own.chain(OTHER_SPELLINGS.iter().chain(more).copied());
    spellings.find(|(spelling, _)| letters(spelling).eq(letters(name))).map(|(_, tool)| tool)
}

/// The names of the built-in tools.
pub fn standard_tool_names() -> impl Iterator<Item = &'static str> {
    STANDARD.into_iter().map(|(name, _)| name)
}

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
}

/// The kind of pattern that a standard tool takes.
pub(crate) fn standard_kind(tool: &str) -> Option<PatternKind> {
    STANDARD.into_iter().chain([(NET, Host), (SECRET, Text)]).find(|(name, _)| *name == tool).map(|(_, kind)| kind)
}

/// Whether the tool goes through the files of a folder.
pub(super) fn searches_files(tool: &str) -> bool {
    matches!(tool, "grep" | "glob" | "ls")
}

/// Whether the tool is useless without the right to read.
pub(super) fn reads_files(tool: &str) -> bool {
    searches_files(tool) || matches!(tool, "read" | "edit" | "patch")
}

/// Whether a `Skill(…)` rule brings this tool along, to find, load or call the skills that it names.
pub(super) fn comes_with_skill(tool: &str) -> bool {
    matches!(tool, "load_skill" | "search_skills") || tool.starts_with("delegate_") || tool.starts_with("handoff_")
}

/// Whether a refusal names this tool, and not `Skill`, as the rule that would let it start a skill.
pub(super) fn has_own_skill_rules(tool: &str) -> bool {
    matches!(tool, "task" | "parallel_task" | "run_team" | ACTIVATE_SKILL)
}
