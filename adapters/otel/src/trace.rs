//! The open spans of one run.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::{SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use rolecast_core::{Address, CallStatus, Ending, Event, EventKind, Usage};
use serde_json::json;

use crate::conventions::{self, clip, provider_and_model};

pub struct Trace {
    tracer: Arc<BoxedTracer>,
    content: bool,
    outer: Context,
    frames: HashMap<Address, Frame>,
    calls: HashMap<Address, Context>,
    last_event: SystemTime,
}

struct Frame {
    agent: Context,
    chat: Option<Context>,
    model: String,
    usage: Usage,
}

impl Trace {
    pub fn new(tracer: Arc<BoxedTracer>, content: bool, outer: Context) -> Self {
        Self { tracer, content, outer, frames: HashMap::new(), calls: HashMap::new(), last_event: SystemTime::now() }
    }

    pub fn record(&mut self, event: &Event) -> Option<()> {
        self.last_event = SystemTime::now();
        match &event.kind {
            _ if event.recalled => {}
            EventKind::FrameStarted { model, task, .. } => {
                let attributes = vec![KeyValue::new("gen_ai.request.model", provider_and_model(model).1.to_owned())];
                let agent = self.start(event, "invoke_agent", &event.skill, self.above(&event.frame), attributes);
                self.capture(&agent, || conventions::input(task));
                let frame = Frame { agent, chat: None, model: model.clone(), usage: Usage::default() };
                self.frames.insert(event.frame.clone(), frame);
            }
            EventKind::ModelAsked { .. } => {
                let frame = self.frames.get(&event.frame)?;
                let (provider, model) = provider_and_model(&frame.model);
                let attributes = vec![
                    KeyValue::new("gen_ai.provider.name", provider.to_owned()),
                    KeyValue::new("gen_ai.request.model", model.to_owned()),
                ];
                let chat = self.start(event, "chat", model, &frame.agent, attributes);
                self.frames.get_mut(&event.frame)?.chat = Some(chat);
            }
            EventKind::TextWithdrawn { .. } => {
                self.frames.get(&event.frame)?.chat.as_ref()?.span().add_event("rolecast.retry", Vec::new());
            }
            EventKind::ModelReplied { content, calls, usage, .. } => {
                let frame = self.frames.get_mut(&event.frame)?;
                let chat = frame.chat.take()?;
                frame.usage += *usage;
                chat.span().set_attributes(conventions::usage(*usage));
                self.capture(&chat, || conventions::output(content, if *calls == 0 { "stop" } else { "tool_call" }));
                self.end(&chat, None, "");
            }
            EventKind::Compacted { .. } => {
                let frame = self.frames.get_mut(&event.frame)?;
                frame.agent.span().add_event("rolecast.compacted", Vec::new());
                let refused = frame.chat.take()?;
                self.end(&refused, Some("context_overflow"), "");
            }
            EventKind::MessageReceived { from, text } => self.mark(event, "rolecast.message", Some(from), text),
            EventKind::HandedOff { from, reason } => {
                self.mark(event, "rolecast.handoff", Some(from), reason.as_deref().unwrap_or_default())
            }
            EventKind::TodosChanged { todos } => self.mark(event, "rolecast.todos", None, &json!(todos).to_string()),
            EventKind::CallStarted { call, name, arguments } => {
                let attributes = vec![
                    KeyValue::new("gen_ai.tool.name", clip(name)),
                    KeyValue::new("gen_ai.tool.call.id", call.to_string()),
                    KeyValue::new("gen_ai.tool.type", "function"),
                ];
                let tool = self.start(event, "execute_tool", &clip(name), self.above(call), attributes);
                self.capture(&tool, || KeyValue::new("gen_ai.tool.call.arguments", clip(&arguments.to_string())));
                self.calls.insert(call.clone(), tool);
            }
            EventKind::Decided { call, verdict, approval, .. } => {
                let named = [("rolecast.decision", json!(verdict.decision)), ("rolecast.approval", json!(approval))];
                let attributes = named.iter().filter_map(|(key, name)| Some(KeyValue::new(*key, clip(name.as_str()?))));
                self.calls.get(call)?.span().set_attributes(attributes);
            }
            EventKind::CallEnded { call, status, content, .. } => {
                let tool = self.calls.remove(call)?;
                let error = match status {
                    CallStatus::Ok => None,
                    CallStatus::Denied => Some("permission_denied"),
                    _ => Some("tool_error"),
                };
                if error.is_none() {
                    self.capture(&tool, || KeyValue::new("gen_ai.tool.call.result", clip(content)));
                }
                self.end(&tool, error, content);
            }
            // The root ends with the run, whose ending a failure of the journal can still change.
            EventKind::FrameEnded { ending, content } if !event.frame.is_root() => {
                self.end_frame(event, ending, content)
            }
            EventKind::RunEnded { result } => self.end_frame(event, &result.ending, &result.content),
            _ => {}
        }
        Some(())
    }

