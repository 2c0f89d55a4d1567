use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::record::Entry;
use super::{FORMAT_VERSION, JournalError, Record, Recording, RunLog, Span};
use crate::effects::{Admission, Call, CallResult, Effects, Entrance, Permitted, Purpose, Question};
use crate::model::Reply;
use crate::run::{Answer, Brief, Frame, Tree};
use crate::skill::Entry as SkillEntry;
use crate::{Ending, EventKind, Limits, RunResult, Skill, lock};

pub(crate) const IN_DOUBT: &str = "The outcome of this call is unknown: the run was interrupted while it was under way, and it \
was not repeated. Check whether it took effect before you call it again.";

/// Takes outcomes from the journal where it has them, and stores those that it lacks. Without a log it is a replay.
pub(crate) struct Recorder {
    inner: Box<dyn Effects>,
    log: Mutex<Option<Arc<dyn RunLog>>>,
    outcomes: Mutex<HashMap<String, Entry>>,
    started: HashSet<String>,
    stored_skills: Mutex<HashSet<String>>,
    recorded_ms: u64,
}

impl Recorder {
    pub fn new(inner: Box<dyn Effects>, Recording { outcomes, started, duration_ms, .. }: Recording) -> Self {
        let (log, stored_skills) = Default::default();
        Self { inner, log, outcomes: Mutex::new(outcomes), started, stored_skills, recorded_ms: duration_ms }
    }

    pub async fn begin(&self, log: Box<dyn RunLog>, brief: Brief, root: &Frame) -> Result<(), JournalError> {
        let used = [&root.plan.parts[..], &root.plan.delegates, &root.tree.own_skills()].concat();
        let skills = self.unstored(&root.tree, &used);
        self.attach(log, Entry::Begun { version: FORMAT_VERSION, brief: Box::new(brief), skills }).await
    }

    pub async fn resume(
        &self,
        log: Box<dyn RunLog>,
        answer: Option<Answer>,
        limits: Limits,
        note: serde_json::Value,
    ) -> Result<(), JournalError> {
        self.attach(log, Entry::Resumed { answer, limits, note }).await
    }

    async fn attach(&self, log: Box<dyn RunLog>, entry: Entry) -> Result<(), JournalError> {
        let now = Span::now();
        log.append(&Record { entry, span: Span { from: now, to: now } }).await?;
        *lock(&self.log) = Some(log.into());
        Ok(())
    }

    /// These skills and all that they name, less those that the journal has.
    fn unstored(&self, tree: &Tree, entries: &[Arc<SkillEntry>]) -> Vec<Arc<Skill>> {
        let (mut stored, mut waiting, mut skills) = (lock(&self.stored_skills), entries.to_vec(), Vec::new());
        while let Some(entry) = waiting.pop() {
            if !entry.journaled && stored.insert(entry.skill.name.clone()) {
                waiting.extend(
                    entry.skill.requires.iter().chain(&entry.skill.delegates).filter_map(|name| tree.skill(name)),
                );
                skills.push(tree.for_journal(&entry));
            }
        }
        skills
    }

    /// The stored outcome at an address. `Err` is the ending of a replay that has run out of them.
    fn recall(&self, frame: &Frame, address: &str) -> Result<Option<Entry>, Ending> {
        let found = lock(&self.outcomes).remove(address);
        let lost = || Ending::failed("the journal ends here: the run was interrupted, or is still at work");
        if found.is_none() && frame.tree.replaying { Err(lost()) } else { Ok(found) }
    }

    /// Stores an entry and hands it back. After a failure the tree halts, since what it did next would be lost.
    async fn store(&self, frame: &Frame, from: u64, entry: Entry) -> Result<Entry, Ending> {
        let (record, log) = (Record { entry, span: Span { from, to: Span::now() } }, lock(&self.log).clone());
        let stored = match log {
            Some(log) => log.append(&record).await.map_err(Ending::failed),
            None => frame.tree.halt.get().cloned().map_or(Ok(()), Err),
        };
        if let Err(ending) = stored {
            lock(&self.log).take();
            frame.tree.halt.get_or_init(|| ending.clone());
            return Err(ending);
        }
        Ok(record.entry)
    }

    async fn settle(&self, frame: &Frame, from: u64, call: &Call, result: CallResult) -> CallResult {
        match self.store(frame, from, Entry::Settled { at: call.address.clone(), result }).await {
            Ok(Entry::Settled { result, .. }) => result,
            other => other.err().unwrap_or_else(mismatch).into(),
        }
    }
}

fn mismatch() -> Ending {
    Ending::failed("the journal does not match this run: resume it with the tools that it started with")
}

