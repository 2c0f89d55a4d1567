//! Room that a large journal holds back on its disk. Deleting takes room too, so a full disk could not be pruned.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

/// A smaller journal is not what fills a disk.
const LARGE_JOURNAL: u64 = 8 << 20;
/// More than a write-ahead log holds between checkpoints.
const SIZE: u64 = 6 << 20;
/// Enough for the side files that opening the journal makes.
pub(crate) const TO_OPEN: u64 = 256 << 10;

pub(crate) struct Reserve {
    pub journal: PathBuf,
    pub file: PathBuf,
}

impl Reserve {
    /// The journal works without it, so a failure is not reported.
    pub fn keep(&self) {
        let is_large = self.journal.metadata().is_ok_and(|journal| journal.len() > LARGE_JOURNAL);
        if is_large && !self.file.exists() && self.fill().is_err() {
            self.release();
        }
    }

    fn fill(&self) -> io::Result<u64> {
        io::copy(&mut io::repeat(0).take(SIZE), &mut File::create(&self.file)?)
    }

    pub fn release(&self) {
        let _ = std::fs::remove_file(&self.file);
    }

    pub fn release_part(&self, bytes: u64) -> io::Result<()> {
        let file = File::options().write(true).open(&self.file)?;
        file.set_len(file.metadata()?.len().saturating_sub(bytes))
    }
}