    /// Adds an event to the frame's span.
    fn mark(&self, event: &Event, name: &'static str, from: Option<&String>, content: &str) {
        let Some(frame) = self.frames.get(&event.frame) else { return };
        let mut attributes = vec![KeyValue::new("gen_ai.agent.name", event.skill.clone())];
        attributes.extend(from.map(|from| KeyValue::new("rolecast.from", clip(from))));
        if self.content && !content.is_empty() {
            attributes.push(KeyValue::new("rolecast.content", clip(content)));
        }
        frame.agent.span().add_event(name, attributes);
    }

    /// The span that holds what starts at `address`.
    fn above(&self, address: &Address) -> &Context {
        let mut inner = address.clone();
        while let Some(outer) = inner.parent() {
            if let Some(call) = self.calls.get(&inner) {
                return call;
            }
            // A call and the frame that it starts have one address. Its parts belong to the call.
            if let Some(frame) = self.frames.get(&outer).filter(|_| !inner.is_part_of(&outer)) {
                return &frame.agent;
            }
            inner = outer;
        }
        &self.outer
    }

    fn start(&self, event: &Event, operation: &'static str, of: &str, parent: &Context, own: Vec<KeyValue>) -> Context {
        let common = [
            KeyValue::new("gen_ai.operation.name", operation),
            KeyValue::new("gen_ai.agent.name", event.skill.clone()),
            KeyValue::new("rolecast.run.id", event.run_id.clone()),
            KeyValue::new("rolecast.frame", event.frame.to_string()),
        ];
        let kind = if operation == "chat" { SpanKind::Client } else { SpanKind::Internal };
        let builder = self.tracer.span_builder(format!("{operation} {of}")).with_kind(kind);
        let span = builder.with_attributes(common.into_iter().chain(own)).start_with_context(&*self.tracer, parent);
        parent.with_span(span)
    }

    fn capture(&self, context: &Context, attribute: impl FnOnce() -> KeyValue) {
        if self.content && context.span().is_recording() {
            context.span().set_attribute(attribute());
        }
    }

    fn end_frame(&mut self, event: &Event, ending: &Ending, content: &str) {
        let Some(Frame { agent, chat, usage, .. }) = self.frames.remove(&event.frame) else { return };
        let error = (*ending != Ending::Done && !ending.is_waiting()).then(|| ending.status());
        if let Some(chat) = chat {
            self.end(&chat, error, &ending.to_string());
        }
        agent.span().set_attributes(conventions::usage(usage));
        agent.span().set_attribute(KeyValue::new("rolecast.status", ending.status()));
        if let Ending::Limit { limit } = ending {
            agent.span().set_attribute(KeyValue::new("rolecast.limit", format!("{limit:?}").to_lowercase()));
        }
        self.capture(&agent, || conventions::output(content, if error.is_some() { "error" } else { "stop" }));
        self.end(&agent, error, &ending.to_string());
    }

    fn end(&self, context: &Context, error: Option<&'static str>, message: &str) {
        let span = context.span();
        if let Some(error) = error {
            span.set_attribute(KeyValue::new("error.type", error));
            // A message can quote a prompt, a path or a command, so it is content too.
            span.set_status(Status::error(clip(if self.content && !message.is_empty() { message } else { error })));
        }
        span.end_with_timestamp(self.last_event);
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let of_frames = self.frames.values().flat_map(|frame| frame.chat.iter().chain([&frame.agent]));
        self.calls.values().chain(of_frames).for_each(|open| self.end(open, Some("abandoned"), ""));
    }
}
