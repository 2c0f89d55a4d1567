use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;
use tokio::sync::Semaphore;

use super::builder::Shared;
use super::event::Observer;
use super::options::Origin;
use super::{Answer, CallRecord, Caller, Delegate, Ending, Event, Limits, Run};
use crate::effects::Effects;
use crate::skill::{Catalog, Entry};
use crate::{Usage, lock};

/// What the frames of one run share.
pub(crate) struct Tree {
    pub id: Arc<str>,
    pub shared: Arc<Shared>,
    pub caller: Caller,
    pub limits: Limits,
    pub delegates: Vec<Delegate>,
    pub effects: Box<dyn Effects>,
    /// A replay runs no tool or hook, so their names need not resolve.
    pub replaying: bool,
    /// The aliases that a resumed or replayed run began with.
    pub stored_aliases: HashMap<String, String>,
    pub waits: bool,
    /// Once set, effects under way finish and no new one starts.
    pub halt: OnceLock<Ending>,
    /// The one queue of approvals. It holds what was approved for the whole run.
    pub approvals: tokio::sync::Mutex<HashSet<String>>,
    /// What would join `approvals` if the call that the run waits for were approved for the whole run.
    pub awaited_keys: OnceLock<Vec<String>>,
    /// Answers that came with a resume.
    pub answers: Mutex<Vec<Answer>>,
    pub tool_states: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
    catalog: Arc<Catalog>,
    own_skills: Mutex<IndexMap<String, Arc<Entry>>>,
    seats: Mutex<HashMap<String, Arc<Semaphore>>>,
    secrets: Mutex<Vec<String>>,
    observers: Mutex<Vec<Observer>>,
    tally: Mutex<(Usage, Vec<(String, CallRecord)>)>,
}

impl Tree {
    pub fn new(run: &Run, effects: Box<dyn Effects>) -> Self {
        let shared = run.runtime.0.clone();
        let observers = shared.observers.iter().chain(&run.observers).filter(|_| !run.unobserved).cloned().collect();
        let catalog = lock(&shared.catalog).clone();
        Self {
            id: run.id.clone().unwrap_or_else(|| format!("{:016x}", fastrand::u64(..))).into(),
            caller: run.caller.clone(),
            limits: run.brief.limits.unwrap_or(shared.limits),
            delegates: run.brief.delegates.clone(),
            effects,
            replaying: run.origin == Origin::Replay,
            stored_aliases: run.brief.aliases.clone(),
            waits: run.brief.waits == Some(true),
            halt: OnceLock::new(),
            approvals: Default::default(),
            awaited_keys: OnceLock::new(),
            answers: Mutex::default(),
            tool_states: Mutex::default(),
            catalog,
            own_skills: Mutex::default(),
            seats: Mutex::default(),
            secrets: Mutex::new(
                shared.secrets.iter().chain(run.caller.credentials.values()).flat_map(|secret| forms(secret)).collect(),
            ),
            observers: Mutex::new(observers),
            tally: Mutex::default(),
            shared,
        }
    }

    /// Registers a skill for this run, ahead of the runtime's.
    pub fn add(&self, entry: Arc<Entry>) {
        if entry.skill.owner.is_none() || entry.skill.owner == self.caller.id {
            lock(&self.own_skills).insert(entry.skill.name.clone(), entry);
        }
    }

    pub fn skill(&self, name: &str) -> Option<Arc<Entry>> {
        lock(&self.own_skills).get(name).or_else(|| self.catalog.get(name, self.caller.id())).cloned()
    }

    pub fn skills(&self) -> Vec<Arc<Entry>> {
        let own = lock(&self.own_skills);
        let registered = self.catalog.visible(self.caller.id()).filter(|entry| !own.contains_key(&entry.skill.name));
        own.values().chain(registered).cloned().collect()
    }

    /// The skills that were given to this run, whether or not it uses them.
    pub fn own_skills(&self) -> Vec<Arc<Entry>> {
        lock(&self.own_skills).values().cloned().collect()
    }

    /// The seats of a skill of which only `max` frames may work at once.
    pub fn seats(&self, skill: &str, max: u32) -> Arc<Semaphore> {
        lock(&self.seats).entry(skill.into()).or_insert_with(|| Arc::new(Semaphore::new(max as usize))).clone()
    }

    pub fn conceal(&self, secret: &str) {
        lock(&self.secrets).extend(forms(secret));
    }

    pub fn redacted(&self, mut text: String) -> String {
        let mut secrets = lock(&self.secrets);
        // The longest goes first, so that none is left in part by another inside it.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for secret in secrets.iter().filter(|secret| !secret.is_empty()) {
            if text.contains(secret) {
                text = text.replace(secret, "[redacted]");
            }
        }
        text
    }

    pub fn observe(&self, observer: Observer) {
        lock(&self.observers).push(observer);
    }

    /// Makes the event only if somebody is watching. The lock gives all observers one order.
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        let observers = lock(&self.observers);
        if !observers.is_empty() {
            let event = event();
            observers.iter().for_each(|observer| drop(catch_unwind(AssertUnwindSafe(|| observer(&event)))));
        }
    }

    pub fn count_usage(&self, usage: Usage) {
        lock(&self.tally).0 += usage;
    }

    pub fn count_call(&self, address: String, call: CallRecord) {
        lock(&self.tally).1.push((address, call));
    }

    /// The tally of a run that goes on.
    pub fn tally_so_far(&self) -> (Usage, Vec<CallRecord>) {
        in_order(lock(&self.tally).clone())
    }

    /// The tally of a run that has ended.
    pub fn tally(&self) -> (Usage, Vec<CallRecord>) {
        in_order(std::mem::take(&mut *lock(&self.tally)))
    }
}

/// Orders the calls by address, which does not depend on timing.
fn in_order((usage, mut calls): (Usage, Vec<(String, CallRecord)>)) -> (Usage, Vec<CallRecord>) {
    let numbers = |address: &str| address.split(['/', '.']).map(|n| n.parse().ok()).collect::<Vec<Option<u32>>>();
    calls.sort_by_cached_key(|(address, _)| numbers(address));
    (usage, calls.into_iter().map(|(_, call)| call).collect())
}

/// A secret as it is, and as it stands inside a JSON string if that differs, as for any key of several lines.
fn forms(secret: &str) -> impl Iterator<Item = String> {
    let quoted = serde_json::Value::from(secret).to_string();
    let escaped = Some(&quoted[1..quoted.len() - 1]).filter(|escaped| *escaped != secret).map(str::to_owned);
    escaped.into_iter().chain([secret.to_owned()])
}