impl Effects for Arc<Recorder> {
    fn think<'a>(&'a self, frame: &'a Frame, question: Question<'a>) -> BoxFuture<'a, Result<Reply, Ending>> {
        Box::pin(async move {
            let (at, from) = (format!("{}#{}", frame.path, question.ask), Span::now());
            let entry = match self.recall(frame, &at)? {
                Some(entry) => {
                    if let (Entry::Replied { reply, .. }, false) = (&entry, question.aside) {
                        frame.emit_as(true, || EventKind::ModelAsked { ask: question.ask });
                        let text = Some(&reply.message.content).filter(|text| !text.is_empty());
                        text.into_iter()
                            .for_each(|text| frame.emit_as(true, || EventKind::Text { text: text.clone() }));
                    }
                    entry
                }
                None => match self.inner.think(frame, question).await {
                    Ok(reply) => self.store(frame, from, Entry::Replied { at, reply }).await?,
                    Err(ending) => self.store(frame, from, Entry::Stopped { at, ending }).await?,
                },
            };
            match entry {
                Entry::Replied { reply, .. } => Ok(reply),
                Entry::Stopped { ending, .. } => Err(ending),
                _ => Err(mismatch()),
            }
        })
    }

    fn authorize<'a>(
        &'a self,
        frame: &'a Arc<Frame>,
        call: &'a Arc<Call>,
    ) -> BoxFuture<'a, Result<Permitted, CallResult>> {
        Box::pin(async move {
            let from = Span::now();
            let outcome = match self.recall(frame, &call.address)? {
                Some(Entry::Settled { result, .. }) => return Err(result),
                Some(_) => return Err(mismatch().into()),
                None if self.started.contains(&call.address) => Err(CallResult::error(IN_DOUBT)),
                None => self.inner.authorize(frame, call).await,
            };
            match outcome {
                Ok(permitted) => Ok(permitted),
                Err(result) => Err(self.settle(frame, from, call, result).await),
            }
        })
    }

    fn perform<'a>(&'a self, frame: &'a Frame, permitted: Permitted) -> BoxFuture<'a, CallResult> {
        Box::pin(async move {
            let (call, from) = (permitted.context.call.clone(), Span::now());
            if !permitted.context.tool.is_idempotent()
                && let Err(ending) = self.store(frame, from, Entry::Started { at: call.address.clone() }).await
            {
                return ending.into();
            }
            let result = self.inner.perform(frame, permitted).await;
            self.settle(frame, from, &call, result).await
        })
    }

    fn admit<'a>(&'a self, frame: &'a Frame, entrance: Entrance<'a>) -> BoxFuture<'a, Result<Admission, CallResult>> {
        Box::pin(async move {
            let (Entrance { call, tool, purpose }, from) = (entrance, Span::now());
            match self.recall(frame, &call.address)? {
                Some(Entry::Admitted { .. }) => {
                    let mut admission = entrance.resolve(frame)?;
                    // A skill that has been denied since keeps what it finished, and does nothing more.
                    if let (Admission::Spawn(_, setting), Purpose::Spawn(skill, _)) = (&mut admission, purpose)
                        && !frame.may_call(tool, skill)
                    {
                        setting.revoked = Some(skill.into());
                    }
                    return Ok(admission);
                }
                Some(Entry::Settled { result, .. }) => return Err(result),
                Some(_) => return Err(mismatch().into()),
                None => {}
            }
            let admission = match self.inner.admit(frame, entrance).await {
                Ok(admission) => admission,
                Err(result) => return Err(self.settle(frame, from, call, result).await),
            };
            match &admission {
                Admission::Use => {}
                Admission::Load(parts) => self.keep_skills(frame, parts).await,
                Admission::Spawn(plan, _) => self.keep_skills(frame, &plan.parts).await,
            }
            let spawn = matches!(purpose, Purpose::Spawn(..));
            self.store(frame, from, Entry::Admitted { at: call.address.clone(), spawn }).await?;
            Ok(admission)
        })
    }

    fn recalls(&self, call: &Call) -> bool {
        matches!(lock(&self.outcomes).get(&call.address), Some(Entry::Settled { .. }))
    }

    fn keep_skills<'a>(&'a self, frame: &'a Frame, entries: &'a [Arc<SkillEntry>]) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            let skills = self.unstored(&frame.tree, entries);
            if !skills.is_empty() {
                // A failure halts the tree, which reports it.
                let _ = self.store(frame, Span::now(), Entry::Skills { skills }).await;
            }
        })
    }

    fn end<'a>(&'a self, root: &'a Frame, result: &'a mut RunResult) -> BoxFuture<'a, ()> {
        Box::pin(async move {
            result.duration_ms = self.recorded_ms + if root.tree.replaying { 0 } else { result.duration_ms };
            let ended = Entry::Ended { ending: result.ending.clone(), usage: result.usage };
            if let Err(failure) = self.store(root, Span::now(), ended).await {
                result.ending = failure;
            }
            lock(&self.log).take();
        })
    }
}
