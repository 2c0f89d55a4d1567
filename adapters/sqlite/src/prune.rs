//! Removes old runs, so that their text leaves the disk.

use std::time::{Duration, SystemTime};

use rusqlite::{Connection, TransactionBehavior};

use crate::holder::Holders;
use crate::problem::Problem;
use crate::store::Store;

const DELETE_RUNS: &str = "
    WITH RECURSIVE kept (id, after) AS (
        SELECT id, after FROM runs WHERE touched > ? OR holder IS NOT NULL
        UNION SELECT runs.id, runs.after FROM runs JOIN kept ON runs.id = kept.after)
    DELETE FROM runs WHERE id NOT IN (SELECT id FROM kept)";

pub(crate) fn prune(store: &Store, age: Duration) -> Result<usize, Problem> {
    let cutoff = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as i64;
    let mut connection = store.connect()?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    free_runs_of_dead_holders(&transaction, &store.holders)?;
    let removed = transaction.execute(DELETE_RUNS, [cutoff])?;
    transaction.execute("DELETE FROM records WHERE run NOT IN (SELECT key FROM runs)", [])?;
    transaction.commit()?;
    if removed > 0 {
        // Pages that are kept still hold stale copies of removed text, and so does the write-ahead log.
        connection.execute_batch("VACUUM")?;
        connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?;
    }
    Ok(removed)
}

fn free_runs_of_dead_holders(connection: &Connection, holders: &Holders) -> Result<(), Problem> {
    let mut select = connection.prepare("SELECT DISTINCT holder FROM runs WHERE holder IS NOT NULL")?;
    let names = select.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    for dead in names.iter().filter(|name| !holders.is_alive(name)) {
        connection.execute("UPDATE runs SET holder = NULL WHERE holder = ?", [dead])?;
    }
    Ok(())
}
