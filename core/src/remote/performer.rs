use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::order::Terms;
use super::stand_in::Profile;
use super::visit::Visit;
use super::wire::{Done, Work, pack, unpack};
use super::{Job, Outcome, RemoteError, Store};
use crate::effects::Live;
use crate::{Caller, Faults, Runtime, lock};

const MOST_VISITS: usize = 256;

/// Does the jobs of any run, with the models, tools, hooks and policy of its own runtime.
pub struct Performer {
    runtime: Runtime,
    store: Arc<dyn Store>,
    /// By the key of the order, with the time of the last job, the oldest first.
    visits: Mutex<IndexMap<String, (Arc<Visit>, Instant)>>,
}

impl Performer {
    /// All performers of a run need the same `store`.
    pub fn new(runtime: Runtime, store: Arc<dyn Store>) -> Self {
        Self { runtime, store, visits: Mutex::default() }
    }

    /// Does a job. Dropping the future stops it.
    ///
    /// `again` says that an earlier attempt may have begun. A tool that is not idempotent is then reported in doubt.
    pub async fn perform(&self, job: &Job, again: bool) -> Result<Outcome, RemoteError> {
        let done = match unpack(job.0.get())? {
            Work::Open(order) => match self.admit(unpack(order.0.get())?) {
                Ok(visit) => {
                    let order = self.store.put(order.0.get().into()).await?;
                    self.keep(&order, Arc::new(visit));
                    Done::Opened { order, profile: Box::new(Profile::of(&self.runtime)) }
                }
                Err(faults) => Done::Invalid(faults.to_string()),
            },
            Work::Effect(errand) => {
                let (order, visit) = (errand.order.clone(), self.visit(&errand.order).await?);
                let done = visit.perform(*errand, again, &*self.store).await;
                if visit.is_over() {
                    lock(&self.visits).retain(|key, (kept, _)| *key != order || !Arc::ptr_eq(kept, &visit));
                }
                done?
            }
        };
        Ok(Outcome(pack(&done)))
    }

    /// Lets go of the runs that have sent no job for this long, and so stops the servers of their skills.
    pub fn forget(&self, idle: Duration) {
        lock(&self.visits).retain(|_, (visit, last)| last.elapsed() < idle || Arc::strong_count(visit) > 1);
    }

    async fn visit(&self, order: &str) -> Result<Arc<Visit>, RemoteError> {
        let kept = lock(&self.visits).get(order).map(|(visit, _)| visit.clone()).filter(|visit| !visit.is_over());
        let visit = match kept {
            Some(visit) => visit,
            None => {
                let admitted = self.admit(unpack(&self.store.get(order).await?)?);
                Arc::new(admitted.map_err(|faults| RemoteError(format!("a worker cannot take this run: {faults}")))?)
            }
        };
        Ok(self.keep(order, visit))
    }

    /// Of two jobs that each began a visit, both get the first one.
    fn keep(&self, order: &str, visit: Arc<Visit>) -> Arc<Visit> {
        let mut visits = lock(&self.visits);
        let visit = visits.shift_remove(order).map(|(kept, _)| kept).filter(|kept| !kept.is_over()).unwrap_or(visit);
        if visits.len() >= MOST_VISITS {
            visits.shift_remove_index(0);
        }
        visits.insert(order.into(), (visit.clone(), Instant::now()));
        visit
    }

    fn admit(&self, mut terms: Terms) -> Result<Visit, Faults> {
        // A skill may read its folder, so an order could otherwise open any folder of this machine.
        let own = self.runtime.skills(&terms.brief.caller.clone().map_or_else(Caller::default, Caller::new));
        let known: HashSet<_> = own.iter().map(|skill| &skill.folder).collect();
        for skill in terms.skills.iter_mut().filter(|skill| !known.contains(&skill.folder)) {
            Arc::make_mut(skill).folder = None;
        }
        Ok(Visit::new(terms.root(&self.runtime, Box::new(Live))?.0))
    }
}
