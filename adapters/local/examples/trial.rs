//! Tries a model on a few tasks with tools.
//!
//! `cargo run --release -p rolecast-local --example trial -- CACHE_DIR [MODEL]`

use std::time::Instant;

use futures::executor::block_on;
use rolecast_core::model::{Cached, Message, Model, ModelError, Request, ToolCall, ToolSpec};
use rolecast_local::{DEFAULT_MODEL, LocalModel, Options};
use serde_json::json;

const MAX_STEPS: usize = 4;

/// A prompt, the tool that it needs, and a word that the answer must hold.
const TASKS: &[(&str, Option<&str>, &str)] = &[
    ("what does notes.txt say?", Some("read"), "Thursday"),
    ("Which port is set in config.toml?", Some("read"), "8143"),
    ("Who is bringing the projector? It is in notes.txt.", Some("read"), "Mara"),
    ("Read index.txt, then read the file that it names, and tell me the port.", Some("read"), "8143"),
    ("Ask the summarizer to summarize the history of the Varn bridge.", Some("delegate_summarizer"), "1907"),
    ("I need a short summary of the Varn bridge report.", Some("delegate_summarizer"), "1907"),
    ("Summarize notes.txt.", Some("read"), "Thursday"),
    ("Is there a mistake in config.toml?", Some("read"), "port"),
    ("Say hello.", None, "Hello"),
    ("Explain in one sentence what a mutex is.", None, "thread"),
    ("Summarize: The shop opens at nine and closes at five. It is shut on Sundays.", None, "Sunday"),
    ("What is the capital of France?", None, "Paris"),
    ("What is 12 times 12?", None, "144"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut options = Options::new(arguments.next().ok_or("usage: trial CACHE_DIR [MODEL]")?);
    options.output_tokens = 100;
    let model = LocalModel::open(&arguments.next().unwrap_or(DEFAULT_MODEL.into()), &options)?;

    let mut passed = 0;
    for &(prompt, tool, word) in TASKS {
        println!("\n> {prompt}");
        let messages = converse(&model, prompt)?;
        let first_tool = messages.iter().flat_map(|message| &message.calls).next().map(|call| &*call.name);
        let answered = messages.last().is_some_and(|last| last.call_id.is_none() && last.content.contains(word));
        println!("{}", if first_tool == tool && answered { "pass" } else { "FAIL" });
        passed += usize::from(first_tool == tool && answered);
    }
    println!("\n{passed} of {} passed", TASKS.len());
    Ok(())
}

fn converse(model: &LocalModel, prompt: &str) -> Result<Vec<Cached<Message>>, ModelError> {
    let system = Cached::new("You are a careful assistant. Answer briefly.".into());
    let tools = [
        tool("read", "Read a text file.", "file_path"),
        tool("delegate_summarizer", "Hand a task to the summarizer, which condenses documents and topics.", "task"),
    ];
    let mut messages = vec![Cached::new(Message::user(prompt))];
    for _ in 0..MAX_STEPS {
        let mut request = Request::new(&system, &tools, &messages);
        request.temperature = Some(0.0);
        let start = Instant::now();
        let reply = block_on(model.complete(request, &|_| {}))?;
        let (usage, Message { content, calls, .. }) = (reply.usage, &reply.message);
        println!("{content:?} {:?}", calls.iter().map(|call| call.name.clone() + &call.arguments).collect::<Vec<_>>());
        println!("  {usage:?}, {:.1?}", start.elapsed());

        let results: Vec<_> = calls.iter().map(|call| Cached::new(Message::tool(&call.id, result(call)))).collect();
        messages.push(Cached::new(reply.message));
        if results.is_empty() {
            break;
        }
        messages.extend(results);
    }
    Ok(messages)
}

fn tool(name: &str, description: &str, argument: &str) -> Cached<ToolSpec> {
    let parameters = json!({"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]});
    Cached::new(ToolSpec { name: name.into(), description: description.into(), parameters })
}

fn result(call: &ToolCall) -> &'static str {
    let mentions = |word| call.arguments.contains(word);
    match &*call.name {
        "read" if mentions("notes.txt") => "The launch moved to Thursday. Mara brings the projector.",
        "read" if mentions("config.toml") => "[server]\nport = 8143",
        "read" if mentions("index.txt") => "The settings are in config.toml.",
        "read" => "error: no such file",
        "delegate_summarizer" if mentions("Varn") => "The Varn bridge opened in 1907 and was rebuilt in 1954.",
        "delegate_summarizer" => "error: the summarizer has no document on that",
        _ => "error: no such tool",
    }
}
