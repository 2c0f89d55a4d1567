//! A workspace with its settings read.

use std::path::{Path, PathBuf};

use rolecast_core::Caller;
use rolecast_packages::Installer;

use crate::error::{Result, invalid};
use crate::no_workspace::NAME_A_WORKSPACE;
use crate::project::Project;
use crate::{HostBuilder, Notice, Settings};

/// A workspace and the settings that hold in it. It is enough to look at skills and packages, and it opens a
/// [`Host`](crate::Host) to run them.
///
/// Its methods that are not `async` may read files, so a server calls them from a blocking thread.
#[derive(Clone)]
pub struct Setup {
    pub(crate) workspace: Option<PathBuf>,
    /// It has no folders if there is no workspace.
    pub(crate) project: Project,
    pub(crate) home: PathBuf,
    /// The flags and variables of this process.
    pub(crate) given: Settings,
    /// `given`, over the settings of the run that is recalled, if any.
    pub(crate) explicit: Settings,
    /// `explicit`, over the config files.
    pub(crate) settings: Settings,
    /// What this was loaded from. A resume loads it again with the run's settings.
    pub(crate) builder: HostBuilder,
    /// Set once it opens with a journal. No other run can be found again to be undone.
    pub(crate) records_changes: bool,
    /// The user's workspace, if this is the temporary one of an eval.
    pub(crate) tested_workspace: Option<PathBuf>,
}

impl Setup {
    pub(crate) fn load(mut builder: HostBuilder) -> Result<Self> {
        let given = builder.settings.clone().with_environment()?;
        // Their paths are absolute now, so a later load does not depend on the current folder.
        builder.settings = given.clone();
        let workspace = builder.workspace.find()?;
        let home = builder.home_folder()?;
        let project = workspace.as_deref().map(Project::around).unwrap_or_default();
        if let Some(workspace) = &workspace {
            Installer::recover(workspace).map_err(invalid)?;
        }
        Installer::recover_for_user(&home).map_err(invalid)?;

        let explicit = match &builder.recalled {
            Some(run) => given.clone().over(run.usable_settings())?,
            None => given.clone(),
        };
        let mut settings = explicit.clone().with_files(&project, &home, &builder.notifier)?;
        for rules in builder.recalled.iter().flat_map(|run| &run.note.narrowing) {
            if !settings.narrowing.contains(rules) {
                settings.narrowing.push(rules.clone());
            }
        }
        let setup = Self {
            workspace,
            project,
            home,
            given,
            explicit,
            settings,
            builder,
            records_changes: false,
            tested_workspace: None,
        };
        if let Some(run) = &setup.builder.recalled {
            run.check_withheld_urls(&setup)?;
        }
        Ok(setup)
    }

    /// The real path of the folder that tools work in. It is an error if there is none.
    pub fn workspace(&self) -> Result<&Path> {
        self.workspace.as_deref().ok_or_else(|| invalid(format!("there is no workspace. {NAME_A_WORKSPACE}")))
    }

    /// The folder of the user's config, the journal and the caches.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The settings that hold, from every source.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The settings that came from the application or from variables, without those of config files.
    pub fn given(&self) -> &Settings {
        &self.given
    }

    /// The caller that the settings describe, with its role and credentials.
    pub fn caller(&self) -> Result<Caller> {
        let mut caller = self.settings.caller.as_ref().map(Caller::new).unwrap_or_default();
        if let Some(role) = &self.settings.role {
            caller = caller.with_role(role);
        }
        for pair in &self.settings.credential {
            let (name, variable) = pair.split_once('=').ok_or("write --credential as NAME=VARIABLE")?;
            // The user may have written the secret itself after `=`, so the message does not repeat that part.
            let secret = std::env::var(variable)
                .map_err(|_| format!("--credential {name}: its environment variable is not set"))?;
            caller = caller.with_credential(name, secret);
        }
        Ok(caller)
    }

    pub(crate) fn notify(&self, notice: Notice) {
        self.builder.notifier.send(notice);
    }
}
