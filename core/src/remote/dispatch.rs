//! The effects of a driven run: each becomes a job.

use std::collections::HashMap;
use std::future::ready;
use std::path::Path;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::desk::Desk;
use super::stand_in::{Outline, elsewhere};
use super::wire::{After, Aim, Done, Effect, Errand, Link, Page, Work};
use crate::effects::{Admission, Call, CallResult, Effects, Entrance, Permitted, Purpose, Question};
use crate::journal::IN_DOUBT;
use crate::model::{Cached, Reply};
use crate::run::{Equipment, Frame};
use crate::skill::Entry;
use crate::{Action, Ending, Message, ToolContext, lock};

pub(super) struct Dispatch {
    desk: Arc<Mutex<Desk>>,
    order: String,
    births: Mutex<HashMap<String, Birth>>,
    stored: Mutex<HashMap<Arc<str>, Stored>>,
}

/// An admitted frame. Whether it got a worktree shows only once it is at work.
struct Birth {
    lineage: Vec<Link>,
    callers_workspace: Option<Arc<Path>>,
}

/// How much of a frame's conversation is in the store. Messages are only appended until compaction replaces the first.
struct Stored {
    page: String,
    first: Cached<Message>,
    count: usize,
}

impl Dispatch {
    pub fn new(desk: Arc<Mutex<Desk>>, order: String) -> Self {
        Self { desk, order, births: Mutex::default(), stored: Mutex::default() }
    }

    async fn send(&self, frame: &Frame, effect: Effect) -> Done {
        let errand = Errand {
            order: self.order.clone(),
            lineage: self.lineage(frame),
            folders: lock(&frame.guard.folders).clone(),
            made: frame.tree.own_skills().iter().map(|entry| entry.skill.clone()).collect(),
            answers: Vec::new(),
            approved: Vec::new(),
            effect,
        };
        let done = Desk::send(&self.desk, Work::Effect(Box::new(errand))).await;
        if let Some(ending) = lock(&self.desk).stopped() {
            frame.tree.halt.get_or_init(|| ending.clone());
        }
        done
    }

    fn lineage(&self, frame: &Frame) -> Vec<Link> {
        let births = lock(&self.births);
        let Some(Birth { lineage, callers_workspace }) = births.get(&*frame.path) else { return Vec::new() };
        let mut lineage = lineage.clone();
        if let (Some(own), Some(inner), Some(outer)) = (lineage.last_mut(), &frame.setting.anchor, callers_workspace) {
            let folder = inner.strip_prefix(outer).ok().filter(|_| inner != outer);
            own.worktree = folder.map(|folder| folder.to_string_lossy().into());
        }
        lineage
    }

    fn page(&self, frame: &Frame, Question { system, messages, .. }: Question<'_>) -> Page {
        let stored = lock(&self.stored);
        let continued = stored
            .get(&frame.path)
            .filter(|stored| messages.first().is_some_and(|first| std::ptr::eq::<Message>(&**first, &*stored.first)));
        let (after, known) = match continued {
            Some(stored) => (After::Page(stored.page.clone()), stored.count),
            None => (After::SystemPrompt(system.to_string()), 0),
        };
        Page { after, messages: messages.iter().skip(known).map(|message| (**message).clone()).collect() }
    }
}

impl Done {
    /// The ending of an effect that did not get the outcome of its kind.
    pub fn ending(self) -> Ending {
        match self {
            Self::Stopped(ending) => ending,
            Self::Lost(reason) | Self::Invalid(reason) => Ending::failed(reason),
            _ => Ending::failed("a worker's outcome does not fit its job: use one version for all workers"),
        }
    }
}

impl Effects for Dispatch {
    fn think<'a>(&'a self, frame: &'a Frame, question: Question<'a>) -> BoxFuture<'a, Result<Reply, Ending>> {
        Box::pin(async move {
            let Question { ask, steps_taken, size, aside, messages, .. } = question;
            let effect = Effect::Think { ask, steps_taken, size, aside, page: self.page(frame, question) };
            let (reply, page, tools) = match self.send(frame, effect).await {
                Done::Replied { reply, page, tools } => (reply, page, tools),
                other => return Err(other.ending()),
            };
            if let Some(first) = messages.first().filter(|_| !aside).cloned() {
                lock(&self.stored).insert(frame.path.clone(), Stored { page, first, count: messages.len() });
            }
            if let Some(tools) = tools {
                let tools = tools.iter().map(Outline::stand_in).collect();
                let _ = frame.equipment.set(Ok(Equipment { tools, offered: Vec::new() }));
            }
            Ok(reply)
        })
    }

    /// What a check permits cannot travel, so the performer that runs a call checks it too, in the same job.
    fn authorize<'a>(
        &'a self,
        frame: &'a Arc<Frame>,
        call: &'a Arc<Call>,
    ) -> BoxFuture<'a, Result<Permitted, CallResult>> {
        let tool = Outline::default().stand_in();
        let context = ToolContext { frame: frame.clone(), call: call.clone(), tool, approved: Vec::new() };
        let action = Action::new(Vec::new(), |_| ready(elsewhere::<String>()));
        Box::pin(ready(Ok(Permitted { action, context, slot: None })))
    }

    fn perform<'a>(&'a self, frame: &'a Frame, permitted: Permitted) -> BoxFuture<'a, CallResult> {
        let call = (*permitted.context.call).clone();
        Box::pin(async move {
            match self.send(frame, Effect::Call { call, started_before: false }).await {
                Done::Settled { result, made } => {
                    made.into_iter().for_each(|skill| frame.tree.add(Arc::new(Entry::new((*skill).clone()))));
                    result
                }
                Done::Lost(_) => CallResult::error(IN_DOUBT),
                other => other.ending().into(),
            }
        })
    }

    fn admit<'a>(&'a self, frame: &'a Frame, entrance: Entrance<'a>) -> BoxFuture<'a, Result<Admission, CallResult>> {
        Box::pin(async move {
            let Entrance { call, tool, purpose } = entrance;
            let aim = match purpose {
                Purpose::Use => Aim::Use,
                Purpose::Load(skill) => Aim::Load(skill.into()),
                Purpose::Spawn(skill, schema) => Aim::Spawn(skill.into(), schema.cloned()),
            };
            match self.send(frame, Effect::Admit { call: call.clone(), aim }).await {
                Done::Admitted => {}
                Done::Settled { result, .. } => return Err(result),
                other => return Err(other.ending().into()),
            }
            if let Purpose::Spawn(skill, schema) = purpose {
                let (path, output_schema, mut lineage) = (call.address.clone(), schema.cloned(), self.lineage(frame));
                lineage.push(Link {
                    path,
                    tool: tool.name().into(),
                    skill: skill.into(),
                    output_schema,
                    worktree: None,
                });
                let birth = Birth { lineage, callers_workspace: frame.setting.anchor.clone() };
                lock(&self.births).insert(call.address.clone(), birth);
            }
            entrance.resolve(frame)
        })
    }
}
