//! Durable runs. A journal stores each effect's outcome once; resume runs the loop again and takes them from there.

mod record;
mod recorder;
mod recording;

use futures::future::BoxFuture;

use crate::error::{ErrorKind, Faults};
pub use record::{FORMAT_VERSION, Record, RunStart, Span};
pub(crate) use recorder::{IN_DOUBT, Recorder};
pub(crate) use recording::Recording;

/// A store of runs, each an ordered list of records.
pub trait Journal: Send + Sync + 'static {
    /// Starts a run and holds it. The id must be new.
    fn create<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Box<dyn RunLog>, JournalError>>;

    /// Holds a stored run, unless another process or task does.
    fn reopen<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Box<dyn RunLog>, JournalError>>;

    /// A run's records, in the order in which they were appended.
    fn read<'a>(&'a self, run_id: &'a str) -> BoxFuture<'a, Result<Vec<Record>, JournalError>>;
}

/// The right to append to one run. Dropping it lets another take the run.
pub trait RunLog: Send + Sync {
    /// Stores a record, or none of it. Where [`Record::must_reach_disk`] says so, it must outlast a power cut.
    fn append<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<(), JournalError>>;
}

/// A failure of the store, with its remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct JournalError {
    kind: ErrorKind,
    message: String,
}

impl JournalError {
    /// An error of this kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl From<JournalError> for Faults {
    fn from(error: JournalError) -> Self {
        Self::new(error.kind, error.message)
    }
}
