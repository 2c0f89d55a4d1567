//! A Chat Completions request, as a run.

use async_openai::types::chat::{
    ChatCompletionRequestMessage as ChatMessage, ChatCompletionRequestUserMessageContent as Content,
    ChatCompletionRequestUserMessageContentPart as Part, CreateChatCompletionRequest, ResponseFormat,
};
use rolecast::{Caller, ErrorKind, Faults, Host, Message, Run};
use serde_json::{Map, Value, json};

use super::Problem;
use crate::serve::run_options::Attachment;

/// The keys that a run acts on.
const USED: [&str; 7] = ["model", "messages", "stream", "stream_options", "user", "metadata", "response_format"];

/// The keys that have no effect, since the skill and the server decide such things. Chat programs send them unasked.
pub fn ignored_keys(body: &Map<String, Value>) -> Vec<&str> {
    let is_word = |key: &str| key.bytes().all(|byte| byte.is_ascii_graphic());
    let set = body.iter().filter(|(key, value)| !value.is_null() && !USED.contains(&key.as_str()));
    set.map(|(key, _)| if is_word(key) { key } else { "?" }).take(64).collect()
}

pub fn no_such_skill(name: &str) -> Problem {
    Problem::new(ErrorKind::NotFound, format!("no skill is named '{name}': see /v1/models"))
}

pub async fn prepare(
    host: &Host,
    request: CreateChatCompletionRequest,
    body: &Map<String, Value>,
) -> Result<Run, Problem> {
    let has_items = |key: &str| body.get(key).and_then(Value::as_array).is_some_and(|items| !items.is_empty());
    if has_items("tools") || has_items("functions") || request.n.is_some_and(|choices| choices != 1) {
        return Err(Problem::invalid("a skill has its own tools and gives one answer: leave out `tools` and `n`"));
    }
    let mut caller = host.caller();
    if let Some(id) = body.get("user").and_then(Value::as_str) {
        caller = host.settings().role.iter().fold(Caller::new(id), Caller::with_role);
    }
    host.runtime().load_caller_skills(&caller).await?;
    if host.runtime().skill(&request.model, &caller).is_none() {
        return Err(no_such_skill(&request.model));
    }

    let mut talk = Talk::default();
    request.messages.into_iter().try_for_each(|message| talk.add(message))?;
    let prompt = talk.history.pop_if(|last| last.role == rolecast::model::Role::User);
    let prompt = prompt.ok_or_else(|| Problem::invalid("the last message must be the user's"))?;
    let mut run = host.prompt(prompt.content).caller(caller).skill(request.model).history(talk.history);
    for file in talk.earlier_files {
        run = run.attach(Attachment::read_earlier(file).await);
    }
    for file in talk.last_files {
        run = run.attach(file?.read().await?);
    }
    if !talk.instructions.is_empty() {
        run = run.instructions(talk.instructions.join("\n\n"));
    }
    if let Some(Value::Object(metadata)) = body.get("metadata") {
        run = run.metadata(metadata.clone());
    }
    Ok(match request.response_format {
        Some(ResponseFormat::JsonSchema { json_schema }) => run.output_schema(json!(json_schema.schema)),
        Some(ResponseFormat::JsonObject) => run.output_schema(json!({ "type": "object" })),
        _ => run,
    })
}

#[derive(Default)]
struct Talk {
    instructions: Vec<String>,
    history: Vec<Message>,
    /// These come with the last message too.
    earlier_files: Vec<Result<Attachment, Faults>>,
    last_files: Vec<Result<Attachment, Faults>>,
}

impl Talk {
    fn add(&mut self, message: ChatMessage) -> Result<(), Problem> {
        match message {
            ChatMessage::System(message) => self.instructions.push(text_of(json!(message.content))),
            ChatMessage::Developer(message) => self.instructions.push(text_of(json!(message.content))),
            ChatMessage::User(message) => {
                self.earlier_files.append(&mut self.last_files);
                if let Content::Array(parts) = &message.content {
                    self.last_files.extend(parts.iter().filter_map(|part| file_in(part).transpose()));
                }
                self.history.push(Message::user(text_of(json!(message.content))));
            }
            ChatMessage::Assistant(message) if message.tool_calls.as_ref().is_none_or(Vec::is_empty) => {
                self.history.push(Message::assistant(text_of(json!(message.content)), Vec::new()));
            }
            _ => return Err(Problem::invalid("a skill makes its own calls: leave out tool calls and their results")),
        }
        Ok(())
    }
}

fn file_in(part: &Part) -> Result<Option<Attachment>, Faults> {
    let (name, url) = match part {
        Part::Text(_) => return Ok(None),
        Part::ImageUrl(part) => (None, Some(&part.image_url.url)),
        Part::File(part) => (part.file.filename.clone(), part.file.file_data.as_ref()),
        Part::InputAudio(_) => return Err("a skill takes no audio: send its text".into()),
    };
    let data = url.and_then(|url| url.strip_prefix("data:")?.split_once(";base64,"));
    let (_, data) = data.ok_or("this server fetches no file: send it as a data: URL")?;
    Ok(Some(Attachment { name: name.unwrap_or("file".into()), data: data.into() }))
}

/// Each role's content has a type of its own, and each is a text or a list of parts.
fn text_of(content: Value) -> String {
    let parts = content.as_array().into_iter().flatten().filter_map(|part| part["text"].as_str());
    content.as_str().map_or_else(|| parts.collect::<Vec<_>>().join("\n"), String::from)
}
