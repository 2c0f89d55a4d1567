//! Finding and pruning runs.

use std::time::{Duration, SystemTime};

use rolecast_core::ErrorKind;
use rolecast_core::journal::JournalError;
use rolecast_core::{Ending, Usage};
use rusqlite::{TransactionBehavior, params};
use serde::Serialize;

use crate::SqliteJournal;
use crate::store::{Problem, no_such_run};

/// A line of the list of runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunSummary {
    /// The run.
    pub run_id: String,
    /// An ending's status, or else `running` or `interrupted`.
    pub status: String,
    /// When it began, in milliseconds since 1970.
    pub began_ms: i64,
    /// The start of its prompt.
    pub prompt: String,
    /// The root's skills.
    pub skills: Vec<String>,
    /// The run whose conversation it continues.
    pub after: Option<String>,
    /// Its tokens, once it has ended.
    pub usage: Option<Usage>,
}

impl SqliteJournal {
    /// The latest runs, newest first.
    pub fn runs(&self, limit: usize) -> Result<Vec<RunSummary>, JournalError> {
        self.0.with(|connection| {
            let mut select = connection.prepare(
                "SELECT id, began, prompt, skills, after, outcome, holder FROM runs ORDER BY key DESC LIMIT ?",
            )?;
            let summaries = select.query_map([i64::try_from(limit).unwrap_or(i64::MAX)], |row| {
                let (run_id, began_ms, prompt, skills, after, outcome, holder): (
                    _,
                    _,
                    _,
                    String,
                    _,
                    Option<String>,
                    Option<String>,
                ) = row.try_into()?;
                let outcome = outcome.and_then(|json| serde_json::from_str::<(Ending, Usage)>(&json).ok());
                let status = match &outcome {
                    Some((ending, _)) => ending.status(),
                    None if holder.is_some_and(|holder| self.0.holders.is_alive(&holder)) => "running",
                    None => "interrupted",
                };
                let (skills, usage) =
                    (skills.split_whitespace().map(Into::into).collect(), outcome.as_ref().map(|(_, usage)| *usage));
                Ok(RunSummary { run_id, status: status.into(), began_ms, prompt, skills, after, usage })
            })?;
            Ok(summaries.collect::<Result<_, _>>()?)
        })
    }

    /// The id of the run that has this id, or is the only one whose id starts so.
    pub fn find(&self, start: &str) -> Result<String, JournalError> {
        self.0.with(|connection| {
            let mut select = connection
                .prepare("SELECT id FROM runs WHERE id >= ?1 AND id < ?1 || char(1114111) ORDER BY id LIMIT 2")?;
            match &select.query_map([start], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?[..] {
                _ if start.is_empty() => {
                    Err(Problem::Refused(ErrorKind::Invalid, "the run's id is empty: see `rolecast runs`".into()))
                }
                [] => Err(no_such_run(start)),
                [first, rest @ ..] if first == start || rest.is_empty() => Ok(first.clone()),
                _ => Err(Problem::Refused(
                    ErrorKind::Invalid,
                    format!("several runs start with {start}: give more of the id"),
                )),
            }
        })
    }

    /// Removes the runs that have rested for `age`, and says how many. It keeps those at work, and the earlier turns
    /// of every conversation that it keeps.
    pub fn prune(&self, age: Duration) -> Result<usize, JournalError> {
        let cutoff = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as i64;
        self.0.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let holders = "SELECT DISTINCT holder FROM runs WHERE holder IS NOT NULL";
            let holders =
                transaction.prepare(holders)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()?;
            for dead in holders.iter().filter(|holder| !self.0.holders.is_alive(holder)) {
                transaction.execute("UPDATE runs SET holder = NULL WHERE holder = ?", [dead])?;
            }
            let delete = "WITH RECURSIVE kept (id, after) AS (
                    SELECT id, after FROM runs WHERE touched > ? OR holder IS NOT NULL
                    UNION SELECT runs.id, runs.after FROM runs JOIN kept ON runs.id = kept.after)
                DELETE FROM runs WHERE id NOT IN (SELECT id FROM kept)";
            let removed = transaction.execute(delete, params![cutoff])?;
            transaction.execute("DELETE FROM records WHERE run NOT IN (SELECT key FROM runs)", [])?;
            transaction.commit()?;
            // Each step of this statement frees one page.
            connection.prepare("PRAGMA incremental_vacuum")?.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            Ok(removed)
        })
    }
}
