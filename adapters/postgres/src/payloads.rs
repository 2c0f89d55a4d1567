//! The same database as the store that a workflow engine's clients and workers share.

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use rolecast_core::ErrorKind;
use rolecast_core::journal::JournalError;
use rolecast_core::remote::{RemoteError, Store};

use crate::PostgresJournal;
use crate::log::row;
use crate::problem::Problem;

/// A row that exists is touched, so that its age says when a run last stored it.
const PUT: &str = "
    INSERT INTO rolecast_payloads VALUES (encode(sha256($1), 'hex'), now(), $1)
    ON CONFLICT (key) DO UPDATE SET touched = now() RETURNING key";
const GET: &str = "SELECT convert_from(data, 'UTF8') FROM rolecast_payloads WHERE key = $1";

impl Store for PostgresJournal {
    fn put(&self, text: String) -> BoxFuture<'_, Result<String, RemoteError>> {
        self.payload_text(async move { row(&self.0.connection().await?, PUT, &[&text.as_bytes()]).await })
    }

    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<String, RemoteError>> {
        self.payload_text(async move { row(&self.0.connection().await?, GET, &[&key]).await })
    }
}

impl PostgresJournal {
    fn payload_text<'a>(
        &'a self,
        query: impl Future<Output = Result<Option<deadpool_postgres::tokio_postgres::Row>, Problem>> + Send + 'a,
    ) -> BoxFuture<'a, Result<String, RemoteError>> {
        let text = async {
            let message = "the database lacks a run's payload: give all clients and workers the same journal";
            Ok(query.await?.ok_or_else(|| JournalError::new(ErrorKind::NotFound, message))?.try_get(0)?)
        };
        self.0.explained(text).map_err(|error| RemoteError(error.to_string())).boxed()
    }
}
