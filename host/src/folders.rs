//! Where the workspace, the user's state and the journal are.

use std::path::{Path, PathBuf};

use rolecast_sqlite::SqliteJournal;

use crate::error::{Result, invalid, invalid_at};

/// The folder of the user's config, journal and caches: `ROLECAST_HOME`, or else `~/.rolecast`.
pub fn default_home() -> Result<PathBuf> {
    let home = match std::env::var_os("ROLECAST_HOME") {
        Some(named) if !named.is_empty() => PathBuf::from(named),
        _ => std::env::home_dir().ok_or("there is no home folder: set ROLECAST_HOME")?.join(".rolecast"),
    };
    std::path::absolute(home).map_err(invalid)
}

/// The real path of the workspace: the folder given, or else `ROLECAST_WORKSPACE`, or else the current folder.
pub fn find_workspace(given: Option<&Path>) -> Result<PathBuf> {
    let named = named_workspace(given).unwrap_or_else(|| ".".into());
    match named.canonicalize() {
        Ok(folder) if folder.is_dir() => Ok(folder),
        _ => Err(invalid_at(format!("--workspace {}", named.display()), "there is no such folder")),
    }
}

/// The workspace that the user chose, if they chose one.
pub(crate) fn named_workspace(given: Option<&Path>) -> Option<PathBuf> {
    given.map(Path::to_owned).or_else(|| std::env::var_os("ROLECAST_WORKSPACE").map(PathBuf::from))
}

/// The temporary folders of stored conversations. They are beside the journal, which no tool may read.
pub(crate) fn scratch_folder(home: &Path) -> PathBuf {
    home.join("journal/scratch")
}

/// Opens the journal that every host with this home folder shares. It blocks.
pub fn open_journal(home: &Path) -> Result<SqliteJournal> {
    Ok(SqliteJournal::open(home.join("journal/runs.db"))?)
}
