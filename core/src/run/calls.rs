//! Runs the calls of one reply, and gives each exactly one result.

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use serde_json::Value;

use super::agent::Agent;
use crate::effect::{Call, CallResult, Effect};
use crate::helpers::{lock, parse_json};
use crate::model::{Message, Note, ToolCall};
use crate::report::{CallRecord, CallStatus, EventKind};
use crate::tool::{Control, Tool};

impl Agent<'_> {
    pub async fn run_calls(&self, calls: &[ToolCall], first_number: usize) -> Vec<Message> {
        let numbered = calls.iter().zip(first_number..);
        let parsed = numbered.map(|(call, n)| Call::new(self.frame.address.call(n), &call.name, arguments_of(call)));
        *lock(&self.unread_notes) = Some(Vec::new());
        let results = self.call_all(parsed.collect()).await;
        lock(&self.frame.notes).extend(lock(&self.unread_notes).take().unwrap_or_default());
        calls.iter().zip(results).map(|(call, result)| message_for(call, result)).collect()
    }

    /// Calls run concurrently, except that one which changes state runs alone, in its place.
    pub async fn call_all(&self, calls: Vec<Call>) -> Vec<CallResult> {
        let is_alone = calls.len() == 1;
        let mut results = Vec::with_capacity(calls.len());
        let mut together = Vec::new();
        for call in calls {
            if is_alone || self.is_ordered(&call.name, &call.arguments) {
                results.extend(join_all(together.drain(..)).await);
                results.push(self.call(call).await);
            } else {
                together.push(self.call(call));
            }
        }
        results.extend(join_all(together).await);
        results
    }

    fn is_ordered(&self, name: &str, arguments: &Value) -> bool {
        match self.frame.tool(name) {
            Some(tool) if matches!(tool.control(), Some(Control::Batch)) => {
                let mut inner = arguments["invocations"].as_array().into_iter().flatten();
                inner.any(|call| self.is_ordered(call["tool"].as_str().unwrap_or_default(), &call["args"]))
            }
            Some(tool) => tool.is_ordered(),
            // In a resumed frame, a hook's tools are not known until its first live effect.
            None => true,
        }
    }

    pub fn call(&self, call: Call) -> BoxFuture<'_, CallResult> {
        Box::pin(async move {
            let call = Arc::new(call);
            let recalled = self.tree.recorder.as_ref().is_some_and(|recorder| recorder.has_result(&call.address));
            self.frame.emit_as(recalled, || EventKind::CallStarted {
                call: call.address.clone(),
                name: call.name.clone(),
                arguments: call.arguments.clone(),
            });
            let tool = self.frame.tool(&call.name);
            let mut result = if let Some(tool) = tool.filter(|tool| tool.control().is_some()) {
                Box::pin(self.call_control(&call, tool)).await
            } else {
                let result = self.perform(&call.address, &Effect::CallTool(call.clone())).await.into_result();
                self.take_notes(&result.notes, tool.is_some_and(Tool::is_ordered));
                result
            };
            self.frame.emit_as(recalled, || EventKind::CallEnded {
                call: call.address.clone(),
                name: call.name.clone(),
                status: result.status,
                content: result.content.clone(),
                stopped: result.stopped.as_deref().cloned(),
            });
            self.count_call(Arc::unwrap_or_clone(call), &mut result);
            result
        })
    }

    /// The model wrote all calls of a reply before it saw any result. It does know what its own changes did.
    fn take_notes(&self, notes: &[Note], is_change: bool) {
        match &mut *lock(&self.unread_notes) {
            Some(unread) if !is_change => unread.extend_from_slice(notes),
            _ => lock(&self.frame.notes).extend_from_slice(notes),
        }
    }

    fn count_call(&self, call: Call, result: &mut CallResult) {
        let record = CallRecord {
            frame: self.frame.address.clone(),
            skill: self.frame.plan.guard.skill.to_string(),
            name: call.name,
            arguments: result.arguments.take().map_or(call.arguments, |changed| *changed),
            status: result.status,
        };
        lock(&self.tree.calls).push((call.address, record));
    }
}

/// Text that is not JSON is passed on as a string, so that the check of the arguments can say what is wrong with it.
fn arguments_of(call: &ToolCall) -> Value {
    let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
    parse_json(text).unwrap_or_else(|_| Value::from(text))
}

fn message_for(call: &ToolCall, result: CallResult) -> Message {
    Message {
        images: result.images,
        is_error: result.status != CallStatus::Ok,
        loaded_skills: result.loaded,
        notes: result.notes,
        ..Message::tool(&call.id, result.content)
    }
}
