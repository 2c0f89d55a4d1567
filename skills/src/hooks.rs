//! Claude Code's hooks, as settings, plugins and skills write them.

mod matcher;

use std::fmt;
use std::time::Duration;

use rolecast_core::Rule;
use serde::Deserialize;
use serde_json::{Map, Value};

use matcher::Matcher;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_TIMEOUT_SECONDS: f64 = 3600.0;

/// When a hook runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are Claude Code's")]
pub enum HookEvent {
    SessionStart,
    UserPromptSubmit,
    PreToolUse,
    PostToolUse,
    Stop,
    SubagentStop,
    PreCompact,
}

/// One command, and when to run it. It prints as a line for a person.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hook {
    /// The event that it runs at.
    pub event: HookEvent,
    /// A shell line or, with `arguments`, a program.
    pub command: String,
    /// The program's arguments, which no shell reads.
    pub arguments: Option<Vec<String>>,
    /// How long it may take.
    pub timeout: Duration,
    /// Its `if`: the calls that it is about.
    pub condition: Option<Rule>,
    /// Whether it runs only once in a conversation.
    pub once: bool,
    /// False for an `async` hook, whose author did not mean it to hold anything up.
    pub can_block: bool,
    /// Its `rewakeMessage`, which the model reads before its reason to refuse.
    pub preface: Option<String>,
    /// Its `rewakeSummary`, which the user is shown when it refuses.
    pub summary: Option<String>,
    matcher: Matcher,
}

/// The hooks of one file.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Hooks {
    /// Those that can run.
    pub all: Vec<Hook>,
    /// What has no effect here, each as a phrase with its place, such as `Notification: there is no such event here`.
    pub ignored: Vec<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a list of `hooks`")]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object with a `command`")]
struct Written {
    command: String,
    args: Option<Vec<String>>,
    timeout: Option<Value>,
    #[serde(rename = "if")]
    condition: Option<String>,
    #[serde(default)]
    once: bool,
    rewake_message: Option<String>,
    rewake_summary: Option<String>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Hooks {
    /// Reads an object of events, or one that has that under `hooks`. What cannot be read costs that hook alone.
    pub fn parse(value: &Value) -> Self {
        let mut hooks = Self::default();
        match value.get("hooks").unwrap_or(value) {
            Value::Null => {}
            Value::Object(events) => events.iter().for_each(|(name, groups)| hooks.add_event(name, groups)),
            _ => hooks.ignored.push("hooks: it is not an object of events".into()),
        }
        hooks
    }

    fn add_event(&mut self, name: &str, groups: &Value) {
        let Ok(event) = HookEvent::deserialize(Value::from(name)) else {
            return self.ignored.push(format!("{name}: there is no such event here"));
        };
        let Some(groups) = groups.as_array() else {
            return self.ignored.push(format!("{name}: it is not a list"));
        };
        for (index, group) in groups.iter().enumerate() {
            let place = format!("{name}[{index}]");
            if let Err(problem) = self.add_group(event, group, &place) {
                self.ignored.push(format!("{place}: {problem}"));
            }
        }
    }

    fn add_group(&mut self, event: HookEvent, group: &Value, place: &str) -> Result<(), String> {
        let Group { matcher, hooks } = Group::deserialize(group).map_err(|error| error.to_string())?;
        let matcher = Matcher::new(matcher.as_deref().unwrap_or_default())?;
        self.ignored.extend(matcher.problems(event).iter().map(|problem| format!("{place}.matcher: {problem}")));
        for (index, hook) in hooks.iter().enumerate() {
            let place = format!("{place}.hooks[{index}]");
            if let Err(problem) = self.add_hook(event, &matcher, hook, &place) {
                self.ignored.push(format!("{place}: {problem}"));
            }
        }
        Ok(())
    }

    fn add_hook(&mut self, event: HookEvent, matcher: &Matcher, hook: &Value, place: &str) -> Result<(), String> {
        if let Some(kind) = hook.get("type").filter(|kind| *kind != "command") {
            return Err(format!("only hooks of the type \"command\" run here, and not {kind}"));
        }
        let written = Written::deserialize(hook).map_err(|error| error.to_string())?;
        if written.rest.get("shell").is_some_and(|shell| shell != "bash") {
            return Err("only bash runs hooks here".into());
        }
        let condition = written.condition.map(|rule| rule.parse::<Rule>()).transpose();
        let condition = condition.map_err(|error| error.to_string())?;
        for (key, value) in &written.rest {
            let reason = match key.as_str() {
                "type" | "shell" | "description" => continue,
                _ if *value == false => continue,
                "async" | "asyncRewake" => "the run waits for this hook like any other",
                _ => "this key means nothing here",
            };
            self.ignored.push(format!("{place}.{key}: {reason}"));
        }
        let seconds = written.timeout.as_ref().and_then(seconds);
        if written.timeout.is_some() && seconds.is_none() {
            self.ignored.push(format!("{place}.timeout: it is not a number of seconds"));
        }
        self.all.push(Hook {
            event,
            command: written.command,
            arguments: written.args,
            timeout: seconds
                .map_or(DEFAULT_TIMEOUT, |seconds| Duration::from_secs_f64(seconds.min(MAX_TIMEOUT_SECONDS))),
            condition,
            once: written.once,
            preface: written.rewake_message,
            summary: written.rewake_summary,
            can_block: written.rest.get("async").is_none_or(|flag| *flag == false),
            matcher: matcher.clone(),
        });
        Ok(())
    }
}

fn seconds(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok()).filter(|seconds| *seconds > 0.0)
}

impl Hook {
    /// Whether its matcher takes this name: a tool's, a child's skill's, or the cause of the event.
    pub fn matches(&self, name: &str) -> bool {
        self.matcher.matches(self.event, name)
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.event)?;
        if !self.matcher.text().is_empty() {
            write!(f, "({})", self.matcher.text())?;
        }
        write!(f, ": {}", self.command)?;
        self.arguments.iter().flatten().try_for_each(|argument| write!(f, " {argument:?}"))
    }
}
