//! OpenAI Responses, stateless: the server stores nothing, and reasoning comes back encrypted.

use rolecast_core::Usage;
use rolecast_core::model::{Message, Progress, Reply, Role, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Extra, Format, List, Options, Piece, adapt, add_native, arguments_text, count, data_url, native, piece, text_of,
    write_reasoning, write_text,
};
use crate::failure::Failure;

const FORMAT: &str = "responses";

#[derive(Serialize)]
struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "List::is_empty")]
    tools: List<'a>,
    input: List<'a>,
}

fn encode(message: &Message, first_party: bool) -> Vec<Piece> {
    let content = || match &message.images[..] {
        [] => Value::from(message.content.as_str()),
        images => {
            let images = images
                .iter()
                .map(|image| json!({ "type": "input_image", "image_url": data_url(image), "detail": "auto" }));
            [json!({ "type": "input_text", "text": message.content })].into_iter().chain(images).collect()
        }
    };
    let mut calls = message.calls.iter().map(|call| {
        json!({ "type": "function_call", "call_id": call.id, "name": adapt::name(&call.name), "arguments": adapt::arguments(call) })
    });
    let items: Vec<_> = match (message.role, native(message, FORMAT).and_then(Value::as_array)) {
        (Role::User, _) => vec![json!({ "role": "user", "content": content() })],
        (Role::Tool, _) => {
            vec![json!({ "type": "function_call_output", "call_id": message.call_id, "output": content() })]
        }
        (Role::Assistant, None) => {
            // OpenAI's types take parts only with an id that it gave, and llama.cpp takes nothing but parts.
            let content = if first_party {
                json!(message.content)
            } else {
                json!([{ "type": "output_text", "text": message.content }])
            };
            let text = json!({ "type": "message", "role": "assistant", "content": content });
            (!message.content.is_empty()).then_some(text).into_iter().chain(calls).collect()
        }
        (Role::Assistant, Some(kept)) => {
            let restore = |item: &Value| {
                let mut item = item.clone();
                // A reasoning item is tied to the id of the item after it.
                if item["type"] == "function_call" {
                    item.as_object_mut()?.extend(calls.next()?.as_object()?.clone());
                }
                Some(item)
            };
            kept.iter().filter_map(restore).collect()
        }
    };
    items.iter().map(piece).collect()
}

/// A message with a phase is the answer only if the phase says so.
fn is_commentary(item: &Value) -> bool {
    item["phase"].as_str().is_some_and(|phase| phase != "final_answer")
}

#[derive(Default)]
pub(crate) struct Responses {
    /// Whether the item that is being streamed is commentary.
    in_commentary: bool,
    counts: Value,
    streamed: String,
    items: Vec<Value>,
    response: Option<Value>,
}

impl Format for Responses {
    type Event = Value;

    const EXTRAS: &[Extra] = &[Extra::EncryptedReasoning, Extra::AnyCallId];

    fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + Sync + 'a {
        let mut settings = json!({ "model": options.settings.model, "stream": true, "store": false });
        if options.sends(Extra::EncryptedReasoning) {
            settings["include"] = json!(["reasoning.encrypted_content"]);
        }
        if let Some(temperature) = options.temperature() {
            settings["temperature"] = temperature.into();
        }
        if let Some(tokens) = options.settings.max_output_tokens {
            settings["max_output_tokens"] = tokens.into();
        }
        if let Some(schema) = options.output_schema() {
            let closed = adapt::closed(schema, true);
            let (strict, schema) = (closed.is_some(), closed.as_ref().unwrap_or(schema));
            settings["text"] =
                json!({ "format": { "type": "json_schema", "name": "answer", "schema": schema, "strict": strict } });
        }
        if let Some(effort) = options.effort() {
            settings["reasoning"]["effort"] = json!(effort);
        }
        if options.asks_for_summary() {
            settings["reasoning"]["summary"] = "auto".into();
        }
        // Strict mode, the default here, would make every optional argument required.
        let tool = |name: &str, description: &str, parameters| json!({ "type": "function", "name": name, "description": description, "parameters": parameters, "strict": false });
        let system = Some(options.request.system).filter(|system| !system.is_empty());
        let system =
            system.map(|system| system.wire(FORMAT, |text| vec![piece(&json!({ "role": "system", "content": text }))]));
        let dialect = if options.first_party { FORMAT } else { "compatible responses" };
        let encode = |message: &Message| encode(message, options.first_party);
        let messages = options.request.messages.iter().map(|message| options.pieces(dialect, message, encode));
        Body {
            settings: options.completed(settings),
            tools: options.tools(FORMAT, tool),
            input: List(system.into_iter().chain(messages).collect()),
        }
    }

    /// Only whole items count, since servers differ in which of the events in between they send.
    fn absorb(&mut self, mut event: Value, progress: Progress<'_>) -> Result<(), Failure> {
        if event["response"]["usage"].is_object() {
            self.counts = event["response"]["usage"].clone();
        }
        match text_of(&event["type"]) {
            _ if !event["error"].is_null() => return Err(Failure::in_stream(&event["error"])),
            "error" => return Err(Failure::in_stream(&event)),
            "response.failed" => return Err(Failure::in_stream(&event["response"]["error"])),
            "response.output_item.added" => self.in_commentary = is_commentary(&event["item"]),
            "response.reasoning_summary_part.done" => write_reasoning("\n\n", progress),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                write_reasoning(text_of(&event["delta"]), progress)
            }
            "response.output_text.delta" if self.in_commentary => write_reasoning(text_of(&event["delta"]), progress),
            "response.output_text.delta" | "response.refusal.delta" => {
                write_text(&mut self.streamed, text_of(&event["delta"]), progress)
            }
            "response.output_item.done" => self.items.push(event["item"].take()),
            "response.completed" | "response.incomplete" => self.response = Some(event["response"].take()),
            _ => {}
        }
        Ok(())
    }

    fn cache_writes(&self) -> u64 {
        count(&self.counts["input_tokens_details"]["cache_write_tokens"])
    }

    fn usage(&self) -> Usage {
        let mut usage = Usage::new(count(&self.counts["input_tokens"]), count(&self.counts["output_tokens"]));
        usage.cached_tokens = count(&self.counts["input_tokens_details"]["cached_tokens"]);
        usage
    }

    fn finish(self, _: bool, _: Progress<'_>) -> Result<Reply, Failure> {
        let response = self.response.ok_or_else(Failure::cut)?;
        let reason = text_of(&response["incomplete_details"]["reason"]);
        if reason == "content_filter" {
            return Err(Failure::filtered(reason));
        } else if let status @ ("failed" | "cancelled") = text_of(&response["status"]) {
            return Err(Failure::abandoned(status));
        }
        let items = response["output"]
            .as_array()
            .filter(|output| output.len() > self.items.len())
            .cloned()
            .unwrap_or(self.items);
        let of_type = |kind: &'static str| items.iter().filter(move |item| item["type"] == kind);
        let calls = of_type("function_call").map(|item| ToolCall {
            id: text_of(&item["call_id"]).into(),
            name: text_of(&item["name"]).into(),
            arguments: arguments_text(item["arguments"].clone()),
        });
        let text = if self.streamed.is_empty() || items.iter().any(is_commentary) {
            let answers = of_type("message").filter(|item| !is_commentary(item));
            let parts = answers.filter_map(|item| item["content"].as_array()).flatten();
            parts.filter_map(|part| part["text"].as_str().or(part["refusal"].as_str())).collect()
        } else {
            self.streamed
        };
        let truncated =
            !reason.is_empty() || items.iter().chain([&response]).any(|part| part["status"] == "incomplete");
        let mut message = Message::assistant(text, calls.collect());
        if items.iter().any(|item| item["type"] == "reasoning" || !item["phase"].is_null()) {
            add_native(&mut message, FORMAT, items);
        }
        Ok(Reply { message, usage: Usage::default(), truncated })
    }
}
