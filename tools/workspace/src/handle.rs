//! Opens real paths from a root's handle and follows no link, so one swapped in after the check leads nowhere.

use std::ffi::OsStr;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use crate::Workspace;
use crate::blocking::Stop;

/// A file that is changed is held in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

impl Workspace {
    pub(crate) fn open_folder(&self, real: &Path, create: bool) -> io::Result<Dir> {
        let known = self.roots.iter().find_map(|(root, dir)| Some((dir.try_clone(), real.strip_prefix(root).ok()?)));
        // Outside the roots, the check lets only a skill's own folder through.
        let (dir, rest) = known.unwrap_or_else(|| {
            let top = real.ancestors().last().unwrap_or(real);
            (Dir::open_ambient_dir(top, cap_std::ambient_authority()), real.strip_prefix(top).unwrap_or(real))
        });
        rest.iter().try_fold(dir?, |dir, name| match dir.open_dir_nofollow(name) {
            Err(error) if create && error.kind() == ErrorKind::NotFound => {
                dir.create_dir_all(name)?;
                dir.open_dir_nofollow(name)
            }
            opened => opened,
        })
    }

    pub(crate) fn open_file(&self, real: &Path) -> io::Result<File> {
        let (folder, name) = split(real)?;
        open_in(&self.open_folder(folder, false)?, name)
    }

    /// Replaces or creates a file in one step, keeping its mode and owner. False if it no longer is as `expected`.
    pub(crate) fn replace_file(
        &self,
        real: &Path,
        expected: Option<&[u8]>,
        content: &[u8],
        stop: &Stop,
    ) -> io::Result<bool> {
        let (folder, name) = split(real)?;
        stop.check()?;
        let dir = self.open_folder(folder, true)?;
        let mut temporary = cap_tempfile::TempFile::new(&dir)?;
        if let Ok(old) = dir.symlink_metadata(name) {
            if !old.is_file() || old.permissions().readonly() {
                return Err(io::Error::other("it is read-only, or not a regular file"));
            }
            // Only root may give a file away, and only root needs to.
            #[cfg(unix)]
            let _ = {
                use cap_std::fs::MetadataExt;
                std::os::unix::fs::fchown(temporary.as_file(), Some(old.uid()), Some(old.gid()))
            };
            temporary.as_file().set_permissions(old.permissions())?;
        }
        temporary.write_all(content)?;
        temporary.as_file().sync_data()?;

        let _lock = lock_folder(&dir, stop)?;
        let is_as_expected = match open_in(&dir, name) {
            Ok(file) => expected.is_some() && read_whole(&file)?.as_deref() == expected,
            Err(error) if error.kind() == ErrorKind::NotFound => expected.is_none(),
            Err(error) => return Err(error),
        };
        stop.check()?;
        if is_as_expected {
            temporary.replace(name)?;
        }
        Ok(is_as_expected)
    }

    /// Makes git ignore all that a folder holds, unless it has rules of its own.
    pub(crate) fn ignore_in_git(&self, folder: &Path, stop: &Stop) -> io::Result<()> {
        let rules = folder.join(".gitignore");
        if !rules.exists() {
            self.replace_file(&rules, None, b"*\n", stop)?;
        }
        Ok(())
    }
}

/// Keeps other Rolecast processes from replacing a file of the folder. None where the system has no such locks.
fn lock_folder(dir: &Dir, stop: &Stop) -> io::Result<Option<File>> {
    let Ok(folder) = dir.open(".").map(cap_std::fs::File::into_std) else { return Ok(None) };
    let deadline = Instant::now() + LOCK_TIMEOUT;
    while Instant::now() < deadline {
        match folder.try_lock() {
            Ok(()) => return Ok(Some(folder)),
            Err(TryLockError::Error(_)) => return Ok(None),
            Err(TryLockError::WouldBlock) => stop.check()?,
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(io::Error::other("another program keeps its folder locked: try again later"))
}

/// A file's content, or None if it is too large to be changed.
pub(crate) fn read_whole(file: &File) -> io::Result<Option<Vec<u8>>> {
    let size = file.metadata()?.len();
    if size > MAX_FILE_BYTES {
        return Ok(None);
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    let size = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((size as u64 <= MAX_FILE_BYTES).then_some(bytes))
}

pub(crate) fn split(real: &Path) -> io::Result<(&Path, &OsStr)> {
    real.parent().zip(real.file_name()).ok_or_else(|| ErrorKind::IsADirectory.into())
}

/// Opens a regular file, and never waits on a pipe or a device.
pub(crate) fn open_in(dir: &Dir, name: &OsStr) -> io::Result<File> {
    let file = dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}
