use std::sync::{Arc, Mutex, PoisonError};

use rolecast_core::ErrorKind;
use rolecast_core::journal::{JournalError, Record, RunLog};
use rolecast_core::model::BoxFuture;
use rusqlite::{Connection, TransactionBehavior, params};

use crate::store::{Problem, Store, key_of};

/// How much of a prompt the list of runs keeps.
const LISTED_PROMPT_BYTES: usize = 200;

pub(crate) struct Log {
    store: Arc<Store>,
    run_id: String,
    position: Mutex<Position>,
}

#[derive(Clone, Copy, Default)]
struct Position {
    /// None until the first record, which makes the run's row in the same transaction.
    key: Option<i64>,
    next: i64,
    /// Whether the row still shows the ending from before a resume.
    shows_ending: bool,
}

impl Log {
    pub fn new(store: Arc<Store>, run_id: &str) -> Self {
        Self { store, run_id: run_id.into(), position: Mutex::default() }
    }

    pub fn take_over(store: Arc<Store>, run_id: &str) -> Result<Self, JournalError> {
        let position = store.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let key = key_of(&transaction, run_id)?;
            let select = "SELECT holder, (SELECT count(*) FROM records WHERE run = key) FROM runs WHERE key = ?";
            let (holder, next): (Option<String>, i64) = transaction.query_row(select, [key], |row| row.try_into())?;
            if holder.is_some_and(|holder| store.holders.is_alive(&holder)) {
                return Err(Problem::Refused(
                    ErrorKind::Busy,
                    format!("run {run_id} is at work in another process or task: wait for it, or stop it"),
                ));
            }
            transaction.execute("UPDATE runs SET holder = ? WHERE key = ?", params![store.holders.own()?, key])?;
            transaction.commit()?;
            Ok(Position { key: Some(key), next, shows_ending: true })
        })?;
        Ok(Self { store, run_id: run_id.into(), position: Mutex::new(position) })
    }

    fn write(&self, connection: &mut Connection, record: &Record, json: &str) -> Result<(), Problem> {
        let mut position = rolecast_core::lock(&self.position);
        let (transaction, now) =
            (connection.transaction_with_behavior(TransactionBehavior::Immediate)?, record.span().to as i64);
        let key = match (position.key, record.start()) {
            (Some(key), _) => key,
            (None, start) => {
                let (prompt, skills, after) =
                    start.map(|start| (start.prompt, start.skills, start.after)).unwrap_or_default();
                let (prompt, holder) =
                    (&prompt[..prompt.floor_char_boundary(LISTED_PROMPT_BYTES)], self.store.holders.own()?);
                let insert = "INSERT OR IGNORE INTO runs (id, began, touched, prompt, skills, after, holder) VALUES (?, ?, ?, ?, ?, ?, ?)";
                if transaction.prepare_cached(insert)?.execute(params![
                    self.run_id,
                    now,
                    now,
                    prompt,
                    skills.join(" "),
                    after,
                    holder
                ])? == 0
                {
                    return Err(Problem::Refused(
                        ErrorKind::Conflict,
                        format!("it has a run {} already: resume that, or choose another id", self.run_id),
                    ));
                }
                transaction.last_insert_rowid()
            }
        };
        let insert = "INSERT INTO records VALUES (?, ?, ?, ?)";
        transaction.prepare_cached(insert)?.execute(params![
            key,
            position.next,
            crc32fast::hash(json.as_bytes()),
            json
        ])?;
        let outcome = record.end().map(|end| serde_json::json!(end).to_string());
        if outcome.is_some() || position.shows_ending {
            transaction
                .prepare_cached("UPDATE runs SET outcome = ?, touched = ? WHERE key = ?")?
                .execute(params![outcome, now, key])?;
        }
        transaction.commit()?;
        *position = Position { key: Some(key), next: position.next + 1, shows_ending: false };
        Ok(())
    }
}

impl RunLog for Log {
    fn append<'a>(&'a self, record: &'a Record) -> BoxFuture<'a, Result<(), JournalError>> {
        Box::pin(async {
            let json = serde_json::to_string(record).map_err(|error| {
                JournalError::new(ErrorKind::Unavailable, format!("a record cannot be stored: {error}"))
            })?;
            // A commit only writes to the page cache, so it is quicker done here than handed to a thread.
            self.store.with(|connection| self.write(connection, record, &json))?;
            if record.must_reach_disk() {
                let store = self.store.clone();
                tokio::task::spawn_blocking(move || store.flush())
                    .await
                    .map_err(|error| JournalError::new(ErrorKind::Unavailable, error.to_string()))??;
            }
            Ok(())
        })
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        let key = self.position.get_mut().unwrap_or_else(PoisonError::into_inner).key;
        // If this fails, the run is free once this process has ended.
        let _ = self.store.with(|connection| {
            Ok(connection.prepare_cached("UPDATE runs SET holder = NULL WHERE key = ?")?.execute([key])?)
        });
    }
}
