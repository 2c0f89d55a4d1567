//! Follows a path one entry at a time, since protecting it means protecting every entry on the way.

use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

/// As many links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The way that an absolute path takes through the file system.
#[derive(Default)]
pub(crate) struct Route {
    /// Where it ends or was stopped, free of links and `..`.
    pub end: PathBuf,
    /// Every entry passed, `end` included.
    pub entries: Vec<PathBuf>,
    /// The entries that are symbolic links.
    pub links: Vec<PathBuf>,
    /// The entries that do not exist, outermost first.
    pub missing: Vec<PathBuf>,
    /// Whether a file or a loop of links stands where the path needs a folder.
    pub dead_end: bool,
    /// Whether it stopped at a folder that we cannot look into. A command might reopen that folder with `chmod`,
    /// so whatever guards the path has to guard the folder.
    pub barred: bool,
}

impl Route {
    pub fn of(path: &Path) -> Self {
        let mut route = Self::default();
        route.follow(path);
        route
    }

    pub fn exists(&self) -> bool {
        self.missing.is_empty() && !self.dead_end
    }

    /// Extends the route by `path`; `None` if it stopped on the way.
    fn follow(&mut self, path: &Path) -> Option<()> {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = self.end.pop(),
                Component::Prefix(_) | Component::RootDir => self.end.push(component),
                Component::Normal(name) => self.enter(self.end.join(name))?,
            }
        }
        Some(())
    }

    fn enter(&mut self, entry: PathBuf) -> Option<()> {
        match fs::read_link(&entry) {
            Ok(target) if self.links.len() < MAX_LINKS => {
                self.entries.push(entry.clone());
                self.links.push(entry);
                return self.follow(&target);
            }
            // An ordinary entry: it exists, and is no link.
            Err(error) if error.kind() == ErrorKind::InvalidInput && !has_nul(&entry) => {}
            Err(error) if error.kind() == ErrorKind::NotFound => self.missing.push(entry.clone()),
            other => {
                self.barred = other.is_err_and(|error| error.kind() != ErrorKind::NotADirectory);
                self.dead_end = !self.barred;
                return None;
            }
        }
        self.entries.push(entry.clone());
        self.end = entry;
        Some(())
    }
}

fn has_nul(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().contains(&0)
}

/// Whether `path` is one of `folders` or lies below one.
pub(crate) fn within(path: &Path, folders: &[PathBuf]) -> bool {
    folders.iter().any(|folder| path.starts_with(folder))
}

/// `paths` in order, without those that another one contains.
pub(crate) fn outermost(paths: impl IntoIterator<Item = PathBuf>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = paths.into_iter().collect();
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}
