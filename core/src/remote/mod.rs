//! Runs whose effects happen elsewhere. This is all that a workflow engine needs of the runtime.
//!
//! A client turns a [`Run`](crate::Run) into an [`Order`]. A [`Driver`] turns the one loop over it and gives out a
//! [`Job`] for each effect. Any [`Performer`] does a job under its own runtime, and its [`Outcome`] goes back to the
//! driver. The driver reads no clock, file or setting, so the same outcomes in the same order give the same jobs.

mod desk;
mod dispatch;
mod driver;
mod order;
mod performer;
mod stand_in;
mod visit;
mod wire;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use driver::{Driver, Progress, Ruling};
pub use order::{Request, Submission};
pub use performer::Performer;

use crate::{Faults, Message, RunResult};

/// A run's brief with the skills that it may use. It holds no credential.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Order(Box<RawValue>);

/// One effect, with what a performer needs to rebuild its frame.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Job(Box<RawValue>);

/// What came of a [`Job`].
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Outcome(Box<RawValue>);

/// How a run ended or why it waits, for its client.
#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Report(Box<RawValue>);

impl Report {
    fn new(result: Result<RunResult, Faults>) -> Self {
        let whole = result.map(|mut result| (std::mem::take(&mut result.messages), result));
        Self(wire::pack(&whole.map_err(|faults| faults.to_string())))
    }

    /// The run's result, or what kept it from starting.
    pub fn result(&self) -> Result<RunResult, Faults> {
        let whole: Result<(Vec<Message>, RunResult), String> = wire::unpack(self.0.get())?;
        Ok(whole.map(|(messages, result)| RunResult { messages, ..result })?)
    }
}

/// Storage that all performers share. With it a job carries only what is new in a conversation.
pub trait Store: Send + Sync + 'static {
    /// Keeps the text for good, and gives a short key that depends on the text alone.
    fn put(&self, text: String) -> BoxFuture<'_, Result<String, RemoteError>>;

    /// The text under a key.
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<String, RemoteError>>;
}

/// A fault of the machinery and not of the run, with its remedy. Another performer may not have it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct RemoteError(pub String);

impl From<RemoteError> for Faults {
    fn from(error: RemoteError) -> Self {
        error.0.into()
    }
}
