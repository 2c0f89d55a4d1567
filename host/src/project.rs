//! The folders from a workspace upwards whose settings and skills hold in it.

use std::path::{Path, PathBuf};

use rolecast_core::Scope;

use crate::error::Result;
use crate::settings::{ConfigFile, read_text};

#[derive(Clone, Default)]
pub(crate) struct Project {
    /// The workspace and the folders above it, nearest first. They end below the user's home folder.
    folders: Vec<PathBuf>,
}

impl Project {
    /// `workspace` is a real path.
    pub fn around(workspace: &Path) -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let holds_home = |folder: &Path| home.as_ref().is_some_and(|home| home.starts_with(folder));
        let above = workspace.ancestors().skip(1).take_while(|folder| !holds_home(folder));
        Self { folders: std::iter::once(workspace).chain(above).map(Into::into).collect() }
    }

    /// The folders whose settings hold, each with how many levels it is above the workspace.
    ///
    /// They go past the top of the repository, so that a restriction also holds in a submodule or a worktree.
    pub fn levels(&self) -> impl Iterator<Item = (usize, &Path)> {
        self.folders.iter().map(PathBuf::as_path).enumerate()
    }

    /// For each of those folders that is a linked worktree, its level and its main checkout.
    ///
    /// A worktree has no copy of the restrictions there that are not committed.
    pub fn main_checkouts(&self) -> impl Iterator<Item = (usize, PathBuf)> {
        self.levels().filter_map(|(levels, folder)| {
            let pointer = read_text(&folder.join(".git")).ok()?;
            let (main, _) = pointer.strip_prefix("gitdir:")?.trim().rsplit_once("/.git/worktrees/")?;
            Some((levels, folder.join(main)))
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
