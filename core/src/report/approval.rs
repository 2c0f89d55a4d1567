use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Address;
use crate::error::{ErrorKind, Faults};
use crate::permission::Objection;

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
}

impl ApprovalRequest {
    /// What [`Approval::ForRun`] would approve, as rules.
    pub fn subjects(&self) -> Vec<String> {
        let unique: IndexSet<_> = self.objections.iter().map(|objection| objection.subject.clone()).collect();
        unique.into_iter().collect()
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
}

/// What a resume says to the request that a run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Answer {
    /// The `call` of the request. An approval that names none holds only until the run has had an answer.
    pub call: Option<Address>,
    /// Whether the call may run.
    pub decision: Approval,
    /// Why it may not. The model reads this.
    pub reason: Option<String>,
}

impl Answer {
    /// An answer to the request that has this `call`. Giving it twice cannot approve a later call.
    pub fn to(call: impl Into<Address>, decision: Approval) -> Self {
        Self { call: Some(call.into()), decision, reason: None }
    }

    /// Tells the model why the call is refused.
    #[must_use]
    pub fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Whether it is an answer to this request, in a run that may have had answers before.
    pub(crate) fn check(&self, request: &ApprovalRequest, has_had_answers: bool) -> Result<(), Faults> {
        let ApprovalRequest { run_id, call, .. } = request;
        let is_refusal = self.decision == Approval::No;
        if self.reason.is_some() && !is_refusal {
            return Err("a reason goes only with a refusal: leave it out".into());
        }
        let problem = match &self.call {
            Some(named) if named != call => format!("run {run_id} is not waiting for call {named}"),
            None if has_had_answers && !is_refusal => format!("run {run_id} has had an answer already"),
            _ => return Ok(()),
        };
        let subjects = request.subjects().join(", ");
        let message = format!("{problem}. It now waits for call {call}, which is {subjects}: name that call to answer");
        Err(Faults::new(ErrorKind::Conflict, message))
    }
}

impl From<Approval> for Answer {
    fn from(decision: Approval) -> Self {
        Self { call: None, decision, reason: None }
    }
}
