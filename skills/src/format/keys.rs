//! The keys that a skill file may use, and their spellings.

use super::shape::Shape::{self, *};

/// What a key is for, which decides what a bad value costs.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// Limits the skill. A bad or repeated value is an error.
    Limit,
    /// A bad value is an error.
    Setting,
    /// Other products use the word in other ways, so a bad value in Markdown is kept in `metadata`.
    Detail,
    /// Also works inside `metadata`. It reaches its field through `SkillDefinition::lift_metadata`.
    Lifted,
}

pub struct Key {
    /// The spelling in Markdown.
    pub name: &'static str,
    /// The field that it fills, as JSON spells it.
    pub target: &'static str,
    pub shape: Shape,
    pub role: Role,
}

impl Key {
    pub fn is_rules(&self) -> bool {
        self.shape == Rules
    }
}

const fn key(name: &'static str, target: &'static str, shape: Shape, role: Role) -> Key {
    Key { name, target, shape, role }
}

/// Where two keys share a target, the first is the one that is written out.
pub static KEYS: &[Key] = &[
    key("name", "name", Text, Role::Setting),
    key("description", "description", Text, Role::Setting),
    key("allowed-tools", "allowedTools", Rules, Role::Limit),
    key("tools", "allowedTools", Rules, Role::Limit),
    key("tool_access", "allowedTools", Rules, Role::Limit),
    key("disallowed-tools", "disallowedTools", Rules, Role::Limit),
    key("required-tools", "tools", Rules, Role::Limit),
    key("delegates", "delegates", Names, Role::Limit),
    key("max-steps", "maxSteps", Count, Role::Limit),
    key("max-turns", "maxSteps", Count, Role::Limit),
    key("model-invocable", "modelInvocable", Flag, Role::Limit),
    key("disable-model-invocation", "modelInvocable", NegatedFlag, Role::Limit),
    key("swarm", "swarm", Swarm, Role::Limit),
    key("network", "network", Hosts, Role::Limit),
    key("system-prompt", "systemPrompt", Text, Role::Setting),
    key("temperature", "temperature", Number, Role::Setting),
    key("on-activate", "onActivate", Text, Role::Setting),
    key("mcp-servers", "mcpServers", Servers, Role::Setting),
    key("output-schema", "outputSchema", Schema, Role::Detail),
    key("kind", "kind", Kind, Role::Detail),
    key("requires", "requires", Names, Role::Detail),
    key("secrets", "secrets", Variables, Role::Detail),
    key("model", "model", Model, Role::Detail),
    key("examples", "examples", Examples, Role::Detail),
    key("variables", "variables", Map, Role::Detail),
    key("tool-examples", "toolExamples", ToolExamples, Role::Detail),
    key("title", "title", Text, Role::Detail),
    key("version", "version", Text, Role::Detail),
    key("tags", "tags", Tags, Role::Detail),
    key("category", "category", Text, Role::Detail),
    key("metadata", "metadata", Map, Role::Detail),
    key("effort", "effort", Effort, Role::Lifted),
    key("when_to_use", "whenToUse", Text, Role::Lifted),
    key("argument-hint", "argumentHint", Text, Role::Lifted),
    key("arguments", "arguments", Arguments, Role::Lifted),
    key("skills", "preloads", Names, Role::Lifted),
    key("handoffs", "handoffs", Handoffs, Role::Lifted),
    key("hooks", "hooks", Any, Role::Lifted),
    key("isolation", "isolation", Isolation, Role::Lifted),
];

/// Other products' keys that restrict a skill there, each with the key that does so here.
const FOREIGN_LIMITS: &[(&str, &str)] = &[
    ("permission", "allowed-tools"),
    ("permissions", "allowed-tools"),
    ("read-only", "allowed-tools"),
    ("denied-tools", "disallowed-tools"),
    ("deny-tools", "disallowed-tools"),
    ("blocked-tools", "disallowed-tools"),
    ("disabled-tools", "disallowed-tools"),
    ("exclude-tools", "disallowed-tools"),
    ("excluded-tools", "disallowed-tools"),
    ("forbidden-tools", "disallowed-tools"),
];

fn letters(name: &str) -> impl Iterator<Item = u8> {
    name.bytes().filter(|byte| !matches!(byte, b'-' | b'_' | b' ')).map(|byte| byte.to_ascii_lowercase())
}

/// Whether two keys differ only in letter case and in what separates their words.
pub fn same(a: &str, b: &str) -> bool {
    letters(a).eq(letters(b))
}

pub fn find(name: &str) -> Option<&'static Key> {
    let key = KEYS.iter().find(|key| same(key.name, name))?;
    // Existing skills may have `Isolation:` or `Effort:` as data or as prose, and must not act on it.
    if key.shape.is_read_as_written() && name != key.name {
        return None;
    }
    Some(key)
}

/// The key among `keys` that `name` is a slip of the hand away from.
pub fn nearest(name: &str, keys: impl Iterator<Item = &'static Key>) -> Option<&'static Key> {
    let slips = |key: &Key| {
        let allowed = if key.name.len() < 8 { 1 } else { 2 };
        if name.len().abs_diff(key.name.len()) > allowed + 1 {
            return None;
        }
        let a: Vec<_> = letters(name).collect();
        let b: Vec<_> = letters(key.name).collect();
        // The comparison is costly, and a slip seldom changes both ends of a word.
        if a.first() != b.first() && a.last() != b.last() {
            return None;
        }
        Some(strsim::generic_damerau_levenshtein(&a, &b)).filter(|&slips| slips <= allowed)
    };
    keys.filter_map(|key| Some((slips(key)?, key))).min_by_key(|found| found.0).map(|found| found.1)
}

/// The limiting key that an unknown key seems to stand for.
pub fn limit_like(name: &str) -> Option<&'static str> {
    let foreign = FOREIGN_LIMITS.iter().find(|(foreign, _)| same(foreign, name)).map(|found| found.1);
    foreign.or_else(|| nearest(name, KEYS.iter().filter(|key| key.role == Role::Limit)).map(|key| key.name))
}

/// Whether a line of text reads like a limit being set, however it is indented or punctuated.
pub fn sets_limit(line: &str) -> bool {
    let line = line.trim_start().trim_start_matches(['"', '\'']);
    let (word, rest) = line.split_at(line.find(|c| !is_key_char(c)).unwrap_or(line.len()));
    let assigned = rest.trim_start_matches([' ', '"', '\'']).starts_with([':', '=', '：']);
    // Prose may well open a line with "Tools:", but not with "allowed-tools".
    find(word).is_some_and(|key| key.role == Role::Limit && (key.name.contains('-') || assigned && word == key.name))
}

pub fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}
