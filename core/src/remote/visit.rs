//! One run's frames on one performer. They are kept between jobs, so that hooks run and servers start once.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::stand_in::Outline;
use super::wire::{After, Aim, Done, Effect, Errand, Link, Page, pack, unpack};
use super::{RemoteError, Store};
use crate::effects::{Admission, Call, CallResult, Effects, Entrance, Live, Purpose, Question};
use crate::journal::IN_DOUBT;
use crate::model::Cached;
use crate::run::Frame;
use crate::skill::Entry;
use crate::{Ending, Message, Skill, lock};

pub(super) struct Visit {
    root: Arc<Frame>,
    frames: Mutex<HashMap<String, Arc<Frame>>>,
    answered: AtomicBool,
}

impl Visit {
    pub fn new(root: Arc<Frame>) -> Self {
        Self { root, frames: Mutex::default(), answered: AtomicBool::new(false) }
    }

    /// A tree that has asked for approval stays halted, so a later job needs a new one.
    pub fn is_over(&self) -> bool {
        self.answered.load(Ordering::Relaxed) || self.root.tree.halt.get().is_some()
    }

    pub async fn perform(&self, errand: Errand, again: bool, store: &dyn Store) -> Result<Done, RemoteError> {
        let (Errand { lineage, folders, made, answers, approved, effect, .. }, tree) = (errand, &self.root.tree);
        for skill in made.iter().filter(|skill| tree.skill(&skill.name).is_none_or(|entry| entry.skill != **skill)) {
            tree.add(Arc::new(Entry::new((**skill).clone())));
        }
        lock(&tree.answers).extend(answers);
        if !approved.is_empty() {
            tree.approvals.lock().await.extend(approved);
        }
        let mut started = again || matches!(effect, Effect::Call { started_before: true, .. });
        let done = match (self.frame(&lineage, folders).await, effect) {
            (Err(_), Effect::Call { .. }) if started => settled(CallResult::error(IN_DOUBT)),
            (Err(ending), _) => Done::Stopped(ending),
            (Ok(frame), Effect::Think { ask, steps_taken, size, aside, page }) => {
                let (page, system, messages) = conversation(page, store).await?;
                let question = Question { ask, steps_taken, system: &system, messages: &messages, size, aside };
                self.think(&frame, question, page).await
            }
            (Ok(frame), Effect::Call { call, .. }) => {
                let result = run(&frame, Arc::new(call), &mut started).await;
                Done::Settled { result, made: self.made_besides(&made) }
            }
            (Ok(frame), Effect::Admit { call, aim }) => admit(&frame, &call, &aim).await,
        };
        let cut_short = match &done {
            Done::Settled { result, .. } => result.stopped.is_some(),
            other => matches!(other, Done::Stopped(_)),
        };
        Ok(match tree.halt.get() {
            Some(Ending::Waiting { approval }) if cut_short => Done::Asks {
                request: approval.clone(),
                started,
                keys: tree.awaited_keys.get().cloned().unwrap_or_default(),
            },
            _ => done,
        })
    }

    async fn think(&self, frame: &Frame, question: Question<'_>, page: String) -> Done {
        let reply = match Live.think(frame, question).await {
            Ok(reply) => reply,
            Err(ending) => return Done::Stopped(ending),
        };
        if reply.message.calls.is_empty() && !question.aside {
            // The frame has answered. If it must repair the answer, it is rebuilt.
            lock(&self.frames).remove(&*frame.path);
            self.answered.fetch_or(frame.depth == 0, Ordering::Relaxed);
        }
        let equipment = frame.equipped().await.ok().filter(|_| question.ask == 1);
        Done::Replied { reply, page, tools: equipment.map(|own| own.tools.iter().map(Outline::of).collect()) }
    }

    fn made_besides(&self, known: &[Arc<Skill>]) -> Vec<Arc<Skill>> {
        let all = self.root.tree.own_skills();
        all.iter().map(|entry| entry.skill.clone()).filter(|skill| !known.contains(skill)).collect()
    }

