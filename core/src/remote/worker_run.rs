//! One run's frames on one worker. They are kept between jobs, so that hooks run and servers start once.

use std::collections::HashMap;
use std::future::ready;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::outline::ToolOutline;
use super::wire::{EffectJob, Performed, pack, unpack};
use super::{RemoteError, Store};
use crate::effect::{Attempt, CallResult, ChildSpec, Effect, Effects, Frame, Live, ModelCall, Outcome};
use crate::error::ErrorKind;
use crate::helpers::lock;
use crate::model::{Cached, Messages};
use crate::plan::CatalogEntry;
use crate::report::{Address, Ending, Event, EventKind, Observer};

pub(super) struct WorkerRun {
    root: Arc<Frame>,
    /// By the call that started each.
    frames: Mutex<HashMap<Address, Arc<Frame>>>,
    /// Those that no job's result has taken to the driver yet.
    events: Arc<Mutex<Vec<Event>>>,
    is_over: AtomicBool,
}

impl WorkerRun {
    pub fn new(root: Arc<Frame>) -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let kept = events.clone();
        root.run.observe([Arc::new(move |event: &Event| keep(&mut lock(&kept), event)) as Observer]);
        Self { root, frames: Mutex::default(), events, is_over: AtomicBool::new(false) }
    }

    /// Whether the root has answered, or must start again. A later job then needs a new run.
    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::Relaxed)
    }

    pub async fn perform(&self, mut job: EffectJob, store: &dyn Store) -> Result<Performed, RemoteError> {
        let planner = &self.root.plan.planner;
        for skill in &job.made {
            if planner.skill(&skill.name).is_none_or(|held| held.skill != *skill) {
                planner.add(CatalogEntry::of(skill.clone(), false));
            }
        }
        lock(&self.root.run.approvals).merge(std::mem::take(&mut job.approvals));
        let page = match &mut job.effect {
            Effect::CallModel(call) if !call.is_summary => Some(complete_request(call, job.page.take(), store).await?),
            _ => None,
        };

        let is_tool_call = matches!(job.effect, Effect::CallTool(_));
        let started = AtomicBool::new(is_tool_call && job.is_repeat);
        let mut tools = None;
        let outcome = match self.frame(&job.lineage, &job.folders).await {
            Ok(frame) => {
                let outcome = self.perform_in(&frame, &job, &started).await;
                let equipment = frame.equipment.get().and_then(|equipment| equipment.as_ref().ok());
                tools =
                    equipment.filter(|_| job.wants_tools).map(|own| own.tools.iter().map(ToolOutline::of).collect());
                outcome
            }
            Err(_) if is_tool_call && job.is_repeat => CallResult::in_doubt().into(),
            Err(ending) => ending.into(),
        };
        // A frame keeps what came of its start, and starting a server may be the call that waits.
        let has_waited = |frame: &Frame| matches!(frame.equipment.get(), Some(Err(ending)) if ending.is_waiting());
        if outcome.stop().is_some_and(Ending::is_waiting) {
            lock(&self.frames).retain(|_, frame| !has_waited(frame));
            self.is_over.fetch_or(has_waited(&self.root), Ordering::Relaxed);
        }
        let mut made = planner.made_skills();
        made.retain(|skill| !job.made.contains(skill));
        let approvals = lock(&self.root.run.approvals).needed_at(&job.address);
        Ok(Performed {
            outcome,
            started: started.into_inner(),
            made,
            approvals,
            page,
            tools,
            events: self.take_events(&job),
        })
    }

    /// The events of a model call go with that call's own result, so that they keep their order.
    fn take_events(&self, job: &EffectJob) -> Vec<Event> {
        let is_for_job = |event: &mut Event| match event.kind {
            EventKind::ModelAsked { .. }
            | EventKind::Text { .. }
            | EventKind::Reasoning { .. }
            | EventKind::TextWithdrawn { .. } => job.address.frame_of_request() == Some(&event.frame),
            _ => true,
        };
        let mut events: Vec<_> = lock(&self.events).extract_if(.., is_for_job).collect();
        for event in &mut events {
            if let EventKind::Text { text } | EventKind::Reasoning { text } = &mut event.kind {
                *text = self.root.run.redacted(std::mem::take(text));
            }
        }
        events
    }

    async fn perform_in(&self, frame: &Arc<Frame>, job: &EffectJob, started: &AtomicBool) -> Outcome {
        let on_start = |is_idempotent: bool| -> BoxFuture<'_, _> {
            started.fetch_or(!is_idempotent, Ordering::Relaxed);
            Box::pin(ready(Ok(())))
        };
        if matches!(job.effect, Effect::CallTool(_)) {
            lock(&frame.notes).clone_from(&job.notes);
        }
        let attempt = Attempt { allowance: job.allowance, ..Attempt::new(frame, &job.address, &job.effect) };
        let outcome = Live.perform(Attempt { is_repeat: job.is_repeat, on_start: Some(&on_start), ..attempt }).await;
        if let (Effect::CallModel(call), Outcome::Replied { reply, .. }) = (&job.effect, &outcome)
            && reply.message.calls.is_empty()
            && !call.is_summary
            && !call.awaits_reports
        {
            // The frame has answered. If it must repair the answer, it is rebuilt.
            lock(&self.frames).retain(|_, kept| kept.address != frame.address);
            self.is_over.fetch_or(frame.address.is_root(), Ordering::Relaxed);
        }
        outcome
    }

    async fn frame(&self, lineage: &[(Address, ChildSpec)], folders: &[PathBuf]) -> Result<Arc<Frame>, Ending> {
        let mut frame = self.root.clone();
        for (address, spec) in lineage {
            // A parent's hook may conceal a secret that the child's tools come across.
            if frame.plan.skills.parts.iter().any(|part| part.skill.on_activate.is_some()) {
                frame.equipped().await?;
            }
            frame = self.child(&frame, address, spec)?;
        }
        // Another worker may have admitted the child, but what this one's policy denies does not work here.
        frame.check_may_work()?;
        open_skill_folders(&frame, folders);
        Ok(frame)
    }

    fn child(&self, parent: &Arc<Frame>, address: &Address, spec: &ChildSpec) -> Result<Arc<Frame>, Ending> {
        let mut frames = lock(&self.frames);
        if let Some(frame) = frames.get(address) {
            return Ok(frame.clone());
        }
        let built = parent.child(address.clone(), spec.clone());
        let frame = built.map_err(|error| Ending::failed(ErrorKind::Invalid, error))?;
        frames.insert(address.clone(), frame.clone());
        Ok(frame)
    }
}

