//! The private folder that the commands of one sandbox share.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A folder that only the user can enter, removed on drop.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub fn new() -> io::Result<Self> {
        let parent = std::env::temp_dir().canonicalize()?;
        let scratch = Self(tempfile::Builder::new().prefix("rolecast-").tempdir_in(parent)?.keep());
        make_private(scratch.path())?;
        fs::create_dir(scratch.tmp())?;
        #[cfg(target_os = "linux")]
        crate::linux::furnish(scratch.path())?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The commands' temporary folder.
    pub fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        _ = remove_tree(&self.0);
    }
}

/// Makes a folder, and those above it, for the user alone. It gives the real path.
pub(crate) fn private_folder(path: &Path) -> io::Result<PathBuf> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)?;
    path.canonicalize()
}

/// Removes a folder even if folders in it are closed to their owner, as those of Go's module cache are.
pub fn remove_tree(root: &Path) -> io::Result<()> {
    fs::remove_dir_all(root).or_else(|_| {
        let mut pending = vec![root.to_path_buf()];
        while let Some(folder) = pending.pop() {
            _ = make_private(&folder);
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            pending.extend(entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|e| e.path()));
        }
        fs::remove_dir_all(root)
    })
}

#[cfg(unix)]
fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

/// Elsewhere each user has a temporary folder of their own.
#[cfg(not(unix))]
fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}
