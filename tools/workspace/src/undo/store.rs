//! The record of one workspace, in SQLite: the contents of files, the mirror, and the steps of each run.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Row, TransactionBehavior, params};
use sha2::{Digest, Sha256};

use super::kept;
use super::state::{State, Step, Unsaved};

const VERSION: u32 = 1;
const TABLES: &str = "
    CREATE TABLE contents (id INTEGER PRIMARY KEY AUTOINCREMENT, hash BLOB NOT NULL UNIQUE, bytes BLOB NOT NULL);
    CREATE TABLE files (path BLOB PRIMARY KEY, kind INTEGER, content INTEGER, stamp INTEGER) WITHOUT ROWID;
    CREATE TABLE steps (run TEXT NOT NULL, time INTEGER NOT NULL DEFAULT (unixepoch()), path BLOB NOT NULL,
        old_kind INTEGER, old INTEGER, new_kind INTEGER, new INTEGER, is_undone INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX steps_of_run ON steps (run, path);
    CREATE TABLE gaps (run TEXT NOT NULL, time INTEGER NOT NULL DEFAULT (unixepoch()), reason TEXT NOT NULL);
    CREATE TABLE tidied (day INTEGER PRIMARY KEY);";
const REMOVE_UNUSED: &str = "DELETE FROM contents
    WHERE id NOT IN (SELECT content FROM files UNION SELECT old FROM steps UNION SELECT new FROM steps)";
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 60 * 60);
/// Another process may be making its first copy of a large workspace.
const PATIENCE: Duration = Duration::from_secs(60);

// A kind is a file's type and permission bits, as in git. A negative one says why there is no copy.
const FOLDER: i64 = 0o040_000;
const FILE: i64 = 0o100_000;
const LINK: i64 = 0o120_000;

/// Equal contents have the same id.
pub(super) type ContentId = i64;

pub(super) struct Store {
    connection: Connection,
    /// SQLite's count of the changes that others made, as last seen.
    data_version: i64,
}

pub(super) struct Transaction<'a>(&'a Connection);

impl Store {
    pub fn open(file: &Path) -> io::Result<Self> {
        let at = |error| io::Error::other(format!("{}: {error}. Remove that file to start afresh", file.display()));
        let mut store = Self { connection: connect(file).map_err(|error| at(error.to_string()))?, data_version: 0 };
        store.transact(|record| match record.one("PRAGMA user_version", [])? {
            Some(0) => record.0.execute_batch(&format!("{TABLES} PRAGMA user_version = {VERSION}")).map_err(fault),
            Some(VERSION) => Ok(()),
            _ => Err(at("a newer Rolecast wrote it".into())),
        })?;
        Ok(store)
    }

    /// Makes the file if it is missing. Once a day it removes what has expired.
    pub fn open_to_record(file: &Path) -> io::Result<Self> {
        let folder = file.parent().unwrap_or(file);
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(folder)?;
        let mut store = Self::open(file)?;
        store.transact(|record| {
            if record.run("INSERT OR IGNORE INTO tidied VALUES (unixepoch() / 86400)", [])? > 0 {
                record.run("DELETE FROM steps WHERE time < unixepoch() - ?", [KEPT_FOR.as_secs() as i64])?;
                record.run("DELETE FROM gaps WHERE time < unixepoch() - ?", [KEPT_FOR.as_secs() as i64])?;
                record.run(REMOVE_UNUSED, [])?;
                kept::remove_older(file, KEPT_FOR);
                stores_in(folder).filter(|other| other != file).for_each(|other| remove_if_expired(&other));
            }
            Ok(())
        })?;
        Ok(store)
    }

    /// Whether another connection has written since the last call.
    pub fn has_changed_elsewhere(&mut self) -> io::Result<bool> {
        let now = Transaction(&self.connection).one("PRAGMA data_version", [])?.unwrap_or_default();
        Ok(std::mem::replace(&mut self.data_version, now) != now)
    }

    pub fn transact<T>(&mut self, work: impl FnOnce(&Transaction) -> io::Result<T>) -> io::Result<T> {
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(fault)?;
        let done = work(&Transaction(&transaction))?;
        transaction.commit().map_err(fault)?;
        Ok(done)
    }
}

fn connect(file: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(PATIENCE)?;
    // Two processes that make the file at once cannot both switch it, and either mode works.
    _ = connection.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL");
    connection.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 4000000")?;
    Ok(connection)
}

