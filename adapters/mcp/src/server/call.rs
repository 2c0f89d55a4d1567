//! One tool call of a client, as a run.

use std::sync::Arc;

use futures::StreamExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, InputRequest,
    InputRequiredResult, ProgressNotificationParam, ProtocolVersion,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};
use rolecast_core::{Ending, Event, EventKind, Run, Skill};
use serde_json::{Deserializer, json};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::DropGuard;

use super::asking::{self, Form};
use super::{SkillServer, task_in};

const MAX_CALLS: usize = 2000;

type Context = RequestContext<RoleServer>;

/// What a run tells its call.
pub(super) enum Step {
    Progress(String),
    Asks(Form),
    /// The skill's answer, or why there is none.
    Ended(Result<String, String>),
}

/// A run at work, which may outlast a request. Dropping this cancels it.
pub(super) struct Call {
    pub skill: Arc<Skill>,
    steps: UnboundedReceiver<Step>,
    _cancel: DropGuard,
}

impl SkillServer {
    pub(super) async fn call(
        &self,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let skill = self.find(&request.name, |skill| skill.model_invocable)?;
        let Some(state) = &request.request_state else {
            return match task_in(request.arguments).and_then(|task| self.start(skill.clone(), task, context)) {
                Ok(call) => self.follow(call, context).await,
                Err(problem) => Ok(result(&skill, Err(problem)).into()),
            };
        };
        let (call, form) = self.waiting.take(state, &skill.name)?;
        let given = request.input_responses.and_then(|mut responses| responses.remove(&form.key));
        let Some(answer) = given.and_then(|answer| serde_json::from_value(answer).ok()) else {
            return self.wait_for(form, call);
        };
        form.answer(answer);
        self.follow(call, context).await
    }

    fn start(&self, skill: Arc<Skill>, task: String, context: &Context) -> Result<Call, String> {
        if self.runs.len() >= MAX_CALLS {
            return Err(format!("The limit is {MAX_CALLS} calls at work. Try again later."));
        }
        let (sender, steps) = unbounded_channel();
        let cancel = self.stop.child_token();
        let run = self.runtime.call("Skill", json!({"skill_name": skill.name, "prompt": task}));
        let mut run = run.caller(self.caller.clone()).cancel_on(cancel.clone());
        if self.elicits && shows_forms(context) {
            run = asking::attach(run, &sender);
        }
        self.runs.spawn(async move { sender.send(Step::Ended(drive(run, &sender).await)).is_ok() });
        Ok(Call { skill, steps, _cancel: cancel.drop_guard() })
    }

    /// Goes on until the run ends, or has a form that this request cannot show.
    async fn follow(&self, mut call: Call, context: &Context) -> Result<CallToolResponse, ErrorData> {
        let latest = ProtocolVersion::V_2026_07_28;
        let asks_by_result = context.protocol_version().is_some_and(|version| version.as_str() >= latest.as_str());
        let mut progress = 0.0;
        while let Some(Some(step)) = context.ct.run_until_cancelled(call.steps.recv()).await {
            match step {
                Step::Ended(answer) => return Ok(result(&call.skill, answer).into()),
                Step::Asks(form) if asks_by_result => return self.wait_for(form, call),
                Step::Asks(form) => elicit(form, context).await?,
                Step::Progress(message) => {
                    let Some(token) = context.meta.get_progress_token() else { continue };
                    progress += 1.0;
                    let notification = ProgressNotificationParam::new(token, progress).with_message(message);
                    // Progress that cannot be delivered is no reason to stop the work.
                    let _ = context.ct.run_until_cancelled(context.peer.notify_progress(notification)).await;
                }
            }
        }
        Ok(result(&call.skill, Err("The call was cancelled.".into())).into())
    }

    fn wait_for(&self, form: Form, call: Call) -> Result<CallToolResponse, ErrorData> {
        let requests = [(form.key.clone(), InputRequest::Elicitation(ElicitRequest::new(form.params()?)))];
        Ok(InputRequiredResult::new(Some(requests.into()), Some(self.waiting.put(call, form))).into())
    }
}

/// A client that names no mode has forms.
fn shows_forms(context: &Context) -> bool {
    let modes = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
    modes.is_some_and(|modes| modes.form.is_some() || modes.url.is_none())
}

/// A client that fails to show the form has declined it.
async fn elicit(mut form: Form, context: &Context) -> Result<(), ErrorData> {
    let shown = context.peer.create_elicitation(form.params()?);
    let answer = tokio::select! {
        answer = shown => answer.ok(),
        () = form.filled.closed() => None,
        () = context.ct.cancelled() => None,
    };
    if let Some(answer) = answer {
        form.answer(answer);
    }
    Ok(())
}

async fn drive(run: Run, steps: &UnboundedSender<Step>) -> Result<String, String> {
    let mut events = run.stream().await.map_err(|faults| faults.to_string())?;
    while let Some(event) = events.next().await {
        if let EventKind::RunEnded { result } = event.kind {
            return match result.ending {
                Ending::Done => Ok(result.content),
                // The content of a `Skill` call gives the reason, and then the work so far.
                _ if !result.content.is_empty() => Err(result.content),
                ending => Err(format!("The run {ending}.")),
            };
        }
        if let Some(message) = news(&event) {
            let _ = steps.send(Step::Progress(message));
        }
    }
    Err("The run ended without a result.".into())
}

fn news(Event { frame, skill, kind, .. }: &Event) -> Option<String> {
    match kind {
        EventKind::Notice { message } | EventKind::Remark { message } => Some(message.clone()),
        // The root only makes the call that the client asked for.
        _ if &**frame == "0" => None,
        EventKind::FrameStarted { .. } => Some(format!("{skill} started")),
        EventKind::ModelAsked { ask } => Some(format!("{skill} is at step {ask}")),
        EventKind::CallStarted { name, .. } => Some(format!("{skill} calls {name}")),
        EventKind::TextWithdrawn { .. } => Some(format!("{skill} asks its model again")),
        EventKind::FrameEnded { ending, .. } => Some(format!("{skill} {ending}")),
        _ => None,
    }
}

fn result(skill: &Skill, answer: Result<String, String>) -> CallToolResult {
    let text = match answer {
        Ok(text) => text,
        Err(reason) => return CallToolResult::error(vec![ContentBlock::text(reason)]),
    };
    // A note may follow the JSON, to say which worktree holds the work.
    let data = skill.output_schema.as_ref().and_then(|_| Deserializer::from_str(&text).into_iter().next()?.ok());
    let mut result = CallToolResult::success(vec![ContentBlock::text(text)]);
    result.structured_content = data;
    result
}
