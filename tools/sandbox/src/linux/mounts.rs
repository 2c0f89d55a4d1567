//! Builds the command's view of the file system, in its own mount namespace.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use rustix::fs::{self, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::mount::{self, MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::cargo::Overlay;
use super::failure::{Blame, Failure};

/// Nodes with no permission bits, which cover unreadable paths. Without capabilities root cannot open them either.
pub(super) const CLOSED_FILE: &CStr = c"/dev/.closed-file";
pub(super) const CLOSED_FOLDER: &CStr = c"/dev/.closed-folder";

/// The mounts, in the order that they are made on top of a read-only copy of the host's.
pub(super) struct Mounts {
    /// Entries that must not be renamed or removed. The kernel refuses that for a mount point even if the mount is
    /// hidden. The grafts hide these, so that moving a file across them is not a move between devices.
    pub pins: Vec<CString>,
    /// Parents first.
    pub grafts: Vec<Graft>,
    pub read_only: Vec<CString>,
    pub unreadable: Vec<CString>,
    pub workspace: CString,
}

/// A part of the host's file system, and where the command sees it.
pub(super) struct Graft {
    source: Source,
    pub target: CString,
    tree: Option<OwnedFd>,
}

pub(super) enum Source {
    ReadOnly(CString),
    Writable(CString),
    Device(CString),
    Overlay(Overlay),
}

impl Graft {
    pub fn new(source: Source, target: &Path) -> Self {
        Self { source, target: c_path(target), tree: None }
    }

    /// Takes the source while the host's tree is still whole and writable.
    fn take(&mut self) -> io::Result<()> {
        const PLAIN: u64 = MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID;
        self.tree = match &self.source {
            Source::ReadOnly(path) => Some(copy(path, PLAIN | MOUNT_ATTR_RDONLY)?),
            Source::Writable(path) => Some(copy(path, PLAIN)?),
            // Writing to a device needs no writable mount, but changing its mode would.
            Source::Device(path) => Some(copy(path, MOUNT_ATTR_RDONLY)?),
            // Not every file system can carry an overlay. The folder then stays read-only, which serves offline.
            Source::Overlay(overlay) => overlay.create().ok(),
        };
        Ok(())
    }
}

impl Mounts {
    pub fn apply(&mut self) -> Result<&Self, Failure<'_>> {
        mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)
            .step("mount in a user namespace")?;
        let failed = self.grafts.iter_mut().enumerate().find_map(|(index, graft)| Some((index, graft.take().err()?)));
        if let Some((index, cause)) = failed {
            return Err(cause).path(&self.grafts[index].target);
        }
        let root = locate(c"/").path(c"/")?;
        restrict(root, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID).step("make mounts read-only")?;

        for path in &self.pins {
            copy(path, 0).and_then(|tree| attach(&tree, path)).path(path)?;
        }
        for Graft { tree, target, .. } in &self.grafts {
            tree.iter().try_for_each(|tree| attach(tree, target)).path(target)?;
        }
        let flags = MountFlags::NOSUID | MountFlags::NOEXEC;
        mount::mount(c"devpts", c"/dev/pts", c"devpts", flags, c"ptmxmode=0666").step("mount /dev/pts")?;
        // Read-only, because root may write to `/proc/sys` without capabilities. `hidepid` hides init.
        mount::mount(c"proc", c"/proc", c"proc", flags | MountFlags::NODEV | MountFlags::RDONLY, c"hidepid=ptraceable")
            .step("mount a private /proc")?;

        for path in &self.read_only {
            copy(path, MOUNT_ATTR_RDONLY).and_then(|tree| attach(&tree, path)).path(path)?;
        }
        for path in &self.unreadable {
            match cover(path) {
                // Lock files come and go in a home folder.
                Err(error) if error.kind() == io::ErrorKind::NotFound && locate(path).is_err() => {}
                outcome => outcome.path(path)?,
            }
        }
        rustix::process::chdir(&self.workspace).path(&self.workspace)?;
        Ok(self)
    }

    /// The places where files may be opened for writing, as far as their mounts allow.
    pub fn writable(&self) -> impl Iterator<Item = &CStr> {
        let open =
            |graft: &&Graft| graft.tree.is_some() && matches!(graft.source, Source::Writable(_) | Source::Overlay(_));
        self.grafts.iter().filter(open).map(|graft| graft.target.as_c_str()).chain([c"/dev"])
    }
}

fn cover(path: &CStr) -> io::Result<()> {
    let node = if is_folder(&locate(path)?) { CLOSED_FOLDER } else { CLOSED_FILE };
    attach(&copy(node, 0)?, path)
}

/// A handle on the entry at `path`. Plans hold real paths, so a link on the way was swapped in since, and is refused.
pub(super) fn locate(path: &CStr) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub(super) fn is_folder(entry: &OwnedFd) -> bool {
    fs::fstat(entry).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Directory)
}

/// A path for system calls. One with a NUL becomes the empty path, which they all refuse.
pub(super) fn c_path(path: impl AsRef<Path>) -> CString {
    CString::new(path.as_ref().as_os_str().as_bytes()).unwrap_or_default()
}

/// A detached copy of the mounts at and below `path`, with `restrictions` added.
fn copy(path: &CStr, restrictions: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = mount::open_tree(locate(path)?, c"", flags | OpenTreeFlags::AT_EMPTY_PATH)?;
    restrict(&tree, restrictions)?;
    Ok(tree)
}

fn attach(tree: &OwnedFd, target: &CStr) -> io::Result<()> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    Ok(mount::move_mount(tree, c"", locate(target)?, c"", flags)?)
}

#[allow(unsafe_code)]
fn restrict(tree: impl AsFd, restrictions: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: restrictions, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let (tree, flags) = (tree.as_fd().as_raw_fd(), libc::AT_EMPTY_PATH | libc::AT_RECURSIVE);
    // SAFETY: the path and `change` outlive the call, and the size is that of `change`.
    let result =
        unsafe { libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &change, size_of_val(&change)) };
    crate::keeper::check(result as _).map(drop)
}
