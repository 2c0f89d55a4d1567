//! The file, its format, and its errors.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rolecast_core::ErrorKind;
use rolecast_core::journal::{JournalError, Record};
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use crate::holder::Holders;

/// The version of the tables. The records inside have their own.
const VERSION: u32 = 1;
/// Marks the file as a journal: "Role".
const APPLICATION_ID: u32 = 0x526F_6C65;
const PATIENCE: Duration = Duration::from_secs(30);
const TABLES: &str = "
    CREATE TABLE runs (key INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, began INTEGER NOT NULL,
        touched INTEGER NOT NULL, prompt TEXT NOT NULL, skills TEXT NOT NULL, after TEXT, outcome TEXT, holder TEXT);
    CREATE TABLE records (run INTEGER NOT NULL, number INTEGER NOT NULL, checksum INTEGER NOT NULL, json TEXT NOT NULL);
    CREATE UNIQUE INDEX records_of_run ON records (run, number);";

pub(crate) struct Store {
    path: PathBuf,
    connection: Mutex<Connection>,
    pub holders: Holders,
}

/// What can go wrong inside [`Store::with`].
pub(crate) enum Problem {
    Sql(rusqlite::Error),
    Io(io::Error),
    Damaged(String),
    Refused(ErrorKind, String),
}

impl From<rusqlite::Error> for Problem {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<io::Error> for Problem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl Store {
    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let open = || {
            create_private(path)?;
            let path = path.canonicalize()?;
            Ok(Self { connection: Mutex::new(connect(&path)?), holders: Holders::new(beside(&path, "-holders")), path })
        };
        open().map_err(|problem| explain(path, problem))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T, Problem>) -> Result<T, JournalError> {
        work(&mut rolecast_core::lock(&self.connection)).map_err(|problem| explain(&self.path, problem))
    }

    /// Waits until all that was committed is on the disk. Commits alone outlast a crash, but not a power cut.
    pub fn flush(&self) -> Result<(), JournalError> {
        let log = File::options().write(true).open(beside(&self.path, "-wal"));
        log.and_then(|log| log.sync_data()).map_err(|error| explain(&self.path, error.into()))
    }

    pub fn records(&self, run_id: &str) -> Result<Vec<Record>, JournalError> {
        self.with(|connection| {
            let key = key_of(connection, run_id)?;
            let mut select = connection
                .prepare_cached("SELECT number, checksum, json FROM records WHERE run = ? ORDER BY number")?;
            let (mut rows, mut records) = (select.query([key])?, Vec::new());
            while let Some(row) = rows.next()? {
                let json = row.get_ref(2)?.as_bytes().unwrap_or_default();
                if row.get::<_, i64>(0)? != records.len() as i64 || row.get::<_, u32>(1)? != crc32fast::hash(json) {
                    return Err(Problem::Damaged(format!(
                        "record {} of run {run_id} is lost or altered",
                        records.len()
                    )));
                }
                // Arguments may nest as deep as JSON allows, and a record wraps them in a few levels more.
                let mut reader = serde_json::Deserializer::from_slice(json);
                reader.disable_recursion_limit();
                let unknown = |error| {
                    Problem::Refused(
                        ErrorKind::Invalid,
                        format!("run {run_id} is in a format that this Rolecast cannot read ({error}): upgrade"),
                    )
                };
                records.push(serde::Deserialize::deserialize(&mut reader).map_err(unknown)?);
            }
            Ok(records)
        })
    }
}

pub(crate) fn key_of(connection: &Connection, run_id: &str) -> Result<i64, Problem> {
    let key = connection
        .prepare_cached("SELECT key FROM runs WHERE id = ?")?
        .query_row([run_id], |row| row.get(0))
        .optional()?;
    key.ok_or_else(|| no_such_run(run_id))
}

pub(crate) fn no_such_run(run_id: &str) -> Problem {
    Problem::Refused(ErrorKind::NotFound, format!("there is no run {run_id}: `rolecast runs` lists them"))
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(crate) fn private_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// SQLite gives its side files the mode of this one.
fn create_private(path: &Path) -> io::Result<()> {
    private_folder(path.parent().unwrap_or(path))?;
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

fn connect(path: &Path) -> Result<Connection, Problem> {
    let mut connection = Connection::open(path)?;
    connection.busy_timeout(PATIENCE)?;
    let marks = "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version";
    let marks = |connection: &Connection| connection.query_row(marks, [], |row| <(u32, u32, u32)>::try_from(row));
    match marks(&connection)? {
        (APPLICATION_ID, VERSION, _) => {}
        (APPLICATION_ID, newer, _) => {
            return Err(Problem::Refused(
                ErrorKind::Invalid,
                format!("it is in format {newer}, from a newer Rolecast: upgrade to open it"),
            ));
        }
        (0, 0, 0) => {
            let started = Instant::now();
            // Changing the mode does not wait for other processes by itself.
            while let Err(error) =
                connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
            {
                if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) || started.elapsed() > PATIENCE {
                    return Err(error.into());
                }
                std::thread::sleep(Duration::from_millis(2));
            }
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if marks(&transaction)?.2 == 0 {
                transaction.execute_batch(&format!(
                    "{TABLES} PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {VERSION};"
                ))?;
            }
            transaction.commit()?;
        }
        _ => {
            return Err(Problem::Refused(
                ErrorKind::Invalid,
                "it is another program's database: name a different file".into(),
            ));
        }
    }
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA cache_size = 100")?;
    Ok(connection)
}

fn explain(path: &Path, problem: Problem) -> JournalError {
    let damaged = |cause: &dyn std::fmt::Display| {
        format!(
            "it is damaged ({cause}) and is left as it is. Move it aside to start a new one; `sqlite3 FILE .recover` rescues its runs"
        )
    };
    let kind = if let Problem::Refused(kind, _) = problem { kind } else { ErrorKind::Unavailable };
    let message = match problem {
        Problem::Sql(error) => match error.sqlite_error_code() {
            Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => {
                format!(
                    "it cannot be written ({error}). Free some disk space: what it holds is safe, and runs can then be resumed"
                )
            }
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(&error),
            _ => error.to_string(),
        },
        Problem::Io(error) => format!("{error}. Check the folder's permissions and free space"),
        Problem::Damaged(cause) => format!("one run is damaged ({cause}). The others are intact: start this one again"),
        Problem::Refused(_, message) => message,
    };
    JournalError::new(kind, format!("the journal {}: {message}", path.display()))
}
