//! Files that a stranger's evals name, held inside one folder.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use rolecast_core::encoding;
use rolecast_skills::Diagnostic;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

/// A path that goes only downwards, with `/` between its parts.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Relative(pub String);

impl TryFrom<String> for Relative {
    type Error = String;

    fn try_from(path: String) -> Result<Self, String> {
        let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
        if parts.is_empty() || path.starts_with(['/', '\\']) || path.contains([':', '\0']) || parts.contains(&"..") {
            return Err(format!("{path:?} is not a path inside the folder, such as \"data/a.csv\""));
        }
        if parts.iter().any(|part| part.eq_ignore_ascii_case(".git")) {
            return Err(format!("{path:?} is in .git, whose files can make git run programs"));
        }
        Ok(Self(parts.join("/")))
    }
}

/// The real path of an existing `path` under `folder`, unless a link leads it elsewhere.
pub fn inside(folder: &Path, path: impl AsRef<Path>) -> io::Result<PathBuf> {
    let real = folder.join(path).canonicalize()?;
    if real.starts_with(folder.canonicalize()?) {
        Ok(real)
    } else {
        Err(io::Error::other("it leads out of the folder"))
    }
}

/// Reads a regular file of at most `mib` MiB. Opening a pipe could wait for ever.
pub fn read(path: &Path, mib: u64) -> io::Result<Vec<u8>> {
    let (about, mut bytes) = (fs::metadata(path)?, Vec::new());
    if !about.is_file() || about.len() > mib << 20 {
        return Err(io::Error::other(format!("it is not a regular file of at most {mib} MiB")));
    }
    File::open(path)?.take(mib << 20).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// All that is not a folder under `start`, in one order on every system. No link is followed.
pub fn walk(start: &Path, skip: impl Fn(&Path) -> bool) -> impl Iterator<Item = io::Result<PathBuf>> {
    let entries = WalkDir::new(start).sort_by_file_name().into_iter();
    entries
        .filter_entry(move |entry| entry.depth() == 0 || !skip(entry.path()))
        .filter(|entry| !entry.as_ref().is_ok_and(|entry| entry.file_type().is_dir()))
        .map(|entry| Ok(entry?.into_path()))
}

/// The name of `path` from `folder`, as [`Relative`] spells it.
pub fn name_in(folder: &Path, path: &Path) -> String {
    let parts = path.strip_prefix(folder).unwrap_or(path).iter();
    parts.map(|part| part.to_string_lossy()).collect::<Vec<_>>().join("/")
}

/// Parses JSON, and gives a fault its line, column and key.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], path: &Path, remedy: &str) -> Result<T, Diagnostic> {
    let text = encoding::decode(bytes)
        .map_err(|_| Diagnostic::error(path, "this is not UTF-8 text", "save the file as UTF-8"))?;
    let fault = |key: String, error: serde_json::Error| {
        let (line, column) = (error.line(), error.column());
        let message = error.to_string().replace(&format!(" at line {line} column {column}"), "");
        Diagnostic::error(path, key + &message, remedy).at((line.max(1), column.max(1)))
    };
    let mut reader = serde_json::Deserializer::from_str(&text);
    let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        let key = error.path().iter().next().map(|_| format!("{}: ", error.path()));
        fault(key.unwrap_or_default(), error.into_inner())
    })?;
    reader.end().map(|()| value).map_err(|error| fault(String::new(), error))
}

/// A format's version. Only the first is known.
#[derive(Clone, Copy, Default, serde::Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Version;

impl TryFrom<u32> for Version {
    type Error = String;

    fn try_from(number: u32) -> Result<Self, String> {
        if number == 1 { Ok(Self) } else { Err(format!("this Rolecast reads version 1, not {number}")) }
    }
}

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

#[cfg(test)]
mod tests {
    use std::path::Component;

    use super::*;

    #[test]
    fn an_accepted_path_only_goes_down() {
        let (mut random, pieces) = (fastrand::Rng::with_seed(7), ["a", "é", ".", "..", "/", "\\", "C:", " ", "\0"]);
        let texts = (0..20_000).map(|_| (0..random.usize(..7)).map(|_| pieces[random.usize(..9)]).collect::<String>());
        let accepted: Vec<_> = texts.filter_map(|text| Relative::try_from(text).ok()).collect();
        assert!(accepted.len() > 1000);
        for Relative(path) in accepted {
            assert!(Path::new(&path).components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
        }
    }
}
