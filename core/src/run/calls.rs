//! Runs the calls of one reply, and gives each exactly one result.

use std::collections::HashSet;
use std::mem::discriminant;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use serde_json::Value;

use super::agent::{Agent, LastRequest};
use crate::effect::{Call, CallResult, Effect};
use crate::helpers::{lock, parse_json};
use crate::model::{Message, Note, ToolCall};
use crate::plan::control::form_for_children;
use crate::report::{CallRecord, CallStatus, Ending, EventKind};
use crate::tool::search::{self, CALL_TOOL};
use crate::tool::{Control, Tool};

/// Which other calls of its reply a call may overlap with.
#[derive(PartialEq, Eq, Hash)]
enum Order {
    Any,
    /// It changes state.
    Alone,
    /// It reaches the child with this name. Which child that is must not depend on timing.
    ToChild(String),
    /// It reaches the latest child of this skill, which a follow-up to any of them would change.
    ToSkill(String),
}

impl Agent<'_> {
    pub async fn run_calls(&self, request: LastRequest, calls: &[ToolCall], first_number: usize) -> Vec<Message> {
        let numbered = calls.iter().zip(first_number..);
        let parsed = numbered.map(|(call, n)| self.read_call(call, n));
        *lock(&self.unread_notes) = Some(Vec::new());
        *lock(&self.last_request) = Some(request);
        let results = self.call_all(parsed.collect()).await;
        lock(&self.last_request).take();
        lock(&self.frame.notes).extend(lock(&self.unread_notes).take().unwrap_or_default());
        calls.iter().zip(results).map(|(call, result)| message_for(call, result)).collect()
    }

    /// A `call_tool` becomes the call that it stands for.
    fn read_call(&self, call: &ToolCall, number: usize) -> Call {
        let address = self.frame.address.call(number);
        let arguments = arguments_of(call);
        let is_stand_in = call.name == CALL_TOOL && self.frame.plan.tool(CALL_TOOL).is_none();
        match is_stand_in.then(|| search::called(&arguments)).flatten() {
            Some((name, inner)) => Call::new(address, name, inner),
            None => Call::new(address, &call.name, arguments),
        }
    }

    /// Calls run in groups that overlap. After a group with a call that waits on a person, no later group runs.
    pub async fn call_all(&self, calls: Vec<Call>) -> Vec<CallResult> {
        let mut results = Vec::with_capacity(calls.len());
        let mut wait = None;
        let mut calls = calls.into_iter();
        while !calls.as_slice().is_empty() {
            let first = results.len();
            let size = self.size_of_group(calls.as_slice());
            let mut group = calls.by_ref().take(size).map(|call| self.call_unless(call, wait.clone()));
            if size > 1 {
                let all = join_all(group);
                results.extend(all.await);
            } else if let Some(only) = group.next() {
                results.push(only.await);
            }
            let mut stops = results[first..].iter().filter_map(|result: &CallResult| result.stopped.as_ref());
            wait = wait.or_else(|| stops.find(|ending| ending.is_waiting()).cloned());
        }
        results
    }

    /// How many of these calls, from the first on, may overlap.
    fn size_of_group(&self, calls: &[Call]) -> usize {
        let [first, rest @ ..] = calls else { return 0 };
        if rest.is_empty() {
            return 1;
        }
        let orders = rest.iter().map(|call| self.order(&call.name, &call.arguments));
        1 + match self.order(&first.name, &first.arguments) {
            Order::Alone => 0,
            Order::Any => orders.take_while(|order| matches!(order, Order::Any)).count(),
            first => {
                let kind = discriminant(&first);
                let mut seen = HashSet::from([first]);
                orders.map_while(|order| (discriminant(&order) == kind && seen.insert(order)).then_some(())).count()
            }
        }
    }

    fn order(&self, name: &str, arguments: &Value) -> Order {
        // In a resumed frame, a hook's tools are not known until its first live effect.
        let Some(tool) = self.frame.tool(name) else { return Order::Alone };
        if let Some(name) = child_named(tool, arguments) {
            let child = lock(&self.children).find(&name);
            return match child {
                Some(child) if child.profile.name.as_ref() == Some(&name) => Order::ToChild(name),
                Some(_) => Order::ToSkill(name),
                // It may be a child that this reply starts, or a background command.
                None => Order::Alone,
            };
        }
        let mut is_alone = tool.is_ordered();
        if matches!(tool.control(), Some(Control::Batch)) {
            let order = |call: &Value| self.order(call["tool"].as_str().unwrap_or_default(), &call["args"]);
            is_alone = arguments["invocations"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|call| !matches!(order(call), Order::Any));
        }
        if is_alone { Order::Alone } else { Order::Any }
    }

    /// The tool that the loop carries out for this call, unless the call is an ordinary one.
    fn control_tool<'a>(&self, tool: &'a Tool, arguments: &Value) -> Option<&'a Tool> {
        if tool.control().is_some() {
            return Some(tool);
        }
        lock(&self.children).find(&child_named(tool, arguments)?)?;
        form_for_children(tool.name())
    }

    pub fn call(&self, call: Call) -> BoxFuture<'_, CallResult> {
        self.call_unless(call, None)
    }

    fn call_unless(&self, call: Call, wait: Option<Box<Ending>>) -> BoxFuture<'_, CallResult> {
        Box::pin(async move {
            let call = Arc::new(call);
            let recalled = self.tree.recorder.as_ref().is_some_and(|recorder| recorder.has_result(&call.address));
            self.frame.emit_as(recalled, || EventKind::CallStarted {
                call: call.address.clone(),
                name: call.name.clone(),
                arguments: call.arguments.clone(),
            });
            let tool = self.frame.tool(&call.name);
            // Without its tool, a call seems to come after a wait that it really overlapped with.
            let mut result = if let Some(wait) = wait.filter(|_| !recalled) {
                CallResult::from(*wait)
            } else if let Some(tool) = tool.and_then(|tool| self.control_tool(tool, &call.arguments)) {
                Box::pin(self.call_control(&call, tool)).await
            } else {
                let mut result = self.perform(&call.address, &Effect::CallTool(call.clone())).await.into_result();
                let created = result.take_created_skill();
                self.take_notes(&result.notes, tool.is_some_and(Tool::is_ordered));
                match created {
                    Some(skill) => Box::pin(self.activate_created(&call, &skill, result)).await,
                    None => result,
                }
            };
            self.frame.emit_as(recalled, || EventKind::CallEnded {
                call: call.address.clone(),
                name: call.name.clone(),
                status: result.status,
                content: result.content.clone(),
                stopped: result.stopped.as_deref().cloned(),
            });
            self.note_wait(&result);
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

/// The name in a call that may be for a child.
fn child_named(tool: &Tool, arguments: &Value) -> Option<String> {
    let (tool, key) = match tool.control() {
        Some(Control::Message) => (tool, "to"),
        _ if tool.name().starts_with("task_") => (form_for_children(tool.name())?, "name"),
        _ => return None,
    };
    let mut arguments = arguments.clone();
    tool.normalize(&mut arguments);
    arguments[key].as_str().map(String::from)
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
