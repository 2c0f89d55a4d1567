//! Shows a run as it goes: the answer streaming, a line for each call, and a tree of who is doing what.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Instant;

use console::style;
use rolecast::{Address, CallStatus, Ending, Event, EventKind, Todo, TodoStatus, Usage};
use serde_json::Value;

use super::reply::Reply;
use super::screen::{line, screen};
use super::{escape_controls, note, one_line, warning};

const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub struct Live {
    /// Whether the root's text goes to standard output as it arrives.
    pub streams: bool,
    quiet: bool,
    frames: BTreeMap<Address, Frame>,
    /// The calls under way, by address.
    calls: HashMap<Address, String>,
    notices: HashSet<String>,
    usage: Usage,
    started: Instant,
    /// Set in a chat, where it prints the text.
    reply: Option<Reply>,
}

struct Frame {
    skill: Arc<str>,
    task: String,
    doing: String,
    tokens: u64,
    todos: Vec<Todo>,
}

impl Live {
    pub fn new(wants_text: bool, quiet: bool) -> Self {
        Self {
            streams: wants_text && std::io::stdout().is_terminal(),
            quiet,
            frames: BTreeMap::new(),
            calls: HashMap::new(),
            notices: HashSet::new(),
            usage: Usage::default(),
            started: Instant::now(),
            reply: None,
        }
    }

    pub fn is_drawn(&self) -> bool {
        !self.quiet && screen().is_live()
    }

    /// Also shows reasoning and commands' output, and renders Markdown, if the terminal can.
    pub fn show_in_full(&mut self) {
        if self.streams && self.is_drawn() {
            self.reply = Some(Reply::default());
        }
    }

    pub fn show(&mut self, event: &Event) {
        self.reply.iter_mut().for_each(|reply| reply.before(event));
        self.show_line(event);
        self.reply.iter().for_each(|reply| reply.after(event));
    }

    fn show_line(&mut self, Event { frame: path, skill, kind, .. }: &Event) {
        let indent = "  ".repeat(path.depth());
        let frame = self.frames.entry(path.clone()).or_insert_with(|| Frame {
            skill: skill.clone(),
            task: String::new(),
            doing: String::new(),
            tokens: 0,
            todos: Vec::new(),
        });
        match kind {
            EventKind::FrameStarted { task, depth: 1.., .. } => frame.task = format!(" “{}”", one_line(task, 30)),
            EventKind::ModelAsked { .. } => frame.doing = "thinking".into(),
            EventKind::Text { text } => {
                frame.doing = "writing".into();
                if self.streams && path.is_root() && self.reply.is_none() {
                    screen().answer(&escape_controls(text));
                }
            }
            EventKind::ModelReplied { usage, calls, .. } => {
                if *calls == 0 {
                    // It is seen only if the frame does not end here.
                    frame.doing = "waiting for its children".into();
                }
                frame.tokens = frame.tokens.saturating_add(usage.total());
                self.usage += *usage;
                if path.is_root() {
                    screen().end_answer();
                }
            }
            EventKind::CallStarted { call, name, arguments } => {
                frame.doing = one_line(&format!("{name} {}", subject(arguments)), 80);
                self.calls.insert(call.clone(), frame.doing.clone());
            }
            EventKind::CallEnded { call, name, status, content, stopped } => {
                let call = format!("{skill}: {}", self.calls.remove(call).unwrap_or_default());
                match status {
                    CallStatus::Denied => line(&format!(
                        "{indent}{} {call}\n{indent}  {}",
                        style("⊘").for_stderr().yellow(),
                        one_line(content, 2000)
                    )),
                    _ if self.quiet => {}
                    _ if stopped.as_ref().is_some_and(Ending::is_waiting) => note(&format!("{indent}… {call}")),
                    CallStatus::Ok => note(&format!("{indent}✓ {call}")),
                    _ => line(&format!(
                        "{indent}{} {call}\n{indent}  {}",
                        style("✗").for_stderr().red(),
                        cause(name, content)
                    )),
                }
            }
            EventKind::MessageReceived { from, text } if !self.quiet => {
                note(&format!("{indent}← {skill}, from {}: {}", one_line(from, 64), one_line(text, 100)));
            }
            EventKind::HandedOff { from, reason } => {
                frame.skill = skill.clone();
                if !self.quiet {
                    let reason = reason.as_ref().map(|reason| format!(": {}", one_line(reason, 100)));
                    note(&format!("{indent}→ {skill} takes over from {from}{}", reason.unwrap_or_default()));
                }
            }
            EventKind::TodosChanged { todos } => {
                frame.todos.clone_from(todos);
                for todo in todos.iter().filter(|_| !self.quiet) {
                    note(&format!("{indent}  {}", one_line(&todo.to_string(), 100)));
                }
            }
            EventKind::TextWithdrawn { reason } => warning(&one_line(reason, 700)),
            EventKind::Remark { message } => note(message),
            // Many children may each give the same one.
            EventKind::Notice { message } if self.notices.insert(message.clone()) => warning(message),
            EventKind::Compacted { messages_before, messages_after } if !self.quiet => {
                note(&format!("{indent}{skill}: compacted {messages_before} messages to {messages_after}"));
            }
            EventKind::FrameEnded { .. } => drop(self.frames.remove(path)),
            EventKind::RunEnded { result } => {
                screen().write("");
                if self.is_drawn() && result.usage.total() > 0 {
                    note(&format!("{} · run {}", self.totals(result.usage), result.run_id));
                }
            }
            _ => {}
        }
    }

