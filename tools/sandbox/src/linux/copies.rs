//! Files that commands see in place of real ones.

use std::fs::Permissions;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The sticky bit lets git's wrapper and filter tell a copy from a real file.
const MODE: u32 = 0o1400;

/// The path of a file in `folder` that holds `text`.
pub(super) fn store(folder: &Path, text: &str) -> io::Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let copy = folder.join(format!("copy-{:x}", hasher.finish()));
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(Permissions::from_mode(MODE))?;
    // An earlier copy stays, since a running command may have it mounted.
    match draft.persist_noclobber(&copy) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(copy),
    }
}
