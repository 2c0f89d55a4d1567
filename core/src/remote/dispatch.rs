//! The innermost layer of a driver's effects: each becomes a job.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;

use super::History;
use super::outline::ToolOutline;
use super::queue::JobQueue;
use super::wire::{Done, EffectJob, Performed, Work};
use crate::effect::{Attempt, CallResult, ChildSpec, Effect, Effects, Equipment, Frame, Live, ModelCall, Outcome};
use crate::helpers::lock;
use crate::model::Cached;
use crate::plan::CatalogEntry;
use crate::report::{Address, Ending};

#[derive(Default)]
pub(super) struct Dispatch {
    pub queue: JobQueue,
    pub history: History,
    /// The key of the stored order.
    pub order: Mutex<String>,
    /// The last answered request of each frame.
    pages: Mutex<HashMap<Address, StoredRequest>>,
}

struct StoredRequest {
    key: String,
    /// A hand-off changes it.
    system: Cached<String>,
    messages: usize,
    compactions: u32,
}

impl Effects for Dispatch {
    fn perform<'a>(&'a self, attempt: Attempt<'a>) -> BoxFuture<'a, Outcome> {
        if let Effect::Mail(_) = attempt.effect {
            return Live.perform(attempt);
        }
        Box::pin(async move { self.send(&attempt).await.unwrap_or_else(Outcome::from) })
    }
}

impl Dispatch {
    async fn send(&self, attempt: &Attempt<'_>) -> Result<Outcome, Ending> {
        let run = &attempt.frame.run;
        let is_tool_call = matches!(attempt.effect, Effect::CallTool(_));
        let _slot = if is_tool_call { run.take_slot().await? } else { None };
        attempt.frame.check_may_work()?;
        self.history.begin_job(attempt.address);
        match self.queue.send(Work::Perform(Box::new(self.job(attempt)))).await {
            Done::Performed(performed) => self.take_in(attempt, *performed).await,
            Done::Lost(_) if is_tool_call => Ok(CallResult::in_doubt().into()),
            Done::Stopped(ending) => Err(run.halt(ending)),
            other => Err(other.into_ending()),
        }
    }

    fn job(&self, &Attempt { frame, address, effect, is_repeat, allowance, .. }: &Attempt<'_>) -> EffectJob {
        let (effect, page) = match effect {
            Effect::CallModel(call) if !call.is_summary => self.only_what_is_new(frame, call),
            _ => (effect.clone(), None),
        };
        EffectJob {
            order: lock(&self.order).clone(),
            lineage: lineage(frame),
            folders: lock(&frame.plan.guard.folders).clone(),
            made: frame.plan.planner.made_skills(),
            approvals: lock(&frame.run.approvals).needed_at(address),
            notes: if matches!(effect, Effect::CallTool(_)) { lock(&frame.notes).clone() } else { Vec::new() },
            address: address.clone(),
            wants_tools: matches!(effect, Effect::CallModel(_)) && !frame.equipment.initialized(),
            effect,
            is_repeat,
            allowance,
            page,
        }
    }

    fn only_what_is_new(&self, frame: &Frame, call: &ModelCall) -> (Effect, Option<String>) {
        let pages = lock(&self.pages);
        let Some(page) =
            pages.get(&frame.address).filter(|page| page.compactions == call.compactions && page.system == call.system)
        else {
            return (Effect::CallModel(call.clone()), None);
        };
        let messages = Arc::new(call.messages.iter().skip(page.messages).cloned().collect());
        let rest = ModelCall { system: Cached::new(String::new()), messages, ..call.clone() };
        (Effect::CallModel(rest), Some(page.key.clone()))
    }

    /// Makes the changes to the run that performing the effect here would have made.
    async fn take_in(&self, attempt: &Attempt<'_>, performed: Performed) -> Result<Outcome, Ending> {
        let Performed { outcome, started, made, approvals, page, tools, events } = performed;
        let frame = attempt.frame;
        for event in events {
            frame.run.emit(|| event);
        }
        lock(&frame.run.approvals).merge(approvals);
        for skill in made {
            frame.plan.planner.add(CatalogEntry::of(skill, false));
        }
        if let Some(tools) = tools {
            let tools = tools.iter().map(ToolOutline::to_tool).collect();
            let _ = frame.equipment.set(Ok(Equipment { tools, ..Equipment::default() }));
        }
        if let (Effect::CallModel(call), Outcome::Replied { .. }, Some(key)) = (attempt.effect, &outcome, page) {
            let stored = StoredRequest {
                key,
                system: call.system.clone(),
                messages: call.messages.len(),
                compactions: call.compactions,
            };
            lock(&self.pages).insert(frame.address.clone(), stored);
        }
        if started {
            attempt.report_start(false).await?;
        }
        Ok(outcome)
    }
}

fn lineage(frame: &Frame) -> Vec<(Address, ChildSpec)> {
    let mut lineage: Vec<_> = frame.lineage().map(|origin| (origin.call.clone(), origin.spec.clone())).collect();
    lineage.reverse();
    lineage
}
