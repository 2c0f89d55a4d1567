//! Works out the mounts and placeholders that give a command its layout.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};
use rustix::io::Errno;

use super::cargo::Overlay;
use super::mounts::{CLOSED_FILE, CLOSED_FOLDER, Graft, Mounts, Source, c_path};
use super::placeholders::{Placeholders, is_vacant};
use super::{copies, git_attributes, git_wrapper};
use crate::environment::Environment;
use crate::layout::{Layout, ends};
use crate::route::{Route, outermost, within};
use crate::{Error, Sandbox};

pub(super) const DEVICES: [&str; 6] = ["full", "null", "random", "tty", "urandom", "zero"];

/// Lays out in `scratch` what commands see as `/dev`.
pub(crate) fn furnish(scratch: &Path) -> io::Result<()> {
    let inside = |path: &std::ffi::CStr| scratch.join(OsStr::from_bytes(&path.to_bytes()[1..]));
    let dev = scratch.join("dev");
    for folder in ["shm", "dev/shm", "dev/pts"] {
        fs::create_dir_all(scratch.join(folder))?;
    }
    for file in DEVICES.map(|name| dev.join(name)).into_iter().chain([inside(CLOSED_FILE)]) {
        File::options().write(true).create_new(true).mode(0o000).open(file)?;
    }
    DirBuilder::new().mode(0o000).create(inside(CLOSED_FOLDER))?;
    git_wrapper::install(scratch)?;
    let links =
        [("fd", "/proc/self/fd"), ("stdin", "fd/0"), ("stdout", "fd/1"), ("stderr", "fd/2"), ("ptmx", "pts/ptmx")];
    links.iter().try_for_each(|(name, target)| symlink(target, dev.join(name)))
}

pub(super) struct Plan {
    pub mounts: Mounts,
    pub placeholders: Placeholders,
    /// Reserves the layer over cargo's home.
    pub cargo_lock: Option<File>,
}

impl Plan {
    pub fn new(sandbox: &Sandbox, mut layout: Layout, environment: &Environment) -> Result<Self, Error> {
        check_root(&layout)?;
        let mut grafts = system_grafts(sandbox, &layout, environment)?;
        let cargo_lock = graft_cargo(sandbox, &mut layout, &mut grafts).map_err(Error::at(&sandbox.cache))?;
        for (file, copy) in stand_ins(sandbox, &mut layout)? {
            grafts.push(Graft::new(Source::ReadOnly(c_path(copy)), &file));
        }
        grafts.extend(layout.writable.iter().map(|path| Graft::new(Source::Writable(c_path(path)), path)));
        let closed_in_tmp = close_in_tmp(sandbox, &layout, &mut grafts);
        grafts.sort_by(|a, b| a.target.cmp(&b.target));

        let Layout { writable, mut read_only, mut unreadable, .. } = layout;
        read_only.push(Route::of(&sandbox.scratch.path().join("dev")));
        read_only.iter_mut().for_each(stop_where_nothing_can_be_made);
        // The host's devices and processes are out of sight already.
        let replaced =
            |path: &Path| path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm");
        unreadable.retain(|route| !replaced(&route.end));
        let closed = ends(&unreadable);
        let frozen = ends(read_only.iter().filter(|route| !route.dead_end && within(&route.end, &writable)));

        let covered = outermost(frozen.iter().chain(&closed).cloned());
        let exposed = |entry: &&Path| entry.parent().is_some_and(|it| within(it, &writable) && !within(it, &covered));
        let on_the_way = read_only.iter().chain(&unreadable).flat_map(|route| &route.entries).map(PathBuf::as_path);
        let on_the_way: BTreeSet<_> = on_the_way.filter(exposed).collect();
        let placeholders = Placeholders::new(on_the_way.iter().copied().filter(|entry| is_vacant(entry)));

        let mounts = Mounts {
            pins: on_the_way.iter().filter(|entry| !within(entry, &covered)).map(c_path).collect(),
            grafts,
            read_only: frozen.iter().filter(|path| !within(path, &closed)).map(c_path).collect(),
            unreadable: closed.iter().chain(&closed_in_tmp).map(c_path).collect(),
            workspace: c_path(&sandbox.workspace),
        };
        Ok(Self { mounts, placeholders, cargo_lock })
    }
}

/// The closed paths of the private folder, as commands see them in `/tmp`.
fn close_in_tmp(sandbox: &Sandbox, layout: &Layout, grafts: &mut Vec<Graft>) -> Vec<PathBuf> {
    let (private, shared) = (Route::of(&sandbox.tmp).end, Path::new("/tmp"));
    let closed = layout.unreadable.iter().filter_map(|route| route.end.strip_prefix(&private).ok());
    let closed: Vec<_> = closed.filter(|rest| rest.parent().is_some()).collect();
    // A folder that is a mount cannot be renamed, which would take its files out from under their rules.
    let folders: BTreeSet<_> = closed.iter().flat_map(|rest| rest.ancestors().skip(1)).collect();
    for folder in folders.into_iter().filter(|folder| folder.parent().is_some()) {
        grafts.push(Graft::new(Source::Writable(c_path(private.join(folder))), &shared.join(folder)));
    }
    closed.into_iter().map(|rest| shared.join(rest)).collect()
}

