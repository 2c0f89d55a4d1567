//! The rules that the user has approved for one workspace at a prompt. They lie in the home folder, out of a checkout's reach.

use std::path::{Path, PathBuf};

use rolecast_core::permission::SuggestedRules;
use serde::{Deserialize, Serialize};

use super::read_text;
use super::rules::{add_missing, parse_rules};
use crate::error::{Result, invalid_at};
use crate::folders::short_digest;

/// The rules that always hold in one workspace. Its methods block.
#[derive(Clone)]
pub struct SavedRules {
    file: PathBuf,
    workspace: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    /// Only for the person who opens the file.
    workspace: String,
    allow: Vec<String>,
    grant: Vec<String>,
}

impl SavedRules {
    /// `workspace` is a real path.
    pub fn of(workspace: &Path, home: &Path) -> Self {
        let name = short_digest(workspace.as_os_str().as_encoded_bytes());
        Self { file: home.join("allowed").join(name).with_extension("json"), workspace: workspace.into() }
    }

    /// The file that holds them, which the user may edit or remove.
    pub fn path(&self) -> &Path {
        &self.file
    }

    /// The rules as they now stand.
    pub fn read(&self) -> Result<SuggestedRules> {
        let mut rules = SuggestedRules::default();
        if self.file.exists() {
            let file: File = serde_json::from_str(&read_text(&self.file)?).map_err(|error| self.fault(error))?;
            parse_rules(&file.allow).map_err(|error| self.fault(error))?;
            rules.allow = file.allow;
            rules.grant = file.grant;
        }
        Ok(rules)
    }

    /// Adds rules. They hold for the hosts that open afterwards.
    pub fn add(&self, more: &SuggestedRules) -> Result<()> {
        let SuggestedRules { mut allow, mut grant, .. } = self.read()?;
        add_missing(&mut allow, more.allow.clone());
        add_missing(&mut grant, more.grant.clone());
        let file = File { workspace: self.workspace.to_string_lossy().into_owned(), allow, grant };
        replace_file(&self.file, &file).map_err(|error| invalid_at(self.file.display(), error))
    }

    fn fault(&self, error: impl std::fmt::Display) -> rolecast_core::Faults {
        invalid_at(self.file.display(), format!("{error}. Correct or remove the file"))
    }
}

/// Writes JSON so that another process never reads half of it.
pub(super) fn replace_file(file: &Path, content: &impl Serialize) -> std::io::Result<()> {
    std::fs::create_dir_all(file.with_file_name(""))?;
    let draft = file.with_extension(std::process::id().to_string());
    std::fs::write(&draft, serde_json::to_string_pretty(content)? + "\n")?;
    std::fs::rename(draft, file)
}
