//! OpenAI Chat Completions, and the many servers that imitate it.

mod request;

use rolecast_core::Usage;
use rolecast_core::model::{Message, Progress, Reply, ToolCall};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Extra, Format, Options, adapt, arguments_text, keep_native, text_of, write_text};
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
    cached_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
struct CachedTokens {
    cache_write_tokens: Option<u64>,
    cached_tokens: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Chat {
    text: String,
    calls: Vec<Partial>,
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

    fn cache_writes(&self) -> u64 {
        self.cache_writes
    }

    fn finish(mut self, done: bool) -> Result<Reply, Failure> {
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
            reason => matches!(reason, Some("length" | "model_length" | "max_tokens")),
        };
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
        let arguments = arguments.map(arguments_text).unwrap_or_default();
        let same_index = |partial: &Partial| index.is_none() || partial.index == index;
        let same_id = |partial: &Partial| !id.is_empty() && partial.call.id == id;
        let found = self.calls.iter().rposition(|partial| same_id(partial) && same_index(partial));
        let found = found.or_else(|| self.calls.iter().rposition(same_index));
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
