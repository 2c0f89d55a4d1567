//! Runs the calls of one reply, and gives each exactly one result.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use serde_json::Value;

use super::{CallRecord, CallStatus, EventKind, Frame};
use crate::control::Control;
use crate::effects::{Call, CallResult};
use crate::model::{Message, ToolCall};
use crate::tool::Body;

/// Numbers a frame's calls, and keeps their ids unique even when the provider's are not.
pub(super) struct CallIds {
    seen: HashSet<String>,
    made: usize,
}

impl CallIds {
    pub fn after(history: &[Message]) -> Self {
        Self { seen: history.iter().flat_map(|message| &message.calls).map(|call| call.id.clone()).collect(), made: 0 }
    }

    /// Gives the number of the first of these calls.
    pub fn make_unique(&mut self, calls: &mut [ToolCall]) -> usize {
        for call in calls.iter_mut() {
            // Nine letters and digits suit the strictest provider.
            let mut spare = (self.seen.len()..).map(|n| format!("c{n:08}"));
            while call.id.is_empty() || !self.seen.insert(call.id.clone()) {
                call.id = spare.next().unwrap_or_default();
            }
        }
        self.made += calls.len();
        self.made - calls.len() + 1
    }
}

impl Frame {
    pub(super) async fn run_calls(self: &Arc<Self>, calls: &[ToolCall], first_slot: usize) -> Vec<Message> {
        let parse = |(call, slot): (&ToolCall, usize)| {
            let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
            let arguments = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
            Call::new(format!("{}/{slot}", self.path), call.name.clone(), arguments)
        };
        let results = self.call_all(calls.iter().zip(first_slot..).map(parse).collect()).await;
        let answer = |(call, CallResult { status, content, images, .. }): (&ToolCall, CallResult)| Message {
            images,
            is_error: status != CallStatus::Ok,
            ..Message::tool(&call.id, content)
        };
        calls.iter().zip(results).map(answer).collect()
    }

    /// Calls run concurrently, except that one which changes state runs alone, in its place.
    pub async fn call_all(self: &Arc<Self>, calls: Vec<Call>) -> Vec<CallResult> {
        let (mut results, mut together) = (Vec::with_capacity(calls.len()), Vec::new());
        let alone = calls.len() == 1;
        for call in calls {
            if alone || self.is_ordered(&call.name, &call.arguments) {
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
        match self.tool(name) {
            Some(tool) if matches!(tool.body(), Body::Control(Control::Batch)) => {
                let mut inner = arguments["invocations"].as_array().into_iter().flatten();
                inner.any(|call| self.is_ordered(call["tool"].as_str().unwrap_or_default(), &call["args"]))
            }
            Some(tool) => tool.is_ordered(),
            // In a resumed frame, a hook's tools are not known until its first live effect.
            None => true,
        }
    }

    pub fn call(self: &Arc<Self>, call: Call) -> BoxFuture<'_, CallResult> {
        Box::pin(async move {
            let call = Arc::new(call);
            let Call { address, name, arguments, .. } = &*call;
            let recalled = self.tree.effects.recalls(&call);
            self.emit_as(recalled, || EventKind::CallStarted {
                call: address.clone(),
                name: name.clone(),
                arguments: arguments.clone(),
            });
            let (effects, tool) = (&self.tree.effects, self.tool(name));
            let result = match tool.as_ref().map(|tool| (tool, tool.body())) {
                Some((tool, Body::Control(control))) => Box::pin(control.run(self, &call, tool)).await,
                _ => match effects.authorize(self, &call).await {
                    Ok(permitted) => effects.perform(self, permitted).await,
                    Err(result) => result,
                },
            };
            let (status, content) = (result.status, &result.content);
            self.emit_as(recalled, || EventKind::CallEnded {
                call: address.clone(),
                name: name.clone(),
                status,
                content: content.clone(),
            });
            let Call { address, name, arguments, .. } = Arc::unwrap_or_clone(call);
            let (frame, skill) = (self.path.to_string(), self.guard.skill.to_string());
            self.tree.count_call(address, CallRecord { frame, skill, name, arguments, status });
            result
        })
    }
}
