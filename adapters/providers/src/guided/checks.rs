//! Compares what a task needs with the calls that were made for it.

use rolecast_core::clip;
use rolecast_core::model::{Cached, Message, ModelError, Role, ToolCall};
use serde_json::Value;

use super::menu::Menu;
use super::questions::Need;
use super::transcript::thought_of;

/// How often a model is sent back for one lack, before the request fails.
const MAX_REMINDERS: usize = 3;
const MAX_FAILURES: usize = 6;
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
    /// All that it looked at was missing or empty.
    Search,
    /// It would answer with the name of a file that it could read.
    Follow,
    /// Its last command could not even start.
    Start,
    /// It would replace all of a file that it has read.
    Edit,
    Command,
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
            Self::Search => "I have found nothing yet, so I search the text of all files for the key word.",
            Self::Follow => "That file points to another one, so I read the other one.",
            Self::Start => "That command could not start, so I run it exactly as it was given, with its interpreter.",
            Self::Edit => "The rest of that file must stay, so I edit only the part that changes.",
            Self::Command => "This takes a shell command, which I run now.",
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
            Self::Search => &["grep"],
            Self::Follow => &["read"],
            Self::Edit => &["edit"],
            Self::Start | Self::Command | Self::Computation | Self::Test => &["bash"],
            Self::Change | Self::Repair => &[],
        }
    }

    fn undone(self) -> &'static str {
        match self {
            Self::Look | Self::Search | Self::Follow => "look at the files",
            Self::Start | Self::Command => "run the command",
            Self::Computation => "compute the figure",
            Self::Edit | Self::Change => "make the change",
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

    /// Whether the user named a file that this call is about.
    pub fn names_file_of(&self, call: &ToolCall) -> bool {
        let (file, command) = (argument(call, "file_path"), argument(call, "command"));
        let files = command.split([' ', '"', '\'']).filter(|word| is_file_name(word)).chain([file.as_str()]);
        files.filter(|file| !file.is_empty()).any(|file| self.text.contains(file))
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
        let needs = [Need::Look, Need::Compute, Need::Change, Need::Command, Need::Repair];
        !has_used_others && needs.into_iter().any(|need| self.lack(need, menu).is_some())
    }

    /// Whether it has only looked, in vain, and has yet to search.
    fn has_found_nothing(&self, menu: &Menu) -> bool {
        // An empty listing says so in one line.
        let is_empty = |result: &Message| result.is_error || result.content.starts_with("No ");
        let is_vain =
            |(call, result): &(&ToolCall, &Message)| only_looks(call) && call.name != "grep" && is_empty(result);
        menu.has("grep") && !self.calls.is_empty() && self.calls.iter().all(is_vain)
    }

    /// What the model should do in place of this call.
    pub fn better_than(&self, call: &ToolCall, menu: &Menu) -> Option<Lack> {
        if only_looks(call) && call.name != "grep" && self.calls.len() >= 2 && self.has_found_nothing(menu) {
            return Some(Lack::Search);
        }
        let file = argument(call, "file_path");
        let has_read_it = self
            .calls
            .iter()
            .any(|(old, result)| old.name == "read" && !result.is_error && argument(old, "file_path") == file);
        let would_replace = call.name == "write" && menu.has("edit") && has_read_it;
        (would_replace && self.reminders(Lack::Edit) == 0).then_some(Lack::Edit)
    }

    /// Fails if so many calls in a row have failed that the model is only guessing.
    pub fn check_gets_on(&self) -> Result<(), ModelError> {
        let failures: Vec<_> = self.calls.iter().rev().take_while(|(_, result)| result.is_error).collect();
        let Some((_, last)) = failures.first().filter(|_| failures.len() >= MAX_FAILURES) else { return Ok(()) };
        Err(ModelError::new(format!("the model's last {MAX_FAILURES} calls failed: {}", clip(&last.content, 300))))
    }

    /// What is lacking whatever the task needs, when the model means to answer with this thought.
    pub fn loose_end(&self, thought: &str, menu: &Menu) -> Option<Lack> {
        let (call, result) = self.calls.last()?;
        let could_not_start =
            |result: &Message| ["[Exit code 126.]", "[Exit code 127.]"].iter().any(|it| result.content.contains(it));
        let last_command = self.calls.iter().rfind(|(call, _)| call.name == "bash");
        if menu.has("bash") && last_command.is_some_and(|(_, result)| could_not_start(result)) {
            return Some(Lack::Start);
        }
        let is_unread = |word: &str| self.calls.iter().all(|(call, _)| !call.arguments.contains(word));
        let mut words = thought.split_whitespace().map(|word| word.trim_matches(|it: char| !it.is_alphanumeric()));
        let points_on = words.any(|word| is_file_name(word) && result.content.contains(word) && is_unread(word));
        let has_just_read = call.name == "read" && menu.has("read") && !result.is_error;
        (has_just_read && points_on && self.reminders(Lack::Follow) < MAX_REMINDERS).then_some(Lack::Follow)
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
            Need::Look => self.has_found_nothing(menu).then_some(Lack::Search),
            Need::Command => (menu.has("bash") && passed.max(failed).is_none()).then_some(Lack::Command),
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

    /// The thought that sends the model back, and the temperature. It must not do what has just failed.
    pub fn reminder(&self, lack: Lack) -> (String, f64) {
        let times = self.reminders(lack);
        let start = if times == 0 { "" } else { "That did not work, so I try a different and simpler way. " };
        (format!("{start}{}", lack.thought()), 0.5 * times as f64)
    }

    fn reminders(&self, lack: Lack) -> usize {
        self.since.iter().filter(|message| thought_of(message).is_some_and(|it| it.ends_with(lack.thought()))).count()
    }
}

fn only_looks(call: &ToolCall) -> bool {
    let line = if call.name == "bash" { argument(call, "command") } else { String::new() };
    let program = line.split(' ').next().filter(|_| !line.contains(['>', '|', '&', ';'])).unwrap_or_default();
    Lack::Look.tools().contains(&&*call.name) || LOOKING_PROGRAMS.contains(&program)
}

fn is_file_name(word: &str) -> bool {
    let is_ending = |ending: &str| (2..=4).contains(&ending.len()) && ending.bytes().all(|it| it.is_ascii_lowercase());
    word.rsplit_once('.').is_some_and(|(_, ending)| is_ending(ending)) && !word.contains(['@', ':'])
}

fn argument(call: &ToolCall, name: &str) -> String {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments[name].as_str().unwrap_or_default().into()
}
