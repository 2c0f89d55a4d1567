//! One step of a guided model: a thought, and then calls or the decision to answer.

use rolecast_core::model::ToolCall;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

const MAX_THOUGHT_CHARS: usize = 240;

#[derive(Deserialize)]
pub(super) struct Step {
    pub thought: String,
    pub action: Action,
    #[serde(default)]
    calls: Vec<Call>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Call,
    Answer,
}

#[derive(Deserialize)]
struct Call {
    name: String,
    arguments: Box<RawValue>,
}

impl Step {
    pub fn answer(thought: &str) -> Self {
        Self { thought: thought.into(), action: Action::Answer, calls: Vec::new() }
    }

    /// Its calls, each once.
    pub fn calls(&self) -> Vec<ToolCall> {
        let mut calls = Vec::new();
        for Call { name, arguments } in &self.calls {
            let call = ToolCall { id: String::new(), name: name.clone(), arguments: arguments.get().into() };
            if !calls.contains(&call) {
                calls.push(call);
            }
        }
        calls
    }
}

/// The schema of a step whose `calls` meet that schema. A given `thought` is put into the model's mouth.
pub(super) fn schema(thought: Option<&str>, calls: &Value, may_answer: bool) -> Value {
    let thought = match thought {
        Some(thought) => json!({ "const": thought }),
        None => json!({ "type": "string", "maxLength": MAX_THOUGHT_CHARS }),
    };
    let call = object(json!({ "thought": thought, "action": { "const": "call" }, "calls": calls }));
    let answer = object(json!({ "thought": thought, "action": { "const": "answer" } }));
    if may_answer { json!({ "anyOf": [call, answer] }) } else { call }
}

/// The schema of an object with exactly these properties.
pub(super) fn object(properties: Value) -> Value {
    let names: Vec<_> = properties.as_object().into_iter().flat_map(|all| all.keys().cloned()).collect();
    json!({ "type": "object", "properties": properties, "required": names, "additionalProperties": false })
}

/// A step as the model writes it, space for space, so that its attention cache can be used again.
pub(super) fn written(thought: &str, calls: &[ToolCall]) -> String {
    let thought = Value::from(thought);
    if calls.is_empty() {
        return format!(r#"{{"thought": {thought}, "action": "answer"}}"#);
    }
    let call = |call: &ToolCall| format!(r#"{{"name": {}, "arguments": {}}}"#, json!(call.name), call.arguments);
    let calls: Vec<_> = calls.iter().map(call).collect();
    format!(r#"{{"thought": {thought}, "action": "call", "calls": [{}]}}"#, calls.join(", "))
}

pub(super) fn is_step(text: &str) -> bool {
    text.contains(r#"{"thought":"#)
}
