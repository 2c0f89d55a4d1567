//! Gemini's `streamGenerateContent`.

use rolecast_core::Usage;
use rolecast_core::model::{Message, Progress, Reply, Role, ToolCall};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    Extra, Format, List, Options, Piece, adapt, add_native, arguments_text, count, native, piece, text_of,
    write_reasoning, write_text,
};
use crate::failure::Failure;

const FORMAT: &str = "gemini";
/// What the API takes in place of a signature on a call that another model made.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Body<'a> {
    #[serde(flatten)]
    settings: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Declarations<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system_instruction: Option<Content<'a>>,
    contents: Vec<Content<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Declarations<'a> {
    function_declarations: List<'a>,
}

#[derive(Serialize)]
struct Content<'a> {
    role: &'static str,
    parts: List<'a>,
}

/// `asked` is the last reply, whose calls a tool message answers by name and by place.
fn encode(message: &Message, asked: Option<&Message>) -> Vec<Piece> {
    let text = (!message.content.is_empty()).then(|| json!({ "text": message.content }));
    let images = message
        .images
        .iter()
        .map(|image| json!({ "inlineData": { "mimeType": image.media_type, "data": image.data } }));
    let parts: Vec<_> = match (message.role, native(message, FORMAT).and_then(Value::as_array)) {
        (Role::User, _) => text.into_iter().chain(images).collect(),
        (Role::Assistant, Some(kept)) => kept.clone(),
        (Role::Assistant, None) => {
            let calls = message.calls.iter().map(|call| {
                let call = json!({ "name": adapt::name(&call.name), "args": adapt::arguments_value(call) });
                json!({ "functionCall": call, "thoughtSignature": NO_SIGNATURE })
            });
            text.into_iter().chain(calls).collect()
        }
        (Role::Tool, _) => {
            let mut calls = asked.into_iter().flat_map(|asked| &asked.calls).enumerate();
            let (at, name) = calls
                .find(|(_, call)| Some(&call.id) == message.call_id.as_ref())
                .map_or((0, ""), |(at, call)| (at, &call.name));
            let key = if message.is_error { "error" } else { "output" };
            let mut response = json!({ "name": adapt::name(name), "response": { key: message.content } });
            let kept = asked.and_then(|asked| native(asked, FORMAT)?.as_array()).into_iter().flatten();
            if let Some(id) = kept.filter_map(|part| part.get("functionCall")).nth(at).and_then(|call| call.get("id")) {
                response["id"] = id.clone();
            }
            if !message.images.is_empty() {
                response["parts"] = images.collect();
            }
            vec![json!({ "functionResponse": response })]
        }
    };
    parts.iter().map(piece).collect()
}

#[derive(Default)]
pub(crate) struct Gemini {
    text: String,
    parts: Vec<Value>,
    usage: Usage,
    finish_reason: Option<String>,
    continuation: Option<String>,
}

impl Format for Gemini {
    type Event = Value;

    const EXTRAS: &[Extra] = &[];

    fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + Sync + 'a {
        let mut config = json!({});
        if let Some(temperature) = options.temperature() {
            config["temperature"] = temperature.into();
        }
        if let Some(tokens) = options.settings.max_output_tokens {
            config["maxOutputTokens"] = tokens.into();
        }
        if let Some(schema) = options.output_schema() {
            (config["responseMimeType"], config["responseJsonSchema"]) = ("application/json".into(), schema.clone());
        }
        if let Some(effort) = options.effort() {
            config["thinkingConfig"]["thinkingLevel"] = text_of(&json!(effort)).to_uppercase().into();
        }
        if options.asks_for_summary() {
            config["thinkingConfig"]["includeThoughts"] = true.into();
        }
        let mut settings = json!({ "generationConfig": config });
        if let Some(token) = options.continuation {
            settings["continuationToken"] = token.into();
        }
        let tool = |name: &str, description: &str, schema| json!({ "name": name, "description": description, "parametersJsonSchema": schema });
        let tools = Some(options.tools(FORMAT, tool)).filter(|tools| !tools.is_empty());
        let system = Some(options.request.system).filter(|system| !system.is_empty());
        let system = system.map(|system| system.wire(FORMAT, |text| vec![piece(&json!({ "text": text }))]));
        let mut asked = None;
        let turns = options.turns(|message| {
            asked = if message.role == Role::Assistant { Some(&**message) } else { asked };
            options.pieces(FORMAT, message, |message| encode(message, asked))
        });
        Body {
            settings: options.completed(settings),
            tools: Vec::from_iter(tools.map(|function_declarations| Declarations { function_declarations })),
            system_instruction: system.map(|parts| Content { role: "user", parts: List(vec![parts]) }),
            contents: turns
                .into_iter()
                .map(|(by_model, parts)| Content { role: if by_model { "model" } else { "user" }, parts })
                .collect(),
        }
    }

    fn absorb(&mut self, event: Value, progress: Progress<'_>) -> Result<(), Failure> {
        if let Some(counts) = event.get("usageMetadata").filter(|counts| count(&counts["promptTokenCount"]) > 0) {
            let output = count(&counts["candidatesTokenCount"]).saturating_add(count(&counts["thoughtsTokenCount"]));
            self.usage = Usage::new(count(&counts["promptTokenCount"]), output);
            self.usage.cached_tokens = count(&counts["cachedContentTokenCount"]);
        }
        if !event["error"].is_null() {
            return Err(Failure::in_stream(&event["error"]));
        } else if let Some(reason) = event["promptFeedback"]["blockReason"].as_str() {
            return Err(Failure::filtered(reason));
        }
        let candidate = &event["candidates"][0];
        for part in candidate["content"]["parts"].as_array().into_iter().flatten() {
            if part["thought"] == true {
                write_reasoning(text_of(&part["text"]), progress);
            } else {
                write_text(&mut self.text, text_of(&part["text"]), progress);
            }
            // A part with a signature must go back as it came. Plain text is joined, and blank text is refused.
            let is_plain =
                |part: &Value| part.as_object().is_some_and(|part| part.len() == 1) && part["text"].is_string();
            match self
                .parts
                .last_mut()
                .filter(|last| is_plain(last) && is_plain(part))
                .and_then(|last| last.get_mut("text"))
            {
                Some(Value::String(text)) => text.push_str(text_of(&part["text"])),
                _ if is_plain(part) && part["text"] == "" => {}
                _ => self.parts.push(part.clone()),
            }
        }
        self.finish_reason = candidate["finishReason"].as_str().map(Into::into).or(self.finish_reason.take());
        self.continuation = candidate["continuationToken"].as_str().map(Into::into).or(self.continuation.take());
        Ok(())
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn take_continuation(&mut self) -> Option<String> {
        let token = self.continuation.take().filter(|_| self.finish_reason.as_deref() == Some("CONTINUATION"))?;
        self.finish_reason = None;
        self.usage = Usage::default();
        Some(token)
    }

    fn finish(self, _: bool, _: Progress<'_>) -> Result<Reply, Failure> {
        let truncated = match self.finish_reason.as_deref() {
            None | Some("" | "FINISH_REASON_UNSPECIFIED") => return Err(Failure::cut()),
            Some("STOP") => false,
            Some("MAX_TOKENS" | "CONTINUATION") => true,
            Some(reason) if reason.contains("_CALL") || reason.contains("MALFORMED") || reason == "OTHER" => {
                return Err(Failure::abandoned(reason));
            }
            Some(reason) => return Err(Failure::filtered(reason)),
        };
        let calls = self.parts.iter().filter_map(|part| part.get("functionCall")).map(|call| ToolCall {
            id: text_of(&call["id"]).into(),
            name: text_of(&call["name"]).into(),
            arguments: arguments_text(call["args"].clone()),
        });
        let mut message = Message::assistant(self.text, calls.collect());
        if self.parts.iter().any(|part| part.as_object().is_some_and(|part| part.keys().any(|key| key != "text"))) {
            add_native(&mut message, FORMAT, self.parts);
        }
        Ok(Reply { message, usage: Usage::default(), truncated })
    }
}
