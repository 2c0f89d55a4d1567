//! A journal in PostgreSQL, which the replicas of a service share.
//!
//! ```no_run
//! # use rolecast_core::{Runtime, ScriptedModel};
//! # let model = ScriptedModel::new([]);
//! let journal = rolecast_postgres::PostgresJournal::new("postgres://app@localhost/support")?;
//! let runtime = Runtime::builder(model).journal(journal).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod log;
#[cfg(feature = "remote")]
mod payloads;
mod problem;
mod queries;
mod store;
mod tables;

use std::sync::Arc;
use std::time::Duration;

use rolecast_core::journal::{Journal, JournalError, JournalFuture, Record, Replies, RunLog, RunQuery, RunSummary};

use log::Log;
use store::Store;

/// A pool of connections to one database. Clones share it.
#[derive(Clone)]
pub struct PostgresJournal(Arc<Store>);

impl PostgresJournal {
    /// Takes a `postgres://` URL. The first use connects, and makes or migrates the tables.
    pub fn new(url: &str) -> Result<Self, JournalError> {
        Store::new(url).map(|store| Self(Arc::new(store)))
    }
}

impl Journal for PostgresJournal {
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.0.explained(async { Ok(Box::new(Log::new(self.0.clone(), run_id).await?) as _) })
    }

    fn reopen<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.0.explained(async { Ok(Box::new(Log::take_over(self.0.clone(), run_id).await?) as _) })
    }

    fn read<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Vec<Record>> {
        self.0.explained(queries::records(&self.0, run_id))
    }

    fn read_last<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Option<Record>> {
        self.0.explained(queries::last_record(&self.0, run_id))
    }

    fn list(&self, query: RunQuery) -> JournalFuture<'_, Vec<RunSummary>> {
        self.0.explained(queries::list(&self.0, query))
    }

    fn find<'a>(&'a self, id: &'a str) -> JournalFuture<'a, String> {
        self.0.explained(queries::find(&self.0, id))
    }

    fn prune(&self, age: Duration) -> JournalFuture<'_, usize> {
        self.0.explained(queries::prune(&self.0, age))
    }

    fn forget<'a>(&'a self, caller: &'a str) -> JournalFuture<'a, usize> {
        self.0.explained(queries::forget(&self.0, caller))
    }

    fn carries_requests(&self) -> bool {
        true
    }

    fn ask_holder<'a>(&'a self, run_id: &'a str, request: String) -> JournalFuture<'a, Replies> {
        self.0.explained(calls::ask_holder(&self.0, run_id, request))
    }
}
