//! Compares what a task needs with the calls that were made for it.

use std::collections::BTreeSet;

use rolecast_core::clip;
use rolecast_core::model::{Cached, Message, ModelError, Role, ToolCall};
use serde_json::Value;

use super::lack::Lack;
use super::menu::Menu;
use super::questions::Need;
use super::transcript::thought_of;

/// How often a model is sent back for one lack, before the request fails.
const MAX_REMINDERS: usize = 3;
const MAX_FAILURES: usize = 6;
/// The most lines of a file that a schema lists.
const MAX_CHOICES: usize = 400;
const NO_MATCH: &str = "old_string matches nowhere";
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

    /// What must come next, whatever the model would choose.
    pub fn next_move(&self, menu: &Menu) -> Option<Lack> {
        let (call, result) = self.calls.last()?;
        let has_missed = call.name == "edit" && result.is_error && result.content.contains(NO_MATCH);
        (has_missed && menu.has("edit") && self.reminders(Lack::Copy) == 0).then_some(Lack::Copy)
    }

    /// The arguments that are fixed for making up a lack, each with the values that it may have.
    pub fn choices(&self, lack: Lack) -> Vec<(&'static str, Vec<String>)> {
        match (lack, self.calls.last()) {
            (Lack::List, _) => vec![("path", vec![".".into()])],
            (Lack::Copy, Some((edit, _))) => {
                let file = argument(edit, "file_path");
                let read = self.reading_of(&file).map_or("", |result| &result.content);
                let lines = read.lines().filter_map(|line| Some(line.split_once('\t')?.1.trim()));
                let lines: BTreeSet<_> = lines.filter(|line| !line.is_empty()).map(String::from).collect();
                let is_usable = (1..=MAX_CHOICES).contains(&lines.len());
                if is_usable {
                    vec![("file_path", vec![file]), ("old_string", Vec::from_iter(lines))]
                } else {
                    Vec::new()
                }
            }
            _ => Vec::new(),
        }
    }

    fn reading_of(&self, file: &str) -> Option<&Message> {
        let is_it = |call: &ToolCall| call.name == "read" && argument(call, "file_path") == file;
        self.calls.iter().rfind(|(call, result)| is_it(call) && !result.is_error).map(|(_, result)| *result)
    }

    /// What the model should do in place of this call.
    pub fn better_than(&self, call: &ToolCall, menu: &Menu) -> Option<Lack> {
        if only_looks(call) && call.name != "grep" && self.calls.len() >= 2 && self.has_found_nothing(menu) {
            return Some(Lack::Search);
        }
        let has_guessed = !self.calls.is_empty() && self.calls.iter().all(|(old, it)| only_looks(old) && it.is_error);
        let guesses_again = ["read", "ls", "bash"].contains(&&*call.name) && !self.names_file_of(call);
        if has_guessed && guesses_again && menu.has("ls") && self.reminders(Lack::List) == 0 {
            return Some(Lack::List);
        }
        let has_read_it = self.reading_of(&argument(call, "file_path")).is_some();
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
        // After a failed edit it reaches for `sed`, which succeeds also when it matches nothing.
        let trusts_commands = last(&["edit"], true).is_none();
        let has_acted = self.calls.iter().any(|(call, result)| !result.is_error && !only_looks(call));
        let may_have_changed = changed.is_some() || (trusts_commands && has_acted);
        let is_listing = |call: &ToolCall| ["ls", "glob"].contains(&&*call.name);
        let has_only_names =
            !self.calls.is_empty() && self.calls.iter().all(|(call, it)| it.is_error || is_listing(call));
        let has_looked = self.conversation.iter().any(|message| message.role == Role::Tool);
        match need {
            Need::Nothing => None,
            Need::List | Need::Look | Need::Compute if !has_looked => {
                Some(Lack::Look).filter(|_| menu.has_everyday_tools())
            }
            Need::Look if self.has_found_nothing(menu) => Some(Lack::Search),
            Need::Look => {
                let may_read = menu.has("read") && last(&["ls", "glob"], false).is_some();
                (has_only_names && may_read).then_some(Lack::Read)
            }
            Need::List => None,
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
