//! Every test talks to a server on loopback. `fixtures/` holds the wire cases and the recorded streams.

mod chaos;
mod conversations;
mod known;
mod llama;
mod mock;
mod refusals;
mod replies;
mod requests;
mod retries;
mod sdk_types;
mod settings;
mod spending;
mod streams;
mod truncation;

use std::sync::Mutex;

use rolecast_core::model::{Cached, Delta, Image, Message, ModelError, Reply, Request, ToolCall, ToolSpec};
use rolecast_core::{Effort, Model};
use serde_json::Value;

/// A preset of each wire format.
const FORMATS: [&str; 4] = ["openai", "openai-responses", "anthropic", "gemini"];

/// The parts of a request, and what a consumer has been shown of its reply.
struct Talk {
    system: Cached<String>,
    tools: Vec<Cached<ToolSpec>>,
    messages: Vec<Cached<Message>>,
    temperature: Option<f64>,
    effort: Option<Effort>,
    schema: Option<Value>,
    reasoning: Mutex<String>,
    shown: Mutex<String>,
    notices: Mutex<Vec<String>>,
}

impl Talk {
    fn new() -> Self {
        let (tools, temperature, effort, schema, reasoning, shown, notices) = Default::default();
        let (system, messages) = (Cached::new("Be brief.".into()), vec![Cached::new(Message::user("Go."))]);
        Self { system, tools, messages, temperature, effort, schema, reasoning, shown, notices }
    }

    fn tool(mut self, name: &str, parameters: Value) -> Self {
        self.tools.push(Cached::new(ToolSpec { name: name.into(), description: "Helps.".into(), parameters }));
        self
    }

    fn then(mut self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.messages.extend(messages.into_iter().map(Cached::new));
        self
    }

    async fn ask(&self, model: &impl Model) -> Result<Reply, ModelError> {
        let mut request = Request::new(&self.system, &self.tools, &self.messages);
        (request.temperature, request.output_schema) = (self.temperature, self.schema.as_ref());
        request.effort = self.effort;
        let progress = |delta: Delta<'_>| match delta {
            Delta::Text(text) => self.shown.lock().unwrap().push_str(text),
            Delta::Reasoning(text) => self.reasoning.lock().unwrap().push_str(text),
            Delta::Retry(reason) => {
                self.shown.lock().unwrap().clear();
                self.notices.lock().unwrap().push(reason.into());
            }
            _ => {}
        };
        self.shown.lock().unwrap().clear();
        model.complete(request, &progress).await
    }
}

/// A call and its result.
fn exchange(id: &str, name: &str, arguments: Value, result: &str) -> [Message; 2] {
    let call = ToolCall { id: id.into(), name: name.into(), arguments: arguments.to_string() };
    [Message::assistant("", vec![call]), Message::tool(id, result)]
}

fn with_image(mut message: Message) -> Message {
    message.images.push(Image { media_type: "image/png".into(), data: "UE5H".into() });
    message
}
