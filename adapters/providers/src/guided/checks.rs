//! Compares what a task needs with the calls that were made for it.

use rolecast_core::clip;
use rolecast_core::model::{Cached, Message, ModelError, Role, ToolCall};
use serde_json::Value;

use super::menu::Menu;
use super::questions::Need;
use super::transcript::thought_of;

/// How often a model is sent back for one lack, before the request fails.
const MAX_REMINDERS: usize = 3;
const REFUSAL: &str = "is blocked by permission policy";
const LOOKING_PROGRAMS: [&str; 9] = ["cat", "echo", "find", "grep", "head", "ls", "pwd", "tail", "wc"];
const FILE_CHANGERS: [&str; 2] = ["write", "edit"];

/// The user's latest message, and the work since.
pub(super) struct Task<'a> {
    pub text: &'a str,
    conversation: &'a [Cached<Message>],
    since: &'a [Cached<Message>],
    /// Each call with its result.
    calls: Vec<(&'a ToolCall, &'a Message)>,
}

/// Why a task is not done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lack {
    Look,
    Computation,
    Change,
    Test,
    /// The last command failed, and nothing has changed since.
    Repair,
}

impl Lack {
    pub fn thought(self) -> &'static str {
        match self {
            Self::Look => "I have not looked at any file yet, so I do that now.",
            Self::Computation => "I never count or add in my head, so I compute the figure with a command.",
            Self::Change => "No file has changed yet, so I make the change now.",
            Self::Test => "I have changed the code, so I run the command that failed, to see whether it passes now.",
            Self::Repair => "The command still fails, so I correct the faulty code.",
        }
    }

    /// The tools that can make up for it. Empty for any.
    pub fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Look => &["read", "ls", "glob", "grep"],
            Self::Computation | Self::Test => &["bash"],
            Self::Change | Self::Repair => &[],
        }
    }

    fn undone(self) -> &'static str {
        match self {
            Self::Look => "look at the files",
            Self::Computation => "compute the figure",
            Self::Change => "make the change",
            Self::Test | Self::Repair => "get the command to pass",
        }
    }
}

impl<'a> Task<'a> {
    pub fn of(conversation: &'a [Cached<Message>]) -> Self {
        let at = conversation.iter().rposition(|message| message.role == Role::User);
        let since = &conversation[at.map_or(0, |at| at + 1)..];
        let result_of = |call: &ToolCall| since.iter().find(|message| message.call_id.as_ref() == Some(&call.id));
        let made = since.iter().flat_map(|message| &message.calls);
        let calls = made.filter_map(|call| Some((call, &**result_of(call)?))).collect();
        Self { text: at.map_or("", |at| &conversation[at].content), conversation, since, calls }
    }

    /// Whether the conversation has only just begun.
    pub fn is_untouched(&self) -> bool {
        self.conversation.len() == 1
    }

    pub fn has_read(&self) -> bool {
        self.conversation.iter().flat_map(|message| &message.calls).any(|call| call.name == "read")
    }

    /// Whether these calls were all made, with nothing since that could change their results.
    pub fn has_made(&self, calls: &[ToolCall]) -> bool {
        let is_repeat = |new: &ToolCall| {
            let is_same = |old: &ToolCall| (&old.name, &old.arguments) == (&new.name, &new.arguments);
            let mut recent = self.calls.iter().rev();
            let found = recent.find(|(old, result)| is_same(old) || (!only_looks(old) && !result.is_error));
            found.is_some_and(|(old, _)| is_same(old)) && new.name != "task_output"
        };
        !calls.is_empty() && calls.iter().all(is_repeat)
    }

    /// False if no need could make the task lack anything, or if another tool may have done the work.
    pub fn could_lack(&self, menu: &Menu) -> bool {
        let has_used_others = self.calls.iter().any(|(call, result)| !menu.has(&call.name) && !result.is_error);
        let needs = [Need::Look, Need::Compute, Need::Change, Need::Repair];
        !has_used_others && needs.into_iter().any(|need| self.lack(need, menu).is_some())
    }

    pub fn lack(&self, need: Need, menu: &Menu) -> Option<Lack> {
        let last = |names: &[&str], is_error: bool| {
            self.calls.iter().rposition(|(call, result)| names.contains(&&*call.name) && result.is_error == is_error)
        };
        let (changed, passed, failed) = (last(&FILE_CHANGERS, false), last(&["bash"], false), last(&["bash"], true));
        let can_change = FILE_CHANGERS.iter().any(|name| menu.has(name));
        let may_have_changed = self.calls.iter().any(|(call, result)| !result.is_error && !only_looks(call));
        let has_looked = self.conversation.iter().any(|message| message.role == Role::Tool);
        match need {
            Need::Nothing => None,
            Need::Look | Need::Compute if !has_looked => Some(Lack::Look).filter(|_| menu.has_everyday_tools()),
            Need::Look => None,
            Need::Compute => {
                let has_data = self.calls.iter().any(|(_, result)| !result.is_error);
                (menu.has("bash") && has_data && passed.is_none()).then_some(Lack::Computation)
            }
            Need::Change | Need::Repair if !may_have_changed => can_change.then_some(Lack::Change),
            Need::Change => None,
            Need::Repair if !menu.has("bash") || passed > changed.max(failed) => None,
            Need::Repair => Some(if changed > failed { Lack::Test } else { Lack::Repair }),
        }
    }

    /// Fails if the model has been sent back often enough, or if the user has refused what it tried.
    pub fn check_may_go_on(&self, lack: Lack) -> Result<(), ModelError> {
        let last_error = self.calls.last().map(|(_, result)| result).filter(|result| result.is_error);
        let was_refused = last_error.is_some_and(|result| result.content.contains(REFUSAL));
        if self.reminders(lack) < MAX_REMINDERS && !was_refused {
            return Ok(());
        }
        let why = match last_error {
            Some(result) if was_refused => clip(&result.content, 300),
            _ => "Ask for less at a time, or use a larger model.".into(),
        };
        Err(ModelError::new(format!("the model did not {}. {why}", lack.undone())))
    }

    /// A model that is sent back again must not do the same again.
    pub fn temperature_for(&self, lack: Lack) -> f64 {
        0.5 * self.reminders(lack) as f64
    }

    fn reminders(&self, lack: Lack) -> usize {
        self.since.iter().filter(|message| thought_of(message) == Some(lack.thought())).count()
    }
}

fn only_looks(call: &ToolCall) -> bool {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let line = arguments["command"].as_str().filter(|_| call.name == "bash").unwrap_or_default();
    let program = line.split(' ').next().filter(|_| !line.contains(['>', '|', '&', ';'])).unwrap_or_default();
    Lack::Look.tools().contains(&&*call.name) || LOOKING_PROGRAMS.contains(&program)
}
