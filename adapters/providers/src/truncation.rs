//! Notices that Ollama has cut a prompt.
//!
//! When a prompt does not fit, Ollama drops the oldest messages and then tokens, and answers as usual. Its Chat
//! Completions API can neither forbid that nor set the context length. The one sign is the prompt's token count, which
//! is compared here with the fewest tokens that the whole prompt could have.

use rolecast_core::model::{Cached, Message, Reply, Request, Role, ToolSpec};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// No release of Ollama has had a shorter context by default, so a prompt below this is taken to fit.
const SHORTEST_CONTEXT: u64 = 2048;
/// The key of a [`Count`] in a reply's `native`. Compaction drops it there, with the messages that it counted.
const KEY: &str = "ollama";

/// What the server counted for the request that a reply answers.
#[derive(Serialize, Deserialize)]
struct Count {
    model: String,
    tokens: u64,
}

/// Fails with the remedy if the prompt was cut. Otherwise it notes the count in the reply, for the next request.
pub(crate) fn check(model: &str, request: Request<'_>, reply: &mut Reply) -> Result<(), String> {
    let counted = reply.usage.input_tokens;
    // A proxy may leave out the usage.
    if counted == 0 {
        return Ok(());
    }
    let fewest = fewest_in_request(request).max(fewest_since_last_count(model, request).unwrap_or(0));
    if fewest > SHORTEST_CONTEXT && counted < fewest {
        return Err(format!(
            "{model} read only {counted} tokens of a prompt that has at least {fewest}, so its reply is not used. \
             Give Ollama a longer context, as in `OLLAMA_CONTEXT_LENGTH=64000 ollama serve`."
        ));
    }
    if ends_with_results(request) {
        crate::wire::add_native(&mut reply.message, KEY, json!(Count { model: model.into(), tokens: counted }));
    }
    Ok(())
}

fn ends_with_results(request: Request<'_>) -> bool {
    request.messages.last().is_some_and(|message| message.role == Role::Tool)
}

fn fewest_in_request(request: Request<'_>) -> u64 {
    let mut tokens = fewest_in_text(request.system) + fewest_in_messages(request.messages);
    // Some templates, such as Llama 3's, show the tools only in a last message that is the user's.
    if !ends_with_results(request) {
        tokens += request.tools.iter().map(|tool| fewest_in_tool(tool)).sum::<u64>();
    }
    tokens
}

/// From one step of a turn to the next, a prompt only grows. This finds far smaller cuts than the text alone does.
///
/// Across turns it may shrink, because templates leave out the reasoning of earlier turns.
fn fewest_since_last_count(model: &str, request: Request<'_>) -> Option<u64> {
    let last_reply = request.messages.iter().rposition(|message| message.role != Role::Tool)?;
    let added = &request.messages[last_reply..];
    let count = Count::deserialize(added[0].native.as_ref()?.get(KEY)?).ok()?;
    if count.model == model { Some(count.tokens.saturating_add(fewest_in_messages(added))) } else { None }
}

fn fewest_in_messages(messages: &[Cached<Message>]) -> u64 {
    // A template may leave out the text beside a call, and reasoning.
    let is_surely_shown = |message: &&Cached<Message>| {
        message.role != Role::Assistant || (message.calls.is_empty() && !message.content.contains("</think>"))
    };
    messages.iter().filter(is_surely_shown).map(|message| fewest_in_text(&message.content)).sum()
}

/// Ollama drops most keys of a schema, so only the descriptions count.
fn fewest_in_tool(tool: &ToolSpec) -> u64 {
    let parameters = tool.parameters.get("properties").and_then(Value::as_object).into_iter().flatten();
    let descriptions = parameters.filter_map(|(_, schema)| schema.get("description")?.as_str());
    descriptions.chain([tool.description.as_str()]).map(fewest_in_text).sum()
}

/// Tokenizers split text at least into words and numbers, and split the long ones further.
fn fewest_in_text(text: &str) -> u64 {
    // Other scripts have signs inside their words, so only spaces and ASCII signs end one.
    let words = text.split(|c: char| c.is_whitespace() || (c.is_ascii() && !c.is_alphabetic() && c != '\''));
    let numbers = text.split(|c: char| !c.is_ascii_digit());
    let in_words: usize = words.map(fewest_in_word).sum();
    let in_numbers: usize = numbers.map(|number| number.len().div_ceil(3)).sum();
    (in_words + in_numbers) as u64
}

fn fewest_in_word(word: &str) -> usize {
    let letters = word.chars().filter(|c| c.is_alphabetic()).count();
    // Chinese and Japanese have no spaces, and a token holds few of their characters.
    let dense = word.chars().filter(|c| ('\u{3040}'..='\u{9fff}').contains(c)).count();
    if letters == 0 { 0 } else { (letters / 12).max(dense / 3).max(1) }
}
