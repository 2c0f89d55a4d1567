//! A model's requests and replies as the client sees them, and the model that the client scripts.

use std::sync::Arc;

use rolecast::model::{self, Cached, ModelError, Reply, Request, Role, Usage};
use rolecast::{Faults, Message, ScriptedModel};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::peer::Peer;
use super::run_options::Attachment;

/// What a model is sent.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelRequest {
    system: String,
    messages: Vec<ModelMessage>,
    /// The tools on offer.
    tools: Vec<OfferedTool>,
    /// The schema that the answer must meet, if there is one.
    #[schemars(with = "Option<Map<String, Value>>")]
    output_schema: Option<Value>,
}

/// A tool, as a model sees it.
#[derive(Serialize, JsonSchema)]
struct OfferedTool {
    name: String,
    description: String,
    #[schemars(with = "Map<String, Value>")]
    parameters: Value,
}

/// One entry of a conversation.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelMessage {
    /// `user`, `assistant` or `tool`.
    #[schemars(with = "String")]
    role: Role,
    content: String,
    images: Vec<Image>,
    /// The calls that an assistant's message makes.
    calls: Vec<ToolCall>,
    /// The call that a tool's message answers.
    call_id: Option<String>,
    /// Whether that call failed or was refused.
    is_error: bool,
}

/// A model's request to call a tool.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    /// Pairs the call with its result. A call that has none is given one.
    id: Option<String>,
    name: String,
    /// An object, or the model's text if that is no JSON object.
    #[serde(default)]
    arguments: Value,
}

/// A PNG, JPEG, GIF or WebP picture.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Image {
    /// Such as `image/png`. A client need not give it, since it is told from the bytes.
    media_type: Option<String>,
    /// The file's bytes, in base64.
    data: String,
}

/// What a scripted model says. With no calls, it is the answer.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelReply {
    #[serde(default)]
    content: String,
    #[serde(default)]
    calls: Vec<ToolCall>,
    /// The tokens that the request counts as having read.
    #[serde(default)]
    input_tokens: u64,
    /// The tokens that it counts as having written.
    #[serde(default)]
    output_tokens: u64,
}

pub fn scripted(peer: &Arc<Peer>) -> ScriptedModel {
    let peer = peer.clone();
    ScriptedModel::from_async(move |request| ask(peer.clone(), request.into()))
}

async fn ask(peer: Arc<Peer>, request: ModelRequest) -> Result<Reply, ModelError> {
    let failed = |error| ModelError::new(format!("the scripted model failed: {error}"));
    let scripted: ModelReply = peer.request("model", request).await.map_err(failed)?;
    let mut reply = Reply::say(scripted.content);
    reply.message.calls = scripted.calls.into_iter().map(Into::into).collect();
    reply.usage = Usage::new(scripted.input_tokens, scripted.output_tokens);
    Ok(reply)
}

impl From<Request<'_>> for ModelRequest {
    fn from(request: Request<'_>) -> Self {
        let tools = request.tools.iter().map(|tool| OfferedTool {
            name: tool.name.clone(),
            description: tool.description.clone(),
            parameters: tool.parameters.clone(),
        });
        Self {
            system: request.system.to_string(),
            messages: ModelMessage::all(request.messages),
            tools: tools.collect(),
            output_schema: request.output_schema.cloned(),
        }
    }
}

impl ModelMessage {
    pub fn all(messages: &[Cached<Message>]) -> Vec<Self> {
        let shown = messages.iter().map(|message| Self {
            role: message.role,
            content: message.content.clone(),
            images: message.images.iter().map(Into::into).collect(),
            calls: message.calls.iter().map(Into::into).collect(),
            call_id: message.call_id.clone(),
            is_error: message.is_error,
        });
        shown.collect()
    }
}

impl From<&model::ToolCall> for ToolCall {
    fn from(call: &model::ToolCall) -> Self {
        let parsed = serde_json::from_str(&call.arguments).ok().filter(Value::is_object);
        let arguments = parsed.unwrap_or_else(|| call.arguments.as_str().into());
        Self { id: Some(call.id.clone()), name: call.name.clone(), arguments }
    }
}

impl From<ToolCall> for model::ToolCall {
    fn from(call: ToolCall) -> Self {
        let arguments = match call.arguments {
            Value::Null => "{}".into(),
            Value::String(text) => text,
            other => other.to_string(),
        };
        Self { id: call.id.unwrap_or_default(), name: call.name, arguments }
    }
}

impl From<&model::Image> for Image {
    fn from(image: &model::Image) -> Self {
        Self { media_type: Some(image.media_type.clone()), data: image.data.clone() }
    }
}

impl Image {
    /// A provider rejects a whole request over one bad picture, so each is checked as an attachment is.
    pub async fn read_all(images: Vec<Self>) -> Result<Vec<model::Image>, Faults> {
        let mut all = Vec::new();
        for (index, Self { data, .. }) in images.into_iter().enumerate() {
            let name = format!("picture {}", index + 1);
            match (Attachment { name: name.clone(), data }).read().await? {
                rolecast::Attachment::Image(image) => all.push(image),
                _ => return Err(format!("{name} is no PNG, JPEG, GIF or WebP file").into()),
            }
        }
        Ok(all)
    }
}
