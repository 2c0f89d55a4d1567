//! Reads, lists and removes runs.

use std::time::{Duration, SystemTime};

use deadpool_postgres::tokio_postgres::Row;
use deadpool_postgres::tokio_postgres::types::ToSql;
use rolecast_core::journal::{JournalError, Record, RunQuery, RunSummary, only_match};

use crate::calls::SWEEP;
use crate::log::row;
use crate::problem::Problem;
use crate::store::Store;

pub(crate) async fn records(store: &Store, run_id: &str) -> Result<Vec<Record>, Problem> {
    let select = "SELECT json FROM rolecast_records JOIN rolecast_runs ON run = key WHERE id = $1 ORDER BY number";
    let connection = store.connection().await?;
    let rows = connection.query(&connection.prepare_cached(select).await?, &[&run_id]).await?;
    if rows.is_empty() {
        return Err(JournalError::no_such_run(run_id).into());
    }
    rows.iter().map(|row| record(row, run_id)).collect()
}

pub(crate) async fn last_record(store: &Store, run_id: &str) -> Result<Option<Record>, Problem> {
    let select =
        "SELECT json FROM rolecast_records JOIN rolecast_runs ON run = key AND number = next - 1 WHERE id = $1";
    let last = row(&store.connection().await?, select, &[&run_id]).await?;
    record(&last.ok_or_else(|| JournalError::no_such_run(run_id))?, run_id).map(Some)
}

fn record(row: &Row, run_id: &str) -> Result<Record, Problem> {
    Ok(Record::from_json(row.try_get::<_, &str>(0)?.as_bytes(), run_id)?)
}

pub(crate) async fn list(store: &Store, query: RunQuery) -> Result<Vec<RunSummary>, Problem> {
    let mut select = String::from("SELECT *, rolecast_is_held(holder) AS is_held FROM rolecast_runs WHERE true");
    let mut values: Vec<&(dyn ToSql + Sync)> = Vec::new();
    let caller = &query.caller.clone().flatten();
    let filters =
        [("id", &query.id), ("conversation", &query.conversation), ("label", &query.label), ("caller", caller)];
    for (column, value) in filters {
        if let Some(value) = value {
            values.push(value);
            select += &format!(" AND {column} = ${}", values.len());
        }
    }
    if query.caller == Some(None) {
        select += " AND caller IS NULL";
    }
    let limit = query.limit.and_then(|limit| i64::try_from(limit).ok());
    values.push(&limit);
    select += &format!(" ORDER BY key DESC LIMIT ${}", values.len());

    let connection = store.connection().await?;
    connection.query(&connection.prepare_cached(&select).await?, &values).await?.iter().map(summary).collect()
}

fn summary(row: &Row) -> Result<RunSummary, Problem> {
    let unfinished = if row.try_get("is_held")? { "running" } else { "interrupted" };
    let mut summary = RunSummary::default();
    summary.run_id = row.try_get("id")?;
    summary.status = row.try_get::<_, Option<&str>>("status")?.unwrap_or(unfinished).into();
    summary.began_ms = row.try_get("began")?;
    summary.prompt = row.try_get("prompt")?;
    summary.skills = row.try_get("skills")?;
    summary.caller = row.try_get("caller")?;
    summary.after = row.try_get("after")?;
    summary.conversation = row.try_get("conversation")?;
    summary.usage = row.try_get::<_, Option<&str>>("usage")?.and_then(|json| serde_json::from_str(json).ok());
    Ok(summary)
}

pub(crate) async fn find(store: &Store, start: &str) -> Result<String, Problem> {
    let select = "SELECT id FROM rolecast_runs WHERE id >= $1 AND starts_with(id, $1) ORDER BY id LIMIT 2";
    let rows = store.connection().await?.query(select, &[&start]).await?;
    Ok(only_match(start, rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)?)
}

pub(crate) async fn prune(store: &Store, age: Duration) -> Result<usize, Problem> {
    let cutoff = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as i64;
    // The last two conditions are checked again for a run that is resumed meanwhile.
    let delete = "
        WITH RECURSIVE kept (id, after) AS (
            SELECT id, after FROM rolecast_runs WHERE touched > $1 OR rolecast_is_held(holder)
            UNION SELECT runs.id, runs.after FROM rolecast_runs AS runs JOIN kept ON runs.id = kept.after)
        DELETE FROM rolecast_runs AS runs WHERE NOT EXISTS (SELECT FROM kept WHERE kept.id = runs.id)
            AND touched <= $1 AND NOT rolecast_is_held(holder)";
    let connection = store.connection().await?;
    connection.batch_execute(SWEEP).await?;
    Ok(connection.execute(delete, &[&cutoff]).await? as usize)
}

pub(crate) async fn forget(store: &Store, caller: &str) -> Result<usize, Problem> {
    let mut connection = store.connection().await?;
    let transaction = connection.transaction().await?;
    let delete = "DELETE FROM rolecast_runs WHERE caller = $1 RETURNING id, rolecast_is_held(holder)";
    let removed = transaction.query(delete, &[&caller]).await?;
    for run in &removed {
        if run.try_get(1)? {
            return Err(JournalError::busy_run(run.try_get(0)?).into());
        }
    }
    transaction.batch_execute(SWEEP).await?;
    transaction.commit().await?;
    Ok(removed.len())
}
