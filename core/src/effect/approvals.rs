//! What people have answered in a run. The live run, the journal and workers all keep it in this one form.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::permission::{Layer, Objection};
use crate::report::{Address, Approval, ApprovalRequest};

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Approvals {
    /// The answers to calls that the run waited for.
    answers: Vec<Answer>,
    /// What was approved for the whole run, in the order of approval.
    for_run: IndexSet<ApprovalKey>,
}

/// An answer to one request. It lapses if the call now touches something else, or has other arguments.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Answer {
    call: Address,
    subjects: Vec<String>,
    /// Format 1 did not store them.
    #[serde(default)]
    arguments: Option<Value>,
    pub approval: Approval,
}

/// One objection that was overruled for the whole run. It holds no wording, which may change between releases.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct ApprovalKey {
    layer: Layer,
    rule: Option<String>,
    subject: String,
    /// Set if the approval covers only these arguments.
    arguments: Option<Value>,
}

impl Answer {
    pub fn new(request: &ApprovalRequest, approval: Approval) -> Self {
        let arguments = Some(request.arguments.clone());
        Self { call: request.call.clone(), subjects: request.subjects(), arguments, approval }
    }

    pub fn is_for(&self, request: &ApprovalRequest) -> bool {
        let same_arguments = || self.arguments.as_ref().is_none_or(|arguments| *arguments == request.arguments);
        self.call == request.call && self.subjects == request.subjects() && same_arguments()
    }
}

impl Approvals {
    /// The answer that has already been given to this request, or to an earlier one that covers it.
    pub fn find(&self, request: &ApprovalRequest) -> Option<Approval> {
        if keys(request).all(|key| self.for_run.contains(&key)) {
            return Some(Approval::ForRun);
        }
        self.answers.iter().find(|answer| answer.is_for(request)).map(|answer| answer.approval)
    }

    /// Keeps the answer to a call that the run waited for, until the call is tried again.
    pub fn answer(&mut self, request: &ApprovalRequest, approval: Approval) {
        self.answers.push(Answer::new(request, approval));
        if approval == Approval::ForRun {
            self.approve_for_run(request);
        }
    }

    pub fn approve_for_run(&mut self, request: &ApprovalRequest) {
        self.for_run.extend(keys(request));
    }

    pub fn for_run(&self) -> &IndexSet<ApprovalKey> {
        &self.for_run
    }

    pub fn add_keys(&mut self, keys: impl IntoIterator<Item = ApprovalKey>) {
        self.for_run.extend(keys);
    }
}

#[cfg(feature = "remote")]
impl Approvals {
    /// The part that an effect at this address can need. Every worker starts a frame's servers for itself.
    pub fn needed_at(&self, address: &Address) -> Self {
        let answers = self.answers.iter().filter(|answer| answer.call == *address || answer.call.is_start_up());
        Self { answers: answers.cloned().collect(), for_run: self.for_run.clone() }
    }

    pub fn merge(&mut self, other: Self) {
        for answer in other.answers {
            if !self.answers.contains(&answer) {
                self.answers.push(answer);
            }
        }
        self.for_run.extend(other.for_run);
    }
}

fn keys(request: &ApprovalRequest) -> impl Iterator<Item = ApprovalKey> {
    request.objections.iter().map(|Objection { layer, rule, subject, .. }| ApprovalKey {
        layer: *layer,
        rule: rule.clone(),
        subject: subject.clone(),
        arguments: request.exact.then(|| request.arguments.clone()),
    })
}
