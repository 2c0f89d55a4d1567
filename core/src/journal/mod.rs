//! Durable runs. A journal stores each effect's outcome once; resume runs the loop again and takes them from there.

mod listing;
mod record;
mod recorder;
mod recording;
mod spec;
mod turn;

use std::future::ready;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::BoxStream;

pub use listing::{RunQuery, RunSummary, only_match};
pub(crate) use record::Body;
pub use record::{FORMAT_VERSION, Record, RunStart, Span};
pub(crate) use recorder::Recorder;
pub(crate) use recording::Recording;
pub(crate) use spec::{HistorySource, Opening, RunChanges, RunSpec};
pub(crate) use turn::{StoredTurn, read_transcript};

use crate::error::{ErrorKind, Faults};

/// What the methods of a [`Journal`] return.
pub type JournalFuture<'a, T> = BoxFuture<'a, Result<T, JournalError>>;

/// Answers one request from another process with any number of replies. A store carries both as they are.
pub type Responder = Arc<dyn Fn(&str) -> BoxStream<'static, String> + Send + Sync>;

/// What a [`Responder`] has replied, in order.
pub type Replies = BoxStream<'static, Result<String, JournalError>>;

/// A store of runs, each an ordered list of records.
///
/// A store keeps each [`Record`] in its JSON form, and need not look inside. The first three methods are enough for
/// resume, replay and sessions. [`Journal::list`] adds conversations that are opened by id.
///
/// A run is *held* by whoever has its [`RunLog`]. The store must let only one hold it at a time, and must free it when
/// that one dies.
///
/// This store keeps runs in memory. A run's log holds that run's lock, so dropping the log frees the run.
///
/// ```
/// use std::collections::HashMap;
/// use std::sync::{Arc, Mutex};
///
/// use rolecast_core::journal::{Journal, JournalError, JournalFuture, Record, RunLog};
/// use rolecast_core::{ErrorKind, Runtime, ScriptedModel, model::Reply};
///
/// #[derive(Clone, Default)]
/// struct StoredRun {
///     records: Arc<Mutex<Vec<Record>>>,
///     holder: Arc<tokio::sync::Mutex<()>>,
/// }
///
/// #[derive(Default)]
/// struct Memory(Mutex<HashMap<String, StoredRun>>);
///
/// impl Memory {
///     fn get(&self, id: &str) -> Result<StoredRun, JournalError> {
///         self.0.lock().unwrap().get(id).cloned().ok_or_else(|| JournalError::no_such_run(id))
///     }
/// }
///
/// impl Journal for Memory {
///     fn create<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
///         let mut runs = self.0.lock().unwrap();
///         if runs.contains_key(id) {
///             return Box::pin(async { Err(JournalError::existing_run(id)) });
///         }
///         runs.insert(id.into(), StoredRun::default());
///         self.reopen(id)
///     }
///
///     fn reopen<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
///         Box::pin(async {
///             let run = self.get(id)?;
///             let busy = |_| JournalError::new(ErrorKind::Busy, "the run is at work");
///             let hold = run.holder.try_lock_owned().map_err(busy)?;
///             Ok(Box::new(Log { records: run.records, _hold: hold }) as _)
///         })
///     }
///
///     fn read<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Vec<Record>> {
///         Box::pin(async { Ok(self.get(id)?.records.lock().unwrap().clone()) })
///     }
/// }
///
/// struct Log {
///     records: Arc<Mutex<Vec<Record>>>,
///     _hold: tokio::sync::OwnedMutexGuard<()>,
/// }
///
/// impl RunLog for Log {
///     fn append<'a>(&'a self, record: &'a Record) -> JournalFuture<'a, ()> {
///         self.records.lock().unwrap().push(record.clone());
///         Box::pin(async { Ok(()) })
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let runtime = Runtime::builder(ScriptedModel::new([Reply::say("Done.")])).journal(Memory::default()).build()?;
/// runtime.run("Tidy the logs.").id("job-17").await?;
/// assert_eq!(runtime.replay("job-17").await?.content, "Done.");
/// # Ok(()) }
/// ```
pub trait Journal: Send + Sync + 'static {
    /// Starts a run and holds it. The id must be new.
    ///
    /// The first record may make the run a turn of a conversation: see [`RunStart::conversation`].
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>>;

    /// Holds a stored run. It fails as [`ErrorKind::Busy`] if the run, or another turn of its conversation, is held.
    ///
    /// It fails as [`ErrorKind::Conflict`] if the run is not done and its conversation has a later turn, since that
    /// turn was told that this one did not finish.
    fn reopen<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>>;

    /// A run's records, in the order in which they were appended.
    fn read<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Vec<Record>>;

    /// The last of a run's records. Opening a conversation reads this for each turn, so it is worth making quick.
    fn read_last<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Option<Record>> {
        Box::pin(async move { Ok(self.read(run_id).await?.pop()) })
    }

    /// The runs that match, newest first.
    fn list(&self, _query: RunQuery) -> JournalFuture<'_, Vec<RunSummary>> {
        unsupported("list runs")
    }

    /// The id of the run that has this id, or of the only one whose id starts with it.
    fn find<'a>(&'a self, id: &'a str) -> JournalFuture<'a, String> {
        Box::pin(async move { self.read_last(id).await.map(|_| id.to_owned()) })
    }

    /// The real paths of its files, if it has any. They hold every caller's runs, so no tool may touch them.
    fn files(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Removes the runs that have rested for `age`, and says how many. It keeps those that are held, and the earlier
    /// turns of every run that it keeps.
    fn prune(&self, _age: Duration) -> JournalFuture<'_, usize> {
        unsupported("remove runs")
    }

    /// Removes every run of the caller with this id, and says how many. If one is held, it fails as
    /// [`ErrorKind::Busy`] and removes none.
    fn forget<'a>(&'a self, _caller: &'a str) -> JournalFuture<'a, usize> {
        unsupported("remove runs")
    }

    /// Whether the store has [`Journal::ask_holder`] and [`RunLog::respond_with`], with which any replica can
    /// [steer, cancel and follow](crate::RunLink) a run.
    fn carries_requests(&self) -> bool {
        false
    }

    /// Gives a request to the responder of a held run. The replies end early if nobody holds it, or if its holder dies.
    fn ask_holder<'a>(&'a self, _run_id: &'a str, _request: String) -> JournalFuture<'a, Replies> {
        unsupported("reach a run at work: use PostgreSQL, or ask the process that started the run")
    }
}

