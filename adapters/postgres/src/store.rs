//! The connections, and this process's claim to be alive.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::tokio_postgres::config::Host;
use deadpool_postgres::tokio_postgres::{Client, Config};
use deadpool_postgres::{Manager, Object, Pool, Runtime};
use futures::channel::mpsc;
use rolecast_core::journal::{JournalError, JournalFuture};
use rolecast_core::{ErrorKind, root_cause};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::sync::{Mutex, OnceCell};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::calls::{self, Calls};
use crate::problem::Problem;
use crate::tables;

const POOL_SIZE: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const POOL_TIMEOUT: Duration = Duration::from_secs(30);
/// An outage that outlasts these has also ended the connection of the holder, which frees all of its runs.
const ATTEMPTS: u32 = 60;
/// The server then notices within 25 seconds that a holder's machine is gone, and never ends an idle holder itself.
const HOLDER_SETTINGS: &str = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5;
    SET tcp_keepalives_count = 3; SET idle_session_timeout = 0";

pub(crate) struct Store {
    place: String,
    config: Config,
    tls: MakeRustlsConnect,
    pool: Pool,
    migrated: OnceCell<()>,
    holder: Mutex<Option<Holder>>,
    pub calls: Calls,
}

/// A connection that holds an advisory lock. The server frees the lock when the process dies, and so frees its runs.
struct Holder {
    lock: i64,
    connection: Client,
}

impl Store {
    pub fn new(url: &str) -> Result<Self, JournalError> {
        // The URL may hold a password, so no message quotes it.
        let invalid = |error: &(dyn std::error::Error + 'static)| {
            let message =
                format!("the journal's URL: {}. Write it as postgres://USER@HOST/DATABASE", root_cause(error));
            JournalError::new(ErrorKind::Invalid, message)
        };
        // The driver has no names for these modes. Certificates are always verified, so `require` does as much.
        let url = url.replace("sslmode=verify-full", "sslmode=require").replace("sslmode=verify-ca", "sslmode=require");
        let mut config: Config = url.parse().map_err(|error| invalid(&error))?;
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        let tls =
            tls().map_err(|error| JournalError::new(ErrorKind::Unavailable, format!("the journal's TLS: {error}")))?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(POOL_SIZE)
            .wait_timeout(Some(POOL_TIMEOUT))
            .runtime(Runtime::Tokio1)
            .build()
            .map_err(|error| invalid(&error))?;
        let host = match config.get_hosts().first() {
            Some(Host::Tcp(name)) => name,
            _ => "",
        };
        let place = format!("postgres://{host}/{}", config.get_dbname().unwrap_or_default());
        Ok(Self {
            place,
            config,
            tls,
            pool,
            migrated: OnceCell::new(),
            holder: Mutex::default(),
            calls: Calls::default(),
        })
    }

    pub fn explained<'a, T>(
        &'a self,
        work: impl Future<Output = Result<T, Problem>> + Send + 'a,
    ) -> JournalFuture<'a, T> {
        Box::pin(async { work.await.map_err(|problem| problem.explain(&self.place)) })
    }

    pub async fn connection(&self) -> Result<Object, Problem> {
        let mut connection = self.pool.get().await?;
        self.migrated.get_or_try_init(|| tables::migrate(&mut connection)).await?;
        Ok(connection)
    }

    /// The lock under which this process holds runs. After a lost connection it is a new one, since others may have
    /// taken over the runs of the old.
    pub async fn holder(self: &Arc<Self>) -> Result<i64, Problem> {
        let mut holder = self.holder.lock().await;
        if let Some(holder) = holder.as_ref().filter(|holder| !holder.connection.is_closed()) {
            return Ok(holder.lock);
        }
        let (connection, mut traffic) = self.config.connect(self.tls.clone()).await?;
        let (notify, notifications) = mpsc::unbounded();
        tokio::spawn(async move {
            while let Some(Ok(_)) = poll_fn(|context| traffic.poll_message(context)).await {
                let _ = notify.unbounded_send(());
            }
        });
        let lock = fastrand::i64(..);
        tokio::spawn(calls::read_mail(Arc::downgrade(self), lock, notifications));
        connection.batch_execute(&format!("{HOLDER_SETTINGS}; LISTEN {}", calls::channel(lock))).await?;
        connection.execute("SELECT pg_advisory_lock($1)", &[&lock]).await?;
        *holder = Some(Holder { lock, connection });
        Ok(lock)
    }

    /// Lets go of a run.
    pub async fn free(&self, key: i64, holder: i64) -> Result<u64, Problem> {
        let update = "UPDATE rolecast_runs SET holder = NULL WHERE key = $1 AND holder = $2";
        Ok(self.connection().await?.execute(update, &[&key, &holder]).await?)
    }
}

/// For a write that others wait for, and whose failure nobody could be told of.
pub(crate) async fn keep_trying<T, F: Future<Output = Result<T, Problem>>>(write: impl Fn() -> F) {
    for _ in 0..ATTEMPTS {
        if write().await.is_ok() {
            return;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn tls() -> Result<MakeRustlsConnect, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder = rustls::ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    Ok(MakeRustlsConnect::new(builder.with_platform_verifier()?.with_no_client_auth()))
}
