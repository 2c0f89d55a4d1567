//! The one loop: ask the model, run its calls, append the results, repeat.

use std::sync::Arc;

use serde_json::Value;

use super::answer::Verdict;
use super::calls::CallIds;
use super::{Ending, EventKind, Frame, Limit};
use crate::effects::Question;
use crate::model::{Cached, Image, Message, Reply, Role};

/// Providers refuse an empty message, and a skill such as a slash command needs no prompt.
const NO_TASK: &str = "Follow your instructions.";

/// What a frame is asked to do.
#[derive(Default)]
pub(crate) struct Task {
    pub prompt: String,
    pub images: Vec<Image>,
    pub history: Vec<Message>,
}

pub(crate) struct FrameResult {
    pub ending: Ending,
    pub content: String,
    pub output: Option<Value>,
    pub steps: u32,
    pub messages: Vec<Cached<Message>>,
}

/// A frame's messages, and the counts that give its effects their addresses.
pub(super) struct Conversation {
    pub system: Cached<String>,
    pub task: Cached<Message>,
    pub messages: Vec<Cached<Message>>,
    /// What stands for the messages that compaction has removed.
    pub summary: String,
    pub asks: u32,
    pub steps: u32,
    /// About how many tokens the next request holds, once a reply has told.
    pub size: u64,
}

impl Frame {
    /// Works on a task until the frame ends. A delegate is this same function, one level deeper.
    pub async fn work(self: &Arc<Self>, Task { prompt, images, history }: Task) -> FrameResult {
        let (depth, model) = (self.depth, self.setting.model.name());
        self.emit(|| EventKind::FrameStarted { depth, model: model.into(), task: prompt.clone() });
        let system = Box::pin(self.system_prompt(&prompt)).await;
        self.recall_loaded(&history);
        let mut ids = CallIds::after(&history);
        let prompt = if prompt.trim().is_empty() { NO_TASK.into() } else { prompt };
        let task = Cached::new(Message { images, ..Message::user(prompt) });
        let messages = history.into_iter().map(Cached::new).chain([task.clone()]).collect();
        let mut talk = Conversation { system, task, messages, summary: String::new(), asks: 0, steps: 0, size: 0 };
        let (mut content, mut output, mut repairs) = (String::new(), None, 0);

        let ending = loop {
            self.take_seat().await;
            let Reply { mut message, usage, truncated } = match self.think(&mut talk, None).await {
                Ok(reply) => reply,
                Err(Ending::Limit { limit: Limit::Context }) => match Box::pin(self.compact(&mut talk)).await {
                    Ok(()) => continue,
                    Err(ending) => break ending,
                },
                Err(ending) => break ending,
            };
            if truncated {
                // A call that was cut short must not run, and a call without a result must not be sent back.
                (message.calls, message.native) = (Vec::new(), None);
            }
            let first_slot = ids.make_unique(&mut message.calls);
            if !message.content.is_empty() || message.calls.is_empty() {
                content.clone_from(&message.content);
            }
            let message = Cached::new(message);
            talk.messages.push(message.clone());
            talk.size = usage.total();

            if truncated {
                break Limit::Output.into();
            } else if !message.calls.is_empty() {
                self.run_calls(&message.calls, first_slot).await.into_iter().for_each(|result| talk.push(result));
            } else {
                match self.judge_answer(&content, &mut repairs) {
                    Verdict::Accept(parsed) => {
                        output = parsed;
                        break Ending::Done;
                    }
                    Verdict::Repair(complaint) => talk.push(Message::user(complaint)),
                    Verdict::GiveUp(ending) => break ending,
                }
            }
        };

        self.leave_seat();
        self.emit(|| EventKind::FrameEnded { ending: ending.clone(), content: content.clone() });
        let Conversation { steps, messages, .. } = talk;
        FrameResult { ending, content, output, steps, messages }
    }

    /// Asks the model about the conversation or, for a summary, about an `aside` of its own.
    pub(super) async fn think(
        &self,
        talk: &mut Conversation,
        aside: Option<(&Cached<String>, &[Cached<Message>])>,
    ) -> Result<Reply, Ending> {
        talk.asks += 1;
        let (ask, (system, messages)) = (talk.asks, aside.unwrap_or((&talk.system, &talk.messages)));
        let size = if aside.is_none() && talk.messages.len() > 1 { talk.size } else { 0 };
        let question = Question { ask, steps_taken: talk.steps, system, messages, size, aside: aside.is_some() };
        let reply = self.tree.effects.think(self, question).await?;
        talk.steps += 1;
        self.tree.count_usage(reply.usage);
        if aside.is_none() {
            let (Message { content, calls, .. }, usage) = (&reply.message, reply.usage);
            self.emit(|| EventKind::ModelReplied { ask, content: content.clone(), calls: calls.len(), usage });
        }
        Ok(reply)
    }
}

impl Conversation {
    fn push(&mut self, message: Message) {
        debug_assert_ne!(message.role, Role::Assistant, "a reply's size comes from its usage");
        self.size += message.content.len() as u64 / 3;
        self.messages.push(Cached::new(message));
    }
}
