//! The skills that a command sees.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use rolecast::skills::{self, Found, builtin};
use rolecast::{Scope, Skill, SkillDefinition};

use crate::app::App;
use crate::settings::digest;

impl App {
    /// Nearest first.
    pub fn skill_folders(&self) -> Result<Vec<(PathBuf, Scope)>> {
        for folder in &self.settings.skills_dir {
            ensure!(folder.is_dir(), "--skills-dir {}: there is no such folder", folder.display());
        }
        let named = self.settings.skills_dir.iter().map(|folder| (folder.clone(), Scope::Workspace));
        Ok(named
            .chain(skills::standard_dirs(&self.workspace, std::env::home_dir().as_deref(), Some(&self.home)))
            .collect())
    }

    /// Every skill but the guide to the tools, which needs the runtime's tools.
    pub fn discover(&self) -> Result<Found> {
        let mut found = skills::discover(self.skill_folders()?);
        if self.settings.no_builtins != Some(true) {
            found.skills.extend(builtin::all());
        }
        if let Some(caller) = &self.settings.caller {
            let folders = [Scope::Workspace, Scope::User]
                .map(|scope| (created_skills(&self.workspace, &self.home, Some(caller), scope), scope));
            let own = skills::discover(folders);
            found.skills.extend(own.skills.into_iter().map(|skill| skill.owned_by(caller)));
            found.problems.extend(own.problems);
        }
        Ok(found)
    }
}

/// Where `create_skill` keeps a caller's skills.
pub fn created_skills(workspace: &Path, home: &Path, caller: Option<&str>, scope: Scope) -> PathBuf {
    let base = if scope == Scope::User { home.to_owned() } else { workspace.join(".rolecast") };
    caller.map_or(base.clone(), |id| base.join("callers").join(&digest(id)[..16])).join("skills")
}

/// The skill at a path, or None for a name. A word is a path only if no skill has that name and a skill is there.
pub fn load_if_path(word: &str, is_known: impl Fn(&str) -> bool) -> Result<Option<Skill>> {
    let path = Path::new(word);
    if SkillDefinition::is_valid_name(word) {
        return Ok(if is_known(word) || !path.exists() { None } else { skills::load(path).ok() });
    }
    if !path.exists() && word.contains(['/', '\\', '.']) {
        bail!("{word}: there is no such file or folder");
    }
    Ok(path.exists().then(|| skills::load(path)).transpose()?)
}
