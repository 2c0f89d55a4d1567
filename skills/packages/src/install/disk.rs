//! Writes that a kill, a link or another process cannot turn into harm.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use crate::error::{At, Result, ensure};
use crate::files::{self, Files};
use crate::omit;
use crate::tree::Tree;

/// Whether anything has this name, a broken link included.
pub fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

pub fn refuse_link(path: &Path) -> Result<()> {
    ensure!(!path.is_symlink(), "{} is a link, and packages are never written through one: remove it", path.display());
    Ok(())
}

/// Waits until no other process holds the file, and holds it until the result is dropped.
pub fn take_turn(path: &Path) -> Result<File> {
    refuse_link(path)?;
    let file = File::options().create(true).append(true).open(path).at(path.display())?;
    file.lock().at(path.display())?;
    Ok(file)
}

fn create(path: &Path, bytes: &[u8], executable: bool) -> std::io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, if executable { 0o777 } else { 0o666 });
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// Puts a whole file in place, or leaves the old one. The caller must have its turn.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let draft = path.with_added_extension("draft");
    let _ = fs::remove_file(&draft);
    create(&draft, bytes, false)
        .and_then(|file| file.sync_all())
        .and_then(|()| fs::rename(&draft, path))
        .at(path.display())
}

/// Writes checked files into a new folder.
pub fn unpack(files: &Files, folder: &Path) -> Result<()> {
    fs::create_dir(folder).at(folder.display())?;
    files.iter().try_for_each(|(below, file)| {
        let path = folder.join(below);
        let made = path.parent().filter(|_| below.contains('/')).map_or(Ok(()), fs::create_dir_all);
        made.and_then(|()| create(&path, &file.bytes, file.executable)).map(drop).at(path.display())
    })
}

/// What an installed skill's folder holds now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Missing,
    /// Files with this digest, litter aside, and their digest with LF for CRLF if that differs.
    Holds(String, Option<String>),
    /// Something that no package has, such as a link or a repository.
    Foreign,
}

impl State {
    pub fn of(folder: &Path) -> Self {
        let read = || {
            let tree = Tree::folder(folder).ok()?;
            tree.load(tree.below("").filter(|(path, _)| !omit::is_litter(path))).ok()
        };
        match folder.symlink_metadata() {
            Err(_) => Self::Missing,
            Ok(about) if about.is_dir() => {
                read().map_or(Self::Foreign, |files| Self::Holds(files::digest(&files), digest_with_lf(files)))
            }
            Ok(_) => Self::Foreign,
        }
    }

    /// Git may have given committed skills CRLF line ends, and that is nobody's edit.
    pub fn is(&self, digest: &str) -> bool {
        self.is_exactly(digest) || matches!(self, Self::Holds(_, Some(with_lf)) if with_lf == digest)
    }

    pub fn is_exactly(&self, digest: &str) -> bool {
        matches!(self, Self::Holds(own, _) if own == digest)
    }
}

fn digest_with_lf(mut files: Files) -> Option<String> {
    let mut has_changed = false;
    for file in files.values_mut() {
        let bytes = &file.bytes;
        // Git converts no file that holds a NUL.
        if memchr::memmem::find(bytes, b"\r\n").is_none() || bytes.contains(&0) {
            continue;
        }
        let kept = (0..bytes.len()).filter(|at| !bytes[*at..].starts_with(b"\r\n"));
        *file = files::File::new(kept.map(|at| bytes[at]).collect(), file.executable);
        has_changed = true;
    }
    has_changed.then(|| files::digest(&files))
}