impl Transaction<'_> {
    pub fn save(&self, bytes: &[u8]) -> io::Result<ContentId> {
        let hash = Sha256::digest(bytes);
        if let Some(id) = self.one("SELECT id FROM contents WHERE hash = ?", [&hash[..]])? {
            return Ok(id);
        }
        self.run("INSERT INTO contents (hash, bytes) VALUES (?, ?)", [&hash[..], bytes])?;
        Ok(self.0.last_insert_rowid())
    }

    pub fn content(&self, id: ContentId) -> io::Result<Vec<u8>> {
        self.one("SELECT bytes FROM contents WHERE id = ?", [id])?
            .ok_or_else(|| io::Error::other("its copy was pruned"))
    }

    pub fn has_files(&self) -> io::Result<bool> {
        Ok(self.one::<i64>("SELECT 1 FROM files LIMIT 1", [])?.is_some())
    }

    /// The mirror's entries, each with its stamp.
    pub fn each_file(&self, mut take: impl FnMut(&Path, State, i64)) -> io::Result<()> {
        self.each("SELECT path, kind, content, stamp FROM files", [], |row| {
            take(&path_from(row.get(0)?), state_at(row, 1)?, row.get(3)?);
            Ok(())
        })
    }

    pub fn set_file(&self, path: &Path, state: State, stamp: i64) -> io::Result<()> {
        if state == State::Missing {
            return self.run("DELETE FROM files WHERE path = ?", [bytes_of(path)]).map(drop);
        }
        let (kind, content) = columns(state);
        self.run("REPLACE INTO files VALUES (?, ?, ?, ?)", params![bytes_of(path), kind, content, stamp]).map(drop)
    }

    pub fn add_steps(&self, run: &str, steps: &[Step]) -> io::Result<()> {
        for step in steps {
            let (old_kind, old) = columns(step.before);
            let (new_kind, new) = columns(step.after);
            let insert = "INSERT INTO steps (run, path, old_kind, old, new_kind, new) VALUES (?, ?, ?, ?, ?, ?)";
            self.run(insert, params![run, bytes_of(&step.path), old_kind, old, new_kind, new])?;
        }
        Ok(())
    }

    /// A run's steps for each path, in order. Those with nobody else's change between them are joined.
    /// `are_undone` picks those that are undone or those that are not.
    pub fn steps(&self, run: &str, are_undone: Option<bool>) -> io::Result<BTreeMap<PathBuf, Vec<Step>>> {
        let mut all: BTreeMap<_, Vec<Step>> = BTreeMap::new();
        let query = "SELECT path, old_kind, old, new_kind, new FROM steps
            WHERE run = ? AND is_undone = coalesce(?, is_undone) ORDER BY rowid";
        self.each(query, params![run, are_undone], |row| {
            let mut step = Step { path: path_from(row.get(0)?), before: state_at(row, 1)?, after: state_at(row, 3)? };
            let steps = all.entry(step.path.clone()).or_default();
            let earlier = steps.pop_if(|earlier| earlier.after == step.before);
            // A file that was ignored can go back as far as its first copy.
            let is_first_copy = |earlier: &Step| earlier.before == State::IGNORED && earlier.after.content().is_some();
            if let Some(earlier) = earlier.filter(|earlier| !is_first_copy(earlier)) {
                step.before = earlier.before;
            }
            if step.before != step.after {
                steps.push(step);
            }
            Ok(())
        })?;
        all.retain(|_, steps| !steps.is_empty());
        Ok(all)
    }

    /// It also starts the steps' time anew, so that an undo on their last day can still be reversed.
    pub fn mark_undone(&self, run: &str, path: &Path, is_undone: bool) -> io::Result<()> {
        let update = "UPDATE steps SET is_undone = ?, time = unixepoch() WHERE run = ? AND path = ?";
        self.run(update, params![is_undone, run, bytes_of(path)]).map(drop)
    }

    /// Notes that the run may have changes that are not among its steps.
    pub fn add_gap(&self, run: &str, reason: &str) -> io::Result<i64> {
        self.run("INSERT INTO gaps (run, reason) VALUES (?, ?)", [run, reason])?;
        Ok(self.0.last_insert_rowid())
    }

    pub fn remove_gap(&self, id: i64) -> io::Result<()> {
        self.run("DELETE FROM gaps WHERE rowid = ?", [id]).map(drop)
    }

    pub fn gaps(&self, run: &str) -> io::Result<Vec<String>> {
        self.texts("SELECT DISTINCT reason FROM gaps WHERE run = ?", [run])
    }

    fn texts(&self, query: &str, values: impl Params) -> io::Result<Vec<String>> {
        let mut texts = Vec::new();
        self.each(query, values, |row| row.get(0).map(|text| texts.push(text)))?;
        Ok(texts)
    }

    fn run(&self, statement: &str, values: impl Params) -> io::Result<usize> {
        self.0.prepare_cached(statement).and_then(|mut statement| statement.execute(values)).map_err(fault)
    }

    fn one<T: rusqlite::types::FromSql>(&self, query: &str, values: impl Params) -> io::Result<Option<T>> {
        let mut query = self.0.prepare_cached(query).map_err(fault)?;
        query.query_row(values, |row| row.get(0)).optional().map_err(fault)
    }

    fn each(&self, query: &str, values: impl Params, take: impl FnMut(&Row) -> rusqlite::Result<()>) -> io::Result<()> {
        let mut query = self.0.prepare_cached(query).map_err(fault)?;
        query.query_map(values, take).and_then(Iterator::collect).map_err(fault)
    }
}

