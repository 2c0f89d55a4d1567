//! A skill's files in memory, and what makes them safe to write out.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::Path;

use sha2::{Digest, Sha256};

use crate::error::{At, Result, ensure};

/// The most that a package's files may hold together, unpacked.
pub const MAX_PACKAGE_BYTES: u64 = 64 << 20;
/// The most files in a package.
pub const MAX_FILES: usize = 5_000;
/// Leaves room for headers and the manifest around files that do not compress.
pub const MAX_ARCHIVE_BYTES: u64 = 72 << 20;
const MAX_PATH_BYTES: usize = 255;

/// By path from the skill's folder, with `/` between the parts.
pub type Files = BTreeMap<String, File>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    pub bytes: Vec<u8>,
    pub sha256: String,
    pub executable: bool,
}

impl File {
    pub fn new(bytes: Vec<u8>, executable: bool) -> Self {
        Self { sha256: format!("{:x}", Sha256::digest(&bytes)), bytes, executable }
    }

    pub fn mode(&self) -> u32 {
        if self.executable { 0o755 } else { 0o644 }
    }
}

/// Identifies the content, whichever archive, commit or folder it came in.
pub fn digest(files: &Files) -> String {
    let lines: String =
        files.iter().map(|(path, file)| format!("{} {:o} {path}\n", file.sha256, file.mode())).collect();
    format!("sha256:{:x}", Sha256::digest(lines))
}

pub fn check_size(count: usize, bytes: u64) -> Result<()> {
    ensure!(count <= MAX_FILES, "it holds more than {MAX_FILES} files, which is the limit of a package");
    let limit = MAX_PACKAGE_BYTES >> 20;
    ensure!(bytes <= MAX_PACKAGE_BYTES, "it holds more than {limit} MiB, which is the limit of a package");
    Ok(())
}

pub fn check_inside(path: &str) -> Result<()> {
    let is_inside = path.split('/').all(|part| !matches!(part, "" | "." | ".."));
    ensure!(is_inside, "the path {path:?} leaves its folder: name files by plain relative paths");
    Ok(())
}

/// Refuses paths that would name another file than they seem to, on any usual file system.
pub fn check_paths(files: &Files) -> Result<()> {
    let mut taken = HashMap::new();
    for path in files.keys() {
        check_inside(path)?;
        ensure!(path.len() <= MAX_PATH_BYTES, "the path {path:?} is longer than {MAX_PATH_BYTES} bytes: shorten it");
        let is_odd = path.contains(|c: char| c.is_control() || c == '\\' || c == ':')
            || path.split('/').any(|part| part.ends_with(['.', ' ']));
        ensure!(!is_odd, "the path {path:?} has ':', '\\', a control character, or a last dot or space: rename it");
        let folders = path.match_indices('/').map(|(end, _)| (&path[..end], true));
        for place in folders.chain([(path.as_str(), false)]) {
            let first = *taken.entry(place.0.to_lowercase()).or_insert(place);
            ensure!(first == place, "{:?} and {:?} are one name on some systems: rename one", first.0, place.0);
        }
    }
    Ok(())
}

pub fn read_up_to(reader: impl Read, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(limit.saturating_add(1)).read_to_end(&mut bytes).at("cannot read it")?;
    ensure!(bytes.len() as u64 <= limit, "it is larger than {limit} bytes");
    Ok(bytes)
}

/// Opening a pipe or a device could wait for ever, so only regular files are read.
pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let about = path.metadata().at("cannot read it")?;
    ensure!(about.is_file(), "it is not a regular file");
    ensure!(about.len() <= limit, "it is larger than the limit of {} MiB", limit >> 20);
    read_up_to(std::fs::File::open(path).at("cannot read it")?, limit)
}