    pub fn draw(&mut self) {
        let spinner = SPINNER[(self.started.elapsed().as_millis() / 100) as usize % SPINNER.len()];
        let row = |(path, Frame { skill, task, doing, tokens, todos }): (&Address, &Frame)| {
            let depth = path.depth();
            let branch = if depth == 0 { String::new() } else { "  ".repeat(depth - 1) + "└ " };
            let tokens = style(format!("{}{tokens} tokens", progress(todos))).for_stderr().dim();
            format!(
                "{branch}{} {}{task} {doing}  {tokens}",
                style(spinner).for_stderr().cyan(),
                super::colors::skill_name(skill).bold()
            )
        };
        let totals = style(self.totals(self.usage)).for_stderr().dim().to_string();
        let mut rows = self.frames.iter().map(row).chain([totals]).collect();
        if let Some(reply) = &mut self.reply {
            rows = reply.around(rows);
        }
        screen().draw(&rows);
    }

    fn totals(&self, usage: Usage) -> String {
        let cached = if usage.cached_tokens > 0 { format!(" ({} cached)", usage.cached_tokens) } else { String::new() };
        let cost = usage.cost.map(|cost| format!(" · cost {cost:.4}")).unwrap_or_default();
        let seconds = self.started.elapsed().as_secs_f32();
        format!("{} tokens in{cached}, {} out{cost} · {seconds:.1} s", usage.input_tokens, usage.output_tokens)
    }
}

/// How far a plan is, and its step that is under way.
fn progress(todos: &[Todo]) -> String {
    if todos.is_empty() {
        return String::new();
    }
    let done = todos.iter().filter(|todo| todo.status == TodoStatus::Completed).count();
    let current = todos.iter().find(|todo| todo.status == TodoStatus::InProgress);
    let step = current.map(|todo| format!(" {}", one_line(todo.active_form.as_ref().unwrap_or(&todo.content), 40)));
    format!("{done}/{}{} · ", todos.len(), step.unwrap_or_default())
}

/// The line of a failed call's result that says why it failed.
fn cause(tool: &str, content: &str) -> String {
    let mut lines = content.lines().filter(|line| !line.trim().is_empty());
    // A command's output ends with the reason, and other errors start with it.
    let line = if tool == "bash" { lines.next_back() } else { lines.next() };
    one_line(line.unwrap_or_default(), 300)
}

/// The argument that best tells what a call is about.
pub fn subject(arguments: &Value) -> &str {
    let named = ["command", "file_path", "pattern", "url", "query", "skill_name", "name", "to"]
        .into_iter()
        .find_map(|key| arguments[key].as_str())
        .or(arguments["questions"][0]["question"].as_str());
    named.or_else(|| arguments.as_object()?.values().find_map(Value::as_str)).unwrap_or_default()
}
