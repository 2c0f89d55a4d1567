//! The body of a Chat Completions request.

use std::borrow::Cow;

use rolecast_core::model::{Message, Role};
use serde::Serialize;
use serde_json::{Value, json};

use super::FORMAT;
use crate::wire::{Extra, List, Options, Piece, Pieces, adapt, data_url, native, piece, text_of};

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "List::is_empty")]
    tools: List<'a>,
    messages: List<'a>,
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
            // A model that thinks between its calls needs its thoughts back where it wrote them.
            let content = format!("{}{content}", kept.map_or("", |kept| text_of(&kept["thoughts"])));
            let content = Some(content.as_str()).filter(|content| !content.is_empty() || message.calls.is_empty());
            let reasoning = kept.map(|kept| &kept["message"]).filter(|fields| fields.is_object());
            vec![piece(&Assistant { role: "assistant", content, tool_calls: calls.collect(), reasoning })]
        }
    }
}

pub(super) fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + Sync + 'a {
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
    if !options.sends(Extra::UserAfterTool) {
        separate_tools_from_users(&mut messages);
    }

    let tool = |name: &str, description: &str, parameters| json!({ "type": "function", "function": { "name": name, "description": description, "parameters": parameters } });
    Body { settings: settings(options), tools: options.tools(FORMAT, tool), messages: List(messages) }
}

fn settings(options: &Options<'_>) -> Value {
    let model = &options.settings.model;
    let is_openrouter = options.settings.preset.name == "openrouter";
    let mut settings = json!({ "model": model, "stream": true });
    // Mistral has no such field, and reports usage unasked.
    if options.sends(Extra::StreamUsage) && options.settings.preset.name != "mistral" {
        settings["stream_options"] = json!({ "include_usage": true });
    }
    if let Some(temperature) = options.temperature() {
        settings["temperature"] = temperature.into();
    }
    if let Some(schema) = options.output_schema() {
        settings["response_format"] =
            json!({ "type": "json_schema", "json_schema": { "name": "answer", "schema": schema } });
    }
    if let Some(tokens) = options.settings.max_output_tokens {
        let field = if options.sends(Extra::MaxTokensName) { "max_tokens" } else { "max_completion_tokens" };
        settings[field] = tokens.into();
    }
    match options.effort() {
        Some(effort) if is_openrouter => settings["reasoning"] = json!({ "effort": effort }),
        Some(effort) => settings["reasoning_effort"] = json!(effort),
        None => {}
    }
    // Claude caches only what is marked.
    if is_openrouter && model.contains("anthropic/") && options.sends(Extra::Caching) {
        settings["cache_control"] = json!({ "type": "ephemeral" });
    }
    options.completed(settings)
}

/// Mistral wants the model to speak between a tool and the user.
fn separate_tools_from_users(messages: &mut Vec<Pieces<'_>>) {
    let is = |pieces: &Pieces<'_>, start| pieces.first().is_some_and(|piece| piece.get().starts_with(start));
    for at in (1..messages.len()).rev() {
        if is(&messages[at - 1], r#"{"role":"tool""#) && is(&messages[at], r#"{"role":"user""#) {
            messages.insert(at, encode(&Message::assistant("I have the results.", Vec::new())).into());
        }
    }
}