pub(super) fn check_root(layout: &Layout) -> Result<(), Error> {
    if layout.writable.iter().any(|path| path.parent().is_none()) {
        return Err(Error::at(Path::new("/"))(io::Error::other("the whole file system cannot be writable")));
    }
    Ok(())
}

/// The files that commands see another text of, each with the copy that has it. They become read-only.
pub(super) fn stand_ins(sandbox: &Sandbox, layout: &mut Layout) -> Result<Vec<(PathBuf, PathBuf)>, Error> {
    let attributes = git_attributes::for_closed_files(sandbox, layout);
    let mut all = Vec::new();
    for (file, text) in std::mem::take(&mut layout.redacted).into_iter().chain(attributes) {
        let copy = copies::store(sandbox.scratch.path(), &text).map_err(Error::at(&file.end))?;
        all.push((file.end.clone(), copy));
        layout.read_only.push(file);
    }
    Ok(all)
}

/// Every entry on the way to something that the command needs.
pub(super) fn needed_entries(sandbox: &Sandbox, layout: &Layout, environment: &Environment) -> BTreeSet<PathBuf> {
    let named = [&layout.writable, &sandbox.writable, &sandbox.readable];
    let needed = named.into_iter().flatten().chain([&sandbox.workspace]).cloned().chain(environment.paths());
    let mut entries: BTreeSet<_> = needed.flat_map(|path| Route::of(&path).entries).collect();
    entries.extend(layout.read_only.iter().chain(&layout.unreadable).flat_map(|route| route.entries.clone()));

    entries.extend(layout.redacted.iter().flat_map(|(route, _)| route.entries.clone()));
    entries
}

/// Ends a route at a folder in which no placeholder can be made. The command cannot create anything there either,
/// unless it owns the folder and changes its mode; in that case the whole folder has to be read-only.
fn stop_where_nothing_can_be_made(route: &mut Route) {
    let Some(folder) = route.missing.first().and_then(|first| first.parent()) else { return };
    // A folder that has just gone was another command's placeholder, and will be made again.
    if access(folder, Access::WRITE_OK).is_err_and(|error| error != Errno::NOENT) {
        route.dead_end = !fs::metadata(folder).is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
        route.end = folder.into();
        route.entries.retain(|entry| !route.missing.contains(entry));
    }
}

/// `/dev` and the private folders, with those entries of the real ones that lead to something the command needs.
fn system_grafts(sandbox: &Sandbox, layout: &Layout, environment: &Environment) -> Result<Vec<Graft>, Error> {
    let (scratch, dev) = (sandbox.scratch.path(), Path::new("/dev"));
    let mut grafts = vec![Graft::new(Source::ReadOnly(c_path(scratch.join("dev"))), dev)];
    grafts.extend(DEVICES.map(|name| dev.join(name)).map(|path| Graft::new(Source::Device(c_path(&path)), &path)));

    let entries = needed_entries(sandbox, layout, environment);
    for (shared, private) in [(Path::new("/tmp"), &sandbox.tmp), (Path::new("/dev/shm"), &scratch.join("shm"))] {
        if layout.writable.iter().chain([&sandbox.workspace]).any(|path| path == shared) {
            continue;
        }
        grafts.push(Graft::new(Source::Writable(c_path(private)), shared));
        for entry in entries.iter().filter(|entry| entry.parent() == Some(shared)) {
            let (Ok(metadata), Some(last)) = (entry.symlink_metadata(), entry.file_name()) else { continue };
            make_mount_point(&private.join(last), metadata.is_dir()).map_err(Error::at(entry))?;
            grafts.push(Graft::new(Source::ReadOnly(c_path(entry)), entry));
        }
    }
    Ok(grafts)
}

/// Commands write to the folder around `path`; neither call follows a link that one left there.
fn make_mount_point(path: &Path, folder: bool) -> io::Result<()> {
    match if folder { fs::create_dir(path) } else { File::create_new(path).map(drop) } {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome,
    }
}

/// Lays a private layer over cargo's home, unless that is writable anyway.
fn graft_cargo(sandbox: &Sandbox, layout: &mut Layout, grafts: &mut Vec<Graft>) -> io::Result<Option<File>> {
    let Some(home) = sandbox.host.cargo_home() else { return Ok(None) };
    if sandbox.only_looks || within(&home, &layout.writable) {
        return Ok(None);
    }
    let layers = layout.caches.with_file_name("cargo");
    let (overlay, lock) = Overlay::claim(&home, &layers)?;
    layout.read_only.push(Route::of(&layers));
    grafts.push(Graft::new(Source::Overlay(overlay), &home));
    Ok(Some(lock))
}
