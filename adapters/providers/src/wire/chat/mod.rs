//! OpenAI Chat Completions, and the many servers that imitate it.

mod request;
mod think;

use std::collections::HashMap;

use rolecast_core::Usage;
use rolecast_core::model::{Message, Progress, Reply, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Extra, Format, Options, adapt, add_native, arguments_text, text_of, write_reasoning};
use crate::failure::Failure;

const FORMAT: &str = "chat";

/// The rare fields are boxed, since a reply has hundreds of these.
#[derive(Deserialize)]
pub(crate) struct Chunk {
    choices: Option<Vec<Choice>>,
    usage: Option<Box<TokenCounts>>,
    error: Option<Box<Value>>,
    x_groq: Option<Box<Groq>>,
}

#[derive(Deserialize)]
struct Groq {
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
    /// OpenRouter gives a number, and others an object.
    cost: Option<Value>,
    is_byok: Option<bool>,
    cost_details: Option<Value>,
    cached_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct CachedTokens {
    cache_write_tokens: Option<u64>,
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Chat {
    content: think::Content,
    calls: Vec<Partial>,
    /// The latest call with each index and id. No index, or an empty id, stands for any.
    places: HashMap<(Option<i64>, String), usize>,
    reasoning: Map<String, Value>,
    finish_reason: Option<String>,
    usage: Usage,
    cache_writes: u64,
}

#[derive(Default)]
struct Partial {
    index: Option<i64>,
    call: ToolCall,
    extra: Option<Box<Value>>,
}

impl Format for Chat {
    type Event = Chunk;

    const EXTRAS: &[Extra] = &[
        Extra::StreamUsage,
        Extra::Caching,
        Extra::MaxTokensName,
        Extra::RepliesWithoutReasoning,
        Extra::AnyCallId,
        Extra::UserAfterTool,
    ];

    fn body<'a>(options: &Options<'a>) -> impl Serialize + Send + Sync + 'a {
        request::body(options)
    }

