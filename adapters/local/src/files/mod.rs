//! A model's files: finding, downloading and quantizing them.

mod download;
mod gguf;
mod hub;
mod levels;
mod q4k;
mod quantized;
mod source;

use std::fs::{self, File};
use std::path::Path;

use memmap2::Mmap;

pub use hub::Hub;
pub(crate) use quantized::{Original, Weights};
pub(crate) use source::Source;

use crate::{Error, Result};

/// Creates `target` unless it exists. `write` fills `partial`, which takes the final name only when it is whole.
/// A second process waits on `lock` and then finds the work done.
fn create_once(target: &Path, lock: &Path, write: impl FnOnce(&mut File, &Path) -> Result<()>) -> Result<()> {
    if target.exists() {
        return Ok(());
    }
    create_parent(target)?;
    create_parent(lock)?;
    let _held = File::create(lock).and_then(|file| file.lock().map(|()| file)).map_err(Error::io(lock))?;
    if target.exists() {
        return Ok(());
    }
    let partial = target.with_added_extension("incomplete");
    let opened = File::options().read(true).write(true).create(true).truncate(false).open(&partial);
    let mut file = opened.map_err(Error::io(&partial))?;
    write(&mut file, &partial)?;
    file.sync_all().and_then(|()| fs::rename(&partial, target)).map_err(Error::io(target))
}

#[allow(unsafe_code, reason = "mapping spares reading gigabytes")]
fn map(path: &Path) -> Result<Mmap> {
    // SAFETY: the file must not change while it is mapped. Downloads and copies are never rewritten in place.
    File::open(path).and_then(|file| unsafe { Mmap::map(&file) }).map_err(Error::io(path))
}

fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).map_err(Error::io(parent)))
}

/// Whether a name from outside is safe as one part of a path or an address.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn is_sha256(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit())
}
