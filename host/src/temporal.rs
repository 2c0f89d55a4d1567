//! The Temporal server that the settings name, for clients and for workers.

use std::sync::Arc;

use rolecast_core::journal::Journal;
use rolecast_core::{CancellationToken, ErrorKind, Faults, Limits, Run, RunResult, is_loopback};
use rolecast_temporal::{Options, Temporal};
use tokio::sync::OnceCell;

use crate::error::{Result, blocking};
use crate::journal::is_url;
use crate::runtime::TEMPORAL_KEY;
use crate::{Host, Setup};

/// A host's connection, made when it is first needed.
pub(crate) type Connection = Arc<OnceCell<Temporal>>;

impl Setup {
    /// How a client or a worker reaches the Temporal server.
    pub fn temporal_options(&self) -> Result<Options> {
        let settings = &self.settings;
        let address = settings.temporal.clone().ok_or("name the server, as in --temporal 127.0.0.1:7233")?;
        let folder = settings.temporal_folder.clone().unwrap_or_else(|| self.home.join("temporal"));
        let mut options = Options::new(address, folder);
        if let Some(namespace) = &settings.temporal_namespace {
            options.namespace = namespace.clone();
        }
        if let Some(queue) = &settings.temporal_queue {
            options.task_queue = queue.clone();
        }
        options.server_ca = settings.temporal_ca.clone();
        options.client_certificate = match (&settings.temporal_cert, &settings.temporal_key) {
            (Some(certificate), Some(key)) => Some((certificate.clone(), key.clone())),
            (None, None) => None,
            _ => return Err("--temporal-cert and --temporal-key go together: give both".into()),
        };
        // A key that is in the environment for another server must not keep a user from their dev server.
        let is_dev_server = options.address.rsplit_once(':').is_some_and(|(host, _)| is_loopback(Some(host)));
        options.api_key = std::env::var(TEMPORAL_KEY).ok().filter(|key| !key.is_empty() && !is_dev_server);
        if let Some(url) = settings.journal.as_deref().filter(|location| is_url(location)) {
            if settings.temporal_folder.is_some() {
                return Err("with a PostgreSQL journal, payloads go there: leave out --temporal-folder".into());
            }
            options.store = Some(payload_store(url)?);
        }
        Ok(options)
    }

    /// The runs of that server, as a journal that can only be read.
    pub async fn temporal_runs(&self) -> Result<Arc<dyn Journal>> {
        Ok(Arc::new(Temporal::connect(self.temporal_options()?).await?))
    }
}

#[cfg(feature = "postgres")]
fn payload_store(url: &str) -> Result<Arc<dyn rolecast_core::remote::Store>> {
    Ok(Arc::new(rolecast_postgres::PostgresJournal::new(url)?))
}

#[cfg(not(feature = "postgres"))]
fn payload_store(_: &str) -> Result<Arc<dyn rolecast_core::remote::Store>> {
    Err(crate::journal::NO_POSTGRES.into())
}

impl Host {
    /// Does the jobs of Temporal's runs with this host's models, tools and rules, until `stop` is cancelled.
    pub async fn work(&self, stop: CancellationToken) -> Result<()> {
        let options = self.setup.temporal_options()?;
        let runtime = self.runtime.clone();
        // The thread would otherwise outlive a future that is dropped.
        let stop = stop.child_token();
        let _stops_on_drop = stop.clone().drop_guard();
        // All workflows share one thread, so their jobs need a runtime with more.
        blocking(move || {
            let threads = tokio::runtime::Runtime::new();
            let threads = threads.map_err(|error| Faults::new(ErrorKind::Other, error.to_string()))?;
            Ok(threads.block_on(async { Temporal::connect(options).await?.work(runtime, stop).await })?)
        })
        .await
    }

    async fn temporal(&self) -> Result<&Temporal> {
        self.temporal.get_or_try_init(async || Ok(Temporal::connect(self.setup.temporal_options()?).await?)).await
    }

    pub(crate) async fn finish_on_workers(&self, run: Run) -> Result<RunResult> {
        Ok(self.temporal().await?.finish(run).await?)
    }

    pub(crate) async fn send_to_workers(&self, run_id: &str, message: String) -> Result<()> {
        Ok(self.temporal().await?.send(run_id, message).await?)
    }

    pub(crate) async fn runs_on_workers(&self) -> Result<&dyn Journal> {
        Ok(self.temporal().await?)
    }

    /// A resume that changes one limit needs these, so that it keeps the others.
    pub(crate) async fn limits_on_workers(&self, run_id: &str) -> Result<Limits> {
        Ok(self.temporal().await?.limits(run_id).await?)
    }
}
