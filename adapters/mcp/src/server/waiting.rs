//! The calls that wait between two requests. From protocol 2026-07-28 a server asks by ending the request, and the
//! client sends it again with the answer.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rmcp::ErrorData;
use rolecast_core::{lock, random_id};
use tokio_util::task::AbortOnDropHandle;

use super::asking::Form;
use super::call::Call;

const PATIENCE: Duration = Duration::from_secs(3600);

struct Entry {
    call: Call,
    form: Form,
    _expiry: AbortOnDropHandle<()>,
}

/// A call's state stays here, and the client gets only a name for it that works once.
#[derive(Clone, Default)]
pub(super) struct Waiting(Arc<Mutex<HashMap<String, Entry>>>);

impl Waiting {
    pub fn put(&self, call: Call, form: Form) -> String {
        let state = random_id() + &random_id();
        let (all, key) = (Arc::downgrade(&self.0), state.clone());
        let expiry = tokio::spawn(async move {
            tokio::time::sleep(PATIENCE).await;
            drop(all.upgrade().map(|all| lock(&all).remove(&key)));
        });
        lock(&self.0).insert(state.clone(), Entry { call, form, _expiry: AbortOnDropHandle::new(expiry) });
        state
    }

    pub fn take(&self, state: &str, skill: &str) -> Result<(Call, Form), ErrorData> {
        let mut all = lock(&self.0);
        let is_its_own = all.get(state).is_some_and(|entry| entry.call.skill.name == skill);
        let entry = if is_its_own { all.remove(state) } else { None };
        let unknown = "That requestState is unknown, used or over an hour old. Call the tool again without it.";
        entry.map(|entry| (entry.call, entry.form)).ok_or_else(|| ErrorData::invalid_params(unknown, None))
    }
}
