//! The server's side of the Vercel AI SDK's `useChat`: its request as a run, and the run's events as its chunks.
//!
//! The request comes from a browser. So it chooses no option of the run, and gives the model no tool results.

mod chunks;

use std::num::NonZeroU16;

use rolecast::{Answer, Approval, ErrorKind, Faults, Message, Run, random_id};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::messages::{ResumeOptions, RunOptions, read};
use super::run_options::Attachment;
use super::session::Session;
pub use chunks::Chunks;

/// Runs the turn that `useChat` has posted. Its events are the chunks of the AI SDK's UI message stream.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChatParams {
    /// What was posted, which has `messages`.
    body: Value,
    /// Whether the chat's user is asked to approve the calls that wait.
    #[serde(default)]
    user_approves: bool,
    #[serde(default)]
    options: RunOptions,
    pub window: NonZeroU16,
}

#[derive(Deserialize)]
struct Body {
    messages: Vec<UiMessage>,
}

#[derive(Deserialize)]
struct UiMessage {
    role: UiRole,
    parts: Vec<Part>,
}

/// A `system` message is refused, since the instructions are not the browser's to give.
#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum UiRole {
    User,
    Assistant,
}

#[derive(Deserialize)]
struct Part {
    r#type: String,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    state: Option<String>,
    approval: Option<UiApproval>,
}

#[derive(Deserialize)]
struct UiApproval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

/// One request of a chat.
pub struct Turn {
    pub run_id: String,
    user_approves: bool,
    pub options: RunOptions,
    work: Work,
}

enum Work {
    Prompt { last: UiMessage, earlier: Vec<UiMessage> },
    Answers(Vec<Answer>),
}

impl ChatParams {
    pub fn into_turn(self) -> Result<Turn, Faults> {
        let Self { body, user_approves, mut options, .. } = self;
        if options.events.is_some() || options.messages {
            return Err("a chat gives chunks: leave out `events` and `messages`".into());
        }
        let Body { messages: mut earlier } = read(&body.to_string()).map_err(|error| format!("the chat: {error}"))?;
        let last = earlier.pop().ok_or("the chat has no messages")?;
        if last.role == UiRole::User {
            let run_id = options.run_id.get_or_insert_with(random_id).clone();
            return Ok(Turn { run_id, user_approves, options, work: Work::Prompt { last, earlier } });
        }
        let (run_id, answers) = last.into_answers()?;
        if !user_approves {
            return Err(Faults::new(ErrorKind::Forbidden, "this chat's user may not approve calls"));
        }
        Ok(Turn { run_id, user_approves, options, work: Work::Answers(answers) })
    }
}

impl Turn {
    pub fn chunks(&self) -> Chunks {
        let answers = if let Work::Answers(answers) = &self.work { &answers[..] } else { &[] };
        let answered = answers.iter().flat_map(|answer| &answer.call).map(|call| call.of_call());
        Chunks::new(self.user_approves, answered.collect())
    }

    pub async fn prepare(self, session: &Session) -> Result<Run, Faults> {
        let mut options = self.options;
        match self.work {
            Work::Prompt { last, earlier } => {
                // A stored conversation has its own record of the earlier turns.
                if options.conversation.is_none() && options.after.is_none() {
                    for message in earlier {
                        options.history.extend(message.into_history().await?);
                    }
                }
                options.attachments.extend(last.files()?);
                if last.text().is_empty() && options.attachments.is_empty() {
                    return Err("the chat's last message has no text and no file".into());
                }
                session.run(last.text(), options).await
            }
            Work::Answers(answers) => {
                let RunOptions { caller, traceparent, own_code, model_and_limits, .. } = options;
                let options =
                    ResumeOptions { answers, caller, traceparent, own_code, model_and_limits, ..Default::default() };
                session.resume(self.run_id, options).await
            }
        }
    }
}

impl Part {
    /// Nothing is fetched for a browser, so a file must come with its bytes.
    fn file(&self) -> Result<Attachment, Faults> {
        let name = self.filename.clone().unwrap_or_else(|| "file".into());
        let inline = self.url.as_deref().and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
        let (_, data) = inline.ok_or_else(|| format!("the file '{name}': send it as a data URL in base64"))?;
        Ok(Attachment { name, data: data.into() })
    }
}

impl UiMessage {
    fn parts_of(&self, kind: &'static str) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(move |part| part.r#type == kind)
    }

    fn text(&self) -> String {
        self.parts_of("text").filter_map(|part| part.text.as_deref()).collect::<Vec<_>>().join("\n\n")
    }

    fn files(&self) -> Result<Vec<Attachment>, Faults> {
        self.parts_of("file").map(Part::file).collect()
    }

    async fn into_history(self) -> Result<Vec<Message>, Faults> {
        let text = self.text();
        if self.role == UiRole::Assistant {
            return Ok(if text.is_empty() { Vec::new() } else { vec![Message::assistant(text, Vec::new())] });
        }
        let mut messages = Vec::new();
        let mut own = Message::user(text);
        for part in self.parts_of("file") {
            match Attachment::read_earlier(part.file()).await {
                rolecast::Attachment::Image(image) => own.images.push(image),
                rolecast::Attachment::Text { name, text } => messages.push(Message::document(&name, &text)),
                _ => return Err("an earlier message has a file of an unknown kind".into()),
            }
        }
        if !own.content.is_empty() || !own.images.is_empty() {
            messages.push(own);
        }
        Ok(messages)
    }

    /// The run that waits, and what the user has said to its calls.
    fn into_answers(self) -> Result<(String, Vec<Answer>), Faults> {
        let responded = self.parts.into_iter().filter(|part| part.state.as_deref() == Some("approval-responded"));
        let mut run_id = None;
        let mut answers = Vec::new();
        for UiApproval { id, approved, reason } in responded.filter_map(|part| part.approval) {
            let of_this_run = |(run, _): &(&str, &str)| run_id.get_or_insert_with(|| (*run).to_owned()) == run;
            let (_, call) = id.rsplit_once(':').filter(of_this_run).ok_or("the chat has an approval of no such run")?;
            let mut answer = Answer::from(if approved == Some(true) { Approval::Once } else { Approval::No });
            answer.call = Some(call.into());
            answer.reason = reason;
            answers.push(answer);
        }
        Ok((run_id.ok_or("the chat's last message is not the user's, and answers no approval")?, answers))
    }
}