fn columns(state: State) -> (i64, i64) {
    match state {
        State::Missing => (0, 0),
        State::Folder => (FOLDER, 0),
        State::File { content, mode } => (FILE | i64::from(mode), content),
        State::Link { target } => (LINK, target),
        State::Unsaved { why, stamp } => (-(why as i64), stamp),
    }
}

fn state_at(row: &Row, column: usize) -> rusqlite::Result<State> {
    let kind: i64 = row.get(column)?;
    let content = row.get(column + 1)?;
    Ok(match kind {
        0 => State::Missing,
        FOLDER => State::Folder,
        LINK => State::Link { target: content },
        1.. => State::File { content, mode: (kind & 0o7777) as u32 },
        _ => {
            let why = Unsaved::ALL.into_iter().find(|why| -(*why as i64) == kind).unwrap_or(Unsaved::Unreadable);
            State::Unsaved { why, stamp: content }
        }
    })
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

pub(super) fn path_from(bytes: Vec<u8>) -> PathBuf {
    cfg_select! {
        unix => <std::ffi::OsString as std::os::unix::ffi::OsStringExt>::from_vec(bytes).into(),
        _ => String::from_utf8_lossy(&bytes).into_owned().into(),
    }
}

fn fault(error: rusqlite::Error) -> io::Error {
    io::Error::other(error)
}

fn stores_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    files.filter(|file| file.extension().is_some_and(|ending| ending == "db"))
}

fn remove_if_expired(store: &Path) {
    let files = ["db", "db-wal", "db-shm"].map(|ending| store.with_extension(ending));
    let mut ages = files.iter().filter_map(|file| file.metadata().ok()?.modified().ok());
    if ages.all(|time| time.elapsed().is_ok_and(|age| age > KEPT_FOR)) {
        files.iter().for_each(|file| _ = fs::remove_file(file));
    }
}

/// Erases the changes of all runs but those to `keep`, from each `.db` file of [`record_changes`] in a folder. It blocks.
///
/// [`record_changes`]: crate::Workspace::record_changes
pub fn prune_undo(folder: &Path, keep: impl Fn(&str) -> bool) -> io::Result<()> {
    for file in stores_in(folder) {
        let mut store = Store::open(&file)?;
        store.connection.execute_batch("PRAGMA secure_delete = ON").map_err(fault)?;
        store.transact(|record| {
            let mut runs = record.texts("SELECT run FROM steps UNION SELECT run FROM gaps", [])?;
            runs.retain(|run| !keep(run));
            for run in &runs {
                kept::remove_of_run(&file, run)?;
                record.run("DELETE FROM steps WHERE run = ?", [run])?;
                record.run("DELETE FROM gaps WHERE run = ?", [run])?;
            }
            // The mirror holds what those runs wrote, too. The next command makes it again.
            if !runs.is_empty() {
                record.run("DELETE FROM files", [])?;
            }
            record.run(REMOVE_UNUSED, [])
        })?;
        store.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").map_err(fault)?;
    }
    Ok(())
}
