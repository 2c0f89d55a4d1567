//! Plain copies of the files that an undo replaces or removes. The user may have saved one while a command ran.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use crate::shell::scratch::file_name;

/// The folder for the copies of one undo. It is made for the first of them.
pub(super) struct Kept {
    of_run: PathBuf,
    folder: Option<PathBuf>,
}

impl Kept {
    /// `record` is the workspace's record.
    pub fn new(record: &Path, run: &str) -> Self {
        Self { of_run: folder_of_run(record, run), folder: None }
    }

    /// Stores a file under its path from the workspace, or from the root if it lies outside.
    pub fn add(&mut self, path: &Path, content: &[u8], _mode: u32) -> io::Result<()> {
        let folder = match &self.folder {
            Some(folder) => folder,
            None => self.folder.insert(next_folder(&self.of_run)?),
        };
        let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
        let copy: PathBuf = folder.components().chain(names).collect();
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        let mut file = File::create_new(copy)?;
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(_mode & 0o777 | 0o600))?;
        file.write_all(content)
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_deref()
    }
}

fn folder_of_run(record: &Path, run: &str) -> PathBuf {
    record.with_file_name("kept").join(file_name(run))
}

fn next_folder(of_run: &Path) -> io::Result<PathBuf> {
    fs::create_dir_all(of_run)?;
    let folder = (1..).map(|number| of_run.join(number.to_string())).find(|folder| !folder.exists());
    let folder = folder.unwrap_or_default();
    fs::create_dir(&folder)?;
    Ok(folder)
}

pub(super) fn remove_of_run(record: &Path, run: &str) -> io::Result<()> {
    let folder = folder_of_run(record, run);
    if folder.exists() { fs::remove_dir_all(folder) } else { Ok(()) }
}

/// Removes the copies of the runs whose last undo is older than this.
pub(super) fn remove_older(record: &Path, limit: Duration) {
    for entry in fs::read_dir(record.with_file_name("kept")).into_iter().flatten().flatten() {
        let changed = entry.metadata().and_then(|about| about.modified());
        if changed.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > limit)) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
