//! Holds one run, and appends its records.

use std::sync::Arc;

use deadpool_postgres::tokio_postgres::Row;
use deadpool_postgres::tokio_postgres::types::ToSql;
use deadpool_postgres::{GenericClient, Transaction};
use rolecast_core::journal::{JournalError, JournalFuture, Record, Responder, RunLog, RunStart};
use rolecast_core::{ErrorKind, lock};
use tokio::sync::Mutex;

use crate::problem::Problem;
use crate::store::{Store, keep_trying};
use crate::tables::LOCK_CLASS;

/// One statement, so that a holder which has lost its run to another can add nothing to it.
const APPEND: &str = "
    WITH run AS (
        UPDATE rolecast_runs SET next = next + 1, touched = $3, status = $4, usage = $5,
            holder = CASE WHEN $4::text IS NULL THEN holder END
        WHERE key = $1 AND holder = $2 RETURNING key, next)
    INSERT INTO rolecast_records SELECT key, next - 1, $6 FROM run";

pub(crate) struct Log {
    store: Arc<Store>,
    run_id: String,
    holder: i64,
    /// The run's key while it is held. A new run gets one with its first record. The lock keeps appends in order.
    key: Mutex<Option<i64>>,
    responder: Option<Responder>,
}

impl Log {
    pub async fn new(store: Arc<Store>, run_id: &str) -> Result<Self, Problem> {
        Ok(Self { holder: store.holder().await?, store, run_id: run_id.into(), key: Mutex::default(), responder: None })
    }

    pub async fn take_over(store: Arc<Store>, run_id: &str) -> Result<Self, Problem> {
        let mut log = Self::new(store.clone(), run_id).await?;
        let mut connection = store.connection().await?;
        let transaction = connection.transaction().await?;
        let select =
            "SELECT key, conversation, status, rolecast_is_held(holder) FROM rolecast_runs WHERE id = $1 FOR UPDATE";
        let run = row(&transaction, select, &[&run_id]).await?.ok_or_else(|| JournalError::no_such_run(run_id))?;
        if run.try_get(3)? {
            return Err(JournalError::busy_run(run_id).into());
        }
        let key: i64 = run.try_get(0)?;
        if let Some(conversation) = run.try_get(1)? {
            let latest = lock_conversation(&transaction, conversation).await?.filter(|latest| latest.id != run_id);
            let is_done = run.try_get::<_, Option<&str>>(2)? == Some("done");
            check_no_turn_is_held(&transaction, conversation).await?;
            if let Some(later) = latest.filter(|_| !is_done) {
                return Err(JournalError::overtaken_turn(run_id, &later.id).into());
            }
        }
        transaction.execute("UPDATE rolecast_runs SET holder = $2 WHERE key = $1", &[&key, &log.holder]).await?;
        *log.key.get_mut() = Some(key);
        transaction.commit().await?;
        Ok(log)
    }

    async fn write(&self, record: &Record) -> Result<(), Problem> {
        let mut key = self.key.lock().await;
        let mut connection = self.store.connection().await?;
        if let Some(held) = *key {
            self.append_to(&connection, held, record).await?;
            if record.end().is_some() {
                self.stop_responding(held);
                *key = None;
            }
            return Ok(());
        }
        let transaction = connection.transaction().await?;
        let new = self.insert_run(&transaction, record.start().unwrap_or_default(), record.span().to as i64).await?;
        self.append_to(&transaction, new, record).await?;
        // Set first, so that a run which is dropped during the commit is freed too.
        *key = Some(new);
        self.start_responding(new);
        Ok(transaction.commit().await?)
    }

    fn start_responding(&self, key: i64) {
        lock(&self.store.calls.responders).extend(self.responder.clone().map(|responder| (key, responder)));
    }

    /// A resume in this process may have the run already.
    fn stop_responding(&self, key: i64) {
        let mut responders = lock(&self.store.calls.responders);
        if responders.get(&key).zip(self.responder.as_ref()).is_some_and(|(held, own)| Arc::ptr_eq(held, own)) {
            responders.remove(&key);
        }
    }

