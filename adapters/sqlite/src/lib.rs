//! A journal in one SQLite file, private to the user and shared safely by many processes.
//!
//! ```no_run
//! # use rolecast_core::{Runtime, ScriptedModel};
//! # let model = ScriptedModel::new([]);
//! let runtime = Runtime::builder(model).journal(rolecast_sqlite::SqliteJournal::open("runs.db")?).build()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod holder;
mod listing;
mod log;
mod store;

use std::path::Path;
use std::sync::Arc;

use rolecast_core::journal::{Journal, JournalError, Record, RunLog};
use rolecast_core::model::BoxFuture;

pub use listing::RunSummary;
use log::Log;
use store::Store;

/// A handle on a journal file. Clones share it.
#[derive(Clone)]
pub struct SqliteJournal(Arc<Store>);

impl SqliteJournal {
    /// Opens the file, and makes it and its folder if they are missing.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        Store::open(path.as_ref()).map(|store| Self(Arc::new(store)))
    }
}

impl Journal for SqliteJournal {
    fn create<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Box<dyn RunLog>, JournalError>> {
        Box::pin(async { Ok(Box::new(Log::new(self.0.clone(), run_id)) as _) })
    }

    fn reopen<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Box<dyn RunLog>, JournalError>> {
        Box::pin(async { Ok(Box::new(Log::take_over(self.0.clone(), run_id)?) as _) })
    }

    fn read<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Vec<Record>, JournalError>> {
        Box::pin(async { self.0.records(run_id) })
    }
}
