//! A run's events as an editor's updates.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use agent_client_protocol::v1::schema::{self, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdateFields};
use rolecast::{Address, Approval, CallStatus, Ending, Event, EventKind, Todo, TodoStatus};
use serde_json::{Map, json};

use super::calls;
use super::editor::Editor;
use crate::terminal::one_line;

/// Each update holds the whole outline of a delegate's work, so only its end is kept.
const MAX_OUTLINE_LINES: usize = 30;

pub struct Turn {
    editor: Arc<Editor>,
    calls: HashMap<Address, Shown>,
    /// The root's latest request, and the text of its reply so far.
    ask: u32,
    said: String,
}

#[derive(Default)]
struct Shown {
    /// The diffs of an edit, until it has ended.
    diffs: Vec<ToolCallContent>,
    /// What the frames below this call have done.
    outline: VecDeque<String>,
    result: Option<ToolCallContent>,
    has_ended: bool,
}

impl Shown {
    fn content(&self) -> Vec<ToolCallContent> {
        let mut content = self.diffs.clone();
        if !self.outline.is_empty() {
            content.push(calls::verbatim(&self.outline.iter().map(|line| format!("{line}\n")).collect::<String>()));
        }
        content.extend(self.result.clone());
        content
    }
}

impl Turn {
    pub fn new(editor: Arc<Editor>) -> Self {
        Self { editor, calls: HashMap::new(), ask: 0, said: String::new() }
    }

    pub fn show(&mut self, event: &Event) {
        let update = |call: &Address, fields| self.update(event, call, fields);
        match &event.kind {
            EventKind::CallStarted { call, name, arguments } => self.start_call(event, call, name, arguments),
            EventKind::Decided { call, .. } if self.calls.contains_key(call) => {
                update(call, ToolCallUpdateFields::new().status(ToolCallStatus::InProgress));
            }
            // An approval to start a skill's server is of no call, but the editor shows it as one.
            EventKind::Decided { call, approval: Some(approval), .. } => {
                update(call, ToolCallUpdateFields::new().status(calls::status(*approval != Approval::No)));
            }
            EventKind::CallProgress { call, text } => {
                update(call, ToolCallUpdateFields::new().content(vec![calls::result(text)]));
            }
            EventKind::CallEnded { call, status, content, .. } => self.end_call(event, call, *status, content),
            EventKind::Notice { message } => self.editor.notice(message.clone()),
            EventKind::RunEnded { result } => {
                // A skill that a slash command forks answers for the root.
                if result.ending == Ending::Done && result.content != self.said {
                    self.ask += 1;
                    self.editor.show(SessionUpdate::AgentMessageChunk(self.chunk(event, &result.content)));
                }
                for (call, _) in self.calls.iter().filter(|(_, shown)| !shown.has_ended) {
                    self.update(event, call, ToolCallUpdateFields::new().status(ToolCallStatus::Failed));
                }
            }
            _ if event.frame.is_root() => self.show_root(event),
            _ => self.show_child(event),
        }
    }

    fn show_root(&mut self, event: &Event) {
        match &event.kind {
            EventKind::ModelAsked { ask } => {
                self.ask = *ask;
                self.said.clear();
            }
            EventKind::Text { text } => self.say(event, text),
            EventKind::ModelReplied { content, .. } if self.said.is_empty() => self.say(event, content),
            EventKind::Reasoning { text } => {
                self.editor.show(SessionUpdate::AgentThoughtChunk(self.chunk(event, text)))
            }
            EventKind::TextWithdrawn { reason } => {
                self.said.clear();
                self.editor.warn(&format!("The reply starts again: {reason}"));
            }
            EventKind::TodosChanged { todos } => {
                self.editor.show(SessionUpdate::Plan(schema::Plan::new(todos.iter().map(plan_entry).collect())));
            }
            EventKind::HandedOff { from, .. } => self.editor.warn(&format!("{} takes over from {from}.", event.skill)),
            EventKind::Compacted { .. } => self.editor.warn("Earlier messages were replaced by a summary."),
            _ => {}
        }
    }

