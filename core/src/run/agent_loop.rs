//! The one loop: ask the model, run its calls, append the results, repeat.

use serde_json::Value;

use super::agent::{Agent, LastRequest};
use super::answer::{Judge, Verdict};
use super::conversation::Conversation;
use crate::effect::{AfterAnswer, Effect, ModelCall, Outcome};
use crate::helpers::lock;
use crate::model::{Cached, Image, Message, Messages, Reply};
use crate::report::{Ending, EventKind, Limit, Pending};

pub(super) struct Task {
    pub prompt: String,
    pub images: Vec<Image>,
    pub documents: Vec<Message>,
    /// Replaces the frame's own system prompt.
    pub system: Option<Cached<String>>,
}

pub(super) struct FrameResult {
    pub ending: Ending,
    /// The answer, or the frame's last words if it ended early.
    pub content: String,
    pub output: Option<Value>,
    /// If it ended waiting, every call in or below it that waits on a person.
    pub waiting: Vec<Pending>,
}

struct Opened {
    system: Cached<String>,
    task: Cached<Message>,
    stop: Option<Ending>,
}

/// What the model is asked.
pub(super) enum Request {
    /// To go on with the conversation. See [`ModelCall::gives_up`].
    Step { gives_up: Option<Ending> },
    /// To summarize this log.
    Summary(Messages),
}

impl Agent<'_> {
    /// Works on a task until the frame ends. A delegate is this same function, one level deeper.
    pub async fn work(&mut self, conversation: &mut Conversation, task: Task) -> FrameResult {
        let mut has_given_prompt = task.system.is_some();
        let Opened { mut system, task, mut stop } = Box::pin(self.begin(conversation, task)).await;
        let mut content = String::new();
        let mut output = None;
        let mut judge = Judge::new(self);
        let mut gives_up = None;
        let mut was_sent_back = false;

        let ending = loop {
            if let Some(ending) = stop.take().or_else(|| self.first_wait()) {
                break ending;
            }
            self.take_seat().await;
            let request = Request::Step { gives_up: gives_up.take() };
            let Reply { mut message, usage, truncated } = match self.call_model(conversation, &system, request).await {
                Ok(reply) => reply,
                Err(Ending::Limit { limit: Limit::Context }) => {
                    match Box::pin(self.compact(conversation, &task)).await {
                        Ok(()) => continue,
                        Err(ending) => break ending,
                    }
                }
                Err(ending) => break ending,
            };
            if !message.content.is_empty() {
                content.clone_from(&message.content);
            }
            let mut verdict = judge.reply(&mut message, truncated, self.awaits_reports());
            if self.tree.checks_output && self.frame.address.is_root() {
                verdict = Box::pin(judge.check_output(self, conversation.requests, verdict)).await;
            }
            let first_call = conversation.number_calls(&mut message.calls);
            let message = conversation.push(message);
            conversation.size = usage.total();

            match verdict {
                Verdict::Calls => {
                    let request = LastRequest {
                        system: system.clone(),
                        messages: conversation.messages.clone(),
                        size: conversation.size,
                    };
                    let mut results = self.run_calls(request, &message.calls, first_call).await;
                    gives_up = judge.results(&message.calls, &mut results);
                    for result in results {
                        conversation.push(result);
                    }
                    let is_taken_over = self.take_over(conversation);
                    if is_taken_over {
                        self.report_unused_hooks(&self.frame.plan.skills.parts);
                        judge = Judge::new(self);
                        has_given_prompt = false;
                    }
                    // The prompt's sections follow from the frame's tools.
                    let is_joined = self.let_skills_join();
                    if is_taken_over || (is_joined && !has_given_prompt) {
                        match Box::pin(self.renewed_prompt(conversation, &task.content)).await {
                            Ok(prompt) => system = prompt,
                            Err(ending) => break ending,
                        }
                    }
                }
                Verdict::Answer(parsed) => {
                    content.clone_from(&message.content);
                    match self.is_sent_back(conversation, &mut was_sent_back).await {
                        Ok(false) => {}
                        Ok(true) => continue,
                        Err(ending) => break ending,
                    }
                    match self.after_answer().await {
                        AfterAnswer::End => {
                            output = parsed;
                            break Ending::Done;
                        }
                        AfterAnswer::ReadMail => {}
                        AfterAnswer::Wait(ending) => gives_up = Some(ending),
                    }
                    conversation.discount_reply();
                }
                Verdict::AskAgain { complaint, ending } => {
                    conversation.push_complaint(complaint);
                    gives_up = ending;
                }
                Verdict::End(ending) => break ending,
            }
        };

        let waiting = self.close(conversation, &ending).await;
        let ending = waiting.first().cloned().map_or(ending, Ending::from);
        self.frame.emit(|| EventKind::FrameEnded { ending: ending.clone(), content: content.clone() });
        FrameResult { ending, content, output, waiting }
    }

    async fn begin(&mut self, conversation: &mut Conversation, task: Task) -> Opened {
        self.report_start(&task.prompt);
        self.restore_state(conversation);
        let stop = self.take_up_skills(conversation).await.err();
        self.reopen_skill_folders(conversation);
        self.take_notes_from(conversation);
        for document in task.documents {
            conversation.push(document);
        }
        let mut message = Message { images: task.images, ..Message::user(task.prompt) };
        let system = match stop {
            Some(ending) => Err(ending),
            None => self.open_task(conversation, &mut message, task.system).await,
        };
        let task = conversation.push_task(message);
        match system {
            Ok(system) => Opened { system, task, stop: None },
            Err(ending) => Opened { system: Cached::new(String::new()), task, stop: Some(ending) },
        }
    }

    pub async fn call_model(
        &self,
        conversation: &mut Conversation,
        system: &Cached<String>,
        request: Request,
    ) -> Result<Reply, Ending> {
        conversation.requests += 1;
        let number = conversation.requests;
        let is_summary = matches!(request, Request::Summary(_));
        let (messages, gives_up) = match request {
            Request::Step { gives_up } => (conversation.messages.clone(), gives_up.map(Box::new)),
            Request::Summary(log) => (log, None),
        };
        let can_compact = !is_summary && conversation.messages.len() > 1;
        let effect = Effect::CallModel(ModelCall {
            number,
            steps_taken: conversation.steps_taken(),
            system: system.clone(),
            messages,
            compactions: conversation.compactions,
            size: if can_compact { conversation.size } else { 0 },
            is_summary,
            gives_up,
            awaits_reports: self.awaits_reports(),
        });
        let (reply, received, context) = match self.perform(&self.frame.address.request(number), &effect).await {
            Outcome::Replied { reply, received, context, .. } => (reply, received, context),
            other => return Err(other.into_ending()),
        };
        // The effect shares the messages, so adding to them would now copy the list.
        drop(effect);

        conversation.replies += 1;
        *lock(&self.tree.usage) += reply.usage;
        if is_summary {
            return Ok(reply);
        }
        conversation.is_answered = true;
        self.mark_read(&received);
        for letter in received {
            conversation.push(letter.to_message());
        }
        if let Some(context) = context {
            conversation.push(Message::user(context));
        }
        if self.frame.stop.is_some() && !reply.message.content.is_empty() && self.frame.is_in_background() {
            self.frame.run.mail.set_last_words(&self.frame.address, &reply.message.content);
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

    pub fn report_start(&self, task: &str) {
        let frame = &self.frame;
        frame.emit(|| EventKind::FrameStarted {
            depth: frame.plan.depth,
            model: frame.model.as_ref().map_or("", |model| model.name()).into(),
            task: task.into(),
        });
    }
}
