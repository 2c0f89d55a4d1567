use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::command::{CommandPattern, Match};
use super::need::Weight;
use super::path::PathPattern;
use super::{Access, Need};

/// Text in which `*` alone is special.
pub(super) type Wildcard = wildmatch::WildMatchPattern<'*', '\u{10FFFF}'>;

const READERS: [&str; 3] = ["read", "ls", "glob"];
const WRITERS: [&str; 3] = ["write", "edit", "patch"];
const SKILL_TOOLS: [&str; 6] = ["Skill", "load_skill", "search_skills", "task", "parallel_task", "run_team"];
const OTHERS: [&str; 8] =
    ["grep", "bash", "web_fetch", "web_search", "git_worktree", "batch", "install_skill", "create_skill"];
const OTHER_SPELLINGS: [(&str, &str); 9] = [
    ("multiedit", "edit"),
    ("notebookedit", "edit"),
    ("notebookread", "read"),
    ("readfile", "read"),
    ("writefile", "write"),
    ("applypatch", "patch"),
    ("shell", "bash"),
    ("agent", "task"),
    ("slashcommand", "Skill"),
];

/// The built-in tool that `name` means, in any letter case or in another product's spelling; else `name` itself.
pub fn canonical_tool_name(name: &str) -> &str {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
    }
    let own = READERS.into_iter().chain(WRITERS).chain(SKILL_TOOLS).chain(OTHERS).map(|name| (name, name));
    own.chain(OTHER_SPELLINGS).find(|(spelling, _)| letters(spelling).eq(letters(name))).map_or(name, |known| known.1)
}

/// Whether the patterns of this tool's rules are paths.
pub(crate) fn takes_paths(tool: &str) -> bool {
    READERS.contains(&tool) || WRITERS.contains(&tool)
}

/// `tool` or `tool(pattern)`. `tool(*)` equals `tool`, and `*` is every tool.
#[derive(Clone)]
pub struct Rule(Arc<Parsed>);

struct Parsed {
    text: String,
    written_tool: String,
    tool: String,
    /// Set for a name with `*`, and for a whole MCP server.
    tools: Option<Wildcard>,
    pattern: Option<(String, Pattern)>,
}

enum Pattern {
    Path(PathPattern),
    Command(CommandPattern),
    Host(Wildcard, Option<u16>),
    Text(Vec<Wildcard>),
}

/// A rule that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule '{rule}' is not valid: {problem}")]
pub struct RuleError {
    rule: String,
    problem: String,
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        Self::read(text, canonical_tool_name)
    }
}

impl Rule {
    fn read(text: &str, spelling: fn(&str) -> &str) -> Result<Self, RuleError> {
        let text = text.trim();
        let error = |problem: &str| RuleError { rule: text.into(), problem: problem.into() };
        let (written_tool, pattern) = match text.split_once('(') {
            Some((tool, rest)) => (tool.trim(), rest.strip_suffix(')').ok_or_else(|| error("end it with ')'"))?.trim()),
            None => (text, "*"),
        };
        if written_tool.is_empty() || written_tool.contains(|c: char| c.is_whitespace() || c == ')' || c == ',') {
            return Err(error("write it as tool or tool(pattern)"));
        }
        let tool = spelling(written_tool);
        let pattern = match pattern {
            "*" => None,
            "" => return Err(error("put a pattern between the parentheses, or leave them out")),
            _ if tool.contains('*') => return Err(error("a pattern needs one tool's name before it")),
            text => Some((text.to_owned(), Pattern::new(tool, text).map_err(|problem| error(&problem))?)),
        };
        let tools = match tool.strip_prefix("mcp__") {
            Some(server) if !server.contains("__") && !server.contains('*') => Some(format!("{tool}__*")),
            _ => tool.contains('*').then(|| tool.to_owned()),
        };
        let (text, written_tool, tool) = (text.into(), written_tool.into(), tool.into());
        Ok(Self(Arc::new(Parsed { text, written_tool, tool, tools: tools.as_deref().map(Wildcard::new), pattern })))
    }
}

