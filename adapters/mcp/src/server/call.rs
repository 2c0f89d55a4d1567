//! One tool call of a client, as a run.

use futures::StreamExt;
use rmcp::RoleServer;
use rmcp::model::{CallToolResult, ContentBlock, ProgressNotificationParam};
use rmcp::service::RequestContext;
use rolecast_core::{Ending, Event, EventKind, Skill};
use serde_json::{Deserializer, json};

use super::SkillServer;

impl SkillServer {
    /// The skill's answer, or why there is none.
    pub(super) async fn run_skill(
        &self,
        skill: &Skill,
        task: String,
        context: &RequestContext<RoleServer>,
    ) -> Result<String, String> {
        let run = self.runtime.call("Skill", json!({"skill_name": skill.name, "prompt": task}));
        let run = run.caller(self.caller.clone()).cancel_on(context.ct.clone());
        let mut events = run.stream().await.map_err(|faults| faults.to_string())?;
        let (token, mut progress) = (context.meta.get_progress_token(), 0.0);
        while let Some(event) = events.next().await {
            if let EventKind::RunEnded { result } = event.kind {
                return match result.ending {
                    Ending::Done => Ok(result.content),
                    // The content of a `Skill` call gives the reason, and then the work so far.
                    _ if !result.content.is_empty() => Err(result.content),
                    ending => Err(format!("The run {ending}.")),
                };
            }
            if let Some((token, message)) = token.clone().zip(news(&event)) {
                progress += 1.0;
                let notification = ProgressNotificationParam::new(token, progress).with_message(message);
                // Progress that cannot be delivered is no reason to stop the work.
                let _ = context.ct.run_until_cancelled(context.peer.notify_progress(notification)).await;
            }
        }
        Err("The run ended without a result.".into())
    }
}

fn news(Event { frame, skill, kind, .. }: &Event) -> Option<String> {
    match kind {
        EventKind::Notice { message } => Some(message.clone()),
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

pub(super) fn result(skill: &Skill, answer: Result<String, String>) -> CallToolResult {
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
