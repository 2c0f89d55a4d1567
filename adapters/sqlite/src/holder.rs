//! Who is at work on a run. A run's row names a file that its process keeps locked, so a kill frees it at once.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use tempfile::NamedTempFile;

use crate::store::private_folder;

pub(crate) struct Holders {
    folder: PathBuf,
    own: OnceLock<(String, NamedTempFile)>,
}

impl Holders {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, own: OnceLock::new() }
    }

    /// The name under which this handle holds runs.
    pub fn own(&self) -> io::Result<&str> {
        if let Some((name, _)) = self.own.get() {
            return Ok(name);
        }
        private_folder(&self.folder)?;
        let file = tempfile::Builder::new().prefix("").rand_bytes(16).tempfile_in(&self.folder)?;
        file.as_file().lock()?;
        let name = file.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        Ok(&self.own.get_or_init(|| (name, file)).0)
    }

    /// Whether a holder lives. The file of one that has died is removed.
    pub fn is_alive(&self, name: &str) -> bool {
        let path = self.folder.join(name);
        let valid = name.chars().all(|c| c.is_ascii_alphanumeric());
        let locked = valid && File::open(&path).is_ok_and(|file| file.try_lock_shared().is_err());
        if valid && !locked {
            let _ = std::fs::remove_file(path);
        }
        locked
    }
}
