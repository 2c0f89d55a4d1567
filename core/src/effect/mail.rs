//! Messages between frames, and from the user.
//!
//! When a message arrives depends on timing. So sending one is an effect, and reading one is part of the outcome of
//! the model call that had it in its request. A message is thus read exactly when a model has replied to it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{CallResult, ListCall, Outcome, TaskList};
use crate::helpers::lock;
use crate::model::Message;
use crate::report::{Address, Ending, EventKind};

/// A frame with many children sleeps until one in so many has reported, since each request sends its whole conversation.
const WAKING_SHARE: usize = 16;

/// Its JSON form is part of the journal's format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Letter {
    /// The call that sent it. For a report, the child's address.
    pub id: Address,
    /// The frame that reads it.
    pub to: Address,
    pub from: Sender,
    pub text: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Sender {
    User,
    Parent,
    /// A child at work, by its name.
    Child(String),
    /// A background child that has ended, by its name.
    Report(String),
    /// The same, if its parent gave it a new task before it read this report.
    EarlierReport(String),
}

impl Letter {
    /// Only the user's words come as they are, so that no model takes another model's for them.
    pub fn to_message(&self) -> Message {
        let text = &self.text;
        Message::user(match &self.from {
            Sender::User => text.clone(),
            Sender::Parent => format!("[A message from the agent that gave you your task.]\n\n{text}"),
            Sender::Child(name) => format!("[A message from your child '{name}', and not from the user.]\n\n{text}"),
            Sender::Report(name) => format!("[The report of your child '{name}'. It is not from the user.]\n\n{text}"),
            Sender::EarlierReport(name) => format!(
                "[An earlier report of your child '{name}', from before your last message to it. \
                 The result of that call is newer. It is not from the user.]\n\n{text}"
            ),
        })
    }

    pub fn to_event(&self) -> EventKind {
        let from = match &self.from {
            Sender::User => "user",
            Sender::Parent => "parent",
            Sender::Child(name) | Sender::Report(name) | Sender::EarlierReport(name) => name,
        };
        EventKind::MessageReceived { from: from.into(), text: self.text.clone() }
    }

    pub fn is_report(&self) -> bool {
        matches!(self.from, Sender::Report(_) | Sender::EarlierReport(_))
    }
}

/// What a frame does with its mail.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum MailCall {
    /// It gives [`Outcome::Sent`], or [`Outcome::ChildEnded`] if that came first.
    Send(Letter),
    /// Looks for a background child's report. It gives [`Outcome::ChildEnded`], or `Settled` if there is no answer.
    Look { child: Address, waits: bool, timeout: Option<Duration> },
    /// Stops a background child. It gives [`Outcome::ChildEnded`].
    Stop { child: Address },
    /// Works on the task list, for the frame with this name. It gives [`Outcome::Listed`], or an error as `Settled`.
    List { call: ListCall, caller: String },
}

/// What a frame that has given its answer does next.
pub(crate) enum AfterAnswer {
    End,
    ReadMail,
    /// All of its children wait on a person.
    Wait(Ending),
}

/// The mailboxes of one run, and its task list.
#[derive(Default)]
pub(crate) struct Mail(Mutex<Mailboxes>, Mutex<TaskList>);

#[derive(Default)]
struct Mailboxes {
    by_frame: HashMap<Address, Mailbox>,
    /// The id of every letter so far, so that one which is sent again after a resume arrives once.
    posted: HashSet<Address>,
}

#[derive(Default)]
struct Mailbox {
    unread: IndexMap<Address, Letter>,
    /// The reports of children that wait on a person. A model gets one only if it stops that child.
    held: IndexMap<Address, Letter>,
    changed: Arc<Notify>,
    is_closed: bool,
    /// The rest is for the frame of a background child.
    stop: CancellationToken,
    last_words: String,
    ending: Option<Ending>,
}

impl Mailbox {
    fn has_messages(&self) -> bool {
        !self.unread.values().all(Letter::is_report)
    }
}

impl Mailboxes {
    fn of(&mut self, frame: &Address) -> &mut Mailbox {
        self.by_frame.entry(frame.clone()).or_default()
    }

    fn post(&mut self, letter: Letter) {
        if self.posted.insert(letter.id.clone()) {
            let mailbox = self.of(&letter.to);
            mailbox.unread.insert(letter.id.clone(), letter);
            mailbox.changed.notify_waiters();
        }
    }
}

impl Mail {
    /// Puts back every letter of a stored run. The loop then reads them where it did before.
    pub fn restore(&self, letters: Vec<Letter>) {
        let mut boxes = lock(&self.0);
        letters.into_iter().for_each(|letter| boxes.post(letter));
    }

