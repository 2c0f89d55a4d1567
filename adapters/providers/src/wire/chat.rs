//! OpenAI Chat Completions, and the many servers that imitate it.

use std::borrow::Cow;

use rolecast_core::Usage;
use rolecast_core::model::{Message, Progress, Reply, Role, ToolCall};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Extra, Format, List, Options, Piece, adapt, data_url, keep_native, native, piece, text_of, write_text};
use crate::failure::Failure;

const FORMAT: &str = "chat";

#[derive(Serialize)]
struct Body<'a> {
    model: &'a str,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stream_options: Option<StreamOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    temperature: Option<f64>,
    #[serde(flatten)]
    rare: Map<String, Value>,
    #[serde(skip_serializing_if = "List::is_empty")]
    tools: List<'a>,
    messages: List<'a>,
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
struct Plain<'a> {
    role: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<&'a str>,
    content: &'a str,
}

#[derive(Serialize)]
struct Assistant<'a> {
    role: &'a str,
    content: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<SentCall<'a>>,
    #[serde(flatten)]
    reasoning: Option<&'a Value>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct SentCall<'a> {
    id: &'a str,
    function: SentFunction<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

#[derive(Serialize)]
struct SentFunction<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

/// A tool's images are a second piece: only a user's message can hold them.
fn encode(message: &Message) -> Vec<Piece> {
    let (content, tool_call_id) = (message.content.as_str(), message.call_id.as_deref());
    let with_images = |text: &str| {
        let images =
            message.images.iter().map(|image| json!({ "type": "image_url", "image_url": { "url": data_url(image) } }));
        let content: Vec<_> = [json!({ "type": "text", "text": text })].into_iter().chain(images).collect();
        piece(&json!({ "role": "user", "content": content }))
    };
    match message.role {
        Role::User if message.images.is_empty() => vec![piece(&Plain { role: "user", tool_call_id, content })],
        Role::User => vec![with_images(content)],
        Role::Tool => {
            let images = (!message.images.is_empty()).then(|| with_images("The images of that tool result:"));
            [piece(&Plain { role: "tool", tool_call_id, content })].into_iter().chain(images).collect()
        }
        Role::Assistant => {
            let kept = native(message, FORMAT);
            let calls = message.calls.iter().enumerate().map(|(at, call)| SentCall {
                id: &call.id,
                function: SentFunction { name: adapt::name(&call.name), arguments: adapt::arguments(call) },
                extra_content: kept.map(|kept| &kept["calls"][at]).filter(|extra| !extra.is_null()),
            });
            let content = Some(content).filter(|content| !content.is_empty() || message.calls.is_empty());
            let reasoning = kept.map(|kept| &kept["message"]).filter(|fields| fields.is_object());
            vec![piece(&Assistant { role: "assistant", content, tool_calls: calls.collect(), reasoning })]
        }
    }
}

/// The rare fields are boxed, because events pass through a queue by value.
#[derive(Deserialize)]
pub(crate) struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<TokenCounts>>,
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Change>,
    finish_reason: Option<String>,
    error: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct Change {
    content: Option<Value>,
    refusal: Option<String>,
    tool_calls: Option<Vec<CallChange>>,
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    reasoning_details: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct CallChange {
    index: Option<i64>,
    id: Option<String>,
    function: Option<FunctionChange>,
    extra_content: Option<Box<Value>>,
}

#[derive(Default, Deserialize)]
struct FunctionChange {
    name: Option<String>,
    arguments: Option<Value>,
}

#[derive(Deserialize)]
struct TokenCounts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CachedTokens>,
    prompt_cache_hit_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct CachedTokens {
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Chat {
    text: String,
    calls: Vec<Partial>,
    reasoning: Map<String, Value>,
    finish_reason: Option<String>,
    usage: Usage,
}

#[derive(Default)]
struct Partial {
    index: Option<i64>,
    call: ToolCall,
    extra: Option<Box<Value>>,
}

impl Format for Chat {
    type Event = Chunk;

    fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + 'a {
        let system = options.request.system;
        let encode_system = |content: &String| vec![piece(&Plain { role: "system", tool_call_id: None, content })];
        let mut messages = Vec::with_capacity(options.request.messages.len() + 1);
        messages.extend((!system.is_empty()).then(|| system.wire(FORMAT, encode_system)));
        let mut images = Vec::new();
        for message in options.request.messages {
            if message.role != Role::Tool {
                messages.append(&mut images);
            }
            match options.pieces(FORMAT, message, encode) {
                // Nothing may come between the results of one reply.
                Cow::Borrowed([result, rest @ ..]) if !rest.is_empty() => {
                    messages.push(Cow::Borrowed(std::slice::from_ref(result)));
                    images.push(Cow::Borrowed(rest));
                }
                Cow::Owned(mut pieces) if pieces.len() > 1 => {
                    images.push(Cow::Owned(pieces.split_off(1)));
                    messages.push(Cow::Owned(pieces));
                }
                pieces => messages.push(pieces),
            }
        }
        messages.append(&mut images);

        let mut rare = Map::new();
        if let Some(schema) = options.output_schema() {
            rare.insert(
                "response_format".into(),
                json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } }),
            );
        }
        if let Some(tokens) = options.max_output_tokens {
            rare.insert(if options.first_party { "max_completion_tokens" } else { "max_tokens" }.into(), tokens.into());
        }
        let tool = |name: &str, description: &str, parameters| json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } });
        Body {
            model: options.model,
            stream: true,
            stream_options: options.sends(Extra::StreamUsage).then_some(StreamOptions { include_usage: true }),
            temperature: options.temperature(),
            rare,
            tools: options.tools(FORMAT, tool),
            messages: List(messages),
        }
    }

    fn absorb(&mut self, Chunk { choices, usage, error }: Chunk, progress: Progress<'_>) -> Result<(), Failure> {
        if let Some(counts) = usage {
            self.usage = Usage::new(counts.prompt_tokens.unwrap_or(0), counts.completion_tokens.unwrap_or(0));
            let cached = counts.prompt_tokens_details.and_then(|details| details.cached_tokens);
            self.usage.cached_tokens = cached.or(counts.prompt_cache_hit_tokens).unwrap_or(0);
        }
        let mut choice = choices.into_iter().flatten().next();
        if let Some(error) = error.or_else(|| choice.as_mut()?.error.take()) {
            return Err(Failure::in_stream(&error));
        }
        let Some(Choice { delta, finish_reason, .. }) = choice else { return Ok(()) };
        let change = delta.unwrap_or_default();
        match &change.content {
            Some(Value::String(text)) => write_text(&mut self.text, text, progress),
            Some(Value::Array(parts)) => {
                parts.iter().for_each(|part| write_text(&mut self.text, text_of(&part["text"]), progress))
            }
            _ => {}
        }
        write_text(&mut self.text, &change.refusal.unwrap_or_default(), progress);
        for (field, more) in [("reasoning_content", change.reasoning_content), ("reasoning", change.reasoning)] {
            if let Some(more) = more
                && let Value::String(kept) = self.reasoning.entry(field).or_insert_with(|| "".into())
            {
                kept.push_str(&more);
            }
        }
        if let Some(details) = change.reasoning_details.filter(|details| !details.is_empty())
            && let Value::Array(kept) = self.reasoning.entry("reasoning_details").or_insert_with(|| json!([]))
        {
            details.into_iter().for_each(|detail| join_detail(kept, detail));
        }
        for call in change.tool_calls.into_iter().flatten() {
            // Some servers give a finish reason with each call, so an earlier one does not vouch for this one.
            self.finish_reason.take_if(|reason| reason != "length");
            self.absorb_call(call);
        }
        self.finish_reason = finish_reason.filter(|reason| !reason.is_empty()).or(self.finish_reason.take());
        Ok(())
    }

    fn finish(mut self, done: bool) -> Result<Reply, Failure> {
        let truncated = match self.finish_reason.as_deref() {
            None if !done => return Err(Failure::cut()),
            Some(reason @ "content_filter") => return Err(Failure::filtered(reason)),
            Some(reason) if reason.contains("error") || matches!(reason, "insufficient_system_resource" | "abort") => {
                return Err(Failure::passing(format!("the server gave up on the reply ({reason})")));
            }
            reason => matches!(reason, Some("length" | "model_length" | "max_tokens")),
        };
        self.calls.retain(|partial| !partial.call.name.is_empty() || !partial.call.arguments.is_empty());
        let extras: Vec<_> = self.calls.iter_mut().map(|partial| partial.extra.take()).collect();
        let mut message = Message::assistant(self.text, self.calls.into_iter().map(|partial| partial.call).collect());
        if !self.reasoning.is_empty() || extras.iter().any(Option::is_some) {
            keep_native(&mut message, FORMAT, json!({ "message": self.reasoning, "calls": extras }));
        }
        Ok(Reply { message, usage: self.usage, truncated })
    }
}

