//! Lists and finds runs.

use rolecast_core::journal::{RunQuery, RunSummary, only_match};
use rolecast_core::{Ending, Usage};
use rusqlite::{Connection, Row, ToSql};

use crate::holder::Holders;
use crate::problem::Problem;

pub(crate) fn list(connection: &Connection, holders: &Holders, query: &RunQuery) -> Result<Vec<RunSummary>, Problem> {
    let mut select = String::from("SELECT * FROM runs WHERE true");
    let mut values: Vec<&dyn ToSql> = Vec::new();
    for (column, value) in [("id", &query.id), ("conversation", &query.conversation), ("label", &query.label)] {
        if let Some(value) = value {
            select += &format!(" AND {column} = ?");
            values.push(value);
        }
    }
    match &query.caller {
        Some(Some(caller)) => {
            select += " AND caller = ?";
            values.push(caller);
        }
        Some(None) => select += " AND caller IS NULL",
        None => {}
    }
    let limit = query.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(i64::MAX);
    select += " ORDER BY key DESC LIMIT ?";
    values.push(&limit);

    let mut select = connection.prepare_cached(&select)?;
    let summaries = select.query_map(&values[..], |row| summary(row, holders))?;
    Ok(summaries.collect::<Result<_, _>>()?)
}

fn summary(row: &Row<'_>, holders: &Holders) -> rusqlite::Result<RunSummary> {
    let holder: Option<String> = row.get("holder")?;
    let outcome: Option<String> = row.get("outcome")?;
    let outcome = outcome.and_then(|json| serde_json::from_str::<(Ending, Usage)>(&json).ok());
    let status = match &outcome {
        Some((ending, _)) => ending.status(),
        None if holder.is_some_and(|holder| holders.is_alive(&holder)) => "running",
        None => "interrupted",
    };
    let mut summary = RunSummary::default();
    summary.run_id = row.get("id")?;
    summary.status = status.into();
    summary.began_ms = row.get("began")?;
    summary.prompt = row.get("prompt")?;
    summary.skills = row.get::<_, String>("skills")?.split_whitespace().map(Into::into).collect();
    summary.caller = row.get("caller")?;
    summary.after = row.get("after")?;
    summary.conversation = row.get("conversation")?;
    summary.usage = outcome.map(|(_, usage)| usage);
    Ok(summary)
}

pub(crate) fn find(connection: &Connection, start: &str) -> Result<String, Problem> {
    // The last code point sorts after any way of going on from `start`.
    let select = "SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 2";
    let ids = connection.prepare(select)?.query_map([start], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
    Ok(only_match(start, ids)?)
}