impl Pattern {
    fn new(tool: &str, text: &str) -> Result<Self, String> {
        Ok(match tool {
            _ if takes_paths(tool) => Self::Path(PathPattern::new(text)?),
            _ if SKILL_TOOLS.contains(&tool) => Self::Text(text.split(',').flat_map(|s| forms(s.trim())).collect()),
            "bash" => Self::Command(CommandPattern::new(text)?),
            "web_fetch" => {
                let host = text.strip_prefix("domain:").unwrap_or(text).trim().to_lowercase();
                if host.contains('/') {
                    return Err("name a host, as in web_fetch(domain:docs.rs)".into());
                }
                let with_port = host.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
                let (host, port) = with_port.map_or((host.as_str(), None), |(host, port)| (host, Some(port)));
                Self::Host(Wildcard::new(host.trim_end_matches('.')), port)
            }
            _ => Self::Text(forms(text)),
        })
    }

    /// None if the pattern is of another kind than the access.
    fn matches(&self, access: &Access, anchor: Option<&Path>) -> Option<bool> {
        Some(match (self, access) {
            (Self::Path(pattern), Access::Read(place) | Access::Write(place)) => pattern.matches(place, anchor),
            (Self::Command(pattern), Access::Command(command)) => pattern.matches(command),
            (Self::Host(name, port), Access::Host(host, at)) => name.matches(host) && port.is_none_or(|p| p == *at),
            (Self::Text(forms), Access::Text(text) | Access::Skill(text)) => forms.iter().any(|f| f.matches(text)),
            _ => return None,
        })
    }
}

/// `x:*` and `x *` also match `x` alone, and `x:*` matches `x y`.
fn forms(text: &str) -> Vec<Wildcard> {
    let stem = text.strip_suffix(":*").or(text.strip_suffix(" *"));
    let more = stem.into_iter().flat_map(|stem| [Wildcard::new(stem), Wildcard::new(&format!("{stem} *"))]);
    more.chain([Wildcard::new(text)]).collect()
}

impl Rule {
    /// The rule for one tool with exactly this name, whatever characters it holds.
    pub(crate) fn for_tool(name: &str) -> Self {
        let tools = (name == "*").then(|| Wildcard::new(name));
        Self(Arc::new(Parsed { text: name.into(), written_tool: name.into(), tool: name.into(), tools, pattern: None }))
    }

    /// The same rule for another tool, as an alias needs.
    pub(crate) fn with_tool(&self, tool: &str) -> Result<Self, RuleError> {
        format!("{tool}({})", self.pattern().unwrap_or("*")).trim_end_matches("(*)").parse()
    }

    /// The rule for the tool that has the very name written, if one `exists`: an application's `shell` is not `bash`.
    pub(crate) fn as_written(&self, exists: impl Fn(&str) -> bool) -> Result<Self, RuleError> {
        let Parsed { text, written_tool, tool, .. } = &*self.0;
        if written_tool != tool && exists(written_tool) { Self::read(text, |name| name) } else { Ok(self.clone()) }
    }

    /// The tool's name, in Rolecast's spelling.
    pub fn tool(&self) -> &str {
        &self.0.tool
    }

    /// What stands between the parentheses, unless that is `*`.
    pub fn pattern(&self) -> Option<&str> {
        self.0.pattern.as_ref().map(|(text, _)| text.as_str())
    }

    /// The pattern, if it is one for paths.
    pub fn path_pattern(&self) -> Option<&str> {
        self.pattern().filter(|_| matches!(self.0.pattern, Some((_, Pattern::Path(_)))))
    }

    /// Whether the rule is about this tool.
    pub fn names(&self, tool: &str) -> bool {
        let rule = &self.0;
        rule.tool == tool || rule.written_tool == tool || rule.tools.as_ref().is_some_and(|tools| tools.matches(tool))
    }

