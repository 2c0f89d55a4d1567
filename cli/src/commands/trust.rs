use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::DONE;
use crate::settings::{self, ConfigFile};
use crate::{app, terminal};

#[derive(Args)]
pub struct Trust {
    /// Take the trust back
    #[arg(long)]
    revoke: bool,
}

impl Trust {
    pub fn execute(self, workspace: Option<PathBuf>, json: bool) -> Result<u8> {
        let workspace = app::workspace(workspace)?;
        let file = ConfigFile::find(&workspace)?
            .with_context(|| format!("{} has no rolecast.toml to trust", workspace.display()))?;
        let trust = settings::Trust::of(&file, &app::home()?);
        if self.revoke {
            trust.withdraw()?;
            terminal::note(&format!("{} may now only add deny and ask rules and lower limits.", file.path.display()));
        } else {
            trust.give()?;
            terminal::note(&format!("{} counts in full until it changes.", file.path.display()));
        }
        if json {
            terminal::print_json(&serde_json::json!({ "path": file.path.to_string_lossy(), "trusted": !self.revoke }));
        }
        Ok(DONE)
    }
}
