//! Empty folders that stand in for read-only paths that do not exist, since a mount needs something to cover.
//!
//! Git does not list empty folders. Removing one would also remove another command's mount on it, so each keeper
//! holds a shared lock, and the last one out removes the folder. The sticky bit tells a placeholder from the
//! user's own folders, across processes and after a crash.

use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags, RawMode};
use rustix::io::{Errno, Result};

use super::failure::{Blame, Failure};
use super::mounts::{c_path, locate};

const MODE: RawMode = 0o1755;
const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Whether `path` holds nothing, or another command's placeholder. One look must settle both, as those come and go.
pub(super) fn is_vacant(path: &Path) -> bool {
    fs::lstat(path).map_or(true, |stat| is_marked(stat.st_mode))
}

/// The sticky bit has no other use on a folder that only its owner can write to.
fn is_marked(mode: RawMode) -> bool {
    mode & (libc::S_IFMT | 0o1022) == libc::S_IFDIR | 0o1000
}

/// The placeholders of one command, parents first.
pub(super) struct Placeholders(Vec<Placeholder>);

struct Placeholder {
    path: CString,
    parent: CString,
    name: CString,
    lock: Option<OwnedFd>,
}

impl Placeholders {
    pub fn new<'a>(paths: impl Iterator<Item = &'a Path>) -> Self {
        let placeholder = |path: &Path| {
            let (parent, name) = (c_path(path.parent()?), c_path(path.file_name()?));
            Some(Placeholder { path: c_path(path), parent, name, lock: None })
        };
        Self(paths.filter_map(placeholder).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn locks(&self) -> impl Iterator<Item = RawFd> {
        self.0.iter().filter_map(|placeholder| placeholder.lock.as_ref()).map(AsRawFd::as_raw_fd)
    }

    pub fn hold(&mut self) -> std::result::Result<(), Failure<'_>> {
        self.0.iter_mut().try_for_each(|placeholder| placeholder.hold().path(&placeholder.path))
    }

    pub fn release(&mut self) {
        for placeholder in self.0.iter_mut().rev() {
            // It fails if another command still needs the folder.
            _ = placeholder.release();
        }
    }
}

impl Placeholder {
    fn hold(&mut self) -> Result<()> {
        for _ in 0..1000 {
            match self.try_hold() {
                // Another keeper is removing it just now.
                Err(Errno::NOENT | Errno::WOULDBLOCK) => std::thread::sleep(Duration::from_millis(1)),
                // A real file has appeared, and can be covered as it is.
                Err(Errno::NOTDIR) => return Ok(()),
                outcome => return outcome,
            }
        }
        Err(Errno::BUSY)
    }

    fn try_hold(&mut self) -> Result<()> {
        let parent = locate(&self.parent)?;
        match fs::mkdirat(&parent, &self.name, Mode::from_raw_mode(MODE)) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(error) => return Err(error),
        }
        let folder = fs::openat(&parent, &self.name, FOLDER, Mode::empty())?;
        fs::flock(&folder, FlockOperation::NonBlockingLockShared)?;
        if fs::fstat(&folder)?.st_nlink == 0 {
            return Err(Errno::NOENT);
        }
        self.lock = Some(folder);
        Ok(())
    }

    fn release(&mut self) -> Result<()> {
        let Some(folder) = self.lock.take() else { return Ok(()) };
        // Letting go first means that of two keepers that leave together, one gets the folder to itself.
        fs::flock(&folder, FlockOperation::Unlock)?;
        fs::flock(&folder, FlockOperation::NonBlockingLockExclusive)?;
        let stat = fs::fstat(&folder)?;
        if stat.st_nlink == 0 || !is_marked(stat.st_mode) {
            return Ok(());
        }
        match fs::unlinkat(locate(&self.parent)?, &self.name, AtFlags::REMOVEDIR) {
            // It has content now, so it becomes an ordinary folder.
            Err(Errno::NOTEMPTY) => fs::fchmod(&folder, Mode::from_raw_mode(stat.st_mode) - Mode::SVTX),
            outcome => outcome,
        }
    }
}
