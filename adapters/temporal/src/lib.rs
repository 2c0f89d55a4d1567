//! Rolecast's runs as Temporal workflows. The workflow turns the one loop, and each effect is an activity that any
//! worker can take, under that worker's own policy and keys.
//!
//! ```no_run
//! # use rolecast_core::{CancellationToken, Runtime};
//! # use rolecast_temporal::{Options, Temporal};
//! # async fn example(runtime: Runtime) -> Result<(), Box<dyn std::error::Error>> {
//! let temporal = Temporal::connect(Options::new("127.0.0.1:7233", "/mnt/rolecast")).await?;
//! // On a client:
//! let result = temporal.finish(runtime.run("Review the parser").skill("code-review")).await?;
//! // On each worker:
//! temporal.work(runtime, CancellationToken::new()).await?;
//! # Ok(()) }
//! ```

mod client;
mod codec;
mod connect;
mod folder;
mod journal;
mod worker;
mod workflow;

use std::path::PathBuf;
use std::sync::Arc;

use rolecast_core::remote::Store;
use rolecast_core::{ErrorKind, Faults};
use temporalio_client::Client;

/// Where clients and workers meet. All of them need the same values.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The server, as `HOST:PORT`, or as `https://HOST:PORT` for TLS. A key or a certificate implies TLS.
    pub address: String,
    /// The folder that holds conversations and whatever else is too large for a workflow's history.
    pub folder: PathBuf,
    /// Default: `default`.
    pub namespace: String,
    /// Default: `rolecast`.
    pub task_queue: String,
    /// Takes the place of the folder. A `PostgresJournal` is one.
    pub store: Option<Arc<dyn Store>>,
    /// Sent as a bearer token.
    pub api_key: Option<String>,
    /// The PEM files of a client certificate and of its private key.
    pub client_certificate: Option<(PathBuf, PathBuf)>,
    /// The PEM file of the authority that signed the server's certificate, if the system does not trust it.
    pub server_ca: Option<PathBuf>,
}

impl Options {
    /// Options with the default namespace and task queue.
    pub fn new(address: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        Self {
            address: address.into(),
            folder: folder.into(),
            namespace: "default".into(),
            task_queue: "rolecast".into(),
            store: None,
            api_key: None,
            client_certificate: None,
            server_ca: None,
        }
    }
}

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The run or the options are wrong, and nothing ran.
    #[error(transparent)]
    Invalid(#[from] Faults),
    /// The server, the workers or the shared folder failed. The message gives the remedy.
    #[error("{0}")]
    Unavailable(String),
}

impl Error {
    /// What sort of error this is.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Invalid(faults) => faults.kind(),
            Self::Unavailable(_) => ErrorKind::Unavailable,
        }
    }
}

impl From<Error> for Faults {
    fn from(error: Error) -> Self {
        match error {
            Error::Invalid(faults) => faults,
            Error::Unavailable(message) => Self::new(ErrorKind::Unavailable, message),
        }
    }
}

/// A connection to a Temporal server. Clones are cheap.
///
/// It is also a [`Journal`](rolecast_core::journal::Journal) that can only be read, to list, replay and view its runs.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    options: Options,
    store: Arc<dyn Store>,
}
