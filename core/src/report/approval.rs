use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Address;
use crate::permission::{Layer, Objection, SuggestedRules};

/// A call that the policy wants somebody to approve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The run.
    pub run_id: String,
    /// The id of who the run is for.
    pub caller: Option<String>,
    /// Names the request in an answer. It is the call's address, with a count if that call has asked before.
    pub call: Address,
    /// The skill that makes it.
    pub skill: String,
    /// The tool.
    pub name: String,
    /// Its arguments.
    pub arguments: Value,
    /// The command or the diff, where the tool has one to show.
    pub preview: Option<String>,
    /// Why it needs approval.
    pub objections: Vec<Objection>,
    /// Set if an approval for the run would cover only later calls that show the very same, as for a shell line.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
    /// Rules that would let this call and others like it run unasked, if there are sensible ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suggested: Option<SuggestedRules>,
}

impl ApprovalRequest {
    /// What [`Approval::ForRun`] would approve, as rules.
    pub fn subjects(&self) -> Vec<String> {
        let unique: IndexSet<_> = self.objections.iter().map(|objection| objection.subject.clone()).collect();
        unique.into_iter().collect()
    }

    /// For an approver that remembers its answers: what must have been approved for this call to run unasked. That is
    /// its suggested rules, or else each very objection.
    pub fn lasting_keys(&self) -> Vec<String> {
        if let Some(rules) = &self.suggested {
            return rules.keys().collect();
        }
        let shown = self.exact.then(|| self.preview.clone().unwrap_or_else(|| self.arguments.to_string()));
        let key = |Objection { layer, rule, subject, .. }: &Objection| {
            let skill = (*layer == Layer::Grant).then_some(&self.skill);
            format!("{:?}", (layer, skill, rule, subject, &shown))
        };
        self.objections.iter().map(key).collect()
    }

    /// What [those keys](Self::lasting_keys) cover, in words, since that can be more than the call shown.
    pub fn lasting_scope(&self) -> String {
        let Some(rules) = &self.suggested else {
            return if self.exact { "this very line".into() } else { self.subjects().join(", ") };
        };
        let in_words = |rules: Vec<&str>| rules.join(", ").replace("edit, write, patch", "all edits");
        let allow = in_words(rules.allow.iter().map(String::as_str).collect());
        let grant = in_words(rules.grant.iter().filter_map(|grant| Some(grant.split_once('=')?.1)).collect());
        let skill = &self.skill;
        match (allow.is_empty(), grant.is_empty()) {
            (_, true) => allow,
            (true, false) => format!("add {grant} to the grant of '{skill}'"),
            _ if allow == grant => format!("{allow}, also added to the grant of '{skill}'"),
            _ => format!("{allow}, and add {grant} to the grant of '{skill}'"),
        }
    }
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Approval {
    /// This call may run.
    Once,
    /// This call may run, and so may later ones of this run that touch the same things.
    ForRun,
    /// It may not.
    No,
    /// From an approver: the call waits, and a later resume answers it. It needs a journal.
    Wait,
}
