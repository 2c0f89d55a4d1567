use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Approvals, Mail, Secrets, Services};
use crate::helpers::lock;
use crate::model::{Model, Usage};
use crate::permission::Caller;
use crate::report::{Ending, Event, Observer};
use crate::tool::ToolState;

/// What the effects of one run share.
pub(crate) struct RunState {
    pub id: Arc<str>,
    pub caller: Caller,
    pub services: Arc<Services>,
    /// Whether a call that asks ends as waiting, in place of going to the approver.
    pub waits: bool,
    pub has_journal: bool,
    /// It takes the place of all of the runtime's models.
    pub own_model: Option<Arc<dyn Model>>,
    pub approvals: Mutex<Approvals>,
    pub mail: Mail,
    /// The tokens that no reply holds: those of failed attempts, also from before a resume.
    pub retry_usage: Mutex<Usage>,
    /// Set for a turn of a conversation.
    pub conversation: OnceLock<String>,
    pub(super) asking: tokio::sync::Mutex<()>,
    secrets: Mutex<Secrets>,
    pub tool_state: ToolState,
    /// The tool state that this run shares with the other turns of its session.
    pub session_state: Option<Arc<ToolState>>,
    observers: Mutex<Vec<Observer>>,
    halted_by: OnceLock<Ending>,
    slots: Semaphore,
}

impl RunState {
    pub fn new(id: Arc<str>, caller: Caller, services: Arc<Services>, max_parallel: u32) -> Self {
        let mut secrets = services.secrets.clone();
        for credential in caller.credentials.values() {
            secrets.add(credential);
        }
        Self {
            id,
            caller,
            services,
            waits: false,
            has_journal: false,
            own_model: None,
            approvals: Mutex::default(),
            mail: Mail::default(),
            retry_usage: Mutex::default(),
            conversation: OnceLock::new(),
            asking: tokio::sync::Mutex::default(),
            secrets: Mutex::new(secrets),
            tool_state: ToolState::default(),
            session_state: None,
            observers: Mutex::default(),
            halted_by: OnceLock::new(),
            slots: Semaphore::new(max_parallel.max(1) as usize),
        }
    }

    /// From now on, effects under way finish and no new one starts. The first ending counts, and is returned.
    pub fn halt(&self, ending: Ending) -> Ending {
        self.halted_by.get_or_init(|| ending).clone()
    }

    pub fn check_not_halted(&self) -> Result<(), Ending> {
        self.halted_by.get().cloned().map_or(Ok(()), Err)
    }

    /// Waits until fewer than `max_parallel` model and tool calls are under way.
    ///
    /// A frame that waits for its children or for a person holds no slot, so nesting cannot deadlock.
    pub async fn take_slot(&self) -> Result<Option<SemaphorePermit<'_>>, Ending> {
        let slot = self.slots.acquire().await.ok();
        self.check_not_halted()?;
        Ok(slot)
    }

    /// The runtime's model for a tier. A run with its own must send nothing to another provider.
    pub fn tier(&self, name: &str) -> Option<&Arc<dyn Model>> {
        self.services.tiers.get(name).filter(|_| self.own_model.is_none())
    }

    pub fn conceal(&self, secret: &str) {
        lock(&self.secrets).add(secret);
    }

    pub fn redacted(&self, text: String) -> String {
        lock(&self.secrets).redacted(text)
    }

    pub fn observe(&self, observers: impl IntoIterator<Item = Observer>) {
        lock(&self.observers).extend(observers);
    }

    /// Makes the event only if somebody is watching. The lock gives all observers one order.
    pub fn emit(&self, event: impl FnOnce() -> Event) {
        let observers = lock(&self.observers);
        if observers.is_empty() {
            return;
        }
        let event = event();
        for observer in observers.iter() {
            // An observer cannot change a run, not even by panicking.
            let _ = catch_unwind(AssertUnwindSafe(|| observer(&event)));
        }
    }
}
