//! The files that git tracks although a rule ignores them. As in git, such a rule does not hold for them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use cap_std::fs::Metadata;

use super::state::stamp;
use super::store::path_from;
use crate::shell::checkout::git;
use crate::workspace::repository_top;

/// The folders that undo leaves out whatever git's rules say.
const GENERATED: [&str; 4] = ["-xnode_modules", "-xsite-packages", "-x__pycache__", "-xtarget"];

#[derive(Default)]
pub(super) struct Tracked {
    /// The workspace and each repository in it, with the stamp of its index when that was last read.
    checkouts: HashMap<PathBuf, Option<i64>>,
    /// The files, and the folders above them.
    paths: HashSet<PathBuf>,
}

impl Tracked {
    pub fn contains(&self, path: &Path) -> bool {
        self.paths.contains(path)
    }

    /// Begins to follow the repository that holds a folder. False if it did already.
    pub fn follow(&mut self, folder: &Path) -> bool {
        let is_new = !self.checkouts.contains_key(folder);
        if is_new {
            self.read(folder);
        }
        is_new
    }

    /// Reads each index that has changed, and gives the paths that are new.
    pub fn refresh(&mut self) -> Vec<PathBuf> {
        let changed = self.checkouts.iter().filter(|(folder, known)| index_stamp(folder) != **known);
        let changed: Vec<_> = changed.map(|(folder, _)| folder.clone()).collect();
        changed.iter().flat_map(|folder| self.read(folder)).collect()
    }

    fn read(&mut self, folder: &Path) -> Vec<PathBuf> {
        let stamp = index_stamp(folder);
        self.checkouts.insert(folder.into(), stamp);
        let mut new = Vec::new();
        // The rules of the folders above a repository are unknown to its git, and may match any of its files.
        let is_inner = self.checkouts.keys().any(|outer| outer != folder && folder.starts_with(outer));
        let list = |_| if is_inner { git(folder, &["ls-files", "-z"]) } else { ignored_in_index(folder) };
        let names = stamp.and_then(list).unwrap_or_default();
        for name in names.split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
            let file = folder.join(path_from(name.into()));
            let on_the_way = file.ancestors().take_while(|path| *path != folder).map(PathBuf::from);
            new.extend(on_the_way.filter(|path| self.paths.insert(path.clone())));
        }
        new
    }
}

fn ignored_in_index(folder: &Path) -> Option<Vec<u8>> {
    // Git runs without the user's config, which names this file.
    let global = ignore::gitignore::gitconfig_excludes_path().filter(|file| file.is_file());
    let global = global.map(|file| format!("--exclude-from={}", file.display()));
    let mut args = vec!["ls-files", "-z", "--cached", "--ignored", "--exclude-standard"];
    args.extend(GENERATED.into_iter().chain(global.as_deref()));
    git(folder, &args)
}

fn index_stamp(folder: &Path) -> Option<i64> {
    let top = repository_top(folder)?;
    let mut git_dir = top.join(".git");
    if git_dir.is_file() {
        git_dir = top.join(std::fs::read_to_string(&git_dir).ok()?.strip_prefix("gitdir:")?.trim());
    }
    Some(stamp(&Metadata::from_just_metadata(git_dir.join("index").metadata().ok()?)))
}
