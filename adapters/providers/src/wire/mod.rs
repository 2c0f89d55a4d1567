//! The wire formats: each turns a request into a body, and a stream of events into a reply.

mod adapt;
mod anthropic;
mod chat;
mod extra;
mod gemini;
mod responses;

use std::borrow::Cow;

use rolecast_core::model::{Cached, Delta, Image, Message, Progress, Reply, Request, Role, ToolSpec};
use rolecast_core::{Effort, Usage};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub(crate) use adapt::restore_names;
pub(crate) use anthropic::Anthropic;
pub(crate) use chat::Chat;
pub(crate) use extra::{Extra, PER_REQUEST};
pub(crate) use gemini::Gemini;
pub(crate) use responses::Responses;

use crate::Provider;
use crate::failure::Failure;
use crate::known::Thinking;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Api {
    Chat,
    Responses,
    Anthropic,
    Gemini,
}

/// A wire format. Its value is a reply that is being put together.
pub(crate) trait Format: Default + Send {
    type Event: DeserializeOwned + Send;

    /// The extras that only this format has.
    const EXTRAS: &[Extra];

    fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + Sync + 'a;

    fn absorb(&mut self, event: Self::Event, progress: Progress<'_>) -> Result<(), Failure>;

    /// The tokens that the server has reported, whether or not a reply comes of them.
    fn usage(&self) -> Usage;

    /// If the reply goes on in another request, the token for that request.
    fn take_continuation(&mut self) -> Option<String> {
        None
    }

    /// The input tokens that the server wrote to its cache, which cost more.
    fn cache_writes(&self) -> u64 {
        0
    }

    /// The reply, which is yet to get its usage. `done` says that the stream ended with `[DONE]`.
    fn finish(self, done: bool, progress: Progress<'_>) -> Result<Reply, Failure>;
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub request: Request<'a>,
    pub settings: &'a Provider,
    /// The server of the format's own maker, and not a compatible one.
    pub first_party: bool,
    pub refused: u32,
    pub continuation: Option<&'a str>,
}

impl<'a> Options<'a> {
    fn sends(&self, extra: Extra) -> bool {
        self.refused & extra.bit() == 0
    }

    fn temperature(&self) -> Option<f64> {
        self.request.temperature.filter(|_| self.sends(Extra::Temperature))
    }

    /// A model that refuses `max` gets `high`.
    fn effort(&self) -> Option<Effort> {
        let mut effort = self.request.effort.or(self.settings.effort)?;
        if effort == Effort::Max && (self.settings.api == Api::Gemini || !self.sends(Extra::MaxEffort)) {
            effort = Effort::High;
        }
        self.sends(Extra::of_effort(effort)).then_some(effort)
    }

    /// Whether to ask for a readable summary of the model's reasoning.
    fn asks_for_summary(&self) -> bool {
        let thinking = self.settings.known.map_or(Thinking::No, |known| known.thinking);
        let thinks = match self.settings.api {
            Api::Chat => false,
            // Here the request also turns thinking on, which only an effort should do.
            Api::Anthropic => {
                thinking == Thinking::Always || (thinking == Thinking::Adaptive && self.effort().is_some())
            }
            Api::Responses | Api::Gemini => thinking != Thinking::No,
        };
        thinks && self.sends(Extra::Summary)
    }

    /// A field that sends the requests of one conversation to the machine that has its cache, and the field's value.
    fn cache_key(&self) -> Option<(&'static str, String)> {
        let field = match (self.settings.api, self.settings.preset.name) {
            _ if !self.sends(Extra::CacheKey) => return None,
            (Api::Responses, _) | (_, "mistral") => "prompt_cache_key",
            (_, "openrouter") => "session_id",
            _ => return None,
        };
        let opening = self.request.messages.first().map_or("", |message| &message.content);
        let hash = |text: &str| crc32fast::hash(text.as_bytes());
        Some((field, format!("{:08x}{:08x}", hash(self.request.system), hash(opening))))
    }

    /// Adds the cache key and the user's own fields to a body's settings.
    fn completed(&self, mut settings: Value) -> Value {
        if let Some((field, key)) = self.cache_key() {
            settings[field] = key.into();
        }
        merge(&mut settings, &self.settings.body);
        settings
    }

    /// Compatible servers enforce a schema from the first token, which would keep the model from calling its tools.
    fn output_schema(&self) -> Option<&'a Value> {
        let usable = self.sends(Extra::OutputSchema) && (self.first_party || self.request.tools.is_empty());
        self.request.output_schema.filter(|schema| usable && schema["type"] == "object")
    }

    /// A message's pieces, without what the server has refused.
    fn pieces(
        &self,
        format: &'static str,
        message: &'a Cached<Message>,
        encode: impl Fn(&Message) -> Vec<Piece>,
    ) -> Pieces<'a> {
        if self.refused == 0 {
            return message.wire(format, encode);
        }
        let lacks_reasoning = message.role == Role::Assistant && !self.sends(Extra::RepliesWithoutReasoning);
        if !lacks_reasoning && self.sends(Extra::AnyCallId) {
            return message.wire(format, encode);
        }
        let mut plain = Message::clone(message);
        if lacks_reasoning
            && native(&plain, format).is_none_or(|kept| text_of(&kept["message"]["reasoning_content"]).is_empty())
        {
            add_native(&mut plain, format, json!({ "message": { "reasoning_content": " " } }));
        }
        if !self.sends(Extra::AnyCallId) {
            plain.calls.iter_mut().map(|call| &mut call.id).chain(&mut plain.call_id).for_each(adapt::shorten_id);
        }
        Cow::Owned(encode(&plain))
    }