    fn absorb(&mut self, chunk: Chunk, progress: Progress<'_>) -> Result<(), Failure> {
        let Chunk { choices, mut usage, mut error, x_groq } = chunk;
        if let Some(groq) = x_groq {
            (usage, error) = (usage.or(groq.usage), error.or(groq.error));
        }
        if let Some(counts) = usage {
            self.usage = Usage::new(counts.prompt_tokens.unwrap_or(0), counts.completion_tokens.unwrap_or(0));
            // With the user's own key at the provider, OpenRouter's cost is only its fee.
            let details = counts.cost_details.filter(|_| counts.is_byok == Some(true));
            let upstream = details.and_then(|details| details["upstream_inference_cost"].as_f64()).unwrap_or(0.0);
            let cost = counts.cost.and_then(|cost| cost.as_f64());
            self.usage.cost = cost.map(|cost| cost + upstream).filter(|cost| *cost >= 0.0);
            let CachedTokens { cache_write_tokens, cached_tokens } = counts.prompt_tokens_details.unwrap_or_default();
            self.usage.cached_tokens =
                cached_tokens.or(counts.prompt_cache_hit_tokens).or(counts.cached_tokens).unwrap_or(0);
            self.cache_writes = cache_write_tokens.unwrap_or(0);
        }
        let mut choice = choices.into_iter().flatten().next();
        if let Some(error) = error.or_else(|| choice.as_mut()?.error.take()) {
            return Err(Failure::in_stream(&error));
        }
        let Some(Choice { delta, finish_reason, .. }) = choice else { return Ok(()) };
        let change = delta.unwrap_or_default();
        // Some servers send the same reasoning in both fields.
        let reasoning = change.reasoning_content.as_deref().filter(|text| !text.is_empty());
        write_reasoning(reasoning.or(change.reasoning.as_deref()).unwrap_or_default(), progress);
        match &change.content {
            Some(Value::String(text)) => self.content.push(text, progress),
            Some(Value::Array(parts)) => parts.iter().for_each(|part| self.absorb_part(part, progress)),
            _ => {}
        }
        if let Some(refusal) = &change.refusal {
            self.content.push(refusal, progress);
        }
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

    fn cache_writes(&self) -> u64 {
        self.cache_writes
    }

    fn usage(&self) -> Usage {
        self.usage
    }

    fn finish(mut self, done: bool, progress: Progress<'_>) -> Result<Reply, Failure> {
        self.content.flush(progress);
        self.calls.retain(|partial| !partial.call.name.is_empty() || !partial.call.arguments.is_empty());
        // A server that repeats the name on each fragment may end with an empty one, which is no second call.
        self.calls.dedup_by(|Partial { index, call, .. }, earlier| {
            call.id.is_empty()
                && call.arguments.is_empty()
                && (*index, &call.name) == (earlier.index, &earlier.call.name)
        });
        let truncated = match self.finish_reason.as_deref() {
            // A gateway may add `[DONE]` to a stream that was cut before it.
            None if !done || self.calls.iter().any(|partial| !adapt::is_whole_object(&partial.call.arguments)) => {
                return Err(Failure::cut());
            }
            Some(reason @ "content_filter") => return Err(Failure::filtered(reason)),
            Some(reason) if reason.contains("error") || matches!(reason, "insufficient_system_resource" | "abort") => {
                return Err(Failure::abandoned(reason));
            }
            Some(reason @ ("model_length" | "model_context_window_exceeded")) => {
                return Err(Failure::full_window(reason));
            }
            reason => matches!(reason, Some("length" | "max_tokens")),
        };
        let extras: Vec<_> = self.calls.iter_mut().map(|partial| partial.extra.take()).collect();
        let think::Content { thoughts, answer, .. } = self.content;
        let mut message = Message::assistant(answer, self.calls.into_iter().map(|partial| partial.call).collect());
        if !self.reasoning.is_empty() || !thoughts.is_empty() || extras.iter().any(Option::is_some) {
            let mut kept = json!({ "message": self.reasoning, "calls": extras });
            if !thoughts.is_empty() {
                kept["thoughts"] = thoughts.into();
            }
            add_native(&mut message, FORMAT, kept);
        }
        Ok(Reply { message, usage: Usage::default(), truncated })
    }
}

impl Chat {
    /// Mistral's content is a list of parts, and a part that holds thinking is a list again.
    fn absorb_part(&mut self, part: &Value, progress: Progress<'_>) {
        for thought in part["thinking"].as_array().into_iter().flatten() {
            write_reasoning(text_of(&thought["text"]), progress);
        }
        self.content.push(text_of(&part["text"]), progress);
    }

    /// Servers leave out, repeat and invent both `index` and `id`, so a fragment is placed by all that it carries.
    fn absorb_call(&mut self, CallChange { index, id, function, extra_content }: CallChange) {
        let FunctionChange { name, arguments } = function.unwrap_or_default();
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        let arguments = arguments.map(arguments_text).unwrap_or_default();
        let found = self.places.get(&(index, id.clone())).or_else(|| self.places.get(&(index, String::new()))).copied();
        let continued = match found {
            // A name starts a call, unless it is repeated on a call that is still open.
            Some(at) if !name.is_empty() => {
                let open = &self.calls[at].call;
                let other_id = !id.is_empty() && !open.id.is_empty() && open.id != id;
                let whole = adapt::is_whole_object(&open.arguments);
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
        let is_newly_placed = continued.is_none() || (self.calls[at].call.id.is_empty() && !id.is_empty());
        let Partial { index, call, extra } = &mut self.calls[at];
        for (field, value) in [(&mut call.id, id), (&mut call.name, name)] {
            if field.is_empty() {
                *field = value;
            }
        }
        if is_newly_placed {
            for (index, id) in [(*index, call.id.as_str()), (*index, ""), (None, call.id.as_str()), (None, "")] {
                let latest = self.places.entry((index, id.into())).or_default();
                *latest = at.max(*latest);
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