impl Chat {
    /// Servers leave out, repeat and invent both `index` and `id`, so a fragment is placed by all that it carries.
    fn absorb_call(&mut self, CallChange { index, id, function, extra_content }: CallChange) {
        let FunctionChange { name, arguments } = function.unwrap_or_default();
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = match arguments {
            Some(Value::String(text)) => text,
            other => other.map(|value| value.to_string()).unwrap_or_default(),
        };
        let same_index = |partial: &Partial| index.is_none() || partial.index == index;
        let same_id = |partial: &Partial| !id.is_empty() && partial.call.id == id;
        let found = self.calls.iter().rposition(|partial| same_id(partial) && same_index(partial));
        let found = found.or_else(|| self.calls.iter().rposition(same_index));
        let continued = match found {
            // A name starts a call, unless it is repeated on a call that is still open.
            Some(at) if !name.is_empty() => {
                let open = &self.calls[at].call;
                let other_id = !id.is_empty() && !open.id.is_empty() && open.id != id;
                let whole = serde_json::from_str::<IgnoredAny>(&open.arguments).is_ok();
                let starts_anew = whole && (arguments.trim_start().starts_with('{') || id.is_empty());
                let repeated =
                    open.name == name && !starts_anew && (!other_id || (!whole && !open.arguments.is_empty()));
                (open.name.is_empty() || repeated).then_some(at)
            }
            // A fragment without a name that has a new id and a new index opens a call whose name comes later.
            None if name.is_empty() && id.is_empty() => self.calls.len().checked_sub(1),
            found => found,
        };
        let at = continued.unwrap_or_else(|| {
            self.calls.push(Partial { index, ..Partial::default() });
            self.calls.len() - 1
        });
        let Partial { call, extra, .. } = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        if call.arguments == "{}" && arguments.starts_with('{') {
            call.arguments.clear();
        }
        call.arguments += &arguments;
        *extra = extra_content.or(extra.take());
    }
}

/// Gateways stream one block of reasoning as many details, and want it back whole, with its signature.
fn join_detail(kept: &mut Vec<Value>, detail: Value) {
    let same_block = |last: &&mut Value| {
        last["type"] == detail["type"] && last["index"] == detail["index"] && last["data"].is_null()
    };
    let (Some(Value::Object(last)), Value::Object(more)) = (kept.last_mut().filter(same_block), &detail) else {
        return kept.push(detail);
    };
    for (key, value) in more.iter().filter(|(_, value)| !value.is_null() && *value != "") {
        match (key.as_str(), last.get_mut(key)) {
            ("text" | "summary", Some(Value::String(text))) => text.push_str(text_of(value)),
            _ => drop(last.insert(key.clone(), value.clone())),
        }
    }
}
