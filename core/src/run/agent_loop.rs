//! The one loop: ask the model, run its calls, append the results, repeat.

use serde_json::Value;

use super::agent::Agent;
use super::answer::Verdict;
use super::conversation::Conversation;
use crate::effect::{Effect, ModelCall, Outcome};
use crate::helpers::lock;
use crate::model::{Cached, Image, Message, Messages, Reply};
use crate::report::{Ending, EventKind, Limit};

pub(super) struct FrameResult {
    pub ending: Ending,
    /// The answer, or the frame's last words if it ended early.
    pub content: String,
    pub output: Option<Value>,
}

impl Agent<'_> {
    /// Works on a task until the frame ends. A delegate is this same function, one level deeper.
    pub async fn work(&self, conversation: &mut Conversation, prompt: String, images: Vec<Image>) -> FrameResult {
        self.report_start(&prompt);
        self.reopen_skill_folders(conversation);
        self.take_notes_from(conversation);
        let system = Box::pin(self.system_prompt(&prompt)).await;
        let task = conversation.push_task(prompt, images);
        let mut content = String::new();
        let mut output = None;
        let mut repairs = 0;

        let ending = loop {
            self.take_seat().await;
            let Reply { mut message, usage, truncated } = match self.call_model(conversation, &system, None).await {
                Ok(reply) => reply,
                Err(Ending::Limit { limit: Limit::Context }) => {
                    match Box::pin(self.compact(conversation, &task)).await {
                        Ok(()) => continue,
                        Err(ending) => break ending,
                    }
                }
                Err(ending) => break ending,
            };
            if truncated {
                // A call that was cut short must not run, and a call without a result must not be sent back.
                message.calls.clear();
                message.native = None;
            }
            let first_call = conversation.number_calls(&mut message.calls);
            if !message.content.is_empty() || message.calls.is_empty() {
                content.clone_from(&message.content);
            }
            let message = conversation.push(message);
            conversation.size = usage.total();

            if truncated {
                break Limit::Output.into();
            }
            if !message.calls.is_empty() {
                for result in self.run_calls(&message.calls, first_call).await {
                    conversation.push(result);
                }
                continue;
            }
            match self.judge_answer(&content, &mut repairs) {
                Verdict::Accept(parsed) => {
                    output = parsed;
                    break Ending::Done;
                }
                Verdict::Repair(complaint) => drop(conversation.push(Message::user(complaint))),
                Verdict::GiveUp(ending) => break ending,
            }
        };

        self.leave_seat();
        self.frame.emit(|| EventKind::FrameEnded { ending: ending.clone(), content: content.clone() });
        FrameResult { ending, content, output }
    }

    /// Asks the model about the conversation. Given a `log`, it asks about that alone, for a summary.
    pub async fn call_model(
        &self,
        conversation: &mut Conversation,
        system: &Cached<String>,
        log: Option<Messages>,
    ) -> Result<Reply, Ending> {
        conversation.requests += 1;
        let number = conversation.requests;
        let is_summary = log.is_some();
        let can_compact = !is_summary && conversation.messages.len() > 1;
        let effect = Effect::CallModel(ModelCall {
            number,
            steps_taken: conversation.replies,
            system: system.clone(),
            messages: log.unwrap_or_else(|| conversation.messages.clone()),
            compactions: conversation.compactions,
            size: if can_compact { conversation.size } else { 0 },
            is_summary,
        });
        let (reply, context) = match self.perform(&self.frame.address.request(number), &effect).await {
            Outcome::Replied { reply, context, .. } => (reply, context),
            other => return Err(other.into_ending()),
        };
        // The effect shares the messages, so adding to them would now copy the list.
        drop(effect);

        conversation.replies += 1;
        *lock(&self.tree.usage) += reply.usage;
        if is_summary {
            return Ok(reply);
        }
        if let Some(context) = context {
            conversation.push(Message::user(context));
        }
        self.frame.emit(|| EventKind::ModelReplied {
            ask: number,
            content: reply.message.content.clone(),
            calls: reply.message.calls.len(),
            usage: reply.usage,
        });
        Ok(reply)
    }

    /// A tool's note holds only while its result is in the conversation.
    pub fn take_notes_from(&self, conversation: &Conversation) {
        *lock(&self.frame.notes) = conversation.messages.iter().flat_map(|message| &message.notes).cloned().collect();
    }

    fn report_start(&self, task: &str) {
        let frame = &self.frame;
        frame.emit(|| EventKind::FrameStarted {
            depth: frame.plan.depth,
            model: frame.model.as_ref().map_or("", |model| model.name()).into(),
            task: task.into(),
        });
    }
}
