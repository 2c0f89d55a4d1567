//! What makes each test a few lines.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

pub use rolecast_core::model::{Reply, Request};
use rolecast_core::permission::{Access, Anchors, Need, Place};
pub use rolecast_core::*;
pub use serde_json::{Value, json};

/// A skill whose prompt starts with its name, so that a script can tell who is asking.
pub fn skill(name: &str) -> SkillDefinition {
    SkillDefinition::new(name, format!("The {name} skill."), format!("ROLE:{name} "))
}

pub fn role(request: &Request<'_>) -> String {
    request.system.strip_prefix("ROLE:").and_then(|rest| rest.split(' ').next()).unwrap_or("root").to_owned()
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub role: String,
    pub system: String,
    pub tools: Vec<String>,
    pub messages: Vec<Message>,
    pub results: Vec<String>,
    pub temperature: Option<f64>,
}

/// A shared list.
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Log<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Clone> Log<T> {
    pub fn push(&self, item: T) {
        self.0.lock().unwrap().push(item);
    }

    pub fn all(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

impl Log<Seen> {
    pub fn of(&self, role: &str) -> Vec<Seen> {
        self.all().into_iter().filter(|seen| seen.role == role).collect()
    }

    pub fn last(&self, role: &str) -> Seen {
        self.of(role).pop().unwrap_or_else(|| panic!("{role} was never asked"))
    }

    pub fn note(&self, request: &Request<'_>) {
        self.push(Seen {
            role: role(request),
            system: request.system.to_string(),
            tools: request.tools.iter().map(|tool| tool.name.clone()).collect(),
            messages: request.messages.iter().map(|message| (**message).clone()).collect(),
            results: request.results().into_iter().map(Into::into).collect(),
            temperature: request.temperature,
        });
    }
}

/// A model that notes its requests, and spends 10 and 2 tokens on each.
pub fn watched(reply: impl Fn(Request<'_>) -> Reply + Send + Sync + 'static) -> (ScriptedModel, Log<Seen>) {
    let seen = Log::default();
    let log = seen.clone();
    let model = ScriptedModel::from_fn(move |request| {
        log.note(&request);
        Reply { usage: Usage::new(10, 2), ..reply(request) }
    });
    (model, seen)
}

/// Each role's replies by step, and "ok" past their end.
pub fn script<const N: usize>(roles: [(&str, Vec<Reply>); N]) -> (ScriptedModel, Log<Seen>) {
    let roles: HashMap<_, _> = roles.into_iter().map(|(role, replies)| (role.to_owned(), replies)).collect();
    watched(move |request| {
        roles.get(&role(&request)).and_then(|replies| replies.get(request.step())).cloned().unwrap_or(Reply::say("ok"))
    })
}

pub fn call(tool: &str) -> Reply {
    Reply::call(tool, json!({}))
}

pub fn delegate(skill: &str) -> Reply {
    Reply::call(&format!("delegate_{skill}"), json!({ "task": "go" }))
}

/// A tool that notes its name when it runs.
pub fn tool(name: &str, ran: &Log<String>) -> Tool {
    let (ran, note) = (ran.clone(), name.to_owned());
    Tool::with_schema(name, "A tool.", json!({ "type": "object" }), move |_: Value| {
        ran.push(note.clone());
        std::future::ready(Ok(format!("{note} ran")))
    })
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct FileArgs {
    file_path: String,
}

/// `read` or `write` over paths below `/w` that need not exist.
pub fn file_tool(name: &'static str, ran: &Log<String>) -> Tool {
    let ran = ran.clone();
    Tool::guarded(name, "A file tool.", move |FileArgs { file_path }| {
        let anchors =
            Arc::new(Anchors { workspace: "/w".into(), added: vec!["/added".into()], home: Some("/added/me".into()) });
        let protected = file_path.ends_with(".env").then(|| ".env".to_owned());
        let place =
            Place { real: Path::new("/w").join(&file_path), aliases: Vec::new(), is_dir: false, protected, anchors };
        let (access, ran) = (if name == "read" { Access::Read(place) } else { Access::Write(place) }, ran.clone());
        Ok(Action::new(vec![Need::required(access)], move |_| async move {
            ran.push(format!("{name}({file_path})"));
            Ok(String::new())
        }))
    })
}

pub fn file(tool: &str, path: &str) -> Reply {
    Reply::call(tool, json!({ "file_path": path }))
}

pub fn rules(list: &str) -> Vec<Rule> {
    Rule::parse_list(list).unwrap()
}

pub fn statuses(result: &RunResult) -> Vec<CallStatus> {
    result.tool_calls.iter().map(|call| call.status).collect()
}

pub fn events() -> (impl Fn(&Event) + Send + Sync + 'static, Log<Event>) {
    let log = Log::default();
    let sink = log.clone();
    (move |event: &Event| sink.push(event.clone()), log)
}

/// An answer that names the call which the run waits for.
pub fn answer_to(result: &RunResult, decision: Approval) -> Answer {
    let Ending::Waiting { approval } = &result.ending else { panic!("the run {}", result.ending) };
    Answer::to(approval.call.clone(), decision)
}
