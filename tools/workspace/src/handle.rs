//! Opens real paths from a root's handle and follows no link, so one swapped in after the check leads nowhere.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use crate::Workspace;
use crate::blocking::Stop;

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

    pub(crate) fn open_file(&self, real: &Path) -> io::Result<std::fs::File> {
        let (folder, name) = split(real)?;
        open_in(&self.open_folder(folder, false)?, name)
    }

    /// Replaces or creates a file in one step, keeping its mode and owner.
    pub(crate) fn replace_file(&self, real: &Path, content: &[u8], stop: &Stop) -> io::Result<()> {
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
        stop.check()?;
        temporary.replace(name)
    }
}

pub(crate) fn split(real: &Path) -> io::Result<(&Path, &OsStr)> {
    real.parent().zip(real.file_name()).ok_or_else(|| ErrorKind::IsADirectory.into())
}

/// Opens a regular file, and never waits on a pipe or a device.
pub(crate) fn open_in(dir: &Dir, name: &OsStr) -> io::Result<std::fs::File> {
    let file = dir.open_with(name, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?.into_std();
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
}
