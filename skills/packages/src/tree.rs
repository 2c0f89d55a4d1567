//! The files of a folder, an archive or a commit: listed at once, and read when they are wanted.

use std::collections::BTreeMap;
use std::path::Path;

use crate::error::{At, Result, ensure, error};
use crate::files::{self, File, Files, MAX_PACKAGE_BYTES};
use crate::omit;

pub const MAX_ENTRIES: usize = 100_000;
const MAX_LINK_STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File { executable: bool },
    Link,
    Submodule,
    Other,
}

impl Kind {
    pub fn of_mode(mode: u32) -> Self {
        match mode & 0o170_000 {
            0 | 0o100_000 => Self::File { executable: mode & 0o100 != 0 },
            0o120_000 => Self::Link,
            0o160_000 => Self::Submodule,
            _ => Self::Other,
        }
    }
}

pub struct TreeEntry {
    pub kind: Kind,
    pub size: u64,
    /// The entry's place in the listing that it came from.
    pub index: usize,
}

/// Gives a file's content or a link's target.
type Reader = dyn Fn(&TreeEntry) -> Result<Vec<u8>> + Send + Sync;

pub struct Tree {
    /// Names a skill at the top that does not name itself.
    pub name: String,
    pub entries: BTreeMap<String, TreeEntry>,
    pub reader: Box<Reader>,
}

impl Tree {
    /// Follows no link below `root`.
    pub fn folder(root: &Path) -> Result<Self> {
        let root = root.canonicalize().at("cannot read it")?;
        let mut entries = BTreeMap::new();
        let mut paths = Vec::new();
        let mut walk = walkdir::WalkDir::new(&root).min_depth(1).into_iter();
        for seen in 0.. {
            let Some(found) = walk.next().transpose().at("cannot read it")? else { break };
            ensure!(seen < MAX_ENTRIES, "it holds more than {MAX_ENTRIES} entries: name a folder inside it");
            if found.file_type().is_dir() {
                // A plugin's manifest is in a folder that no skill may have.
                let name = found.file_name().to_string_lossy();
                if name == ".claude-plugin" || !omit::is_not_content(&name) {
                    continue;
                }
                walk.skip_current_dir();
            }
            let about = found.metadata().at("cannot read it")?;
            let below = found.path().strip_prefix(&root);
            let path = slashed(below.unwrap_or(found.path()));
            let kind = if path.contains(char::REPLACEMENT_CHARACTER) { Kind::Other } else { kind_of(&about) };
            entries.insert(path, TreeEntry { kind, size: about.len(), index: paths.len() });
            paths.push(found.into_path());
        }
        let reader = move |entry: &TreeEntry| match entry.kind {
            Kind::Link => {
                Ok(paths[entry.index].read_link().at("cannot read it")?.into_os_string().into_encoded_bytes())
            }
            _ => files::read_file(&paths[entry.index], MAX_PACKAGE_BYTES),
        };
        Ok(Self {
            name: root.file_name().unwrap_or_default().to_string_lossy().into(),
            entries,
            reader: Box::new(reader),
        })
    }

    /// Files that are in memory, by their paths.
    #[cfg(feature = "install")]
    pub fn of_files(name: &str, files: BTreeMap<String, Vec<u8>>) -> Result<Self> {
        let mut entries = BTreeMap::new();
        let mut contents = Vec::new();
        for (path, bytes) in files {
            files::check_inside(&path)?;
            let kind = Kind::File { executable: false };
            entries.insert(path, TreeEntry { kind, size: bytes.len() as u64, index: contents.len() });
            contents.push(bytes);
        }
        Ok(Self { name: name.into(), entries, reader: Box::new(move |entry| Ok(contents[entry.index].clone())) })
    }

    /// The entries below a folder, by their paths from it. The top is "".
    pub fn below<'a>(&'a self, folder: &str) -> impl Iterator<Item = (&'a str, &'a TreeEntry)> + Clone + use<'a> {
        let start = join(folder, "");
        let entries = self.entries.range(start.clone()..);
        entries.map_while(move |(path, entry)| Some((path.strip_prefix(&start)?, entry)))
    }

    /// The regular file that a path leads to, and its own path.
    pub fn resolve(&self, path: &str) -> Result<(String, &TreeEntry)> {
        let target = self.follow_links(path)?;
        let entry = self.entries.get(&target).ok_or_else(|| error!("{path}: there is no such file"))?;
        Ok((target, entry))
    }

    /// The file or folder of this tree that a path leads to.
    pub fn follow_links(&self, path: &str) -> Result<String> {
        let mut current = path.to_owned();
        for step in 0..=MAX_LINK_STEPS {
            let Some(entry) = self.entries.get(&current) else {
                ensure!(step > 0, "{path}: there is no such file");
                if self.below(&current).next().is_some() {
                    return Ok(current);
                }
                break;
            };
            match entry.kind {
                Kind::File { .. } => return Ok(current),
                Kind::Submodule => return Err(error!("{path} is a git submodule: add from a clone that has it")),
                Kind::Other => return Err(error!("{path} is not a regular file with a UTF-8 name: move it out")),
                Kind::Link if entry.size > 4096 => break,
                Kind::Link => match follow(&current, &String::from_utf8_lossy(&(self.reader)(entry).at(path)?)) {
                    Some(next) => current = next,
                    None => break,
                },
            }
        }
        Err(error!("the link {path} does not lead to a file or folder inside the source: replace it with a copy"))
    }

    /// Reads these entries, if they fit in a package.
    pub fn load<'a>(&self, entries: impl Iterator<Item = (&'a str, &'a TreeEntry)> + Clone) -> Result<Files> {
        let bytes = entries.clone().map(|(_, entry)| entry.size).fold(0, u64::saturating_add);
        files::check_size(entries.clone().count(), bytes)?;
        let load = |(path, entry): (&str, &TreeEntry)| match entry.kind {
            Kind::File { executable } => Ok((path.to_owned(), File::new((self.reader)(entry).at(path)?, executable))),
            _ => Err(error!("{path} is not a regular file")),
        };
        entries.map(load).collect()
    }
}

pub fn kind_of(about: &std::fs::Metadata) -> Kind {
    #[cfg(unix)]
    return Kind::of_mode(std::os::unix::fs::MetadataExt::mode(about));
    #[cfg(not(unix))]
    return if about.is_file() { Kind::File { executable: false } } else { Kind::Other };
}

pub fn slashed(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

pub fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}

/// A path's folder and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// Where a link leads, unless that is above the top.
fn follow(link: &str, target: &str) -> Option<String> {
    let mut parts: Vec<_> = link.split('/').collect();
    parts.pop();
    for part in target.strip_suffix('/').unwrap_or(target).split('/') {
        match part {
            "" => return None,
            "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}