    async fn append_to(&self, connection: &impl GenericClient, key: i64, record: &Record) -> Result<(), Problem> {
        let end = record.end().map(|(ending, usage)| (ending.status(), serde_json::json!(usage).to_string()));
        let (status, usage) = end.unzip();
        let values: [&(dyn ToSql + Sync); _] =
            [&key, &self.holder, &(record.span().to as i64), &status, &usage, &record.to_json()?];
        if connection.execute(&connection.prepare_cached(APPEND).await?, &values).await? == 0 {
            let message = format!("this process lost its connection, and another has taken over run {}", self.run_id);
            return Err(JournalError::new(ErrorKind::Conflict, message).into());
        }
        Ok(())
    }

    async fn insert_run(&self, transaction: &Transaction<'_>, start: RunStart<'_>, now: i64) -> Result<i64, Problem> {
        let RunStart { skills, caller, after, conversation, label, .. } = start;
        if let Some(conversation) = conversation
            && let Some(latest) = lock_conversation(transaction, conversation).await?
        {
            start.check_follows(&latest.id, latest.caller.as_deref())?;
            check_no_turn_is_held(transaction, conversation).await?;
        }
        let prompt = start.listed_prompt().replace('\0', " ");
        let insert = "INSERT INTO rolecast_runs \
            (id, began, touched, prompt, skills, after, caller, conversation, label, holder, next) \
            VALUES ($1, $2, $2, $3, $4, $5, $6, $7, $8, $9, 0) ON CONFLICT DO NOTHING RETURNING key";
        let values: [&(dyn ToSql + Sync); _] =
            [&self.run_id, &now, &prompt, &skills, &after, &caller, &conversation, &label, &self.holder];
        let inserted = row(transaction, insert, &values).await?;
        Ok(inserted.ok_or_else(|| JournalError::existing_run(&self.run_id))?.try_get(0)?)
    }
}

struct Turn {
    id: String,
    caller: Option<String>,
}

/// Keeps others from starting or resuming a turn until the transaction ends, and gives the latest turn.
async fn lock_conversation(transaction: &Transaction<'_>, conversation: &str) -> Result<Option<Turn>, Problem> {
    row(transaction, "SELECT pg_advisory_xact_lock($1, hashtext($2))", &[&LOCK_CLASS, &conversation]).await?;
    let select = "SELECT id, caller FROM rolecast_runs WHERE conversation = $1 ORDER BY key DESC LIMIT 1";
    let Some(latest) = row(transaction, select, &[&conversation]).await? else { return Ok(None) };
    Ok(Some(Turn { id: latest.try_get(0)?, caller: latest.try_get(1)? }))
}

/// It also takes the turns of dead holders from them. One that has only lost its connection can then write no more.
async fn check_no_turn_is_held(transaction: &Transaction<'_>, conversation: &str) -> Result<(), Problem> {
    let free = "WITH held AS (
            SELECT key, rolecast_is_held(holder) AS lives FROM rolecast_runs WHERE conversation = $1 AND holder IS NOT NULL),
        freed AS (UPDATE rolecast_runs SET holder = NULL WHERE key IN (SELECT key FROM held WHERE NOT lives))
        SELECT 1 FROM held WHERE lives LIMIT 1";
    match row(transaction, free, &[&conversation]).await? {
        Some(_) => Err(JournalError::busy_conversation(conversation).into()),
        None => Ok(()),
    }
}

pub(crate) async fn row(
    connection: &impl GenericClient,
    sql: &str,
    values: &[&(dyn ToSql + Sync)],
) -> Result<Option<Row>, Problem> {
    Ok(connection.query_opt(&connection.prepare_cached(sql).await?, values).await?)
}

impl RunLog for Log {
    fn append<'a>(&'a self, record: &'a Record) -> JournalFuture<'a, ()> {
        self.store.explained(self.write(record))
    }

    fn respond_with(&mut self, responder: Responder) {
        self.responder = Some(responder);
        if let Some(key) = *self.key.get_mut() {
            self.start_responding(key);
        }
    }
}

impl Drop for Log {
    /// Frees a run that was dropped before its end. Nobody else here can have it meanwhile, as it is still held.
    fn drop(&mut self) {
        let Some(key) = *self.key.get_mut() else { return };
        self.stop_responding(key);
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let (store, holder) = (self.store.clone(), self.holder);
        runtime.spawn(async move { keep_trying(|| store.free(key, holder)).await });
    }
}
