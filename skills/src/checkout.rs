//! Holds what is loaded from a checkout inside it, since its links are a stranger's.

use std::path::{Path, PathBuf};

use rolecast_core::permission::{SECRET_FOLDERS, holds_secrets};

use crate::Diagnostic;
use crate::format::has_extension;

/// The folders in which a workspace keeps its skills.
const SKILL_HOMES: [&str; 3] = [".rolecast", ".agents", ".claude"];

/// A repository, or a workspace that is in none.
pub struct Checkout {
    /// Its real path.
    top: PathBuf,
}

impl Checkout {
    /// The checkout that holds `path` as it is written. None if it is the user's own, or in no checkout.
    pub fn around(path: &Path) -> Option<Self> {
        let path = std::path::absolute(path).ok()?;
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
        let is_users = |folder: &Path| home.as_ref().is_some_and(|home| home.starts_with(folder));
        let skill_home = path.ancestors().find(|folder| SKILL_HOMES.iter().any(|name| folder.ends_with(name)));
        let workspace = skill_home.and_then(|folder| folder.parent()?.canonicalize().ok());

        let start = workspace.as_deref().unwrap_or(&path);
        let repository = start.ancestors().find(|folder| folder.join(".git").exists());
        let repository = repository.and_then(|top| top.canonicalize().ok());
        // A repository of dotfiles does not open the home folder to a workspace below it.
        let top = repository.into_iter().chain(workspace).find(|top| !is_users(top))?;
        Some(Self { top })
    }

    /// Refuses a file or folder whose links lead out, to a secret, or to a file of another kind than a skill's.
    pub fn admit(&self, path: &Path, real: &Path, is_dir: bool) -> Result<(), Diagnostic> {
        let Ok(inside) = real.strip_prefix(&self.top) else {
            let message = format!("not loaded, as a link leads it out of {} to {}", self.top.display(), real.display());
            let remedy =
                "copy it into the repository, or link it from your own skills folder, such as ~/.agents/skills";
            return Err(Diagnostic::error(path, message, remedy));
        };
        let is_private = inside.iter().any(|part| part == ".git" || SECRET_FOLDERS.iter().any(|name| part == *name));
        let is_secret = !is_dir && real.file_name().and_then(|name| name.to_str()).is_some_and(holds_secrets);
        let is_skill = has_extension(real, "md") || has_extension(real, "json");
        let is_disguised = !is_dir && !is_skill && real.file_name() != path.file_name();
        if is_private || is_secret || is_disguised {
            let message = format!("not loaded, as {} is not a place for a skill", real.display());
            return Err(Diagnostic::error(path, message, "keep the skill in a .md or .json file of its own"));
        }
        Ok(())
    }
}
