//! The wire formats: each turns a request into a body, and a stream of events into a reply.

mod adapt;
mod anthropic;
mod chat;
mod extra;
mod gemini;
mod responses;

use std::borrow::Cow;

use rolecast_core::model::{Cached, Delta, Image, Message, Progress, Reply, Request, Role, ToolSpec};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(crate) use adapt::restore_names;
pub(crate) use anthropic::Anthropic;
pub(crate) use chat::Chat;
pub(crate) use extra::{Extra, PER_REQUEST};
pub(crate) use gemini::Gemini;
pub(crate) use responses::Responses;

use crate::failure::Failure;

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

    /// The input tokens that the server wrote to its cache, which cost more.
    fn cache_writes(&self) -> u64 {
        0
    }

    /// `done` says that the stream ended with `[DONE]`.
    fn finish(self, done: bool) -> Result<Reply, Failure>;
}

#[derive(Clone, Copy)]
pub(crate) struct Options<'a> {
    pub request: Request<'a>,
    pub model: &'a str,
    pub max_output_tokens: Option<u32>,
    /// The server of the format's own maker, and not a compatible one.
    pub first_party: bool,
    pub refused: u16,
}

impl<'a> Options<'a> {
    fn sends(&self, extra: Extra) -> bool {
        self.refused & extra.bit() == 0
    }

    fn temperature(&self) -> Option<f64> {
        self.request.temperature.filter(|_| self.sends(Extra::Temperature))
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
        let drops_images = !message.images.is_empty() && !self.sends(Extra::Images);
        let drops_native = message.native.is_some() && !self.sends(Extra::Reasoning);
        let lacks_reasoning = message.role == Role::Assistant && !self.sends(Extra::RepliesWithoutReasoning);
        if !drops_images && !drops_native && !lacks_reasoning && self.sends(Extra::AnyCallId) {
            return message.wire(format, encode);
        }
        let mut plain = Message::clone(message);
        plain.native.take_if(|_| drops_native);
        if drops_images {
            plain.images.clear();
            plain.content += "\n[An image is left out: this model did not accept it.]";
        }
        if lacks_reasoning
            && native(&plain, format).is_none_or(|kept| text_of(&kept["message"]["reasoning_content"]).is_empty())
        {
            keep_native(&mut plain, format, json!({ "message": { "reasoning_content": " " } }));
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

fn keep_native(message: &mut Message, format: &str, value: impl Into<Value>) {
    message.native = Some(Box::new(Value::Object([(format.into(), value.into())].into_iter().collect())));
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
