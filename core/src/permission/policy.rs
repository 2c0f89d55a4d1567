use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Rule, RuleError};

/// What a policy says of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    /// It runs.
    Allow,
    /// It runs if somebody approves.
    Ask,
    /// It is refused.
    Deny,
}

impl FromStr for Decision {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "allow" => Ok(Self::Allow),
            "ask" => Ok(Self::Ask),
            "deny" => Ok(Self::Deny),
            _ => Err(format!("'{text}' is not allow, ask or deny")),
        }
    }
}

/// The operator's rules, which hold for the whole tree: `deny` beats `ask` beats `allow` beats the default.
///
/// ```
/// # use rolecast_core::Policy;
/// let policy = Policy::default().allow("bash(cargo *), edit(src/**)")?.deny("bash(cargo publish *)")?;
/// # Ok::<(), rolecast_core::permission::RuleError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// Calls that run unasked.
    pub allow: Vec<Rule>,
    /// Calls that need approval.
    pub ask: Vec<Rule>,
    /// Calls that never run.
    pub deny: Vec<Rule>,
    /// For calls that no rule matches. When unset, a tool is allowed unless it needs confirmation.
    pub default: Option<Decision>,
}

impl Rule {
    /// Reads a list of rules, split on commas or else on spaces.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, RuleError> {
        split_rules(list).into_iter().map(str::parse).collect()
    }
}

impl Policy {
    /// Adds a list of `allow` rules.
    pub fn allow(mut self, rules: &str) -> Result<Self, RuleError> {
        self.allow.extend(Rule::parse_list(rules)?);
        Ok(self)
    }

    /// Adds a list of `ask` rules.
    pub fn ask(mut self, rules: &str) -> Result<Self, RuleError> {
        self.ask.extend(Rule::parse_list(rules)?);
        Ok(self)
    }

    /// Adds a list of `deny` rules.
    pub fn deny(mut self, rules: &str) -> Result<Self, RuleError> {
        self.deny.extend(Rule::parse_list(rules)?);
        Ok(self)
    }

    /// Sets the decision for calls that no rule matches.
    #[must_use]
    pub fn otherwise(self, decision: Decision) -> Self {
        Self { default: Some(decision), ..self }
    }
}

/// Splits a list of rules on the commas outside parentheses or, if there are none, on the white space outside them.
pub fn split_rules(list: &str) -> Vec<&str> {
    fn split(list: &str, is_separator: fn(char) -> bool) -> Vec<&str> {
        let mut depth = 0usize;
        let outside = |c| {
            match c {
                '(' => depth += 1,
                ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            depth == 0 && is_separator(c)
        };
        list.split(outside).collect()
    }
    let by_comma = split(list, |c| c == ',');
    let parts = if by_comma.len() > 1 { by_comma } else { split(list, char::is_whitespace) };
    parts.into_iter().map(str::trim).filter(|rule| !rule.is_empty()).collect()
}