/// Events reach the client when their job has ended. By then progress is stale, and pieces of text can be one.
fn keep(events: &mut Vec<Event>, event: &Event) {
    let latest_of_frame = events.iter_mut().rfind(|earlier| earlier.frame == event.frame);
    match (latest_of_frame.map(|earlier| &mut earlier.kind), &event.kind) {
        (_, EventKind::CallProgress { .. }) => {}
        (Some(EventKind::Text { text }), EventKind::Text { text: more })
        | (Some(EventKind::Reasoning { text }), EventKind::Reasoning { text: more }) => text.push_str(more),
        _ => events.push(event.clone()),
    }
}

/// Opens those of the folders that belong to a skill which this worker knows.
fn open_skill_folders(frame: &Frame, folders: &[PathBuf]) {
    let is_known =
        |folder| frame.plan.planner.skills().iter().any(|entry| entry.skill.folders().any(|own| own == folder));
    let mut open = lock(&frame.plan.guard.folders);
    for folder in folders {
        if !open.contains(folder) && is_known(folder) {
            open.push(folder.clone());
        }
    }
}

/// What a request adds to the one before it. Only the first page has the system prompt.
#[derive(Serialize, Deserialize)]
struct Page {
    earlier: Option<String>,
    system: Cached<String>,
    messages: Messages,
}

/// Stores what is new in a request, and fills in what came before. It gives the key of the new page.
async fn complete_request(
    call: &mut ModelCall,
    earlier: Option<String>,
    store: &dyn Store,
) -> Result<String, RemoteError> {
    let mut page = Page { earlier, system: call.system.clone(), messages: call.messages.clone() };
    let key = store.put(pack(&page).get().into()).await?;
    let mut backwards = Vec::new();
    loop {
        backwards.extend(page.messages.iter().rev().cloned());
        let Some(earlier) = &page.earlier else { break };
        page = unpack(&store.get(earlier).await?)?;
    }
    backwards.reverse();
    call.system = page.system;
    call.messages = backwards.into();
    Ok(key)
}
