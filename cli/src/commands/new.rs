//! `new`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::host::Setup;
use rolecast::{SkillDefinition, skills};

use super::DONE;
use crate::terminal;

#[derive(Args)]
pub struct New {
    /// Its name: lower-case letters, digits and hyphens
    name: String,
    /// The folder to make it in [default: .agents/skills in the workspace]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
}

impl New {
    pub fn execute(self, setup: &Setup) -> Result<u8> {
        let name = &self.name;
        ensure!(
            SkillDefinition::is_valid_name(name),
            "'{name}' cannot name a skill: use 1 to 64 letters, digits, '_' or '-'"
        );
        let workspace = setup.workspace()?;
        let folder = self.dir.unwrap_or_else(|| workspace.join(".agents/skills")).join(name);
        ensure!(!folder.exists(), "{} exists: edit it, or choose another name", folder.display());
        let file = folder.join("SKILL.md");
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(&file, skills::template(name)))
            .with_context(|| file.display().to_string())?;
        terminal::print(&file.to_string_lossy());
        terminal::note(&format!("Edit it, then try `rolecast check` and `rolecast run --skill {name} PROMPT`."));
        Ok(DONE)
    }
}