    pub fn task_list(&self) -> MutexGuard<'_, TaskList> {
        lock(&self.1)
    }

    pub fn has_posted(&self, id: &Address) -> bool {
        lock(&self.0).posted.contains(id)
    }

    /// Readies the mailbox of a frame that letters can reach from above. `stop` stops it.
    pub fn open(&self, frame: &Address, stop: CancellationToken) {
        lock(&self.0).of(frame).stop = stop;
    }

    pub fn set_last_words(&self, child: &Address, words: &str) {
        words.clone_into(&mut lock(&self.0).of(child).last_words);
    }

    /// Tells a parent how its background child has ended.
    pub fn report(&self, report: Letter, ending: Ending) {
        let mut boxes = lock(&self.0);
        let parent = report.to.clone();
        let is_held = ending.is_waiting() && !boxes.posted.contains(&report.id);
        boxes.of(&report.id).ending = Some(ending);
        if is_held {
            boxes.of(&parent).held.insert(report.id.clone(), report);
        } else {
            boxes.post(report);
        }
        boxes.of(&parent).changed.notify_waiters();
    }

    /// Marks a child's report, if it is unread, as older than the answer that the frame is about to get.
    pub fn mark_earlier(&self, frame: &Address, child: &Address) {
        if let Some(report) = lock(&self.0).of(frame).unread.get_mut(child)
            && let Sender::Report(name) = &report.from
        {
            report.from = Sender::EarlierReport(name.clone());
        }
    }

    pub fn unread(&self, frame: &Address) -> Vec<Letter> {
        lock(&self.0).by_frame.get(frame).map(|mailbox| mailbox.unread.values().cloned().collect()).unwrap_or_default()
    }

    pub fn mark_read(&self, frame: &Address, letters: &[Letter]) {
        let ids: HashSet<_> = letters.iter().map(|letter| &letter.id).collect();
        let mut boxes = lock(&self.0);
        let mailbox = boxes.of(frame);
        mailbox.unread.retain(|id, _| !ids.contains(id));
        mailbox.held.retain(|id, _| !ids.contains(id));
    }

    /// Ends a frame's mail, and gives what it has not read, in an order that does not depend on timing.
    pub fn close(&self, frame: &Address) -> Vec<Letter> {
        let mut boxes = lock(&self.0);
        let Some(mailbox) = boxes.by_frame.get_mut(frame) else { return Vec::new() };
        mailbox.is_closed = true;
        let mut letters: Vec<_> = mailbox.unread.drain(..).chain(mailbox.held.drain(..)).map(|pair| pair.1).collect();
        letters.sort_by(|a, b| a.id.cmp(&b.id));
        letters
    }

    /// None while the frame must wait for one of the `children` whose reports it has not read.
    pub fn after_answer(&self, frame: &Address, children: usize) -> Option<AfterAnswer> {
        let mut boxes = lock(&self.0);
        let Some(mailbox) = boxes.by_frame.get_mut(frame) else {
            return if children == 0 { Some(AfterAnswer::End) } else { None };
        };
        let unread = mailbox.unread.len();
        let are_all_in = unread + mailbox.held.len() >= children;
        if unread > 0 && (are_all_in || unread >= children / WAKING_SHARE || mailbox.has_messages()) {
            return Some(AfterAnswer::ReadMail);
        }
        if children == 0 {
            // Under the same lock, so that no letter comes between the look and the end.
            mailbox.is_closed = true;
            return Some(AfterAnswer::End);
        }
        if mailbox.held.len() < children {
            return None;
        }
        let first = mailbox.held.keys().min()?.clone();
        boxes.of(&first).ending.clone().map(AfterAnswer::Wait)
    }

    /// Tries `look` now, and whenever the frame's mailbox has changed, until it finds something.
    pub async fn when<T>(&self, frame: &Address, look: impl Fn() -> Option<T>) -> T {
        let changed = lock(&self.0).of(frame).changed.clone();
        loop {
            let next_change = changed.notified();
            if let Some(found) = look() {
                return found;
            }
            next_change.await;
        }
    }

    pub async fn perform(&self, frame: &Address, call: &MailCall, has_clock: bool) -> Outcome {
        match call {
            MailCall::Send(letter) => self.send(letter),
            MailCall::List { call, caller } => match self.task_list().perform(call, caller) {
                Ok((text, changed)) => Outcome::Listed { text, changed },
                Err(problem) => CallResult::error(problem).into(),
            },
            MailCall::Look { child, waits, timeout } => {
                let look = |waits| self.when(frame, move || self.look(frame, child, waits));
                let Some(timeout) = timeout.filter(|_| has_clock) else { return look(*waits).await };
                match tokio::time::timeout(timeout, look(*waits)).await {
                    Ok(outcome) => outcome,
                    Err(_) => look(false).await,
                }
            }
            MailCall::Stop { child } => {
                let stop = lock(&self.0).of(child).stop.clone();
                stop.cancel();
                self.when(frame, || self.take_report(frame, child)).await
            }
        }
    }

    fn send(&self, letter: &Letter) -> Outcome {
        let mut boxes = lock(&self.0);
        if boxes.of(&letter.to).is_closed && !boxes.posted.contains(&letter.id) {
            return Outcome::ChildEnded { child: letter.to.clone(), report: None };
        }
        boxes.post(letter.clone());
        Outcome::Sent { letter: letter.clone() }
    }

    fn look(&self, frame: &Address, child: &Address, waits: bool) -> Option<Outcome> {
        let (ending, last_words, has_messages) = {
            let mut boxes = lock(&self.0);
            let has_messages = boxes.of(frame).has_messages();
            let theirs = boxes.of(child);
            (theirs.ending.clone(), theirs.last_words.clone(), has_messages)
        };
        let state = match ending {
            Some(Ending::Done) => return self.take_report(frame, child),
            Some(ending) if ending.is_waiting() && !waits => format!("It {ending}."),
            // A resume may yet get the child to its answer, so this outcome is as tentative as the child's.
            Some(ending) => {
                let content = format!("It {ending}. Its report follows.");
                return Some(CallResult { content, ..ending.into() }.into());
            }
            None if waits && !has_messages => return None,
            None if waits => "It is still at work, and a message has come for you.".into(),
            None => "It is still at work.".into(),
        };
        let words = if last_words.is_empty() { last_words } else { format!(" Its last words: {last_words}") };
        Some(CallResult::ok(state + &words).into())
    }

    fn take_report(&self, frame: &Address, child: &Address) -> Option<Outcome> {
        let mut boxes = lock(&self.0);
        let mailbox = boxes.of(frame);
        let report = mailbox.unread.get(child).or(mailbox.held.get(child))?;
        Some(Outcome::ChildEnded { child: child.clone(), report: Some(report.clone()) })
    }
}