    fn tools(&self, format: &'static str, encode: impl Fn(&str, &str, Value) -> Value) -> List<'a> {
        let adapted = |spec: &ToolSpec| {
            vec![piece(&encode(&adapt::name(&spec.name), &spec.description, adapt::parameters(&spec.parameters)))]
        };
        List(self.request.tools.iter().map(|spec| spec.wire(format, adapted)).collect())
    }

    /// The messages as turns of the model or of its counterpart, since some formats want them to alternate.
    fn turns(&self, mut pieces: impl FnMut(&'a Cached<Message>) -> Pieces<'a>) -> Vec<(bool, List<'a>)> {
        let mut turns = Vec::<(bool, List<'a>)>::new();
        for message in self.request.messages {
            let (by_model, pieces) = (message.role == Role::Assistant, pieces(message));
            match turns.last_mut() {
                _ if pieces.is_empty() => {}
                Some((last, list)) if *last == by_model => list.0.push(pieces),
                _ => turns.push((by_model, List(vec![pieces]))),
            }
        }
        turns
    }
}

type Piece = Box<RawValue>;
type Pieces<'a> = Cow<'a, [Piece]>;

/// A JSON array of pieces that were serialized earlier.
#[derive(Default)]
struct List<'a>(Vec<Pieces<'a>>);

impl List<'_> {
    fn is_empty(&self) -> bool {
        self.0.iter().all(|pieces| pieces.is_empty())
    }
}

impl Serialize for List<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().flat_map(|pieces| pieces.iter()))
    }
}

fn piece(value: &impl Serialize) -> Piece {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, image.data)
}

/// What a provider kept in a message for itself.
fn native<'a>(message: &'a Message, format: &str) -> Option<&'a Value> {
    message.native.as_ref()?.get(format)
}

pub(crate) fn add_native(message: &mut Message, key: &str, value: impl Into<Value>) {
    if let Value::Object(kept) = &mut **message.native.get_or_insert_with(|| Box::new(json!({}))) {
        kept.insert(key.into(), value.into());
    }
}

fn merge(object: &mut Value, fields: &Map<String, Value>) {
    for (name, value) in fields {
        match (&mut object[name], value) {
            (inner @ Value::Object(_), Value::Object(more)) => merge(inner, more),
            (place, _) => *place = value.clone(),
        }
    }
}

fn write_reasoning(more: &str, progress: Progress<'_>) {
    if !more.is_empty() {
        progress(Delta::Reasoning(more));
    }
}

fn write_text(text: &mut String, more: &str, progress: Progress<'_>) {
    if !more.is_empty() {
        text.push_str(more);
        progress(Delta::Text(more));
    }
}

/// Arguments come as JSON text, as an object, or not at all.
fn arguments_text(arguments: Value) -> String {
    match arguments {
        Value::String(text) => text,
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
