//! Approvals and questions, as forms for the client's user.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use rmcp::ErrorData;
use rmcp::model::{ElicitRequestParams, ElicitResult, ElicitationAction};
use rolecast_core::{Answer, Approval, ApprovalRequest, QuestionRequest, Run, lock};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio::sync::oneshot;

use super::call::Step;

/// The keys of what the user has approved for the rest of one run.
type Approved = Arc<Mutex<HashSet<String>>>;

/// A form that a run waits for. Dropping it declines.
pub(super) struct Form {
    /// Names it among a call's forms.
    pub key: String,
    message: String,
    schema: Value,
    pub filled: oneshot::Sender<Value>,
}

impl Form {
    pub fn params(&self) -> Result<ElicitRequestParams, ErrorData> {
        let params = json!({"mode": "form", "message": self.message, "requestedSchema": self.schema});
        serde_json::from_value(params).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    pub fn answer(self, result: ElicitResult) {
        if result.action == ElicitationAction::Accept {
            let _ = self.filled.send(result.content.unwrap_or_default());
        }
    }
}

/// Sends the run's approvals and questions to its call.
pub(super) fn attach(run: Run, steps: &UnboundedSender<Step>) -> Run {
    let (approvals, questions) = (steps.clone(), steps.clone());
    let approved = Approved::default();
    run.approver(move |request| approve(approvals.clone(), approved.clone(), request))
        .on_question(move |request| ask(questions.clone(), request))
}

async fn show(steps: UnboundedSender<Step>, key: String, message: String, schema: Value) -> Option<Value> {
    let (filled, answer) = oneshot::channel();
    steps.send(Step::Asks(Form { key, message, schema, filled })).ok()?;
    answer.await.ok()
}

async fn approve(steps: UnboundedSender<Step>, approved: Approved, request: ApprovalRequest) -> Answer {
    let keys = request.lasting_keys();
    if keys.iter().all(|key| lock(&approved).contains(key)) {
        return Approval::Once.into();
    }
    let detail = request.preview.clone().unwrap_or_else(|| format!("{:#}", request.arguments));
    let reasons: Vec<_> = request.objections.iter().map(|objection| objection.reason.as_str()).collect();
    let message =
        format!("Skill '{}' wants to call {}.\n\n{detail}\n\n{}", request.skill, request.name, reasons.join("\n"));
    let meaning = format!("once: this call alone. run: {}, until this skill has answered.", request.lasting_scope());
    let fields = json!({
        "allow": {"type": "string", "title": "Allow it?", "description": meaning, "enum": ["no", "once", "run"]},
        "reason": {"type": "string", "title": "A note for the model"},
    });
    let schema = json!({"type": "object", "properties": fields, "required": ["allow"]});
    let filled = show(steps, format!("approval:{}", request.call), message, schema).await.unwrap_or_default();
    // Some clients accept a form that nobody has seen, so only a choice approves.
    let answer = Answer::from(match filled["allow"].as_str() {
        Some("once") => Approval::Once,
        Some("run") => {
            lock(&approved).extend(keys);
            Approval::ForRun
        }
        _ => Approval::No,
    });
    match filled["reason"].as_str().filter(|reason| !reason.trim().is_empty()) {
        Some(reason) => answer.because(reason),
        None => answer,
    }
}

async fn ask(steps: UnboundedSender<Step>, request: QuestionRequest) -> Option<String> {
    let questions: Vec<_> = request.questions.iter().map(ToString::to_string).collect();
    let message = format!("Skill '{}' asks: {}", request.skill, questions.join("\n"));
    let filled = show(steps, format!("question:{}", request.call), message, request.form()).await?;
    Some(request.read_form(&filled))
}
