use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::names::{self, ACTIVATE_SKILL, WRITERS, canonical_tool_name, standard_kind};
use super::need::{ToolTraits, Weight};
use super::path::written_above;
use super::pattern::Pattern;
use super::wildcard::{Match, Wildcard};
use super::{Access, Need, PatternKind};

/// `tool` or `tool(pattern)`. `tool(*)` equals `tool`, and `*` is every tool.
#[derive(Clone)]
pub struct Rule(Arc<Parsed>);

struct Parsed {
    text: String,
    written_tool: String,
    tool: String,
    /// Set for a name with `*`, and for a whole MCP server.
    tools: Option<Wildcard>,
    pattern: Option<Box<Pattern>>,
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
            // A rule that was copied from a web page has no-break spaces, and would match no command.
            text if standard_kind(tool) == Some(PatternKind::Command) => {
                Some(Box::new(Pattern::new(&text.replace('\u{a0}', " "))))
            }
            text => Some(Box::new(Pattern::new(text))),
        };
        let tools = match tool.strip_prefix("mcp__") {
            Some(server) if !server.contains("__") && !server.contains('*') => {
                Some(Wildcard::new(&format!("{tool}__*")))
            }
            _ if tool.contains('*') => Some(Wildcard::new(tool)),
            _ => None,
        };
        let parsed = Parsed { text: text.into(), written_tool: written_tool.into(), tool: tool.into(), tools, pattern };
        Self(Arc::new(parsed)).checked_as(standard_kind(tool))
    }

    /// The rule, if its pattern is a valid one of this kind.
    pub(crate) fn checked_as(self, kind: Option<PatternKind>) -> Result<Self, RuleError> {
        match self.0.pattern.as_ref().and_then(|pattern| pattern.problem(kind?)) {
            Some(problem) => Err(RuleError { rule: self.to_string(), problem: problem.clone() }),
            None => Ok(self),
        }
    }

    /// The rule for one tool with exactly this name, whatever characters it holds.
    pub(crate) fn for_tool(name: &str) -> Self {
        let tools = (name == "*").then(|| Wildcard::new(name));
        Self(Arc::new(Parsed { text: name.into(), written_tool: name.into(), tool: name.into(), tools, pattern: None }))
    }

    /// The same rule for another tool, as an alias needs.
    pub(crate) fn with_tool(&self, tool: &str) -> Result<Self, RuleError> {
        match self.pattern() {
            Some(pattern) => format!("{tool}({pattern})").parse(),
            None => tool.parse(),
        }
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

    /// The tool's name as the rule spells it.
    pub fn written_tool(&self) -> &str {
        &self.0.written_tool
    }

    /// What stands between the parentheses, unless that is `*`.
    pub fn pattern(&self) -> Option<&str> {
        self.0.pattern.as_ref().map(|pattern| pattern.text.as_str())
    }

    /// The pattern, if the rule is for one of the standard file tools.
    pub fn path_pattern(&self) -> Option<&str> {
        self.pattern().filter(|_| standard_kind(self.tool()) == Some(PatternKind::Path))
    }

    /// For a rule that was written for the folder this many levels above the workspace: the rules that mean the same
    /// in the workspace.
    ///
    /// ```
    /// # use rolecast_core::Rule;
    /// let rule: Rule = "read(data/**)".parse()?;
    /// assert_eq!(rule.written_above(2)?[0].to_string(), "read(../../data/**)");
    /// # Ok::<(), rolecast_core::permission::RuleError>(())
    /// ```
    pub fn written_above(&self, levels: usize) -> Result<Vec<Self>, RuleError> {
        let Some(pattern) = self.path_pattern().filter(|_| levels > 0) else { return Ok(vec![self.clone()]) };
        let tool = &self.0.written_tool;
        written_above(pattern, levels).iter().map(|pattern| format!("{tool}({pattern})").parse()).collect()
    }

    /// Whether the rule is about this tool.
    pub fn names(&self, tool: &str) -> bool {
        let rule = &self.0;
        rule.tool == tool || rule.written_tool == tool || rule.tools.as_ref().is_some_and(|tools| tools.matches(tool))
    }

    /// Whether a frame with this rule is shown the tool. `Skill(x)` brings the tools that find and load x.
    pub(crate) fn offers(&self, tool: &str) -> bool {
        self.names(tool) || (self.0.tool == "Skill" && names::comes_with_skill(tool))
    }

    /// Whether a restriction with this rule also holds for a file tool, as one on `read` does for `grep`.
    pub(super) fn reaches_file_tool(&self, tool: &str) -> bool {
        (names::reads_files(tool) && self.names("read")) || (WRITERS.contains(&tool) && self.names_a_writer())
    }

    fn names_a_writer(&self) -> bool {
        WRITERS.iter().any(|writer| self.names(writer))
    }

    /// Whether the rule may be about a tool of this MCP server.
    pub fn reaches(&self, server: &str) -> bool {
        let prefix = format!("mcp__{server}__");
        let stem = self.tool().split_once('*').map(|(stem, _)| stem);
        self.tool().starts_with(&prefix) || self.names(&prefix) || stem.is_some_and(|stem| prefix.starts_with(stem))
    }

    /// Whether the rule permits all that `other` does. It may say no where the patterns differ.
    pub(super) fn contains(&self, other: &Self) -> bool {
        self.names(other.tool()) && (self.pattern().is_none() || self.pattern() == other.pattern())
    }

    /// The reading for grants and `allow`.
    pub(super) fn permits(&self, tool: ToolTraits<'_>, need: &Need, anchor: Option<&Path>) -> bool {
        let matches = || self.0.pattern.as_ref().is_none_or(|pattern| pattern.matches(&need.access, anchor));
        match &need.access {
            _ if need.weight == Weight::Redirection => {
                let is_bare = self.names(tool.name) && self.pattern().is_none();
                let is_inside = need.place().is_some_and(|place| place.anchors.root_of(&place.real).is_some());
                is_bare || (is_inside && self.names(need.judged_as(tool.name)) && matches())
            }
            Access::Skill(_) => {
                (self.names(tool.name) || self.names("Skill")) && (matches() || self.matches_alias(need))
            }
            // Such a tool checks each skill that it reaches.
            Access::Call if tool.patterns == Some(PatternKind::Skill) => self.offers(tool.name),
            access => self.names(tool.name) && (self.pattern().is_none() || tool.has_patterns_for(access)) && matches(),
        }
    }

    /// The reading for `deny`, `ask` and `disallowedTools`, which errs towards matching.
    pub(super) fn restricts(&self, tool: ToolTraits<'_>, need: &Need, anchor: Option<&Path>) -> Match {
        let holds_for_any_tool = match need.access {
            Access::Read(_) => self.names("read"),
            Access::Write(_) => self.names_a_writer(),
            // Activating a skill loads it too.
            Access::Skill(_) => self.names("Skill") || (tool.name == ACTIVATE_SKILL && self.names("load_skill")),
            _ => false,
        };
        if !holds_for_any_tool && !self.names(tool.name) {
            return Match::No;
        }
        let Some(pattern) = &self.0.pattern else { return Match::Yes };
        match &need.access {
            _ if self.matches_alias(need) => Match::Yes,
            // A tool that gives the pattern nothing to match must not turn the restriction off.
            Access::Call => (tool.patterns != Some(PatternKind::Skill)).into(),
            access if holds_for_any_tool || tool.has_patterns_for(access) => pattern.may_match(access, anchor),
            _ => Match::No,
        }
    }

    fn matches_alias(&self, need: &Need) -> bool {
        self.0.pattern.as_ref().zip(need.alias.as_ref()).is_some_and(|(pattern, alias)| pattern.matches(alias, None))
    }

    /// Whether the pattern spells out `name` as whole path components, or as the whole host.
    pub(super) fn spells(&self, name: &str, need: &Need) -> bool {
        self.0.pattern.as_ref().is_some_and(|pattern| pattern.spells(name, &need.access))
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