impl Journal for Arc<dyn Journal> {
    fn create<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        (**self).create(run_id)
    }

    fn reopen<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        (**self).reopen(run_id)
    }

    fn read<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Vec<Record>> {
        (**self).read(run_id)
    }

    fn read_last<'a>(&'a self, run_id: &'a str) -> JournalFuture<'a, Option<Record>> {
        (**self).read_last(run_id)
    }

    fn list(&self, query: RunQuery) -> JournalFuture<'_, Vec<RunSummary>> {
        (**self).list(query)
    }

    fn find<'a>(&'a self, id: &'a str) -> JournalFuture<'a, String> {
        (**self).find(id)
    }

    fn files(&self) -> Vec<PathBuf> {
        (**self).files()
    }

    fn prune(&self, age: Duration) -> JournalFuture<'_, usize> {
        (**self).prune(age)
    }

    fn forget<'a>(&'a self, caller: &'a str) -> JournalFuture<'a, usize> {
        (**self).forget(caller)
    }

    fn carries_requests(&self) -> bool {
        (**self).carries_requests()
    }

    fn ask_holder<'a>(&'a self, run_id: &'a str, request: String) -> JournalFuture<'a, Replies> {
        (**self).ask_holder(run_id, request)
    }
}

fn unsupported<'a, T: Send + 'a>(action: &str) -> JournalFuture<'a, T> {
    Box::pin(ready(Err(JournalError::new(ErrorKind::Invalid, format!("this kind of journal cannot {action}")))))
}

/// The right to append to one run. Dropping it lets another take the run.
pub trait RunLog: Send + Sync {
    /// Stores a record, or none of it. Where [`Record::must_reach_disk`] says so, it must outlast a power cut.
    ///
    /// Nothing is appended after a record that has [`Record::end`], so the store may free the run with that one.
    fn append<'a>(&'a self, record: &'a Record) -> JournalFuture<'a, ()>;

    /// Takes what answers [`Journal::ask_holder`] while the run is held. It is called before the first append.
    fn respond_with(&mut self, _responder: Responder) {}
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

    /// For an id that no run has.
    pub fn no_such_run(id: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no run {id}: `rolecast runs` lists them"))
    }

    /// For a new run whose id is taken.
    pub fn existing_run(id: &str) -> Self {
        Self::new(ErrorKind::Conflict, format!("there is a run {id} already: resume that, or choose another id"))
    }

    /// For a run that another holds.
    pub fn busy_run(id: &str) -> Self {
        Self::new(ErrorKind::Busy, format!("run {id} is at work in another process or task: wait for it, or stop it"))
    }

    /// For the resume of a turn that is not done, and whose conversation has a `later` one.
    pub fn overtaken_turn(id: &str, later: &str) -> Self {
        let message = format!("the conversation of run {id} has gone on with run {later}: ask again in a new turn");
        Self::new(ErrorKind::Conflict, message)
    }

    /// For a turn of a conversation that another turn is working on.
    pub fn busy_conversation(id: &str) -> Self {
        Self::new(ErrorKind::Busy, format!("the conversation '{id}' has another turn at work: try again after it"))
    }

    /// For a turn of a conversation that another caller began.
    pub fn foreign_conversation(id: &str) -> Self {
        Self::new(ErrorKind::Forbidden, format!("the conversation '{id}' belongs to another caller: choose another id"))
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