    fn show_child(&mut self, event: &Event) {
        match &event.kind {
            EventKind::FrameStarted { task, .. } => self.outline(event, &format!("starts: {task}")),
            EventKind::ModelReplied { content, .. } if !content.trim().is_empty() => {
                self.outline(event, &format!("says: {content}"));
            }
            EventKind::TodosChanged { todos } => todos.iter().for_each(|todo| self.outline(event, &todo.to_string())),
            EventKind::FrameEnded { ending, .. } => self.outline(event, &ending.to_string()),
            _ => {}
        }
    }

    fn say(&mut self, event: &Event, text: &str) {
        if !text.is_empty() {
            self.said += text;
            self.editor.show(SessionUpdate::AgentMessageChunk(self.chunk(event, text)));
        }
    }

    fn chunk(&self, event: &Event, text: &str) -> schema::ContentChunk {
        schema::ContentChunk::new(text.into()).message_id(&*format!("{}#{}", event.run_id, self.ask))
    }

    fn update(&self, event: &Event, call: &Address, fields: ToolCallUpdateFields) {
        let update = schema::ToolCallUpdate::new(calls::id(&event.run_id, call), fields);
        self.editor.show(SessionUpdate::ToolCallUpdate(update));
    }

    /// The calls that a frame works below, from the nearest.
    fn calls_above(&self, frame: &Address) -> Vec<Address> {
        let upwards = std::iter::successors(Some(frame.clone()), Address::parent);
        upwards.filter(|address| self.calls.contains_key(address)).collect()
    }

    /// Adds a line to each call that the event's frame works below.
    fn outline(&mut self, event: &Event, text: &str) {
        for (depth, call) in self.calls_above(&event.frame).iter().enumerate() {
            let Some(shown) = self.calls.get_mut(call) else { continue };
            if shown.outline.len() == MAX_OUTLINE_LINES {
                shown.outline.pop_front();
            }
            shown.outline.push_back(format!("{}{} {}", "  ".repeat(depth), event.skill, one_line(text, 200)));
            let content = shown.content();
            self.update(event, call, ToolCallUpdateFields::new().content(content));
        }
    }

    fn start_call(&mut self, event: &Event, call: &Address, name: &str, arguments: &serde_json::Value) {
        let mut shown = calls::started(calls::id(&event.run_id, call), name, arguments, &self.editor.workspace());
        if let Some(parent) = self.calls_above(&event.frame).first() {
            self.outline(event, &format!("calls {}", shown.title));
            shown.title = format!("{} {}: {}", "↳".repeat(event.frame.depth()), event.skill, shown.title);
            let nesting = json!({ "parentToolCallId": calls::id(&event.run_id, parent), "skill": event.skill });
            shown.meta = Some(Map::from_iter([("rolecast".into(), nesting)]));
        }
        self.calls.insert(call.clone(), Shown { diffs: shown.content.clone(), ..Shown::default() });
        self.editor.show(SessionUpdate::ToolCall(shown));
    }

    fn end_call(&mut self, event: &Event, call: &Address, status: CallStatus, content: &str) {
        let Some(shown) = self.calls.get_mut(call) else { return };
        shown.has_ended = true;
        shown.result = Some(calls::result(content));
        let fields =
            ToolCallUpdateFields::new().status(calls::status(status == CallStatus::Ok)).content(shown.content());
        shown.diffs.clear();
        self.update(event, call, fields);
    }
}

fn plan_entry(todo: &Todo) -> schema::PlanEntry {
    let status = match todo.status {
        TodoStatus::InProgress => schema::PlanEntryStatus::InProgress,
        TodoStatus::Completed => schema::PlanEntryStatus::Completed,
        _ => schema::PlanEntryStatus::Pending,
    };
    schema::PlanEntry::new(&todo.content, schema::PlanEntryPriority::Medium, status)
}
