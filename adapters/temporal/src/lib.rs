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
mod folder;
mod worker;
mod workflow;

use std::path::PathBuf;
use std::time::Duration;

use rolecast_core::{ErrorKind, Faults};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::IntoRequest;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, TlsOptions, Url};
use temporalio_common::data_converters::{DataConverter, DefaultFailureConverter, PayloadConverter};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

use folder::Folder;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where clients and workers meet. All of them need the same values.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The server, as `HOST:PORT`, or as `https://HOST:PORT` for TLS.
    pub address: String,
    /// The folder that holds conversations and whatever else is too large for a workflow's history.
    pub folder: PathBuf,
    /// Default: `default`.
    pub namespace: String,
    /// Default: `rolecast`.
    pub task_queue: String,
}

impl Options {
    /// Options with the default namespace and task queue.
    pub fn new(address: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        let (namespace, task_queue) = ("default".into(), "rolecast".into());
        Self { address: address.into(), folder: folder.into(), namespace, task_queue }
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

/// A connection to a Temporal server. Clones are cheap.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    options: Options,
    folder: Folder,
}

impl Temporal {
    /// Connects, and checks the namespace and the shared folder.
    pub async fn connect(options: Options) -> Result<Self, Error> {
        let Options { address, namespace, .. } = &options;
        let url = Url::parse(&if address.contains("://") { address.clone() } else { format!("http://{address}") });
        let url = url.ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Faults::from(format!("'{address}' is not the address of a Temporal server: write HOST:PORT"))
        })?;
        let unreachable = |cause: &dyn std::fmt::Display| {
            let remedy = "Check the address, or start one with `temporal server start-dev`.";
            Error::Unavailable(format!("no Temporal server answers at {address} ({cause}). {remedy}"))
        };
        let tls = (url.scheme() == "https").then(TlsOptions::default);
        let connecting = Connection::connect(ConnectionOptions::new(url).maybe_tls_options(tls).build());
        let connection = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let connection = connection.map_err(|error| unreachable(&error))?.map_err(|error| unreachable(&error))?;

        let folder = Folder::open(&options.folder).map_err(|error| Error::Unavailable(error.0))?;
        let converter =
            DataConverter::new(PayloadConverter::default(), DefaultFailureConverter::default(), folder.clone());
        let client = Client::new(connection, ClientOptions::new(namespace).data_converter(converter).build());
        let mut client = client.map_err(|error| unreachable(&error))?;
        let request = DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        client.describe_namespace(request.into_request()).await.map_err(|status| {
            let cause = status.message();
            Error::Unavailable(format!(
                "cannot use the namespace '{namespace}' at {address}: {cause} Create it, or name another."
            ))
        })?;
        Ok(Self { client, options, folder })
    }
}