    /// Whether a frame with this rule is shown the tool. `Skill(x)` brings the tools that find and load x.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        let with_skill = matches!(tool, "load_skill" | "search_skills") || tool.starts_with("delegate_");
        self.names(tool) || (with_skill && self.0.tool == "Skill")
    }

    /// Whether a restriction with this rule holds for calls of a workspace's tool, as one on reading does for `grep`.
    pub(super) fn reaches_file_tool(&self, tool: &str) -> bool {
        let reads = READERS.contains(&tool) || matches!(tool, "grep" | "edit" | "patch");
        (reads && self.names("read")) || (WRITERS.contains(&tool) && WRITERS.iter().any(|writer| self.names(writer)))
    }

    /// Whether the rule may be about a tool of this MCP server.
    pub fn reaches(&self, server: &str) -> bool {
        let (prefix, tool) = (format!("mcp__{server}__"), self.tool());
        let stem = tool.split_once('*').map(|(stem, _)| stem);
        tool.starts_with(&prefix) || self.names(&prefix) || stem.is_some_and(|stem| prefix.starts_with(stem))
    }

    /// Whether the rule permits all that `other` does. It may say no where the patterns differ.
    pub(super) fn contains(&self, other: &Self) -> bool {
        self.names(other.tool()) && (self.pattern().is_none() || self.pattern() == other.pattern())
    }

    /// The reading for grants and `allow`.
    pub(super) fn permits(&self, tool: &str, need: &Need, anchor: Option<&Path>) -> bool {
        let matches = || self.0.pattern.as_ref().is_none_or(|(_, p)| p.matches(&need.access, anchor) == Some(true));
        match &need.access {
            _ if need.weight == Weight::Redirection => {
                let inside = need.place().is_some_and(|place| place.anchors.root_of(&place.real).is_some());
                (self.names(tool) && self.pattern().is_none())
                    || (inside && self.names(need.judged_as(tool)) && matches())
            }
            Access::Skill(_) => (self.names(tool) || self.names("Skill")) && matches(),
            // The skills that these reach are checked one by one.
            Access::Call if SKILL_TOOLS.contains(&tool) => self.offers(tool),
            _ => self.names(tool) && matches(),
        }
    }

    /// The reading for `deny`, `ask` and `disallowedTools`, which errs towards matching.
    pub(super) fn restricts(&self, tool: &str, need: &Need, anchor: Option<&Path>) -> Match {
        let related: &[&str] = match need.access {
            Access::Read(_) => &["read"],
            Access::Write(_) => &WRITERS,
            Access::Skill(_) => &["Skill"],
            _ => &[],
        };
        if !self.names(tool) && !related.iter().any(|tool| self.names(tool)) {
            return Match::No;
        }
        let Some((_, pattern)) = &self.0.pattern else { return Match::Yes };
        match (pattern, &need.access) {
            (Pattern::Path(path), Access::Read(place) | Access::Write(place)) => path.may_match(place, anchor).into(),
            (Pattern::Command(pattern), Access::Command(command)) => pattern.may_match(command),
            (Pattern::Command(_), Access::Opaque(_)) => Match::Maybe,
            (Pattern::Host(..), Access::Host(host, port)) => {
                let parents = host.match_indices('.').map(|(dot, _)| &host[dot + 1..]);
                let mut hosts = parents.chain([host.as_str()]).map(|host| Access::Host(host.into(), *port));
                hosts.any(|host| pattern.matches(&host, anchor) == Some(true)).into()
            }
            // A pattern that the tool gives nothing to match against must not turn a restriction off.
            (_, Access::Call) => (!SKILL_TOOLS.contains(&tool)).into(),
            (_, access) => pattern.matches(access, anchor).unwrap_or(false).into(),
        }
    }

    /// Whether the pattern spells out `name` as whole path components, or as the whole host.
    pub(super) fn spells(&self, name: &str) -> bool {
        match &self.0.pattern {
            Some((text, Pattern::Path(_))) => format!("/{}/", text.replace('\\', "")).contains(&format!("/{name}/")),
            Some((text, Pattern::Host(host, _))) => !text.contains('*') && host.matches(name),
            _ => false,
        }
    }
}

impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        self.tool() == other.tool() && self.pattern() == other.pattern()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.text)
    }
}

impl fmt::Debug for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.text.fmt(f)
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.text)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
