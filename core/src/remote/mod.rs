//! Runs whose effects happen elsewhere. This is all that a workflow engine needs of the runtime.
//!
//! A client turns a [`Run`](crate::Run) into an [`Order`]. A [`Driver`] runs the ordinary loop over it, and gives out a
//! [`Job`] for each effect. Any [`Worker`] does a job under its own runtime, and its [`JobResult`] goes back to the
//! driver. The driver reads no file or setting, and time decides nothing in it. So the same results in the same order
//! give the same jobs.

mod audience;
mod dispatch;
mod driver;
mod history;
mod order;
mod outline;
mod queue;
mod report;
mod wire;
mod worker;
mod worker_run;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use audience::Audience;
pub use driver::{Driver, Progress, Wait};
pub use history::{EventBatch, History, Records};
pub use order::{Request, Resumption, Submission};
pub use report::Report;
pub use worker::Worker;

use crate::error::{ErrorKind, Faults};

/// What a run is to do, with the skills that it may use. It holds no credential.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Order(Box<RawValue>);

/// One effect, with what a worker needs to rebuild its frame.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Job(Box<RawValue>);

/// What came of a [`Job`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct JobResult(Box<RawValue>);

/// Storage that all workers share. With it a job carries only what is new in a conversation.
pub trait Store: Send + Sync + 'static {
    /// Keeps the text for good, and gives a short key that depends on the text alone.
    fn put(&self, text: String) -> BoxFuture<'_, Result<String, RemoteError>>;

    /// The text under a key.
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<String, RemoteError>>;
}

/// A fault of the machinery and not of the run, with its remedy. Another worker may not have it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RemoteError(pub String);

impl From<RemoteError> for Faults {
    fn from(error: RemoteError) -> Self {
        Self::new(ErrorKind::Unavailable, error.0)
    }
}
