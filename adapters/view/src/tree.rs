//! Folds a run's events into rows. A delegating call and the frame that it starts share an address, and a row.

use std::collections::HashMap;

use rolecast_core::{CallStatus, Ending, Event, EventKind, Usage};
use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Frame,
    Reply,
    Call,
    Note,
}

/// One row of the page. `Row` in `page/run.js` is its JSON form.
#[derive(Default, Serialize)]
pub struct Row {
    pub kind: Kind,
    pub address: String,
    /// An earlier row. The root names itself.
    pub parent: usize,
    pub name: String,
    pub status: &'static str,
    /// A frame's task or a call's arguments, as labelled texts.
    pub input: Vec<(String, String)>,
    pub output: String,
    /// Why a frame gave no answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What cut it short, which may be the ending of the whole run.
    #[serde(skip)]
    pub stopped_by: Option<Ending>,
    pub from: u64,
    pub to: u64,
}

impl Row {
    pub fn end(&mut self, ending: &Ending, content: String) {
        self.status = ending.status();
        self.output = content;
        self.stopped_by = Some(ending.clone()).filter(|ending| *ending != Ending::Done);
        self.problem = self.stopped_by.as_ref().map(Ending::to_string);
    }
}

pub struct Tree {
    pub rows: Vec<Row>,
    by_address: HashMap<String, usize>,
}

impl Tree {
    /// The root is there from the start, since a run that is one tool call starts no frame.
    pub fn new() -> Self {
        let mut tree = Self { rows: Vec::new(), by_address: HashMap::new() };
        tree.row("0");
        tree
    }

    pub fn find(&self, address: &str) -> Option<usize> {
        self.by_address.get(address).copied()
    }

    /// The row at an address or, failing that, the nearest above it.
    pub fn nearest(&self, address: &str) -> usize {
        let mut above = address.rmatch_indices(['/', '.', '#']).filter_map(|(at, _)| self.find(&address[..at]));
        self.find(address).or_else(|| above.next()).unwrap_or(0)
    }

    /// The row at an address, which is made if it is new.
    fn row(&mut self, address: &str) -> &mut Row {
        let index = self.find(address).unwrap_or_else(|| {
            self.rows.push(Row { address: address.into(), parent: self.nearest(address), ..Row::default() });
            self.by_address.insert(address.into(), self.rows.len() - 1);
            self.rows.len() - 1
        });
        &mut self.rows[index]
    }

    pub fn add(&mut self, Event { frame, skill, kind, .. }: Event) {
        match kind {
            EventKind::FrameStarted { task, .. } => {
                let row = self.row(&frame);
                (row.kind, row.name, row.input) = (Kind::Frame, skill.to_string(), vec![("Task".into(), task)]);
            }
            EventKind::ModelReplied { ask, content, usage, .. } => {
                let row = self.row(&format!("{frame}#{ask}"));
                (row.kind, row.name, row.status) = (Kind::Reply, "model".into(), "done");
                (row.output, row.usage) = (content, Some(usage));
            }
            EventKind::CallStarted { call, name, arguments } => self.start_call(&call, name, fields(arguments)),
            EventKind::CallEnded { call, status, content, stopped, .. } => {
                self.end_call(&call, status, content);
                self.row(&call).stopped_by = stopped;
            }
            EventKind::FrameEnded { ending, content } => self.row(&frame).end(&ending, content),
            EventKind::Compacted { .. } => {
                self.note(&frame, "note", "Earlier messages were replaced by a summary.".into())
            }
            EventKind::Notice { message } | EventKind::Remark { message } => self.note(&frame, "note", message),
            EventKind::MessageReceived { from, text } => self.note(&frame, &format!("from {from}"), text),
            EventKind::HandedOff { from, reason } => {
                let reason = reason.map(|reason| format!(" The reason: {reason}")).unwrap_or_default();
                self.note(&frame, "hand-off", format!("'{skill}' takes over from '{from}'.{reason}"));
            }
            EventKind::TodosChanged { todos } => {
                self.note(&frame, "plan", todos.iter().map(|todo| format!("{todo}\n")).collect());
            }
            _ => {}
        }
    }

    pub fn start_call(&mut self, address: &str, name: String, input: Vec<(String, String)>) {
        let row = self.row(address);
        (row.kind, row.name, row.input) = (Kind::Call, name, input);
    }

    pub fn end_call(&mut self, address: &str, status: CallStatus, content: String) {
        let row = self.row(address);
        if row.kind == Kind::Call {
            row.output = content;
            row.status = match status {
                CallStatus::Ok => "done",
                CallStatus::Denied => "refused",
                _ => "failed",
            };
        }
    }

    fn note(&mut self, frame: &str, name: &str, output: String) {
        let (parent, name) = (self.nearest(frame), name.into());
        self.rows.push(Row { kind: Kind::Note, parent, name, status: "done", output, ..Row::default() });
    }
}

/// Arguments as text, since JavaScript would round large numbers.
fn fields(arguments: Value) -> Vec<(String, String)> {
    let text = |value| if let Value::String(text) = value { text } else { format!("{value:#}") };
    match arguments {
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, text(value))).collect(),
        other => vec![("arguments".into(), text(other))],
    }
}
