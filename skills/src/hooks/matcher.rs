//! A hook's `matcher`. It forgives the case of letters, since a guard that never fires fails open.

use regex::Regex;
use rolecast_core::permission::{canonical_tool_name, standard_tool_names};

use super::HookEvent::{self, PostToolUse, PreCompact, PreToolUse, SessionStart};

/// Among shorter names, one letter makes another word.
const SHORTEST_TYPO: usize = 4;

#[derive(Clone, Debug)]
pub(super) enum Matcher {
    Any,
    Names(String),
    Pattern { written: Regex, whole_in_any_case: Regex },
}

impl Matcher {
    pub fn new(text: &str) -> Result<Self, String> {
        if matches!(text.trim(), "" | "*") {
            return Ok(Self::Any);
        }
        if text.chars().all(|c| c.is_ascii_alphanumeric() || "_-|, ".contains(c)) {
            return Ok(Self::Names(text.into()));
        }
        let compile = |pattern: &str| {
            Regex::new(pattern).map_err(|_| format!("the matcher {text:?} is not a regular expression that works here"))
        };
        Ok(Self::Pattern { written: compile(text)?, whole_in_any_case: compile(&format!("^(?i:{text})$"))? })
    }

    pub fn text(&self) -> &str {
        match self {
            Self::Any => "",
            Self::Names(list) => list,
            Self::Pattern { written, .. } => written.as_str(),
        }
    }

    pub fn matches(&self, event: HookEvent, name: &str) -> bool {
        let is_about_tools = matches!(event, PreToolUse | PostToolUse);
        let means_it =
            |listed: &str| listed.eq_ignore_ascii_case(name) || (is_about_tools && canonical_tool_name(listed) == name);
        match self {
            Self::Any => true,
            Self::Names(list) => names_in(list).any(means_it),
            Self::Pattern { written, whole_in_any_case } => written.is_match(name) || whole_in_any_case.is_match(name),
        }
    }

    /// Why it would not fire where its author seems to want it to.
    pub fn problems(&self, event: HookEvent) -> Vec<String> {
        match (event, self) {
            (SessionStart, _) => self.miss_of(event, &["startup", "resume", "compact"]).into_iter().collect(),
            (PreCompact, _) => self.miss_of(event, &["auto"]).into_iter().collect(),
            (PreToolUse | PostToolUse, Self::Names(list)) => names_in(list).filter_map(typo).collect(),
            (PreToolUse | PostToolUse, _) if self.is_rule(event) => {
                vec![format!("it is held against a tool's name alone: move {:?} to the hook's `if`", self.text())]
            }
            _ => Vec::new(),
        }
    }

    fn miss_of(&self, event: HookEvent, causes: &[&str]) -> Option<String> {
        let fires = causes.iter().any(|cause| self.matches(event, cause));
        (!fires).then(|| format!("{:?} never matches, as the causes here are {}", self.text(), causes.join(", ")))
    }

    /// Whether it is a rule such as `Bash(git *)`, and no pattern such as `Task(Create|Update)`.
    fn is_rule(&self, event: HookEvent) -> bool {
        let Some((tool, inside)) = self.text().split_once('(') else { return false };
        is_standard(tool) && inside.contains([' ', '*', '/', ':']) && !self.matches(event, tool)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

fn names_in(list: &str) -> impl Iterator<Item = &str> {
    list.split(['|', ',']).map(str::trim)
}

fn is_standard(name: &str) -> bool {
    standard_tool_names().any(|tool| tool == canonical_tool_name(name))
}

/// An application's tool may have any name, so only one that is a slip away from a built-in's counts.
fn typo(name: &str) -> Option<String> {
    if name.len() < SHORTEST_TYPO || is_standard(name) {
        return None;
    }
    let letters = |name: &str| name.replace(['_', '-'], "").to_lowercase();
    let meant = standard_tool_names().find(|tool| strsim::osa_distance(&letters(tool), &letters(name)) == 1)?;
    Some(format!("no built-in tool is named '{name}'. Did you mean '{meant}'?"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_spelling_do_not_keep_a_guard_from_firing() {
        let fires = |text, tool| Matcher::new(text).unwrap().matches(PreToolUse, tool);
        for text in ["BASH", "Edit | Shell", "^BASH$", "BASH.*"] {
            assert!(fires(text, "bash") && !fires(text, "read"), "{text}");
        }
        assert!(!fires("Edit.*", "mcp__docs__edit"));
    }

    #[test]
    fn a_matcher_that_cannot_fire_is_reported() {
        let problems = |event, text| Matcher::new(text).unwrap().problems(event).concat();
        assert!(problems(PreToolUse, "Edit|Bsah").contains("Did you mean 'bash'?"));
        assert!(problems(PreToolUse, "Bash(git *)").contains("`if`"));
        assert!(problems(SessionStart, "start").contains("never matches"));
        for fine in ["BASH", "MultiEdit|deploy", "Task(Create|Update)", "Bash(.*)", "mcp__.*"] {
            assert_eq!(problems(PostToolUse, fine), "");
        }
        assert_eq!(problems(SessionStart, "startup|clear"), "");
    }
}
