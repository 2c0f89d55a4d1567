//! Gives cargo a home that holds the user's crates, but whose changes land in the private cache.
//!
//! The home keeps its path, because cargo rebuilds every dependency whose source has moved.

use std::ffi::CString;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::mount::{self, FsMountFlags, FsOpenFlags, MountAttrFlags};

use super::mounts::c_path;
use crate::scratch::remove_tree;

/// A writable layer over a folder.
pub(super) struct Overlay {
    lower: CString,
    upper: CString,
    work: CString,
}

impl Overlay {
    /// Takes the first free layer in `layers`, for as long as the returned file is open. Two mounts must not share a
    /// layer, so concurrent commands get one each, while successive ones find what the last one fetched.
    pub fn claim(home: &Path, layers: &Path) -> io::Result<(Self, File)> {
        let mut number = 0;
        loop {
            let layer = layers.join(number.to_string());
            let (upper, work) = (layer.join("upper"), layer.join("work"));
            fs::create_dir_all(&upper)?;
            let lock = File::open(&layer)?;
            match lock.try_lock() {
                Ok(()) => {
                    // A volatile mount leaves a mark here that bars the next one.
                    _ = remove_tree(&work.join("work"));
                    fs::create_dir_all(&work)?;
                    return Ok((Self { lower: escape(home), upper: escape(&upper), work: escape(&work) }, lock));
                }
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Makes the detached mount. Runs after the fork.
    pub fn create(&self) -> rustix::io::Result<OwnedFd> {
        let context = mount::fsopen(c"overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
        for (key, path) in [(c"lowerdir", &self.lower), (c"upperdir", &self.upper), (c"workdir", &self.work)] {
            mount::fsconfig_set_string(&context, key, path)?;
        }
        mount::fsconfig_set_flag(&context, c"userxattr")?;
        // Otherwise every command would end by flushing the whole disk.
        mount::fsconfig_set_flag(&context, c"volatile")?;
        mount::fsconfig_create(&context)?;
        mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::MOUNT_ATTR_NODEV)
    }
}

/// To overlayfs a colon separates folders.
fn escape(path: &Path) -> CString {
    path.to_str().map_or_else(CString::default, |path| c_path(path.replace('\\', r"\\").replace(':', r"\:")))
}
