use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Ending, EventKind, Frame};
use crate::effects::{Call, CallResult};
use crate::permission::{Access, Decision, Need, Objection, Verdict, refusal};
use crate::{Tool, lock};

pub(crate) type Approver = Arc<dyn Fn(ApprovalRequest) -> BoxFuture<'static, Approval> + Send + Sync>;
type Preview<'a> = Option<&'a (dyn Fn() -> String + Send + Sync)>;

/// A call that the policy wants somebody to approve.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// The run.
    pub run_id: String,
    /// The id of who the run is for.
    pub caller: Option<String>,
    /// The call's address.
    pub call: String,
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
}

impl ApprovalRequest {
    /// What [`Approval::ForRun`] would approve, as rules.
    pub fn subjects(&self) -> Vec<String> {
        subjects(&self.objections)
    }

    pub(crate) fn answered(&self, approval: Approval) -> Answer {
        Answer { call: self.call.clone(), subjects: self.subjects(), approval }
    }
}

fn subjects(objections: &[Objection]) -> Vec<String> {
    let unique: indexmap::IndexSet<_> = objections.iter().map(|objection| objection.subject.clone()).collect();
    unique.into_iter().collect()
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Approval {
    /// This call may run.
    Once,
    /// This call may run, and so may later ones of this run that touch the same things.
    ForRun,
    /// It may not.
    No,
}

/// An answer to one call of a run that was waiting. It lapses if the call now touches something else.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub call: String,
    pub subjects: Vec<String>,
    pub approval: Approval,
}

impl Frame {
    /// Puts a call to the permission check, and to a person if that asks. Gives the objections that they overruled.
    pub async fn permit(
        &self,
        call: &Call,
        tool: &Tool,
        needs: &[Need],
        preview: Preview<'_>,
    ) -> Result<Vec<Objection>, CallResult> {
        let verdict = self.guard.check(tool, needs, call.declared);
        let approval = match verdict.decision {
            Decision::Ask => Box::pin(self.ask(call, needs, &verdict, preview)).await?,
            Decision::Allow | Decision::Deny => None,
        };
        let (address, name) = (&call.address, tool.name());
        self.emit(|| EventKind::Decided {
            call: address.clone(),
            name: name.into(),
            verdict: verdict.clone(),
            approval,
        });
        let why = match (verdict.decision, approval) {
            (Decision::Allow, _) | (_, Some(Approval::Once | Approval::ForRun)) => return Ok(verdict.objections),
            (Decision::Deny, _) => "",
            (Decision::Ask, Some(Approval::No)) => ". The operator was asked, and refused",
            (Decision::Ask, None) => ". There is nobody to ask for approval",
        };
        Err(CallResult::denied(format!("{}{why}.", refusal(name, &verdict.objections))))
    }

    async fn ask(
        &self,
        call: &Call,
        needs: &[Need],
        verdict: &Verdict,
        preview: Preview<'_>,
    ) -> Result<Option<Approval>, CallResult> {
        let (tree, subjects) = (&self.tree, subjects(&verdict.objections));
        let mut for_run = tree.approvals.lock().await;
        // Approving a line that cannot be read approves that very line, and no other.
        let line = needs.iter().any(|need| matches!(need.access(), Access::Opaque(_))).then_some(&call.arguments);
        let keys = || {
            verdict.objections.iter().map(|Objection { subject, reason, .. }| format!("{subject} {reason} {line:?}"))
        };
        if keys().all(|key| for_run.contains(&key)) {
            return Ok(Some(Approval::ForRun));
        }
        let request = || ApprovalRequest {
            run_id: tree.id.to_string(),
            caller: tree.caller.id.clone(),
            call: call.address.clone(),
            skill: self.guard.skill.to_string(),
            name: call.name.clone(),
            arguments: call.arguments.clone(),
            preview: preview.map(|preview| tree.redacted(preview())),
            objections: verdict.objections.clone(),
        };
        let fits = |answer: &&Answer| answer.call == call.address && answer.subjects == subjects;
        let given = lock(&tree.answers).iter().find(fits).map(|answer| answer.approval);
        let approval = match (given, &tree.shared.approver) {
            (Some(approval), _) => approval,
            (None, _) if tree.waits => {
                let waiting = tree.halt.get_or_init(|| {
                    tree.awaited_keys.get_or_init(|| keys().collect());
                    Ending::Waiting { approval: Box::new(request()) }
                });
                return Err(waiting.clone().into());
            }
            (None, Some(approve)) => {
                AssertUnwindSafe(async { approve(request()).await }).catch_unwind().await.unwrap_or(Approval::No)
            }
            (None, None) => return Ok(None),
        };
        if approval == Approval::ForRun {
            for_run.extend(keys());
        }
        Ok(Some(approval))
    }
}
