//! The file's tables, and the migrations between their versions.

use std::path::Path;
use std::time::{Duration, Instant};

use rolecast_core::ErrorKind;
use rusqlite::{Connection, TransactionBehavior};

use crate::problem::Problem;
use crate::store::PATIENCE;

/// Marks the file as a journal: "Role".
const APPLICATION_ID: u32 = 0x526F_6C65;

/// Each entry makes the next version of the tables. The records inside have their own version, and are never rewritten.
const MIGRATIONS: [&str; 2] = [
    "CREATE TABLE runs (key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, began INTEGER NOT NULL,
        touched INTEGER NOT NULL, prompt TEXT NOT NULL, skills TEXT NOT NULL, after TEXT, outcome TEXT, holder TEXT);
    CREATE TABLE records (run INTEGER NOT NULL, number INTEGER NOT NULL, checksum INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE UNIQUE INDEX records_of_run ON records (run, number);",
    // Version 1 marked the turns of a chat in their notes. They get the label by which a chat is now found.
    "ALTER TABLE runs ADD COLUMN caller TEXT;
    ALTER TABLE runs ADD COLUMN conversation TEXT;
    ALTER TABLE runs ADD COLUMN label TEXT;
    UPDATE runs SET (caller, label) = (
        SELECT json ->> '$.brief.caller',
            iif(json ->> '$.brief.note.chat' = 1, 'chat ' || (json ->> '$.brief.note.workspace'), NULL)
        FROM records WHERE run = key AND number = 0 AND json_valid(json));
    CREATE INDEX runs_of_caller ON runs (caller) WHERE caller IS NOT NULL;
    CREATE INDEX runs_of_conversation ON runs (conversation) WHERE conversation IS NOT NULL;
    CREATE INDEX runs_with_label ON runs (label) WHERE label IS NOT NULL;
    CREATE INDEX held_turns ON runs (conversation) WHERE conversation IS NOT NULL AND holder IS NOT NULL;",
];

/// Opens the file with the latest tables. The connection waits for other processes.
pub(crate) fn connect(path: &Path) -> Result<Connection, Problem> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    let found = version(&connection)?;
    if found == 0 {
        use_write_ahead_log(&connection)?;
    }
    if found < MIGRATIONS.len() {
        migrate(&mut connection)?;
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = 100")?;
    Ok(connection)
}

/// It is 0 for an empty file.
fn version(connection: &Connection) -> Result<usize, Problem> {
    let select = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let (application, version, tables): (u32, u32, u32) = connection.query_row(select, [], |row| row.try_into())?;
    let refusal = match (application, version as usize, tables) {
        (0, 0, 0) => return Ok(0),
        (APPLICATION_ID, version, _) if version <= MIGRATIONS.len() => return Ok(version),
        (APPLICATION_ID, newer, _) => format!("it is in format {newer}, from a newer Rolecast: upgrade to open it"),
        _ => "it is another program's database: name a different file".into(),
    };
    Err(Problem::Refused(ErrorKind::Invalid, refusal))
}

fn use_write_ahead_log(connection: &Connection) -> Result<(), Problem> {
    let started = Instant::now();
    loop {
        // Changing the mode does not wait for other processes by itself.
        let changed = connection.execute_batch("PRAGMA journal_mode = WAL");
        match changed.map_err(Problem::from) {
            Err(problem) if problem.is_busy() && started.elapsed() < PATIENCE => {}
            done => return done,
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

fn migrate(connection: &mut Connection) -> Result<(), Problem> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have migrated the file while this one waited.
    for migration in &MIGRATIONS[version(&transaction)?..] {
        transaction.execute_batch(migration)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", MIGRATIONS.len() as u32)?;
    Ok(transaction.commit()?)
}