    async fn frame(&self, lineage: &[Link], mut folders: Vec<PathBuf>) -> Result<Arc<Frame>, Ending> {
        let mut frame = self.root.clone();
        for link in lineage {
            // A caller's hook may conceal a secret that the child's tools come across.
            if frame.plan.parts.iter().any(|part| part.skill.on_activate.is_some()) {
                frame.equipped().await.map_err(Ending::failed)?;
            }
            let mut frames = lock(&self.frames);
            frame = frames.get(&link.path).cloned().map_or_else(|| child(&frame, link), Ok)?;
            frames.insert(link.path.clone(), frame.clone());
        }
        let mut open = lock(&frame.guard.folders);
        let of_a_skill =
            |folder: &PathBuf| frame.tree.skills().iter().any(|entry| entry.skill.folder.as_ref() == Some(folder));
        folders.retain(|folder| !open.contains(folder) && of_a_skill(folder));
        open.extend(folders);
        drop(open);
        Ok(frame)
    }
}

/// Another performer may have admitted the child, but what this one's policy denies does not work here.
fn child(caller: &Frame, Link { path, tool, skill, output_schema, worktree }: &Link) -> Result<Arc<Frame>, Ending> {
    let denied = || Ending::failed(format!("a worker's policy denies Skill({skill})"));
    let tool = caller.tool(tool).filter(|tool| caller.may_call(tool, skill)).ok_or_else(denied)?;
    let call = Call::new(path.clone(), tool.name().into(), Value::Null);
    let entrance = Entrance { call: &call, tool: &tool, purpose: Purpose::Spawn(skill, output_schema.as_ref()) };
    let Admission::Spawn(plan, mut setting) = entrance.resolve(caller).map_err(Ending::failed)? else {
        return Err(denied());
    };
    if let Some(folder) = worktree {
        setting = setting.moved_to(folder).map_err(Ending::failed)?;
    }
    Ok(Frame::activate(caller.tree.clone(), path.as_str().into(), plan, setting, Some(caller)))
}

/// Stores a page, and gives its key and the request that it completes.
async fn conversation(
    mut page: Page,
    store: &dyn Store,
) -> Result<(String, Cached<String>, Vec<Cached<Message>>), RemoteError> {
    let (key, mut backwards) = (store.put(pack(&page).get().into()).await?, Vec::new());
    loop {
        backwards.extend(page.messages.into_iter().rev().map(Cached::new));
        match page.after {
            After::Page(earlier) => page = unpack(&store.get(&earlier).await?)?,
            After::SystemPrompt(system) => {
                return Ok((key, Cached::new(system), backwards.into_iter().rev().collect()));
            }
        }
    }
}

/// The doubt comes before the check, which would judge the files as the first attempt left them.
async fn run(frame: &Arc<Frame>, call: Arc<Call>, started: &mut bool) -> CallResult {
    if *started && !(frame.equipped().await.is_ok() && frame.tool(&call.name).is_some_and(|tool| tool.is_idempotent()))
    {
        return CallResult::error(IN_DOUBT);
    }
    match Live.authorize(frame, &call).await {
        Ok(permitted) => {
            *started = true;
            Live.perform(frame, permitted).await
        }
        Err(result) => result,
    }
}

async fn admit(frame: &Frame, call: &Call, aim: &Aim) -> Done {
    let Some(tool) = &frame.tool(&call.name) else {
        return settled(CallResult::error(format!("There is no tool named '{}'.", call.name)));
    };
    let purpose = match aim {
        Aim::Use => Purpose::Use,
        Aim::Load(skill) => Purpose::Load(skill),
        Aim::Spawn(skill, schema) => Purpose::Spawn(skill, schema.as_ref()),
    };
    Live.admit(frame, Entrance { call, tool, purpose }).await.map_or_else(settled, |_| Done::Admitted)
}

fn settled(result: CallResult) -> Done {
    Done::Settled { result, made: Vec::new() }
}
