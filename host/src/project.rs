//! The folders from a workspace upwards whose settings and skills hold in it.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rolecast_core::Scope;

use crate::error::Result;
use crate::settings::{ConfigFile, read_text};

/// The search for subfolders' settings runs at each start, so it ends after this many folders, the nearest first.
pub(crate) const MAX_SEARCHED_FOLDERS: usize = 50_000;
/// These hold installed packages, caches and other checkouts, and no part of the project.
const NOT_SEARCHED: [&str; 9] =
    [".git", ".claude", ".rolecast", ".worktrees", ".cache", ".venv", "node_modules", "site-packages", "target"];

#[derive(Clone, Default)]
pub(crate) struct Project {
    /// The workspace and the folders above it, nearest first. They end below the user's home folder.
    folders: Vec<PathBuf>,
    subprojects: Arc<OnceLock<Subprojects>>,
}

/// The folders below the top of a repository that have settings.
#[derive(Default)]
pub(crate) struct Subprojects {
    /// Each with its path from the top.
    pub folders: Vec<(PathBuf, PathBuf)>,
    /// Whether there were too many folders to search them all.
    pub is_cut: bool,
}

impl Project {
    /// `workspace` is a real path.
    pub fn around(workspace: &Path) -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let holds_home = |folder: &Path| home.as_ref().is_some_and(|home| home.starts_with(folder));
        let above = workspace.ancestors().skip(1).take_while(|folder| !holds_home(folder));
        Self { folders: std::iter::once(workspace).chain(above).map(Into::into).collect(), ..Self::default() }
    }

    /// The folders whose settings hold, each with how many levels it is above the workspace.
    ///
    /// They go past the top of the repository, so that a restriction also holds in a submodule or a worktree.
    pub fn levels(&self) -> impl Iterator<Item = (usize, &Path)> {
        self.folders.iter().map(PathBuf::as_path).enumerate()
    }

    /// For each of those folders that is in a linked worktree, its level and its original in the main checkout.
    ///
    /// A worktree has no copy of the settings there that are not committed.
    pub fn main_checkouts(&self) -> impl Iterator<Item = (usize, PathBuf)> {
        let tops = self.levels().filter_map(|(_, top)| {
            let pointer = read_text(&top.join(".git")).ok()?;
            let (main, _) = pointer.strip_prefix("gitdir:")?.trim().rsplit_once("/.git/worktrees/")?;
            Some((top, top.join(main).canonicalize().ok()?))
        });
        tops.flat_map(|(top, main)| {
            self.levels().filter_map(move |(levels, folder)| Some((levels, main.join(folder.strip_prefix(top).ok()?))))
        })
    }

    /// The repository's other folders that have settings, as they were at the first call.
    pub fn subprojects(&self) -> &Subprojects {
        self.subprojects.get_or_init(|| {
            let mut found = Subprojects::default();
            let Some(top) = self.repository().last() else { return found };
            let main = self.main_checkouts().find(|(levels, _)| *levels == self.top_level()).map(|(_, main)| main);
            std::iter::once(top).chain(&main).for_each(|checkout| found.search(checkout));
            found.folders.retain(|(_, from_top)| !self.folders.contains(&top.join(from_top)));
            found.folders.sort();
            found
        })
    }

    /// The configs of those folders, nearest first. The user's own, in `home`, is not among them.
    pub fn configs(&self, home: &Path) -> Result<Vec<(usize, ConfigFile)>> {
        let home = home.canonicalize().ok();
        let mut configs = Vec::new();
        for (levels, folder) in self.levels().filter(|(_, folder)| Some(*folder) != home.as_deref()) {
            configs.extend(ConfigFile::find(folder)?.map(|file| (levels, file)));
        }
        Ok(configs)
    }

    /// The workspace and the folders above it up to the top of its repository, if it is in one.
    pub fn repository(&self) -> &[PathBuf] {
        let top = self.folders.iter().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        self.folders.get(..=top).unwrap_or_default()
    }

    /// How many levels the top of the repository is above the workspace.
    pub fn top_level(&self) -> usize {
        self.repository().len().saturating_sub(1)
    }

    /// Where those folders keep their skills, nearest first.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        let standard = self.repository().iter().flat_map(|folder| rolecast_skills::standard_dirs(folder, None, None));
        standard.filter(|(_, scope)| *scope == Scope::Workspace).map(|(folder, _)| folder).collect()
    }
}

impl Subprojects {
    fn search(&mut self, top: &Path) {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let mut waiting = VecDeque::from([PathBuf::new()]);
        for _ in 0..MAX_SEARCHED_FOLDERS {
            let Some(from_top) = waiting.pop_front() else { return };
            let folder: PathBuf = top.components().chain(from_top.components()).collect();
            // The hidden folders at home are those of programs.
            let is_home = Some(&folder) == home.as_ref();
            let mut has_settings = false;
            for entry in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
                let name = entry.file_name();
                has_settings |= name == ".claude" || name == "rolecast.toml";
                let is_skipped = || {
                    NOT_SEARCHED.iter().any(|it| name == *it) || (is_home && name.as_encoded_bytes().starts_with(b"."))
                };
                if entry.file_type().is_ok_and(|kind| kind.is_dir()) && !is_skipped() {
                    waiting.push_back(from_top.join(name));
                }
            }
            if has_settings && folder != top {
                self.folders.push((folder, from_top));
            }
        }
        self.is_cut |= !waiting.is_empty();
    }
}
