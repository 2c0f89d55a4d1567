//! A run's events as the chunks of a UI message stream. A browser reads these, so they hold no error's details.

use std::collections::HashSet;

use rolecast::{Address, CallStatus, Ending, Event, EventKind, Pending, RunResult};
use serde_json::{Value, json};

pub struct Chunks {
    user_approves: bool,
    /// The calls that the browser has a part for.
    shown_calls: HashSet<Address>,
    has_started: bool,
    is_in_step: bool,
    /// The `text` or `reasoning` part that is being written.
    open_part: Option<&'static str>,
    /// Counts the parts, to name each.
    parts: usize,
    ready: Vec<Value>,
}

impl Chunks {
    pub fn new(user_approves: bool, shown_calls: HashSet<Address>) -> Self {
        Self {
            user_approves,
            shown_calls,
            has_started: false,
            is_in_step: false,
            open_part: None,
            parts: 0,
            ready: Vec::new(),
        }
    }

    pub fn of(&mut self, event: &Event) -> Vec<Value> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.ready.push(json!({ "type": "start", "messageMetadata": { "runId": event.run_id } }));
        }
        // The browser has had what a resume recalls.
        if !event.recalled {
            self.add(event);
        }
        std::mem::take(&mut self.ready)
    }

    fn add(&mut self, Event { run_id, frame, kind, .. }: &Event) {
        match kind {
            EventKind::CallEnded { stopped: Some(ending), .. } if ending.is_waiting() => {}
            EventKind::CallEnded { call, status, content, .. } => self.end_call(run_id, call, *status, content),
            EventKind::RunEnded { result } => self.end_run(result),
            _ if !frame.is_root() => {}
            EventKind::ModelAsked { .. } => {
                self.end_step();
                self.is_in_step = true;
                self.ready.push(json!({ "type": "start-step" }));
            }
            EventKind::Text { text } => self.write("text", text),
            EventKind::Reasoning { text } => self.write("reasoning", text),
            EventKind::TextWithdrawn { .. } if self.open_part == Some("text") => {
                // The protocol cannot take text back, so the part is followed by a mark.
                self.end_part();
                self.ready.push(json!({ "type": "data-withdrawn", "data": {} }));
            }
            EventKind::CallStarted { call, name, arguments } => self.show_call(run_id, call, name, arguments),
            _ => {}
        }
    }

    fn write(&mut self, kind: &'static str, delta: &str) {
        if self.open_part != Some(kind) {
            self.end_part();
            self.open_part = Some(kind);
            self.parts += 1;
            self.ready.push(json!({ "type": format!("{kind}-start"), "id": self.parts.to_string() }));
        }
        self.ready.push(json!({ "type": format!("{kind}-delta"), "id": self.parts.to_string(), "delta": delta }));
    }

    fn end_part(&mut self) {
        if let Some(kind) = self.open_part.take() {
            self.ready.push(json!({ "type": format!("{kind}-end"), "id": self.parts.to_string() }));
        }
    }

    fn end_step(&mut self) {
        self.end_part();
        if std::mem::take(&mut self.is_in_step) {
            self.ready.push(json!({ "type": "finish-step" }));
        }
    }

    fn show_call(&mut self, run_id: &str, call: &Address, name: &str, arguments: &Value) {
        self.end_part();
        if self.shown_calls.insert(call.clone()) {
            // `providerExecuted` keeps the browser from running the tool itself.
            self.ready.push(json!({
                "type": "tool-input-available",
                "toolCallId": id_of(run_id, call),
                "toolName": name,
                "input": arguments,
                "providerExecuted": true,
            }));
        }
    }

    fn end_call(&mut self, run_id: &str, call: &Address, status: CallStatus, content: &str) {
        if self.shown_calls.remove(call) {
            let mut chunk = match status {
                CallStatus::Ok => json!({ "type": "tool-output-available", "output": output_of(content) }),
                CallStatus::Denied => json!({ "type": "tool-output-denied" }),
                _ => json!({ "type": "tool-output-error", "errorText": "The call failed." }),
            };
            chunk["toolCallId"] = id_of(run_id, call).into();
            self.ready.push(chunk);
        }
    }

    fn end_run(&mut self, RunResult { run_id, ending, waiting, usage, .. }: &RunResult) {
        let mut asked = Vec::new();
        for pending in waiting {
            if let Pending::Approval { approval } = pending
                && self.user_approves
            {
                // The call may be a delegate's, which has no part yet.
                let call = approval.call.of_call();
                self.show_call(run_id, &call, &approval.name, &approval.arguments);
                let approval_id = id_of(run_id, &approval.call);
                let call_id = id_of(run_id, &call);
                self.ready
                    .push(json!({ "type": "tool-approval-request", "approvalId": approval_id, "toolCallId": call_id }));
                asked.push(call);
            }
        }
        if !asked.is_empty() {
            // `useChat` sends the answers only once every other call of the step has some output.
            for call in self.shown_calls.iter().filter(|call| !asked.contains(call)) {
                let id = id_of(run_id, call);
                self.ready.push(json!({ "type": "tool-output-available", "toolCallId": id, "output": "Waiting." }));
            }
        }
        self.end_step();
        let status = ending.status();
        let reason = match ending {
            Ending::Done => "stop",
            _ if ending.is_waiting() => "tool-calls",
            _ => "error",
        };
        if reason == "error" {
            self.ready.push(json!({ "type": "error", "errorText": format!("The run ended as {status}.") }));
        }
        let tokens = json!({ "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens });
        let metadata = json!({ "status": status, "usage": tokens });
        self.ready.push(json!({ "type": "finish", "finishReason": reason, "messageMetadata": metadata }));
    }
}

fn id_of(run_id: &str, call: &Address) -> String {
    format!("{run_id}:{call}")
}

/// A tool that gave an object or a list has it shown as one.
fn output_of(content: &str) -> Value {
    let parsed = serde_json::from_str(content).ok().filter(|value: &Value| value.is_object() || value.is_array());
    parsed.unwrap_or_else(|| content.into())
}
