//! Keeps each caller's skills and runs from the other callers.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecast_core::journal::{Journal, RunQuery};
use rolecast_core::{Caller, ErrorKind, Faults, RuntimeBuilder, Scope, Skill};
use rolecast_skills::{self as skills, Found};

use crate::error::{Result, blocking, invalid};
use crate::folders::short_digest;
use crate::{Notice, Setup};

/// Where earlier releases kept callers' skills of the workspace scope. They still load from there.
const OLD_STORE: &str = ".rolecast/callers";

impl Setup {
    /// Where `create_skill` keeps skills. There is no workspace scope without a workspace.
    ///
    /// A caller's skills stay out of the workspace, where a commit or a copy would show them to the other callers.
    pub(crate) fn created_skills_folder(&self, caller: Option<&str>, scope: Scope) -> Option<PathBuf> {
        let workspace = if scope == Scope::User { Path::new("") } else { self.workspace.as_deref()? };
        let folder = match caller {
            Some(id) => own_folder(&self.home, id, scope, workspace),
            None if scope == Scope::User => self.home.clone(),
            None => workspace.join(".rolecast"),
        };
        Some(folder.join("skills"))
    }

    /// The folders that hold all callers' skills, with those of any workspace that this one is a part of.
    pub(crate) fn caller_stores(&self) -> Vec<PathBuf> {
        let around = self.workspace.iter().flat_map(|workspace| workspace.ancestors());
        let old = around.map(|folder| folder.join(OLD_STORE)).filter(|store| store.exists());
        old.chain([self.home.join("callers")]).collect()
    }

    /// The folders that hold nothing but this caller's skills.
    pub(crate) fn folders_of_caller(&self, id: &str) -> Vec<PathBuf> {
        self.caller_stores().into_iter().map(|store| store.join(short_digest(id))).collect()
    }

    fn caller_folders(&self, id: &str) -> Vec<(PathBuf, Scope)> {
        let mut folders = Vec::new();
        for scope in [Scope::Workspace, Scope::User] {
            folders.extend(self.created_skills_folder(Some(id), scope).map(|folder| (folder, scope)));
        }
        if let Some(workspace) = &self.workspace {
            folders.push((workspace.join(OLD_STORE).join(short_digest(id)).join("skills"), Scope::Workspace));
        }
        folders
    }

    fn is_in_old_store(&self, file: &Path) -> bool {
        self.workspace.as_ref().is_some_and(|workspace| file.starts_with(workspace.join(OLD_STORE)))
    }

    /// The skills that this caller has kept.
    pub(crate) fn discover_owned(&self, id: &str) -> Found {
        let mut found = skills::discover(self.caller_folders(id));
        for skill in &mut found.skills {
            skill.owner = Some(id.into());
            // Anybody who can commit to the workspace can put a skill there.
            skill.is_untrusted = skill.source.as_ref().is_some_and(|file| self.is_in_old_store(file));
        }
        found
    }

    /// Lets each run find the skills of its own caller, who need not be the one in the settings.
    pub(crate) fn add_caller_skills(&self, builder: RuntimeBuilder) -> RuntimeBuilder {
        let setup = Arc::new(self.clone());
        builder.caller_skills(move |id| {
            let setup = setup.clone();
            async move {
                // This caller's skills were found when the host opened.
                if setup.settings.caller.as_ref() == Some(&id) {
                    return Ok(Vec::new());
                }
                blocking(move || {
                    let mut found = setup.discover_owned(&id);
                    setup.keep_to_given_model(&mut found.skills);
                    found.problems.into_iter().for_each(|problem| setup.notify(Notice::SkillProblem(problem)));
                    Ok(found.skills)
                })
                .await
            }
        })
    }

    /// Refuses a caller the skill file of another. The operator, who names no caller, may load any. It blocks.
    pub fn check_may_load(&self, skill: &Skill, caller: &Caller) -> Result<()> {
        let (Some(id), Some(source)) = (caller.id(), &skill.source) else { return Ok(()) };
        let file = source.canonicalize().map_err(invalid)?;
        let holds_file = |folder: &Path| folder.canonicalize().is_ok_and(|folder| file.starts_with(folder));
        let is_in_any_old_store = file.ancestors().any(|folder| folder.ends_with(OLD_STORE));
        let is_owned = is_in_any_old_store || self.caller_stores().iter().any(|store| holds_file(store));
        if is_owned && !self.caller_folders(id).iter().any(|(folder, _)| holds_file(folder)) {
            let message = format!("{} belongs to another caller: name a skill of your own", source.display());
            return Err(Faults::new(ErrorKind::Forbidden, message));
        }
        Ok(())
    }
}

/// Where a caller's skills and notes are kept: those for all workspaces, or those for this one.
pub(crate) fn own_folder(home: &Path, id: &str, scope: Scope, workspace: &Path) -> PathBuf {
    let folder = home.join("callers").join(short_digest(id));
    match scope {
        Scope::User => folder,
        _ => folder.join("workspaces").join(short_digest(workspace.as_os_str().as_encoded_bytes())),
    }
}

/// Does [`Journal::find`] among the runs of one caller. With no caller, it looks among all runs.
pub async fn find_run(journal: &impl Journal, start: &str, caller: Option<&str>) -> Result<String> {
    let Some(caller) = caller.filter(|_| !start.is_empty()) else { return Ok(journal.find(start).await?) };
    let runs = journal.list(RunQuery::default().caller(Some(caller))).await?;
    let mut ids: Vec<_> = runs.into_iter().map(|run| run.run_id).filter(|id| id.starts_with(start)).collect();
    // An id that matches in full sorts first.
    ids.sort();
    match &ids[..] {
        [] => {
            let message = format!("the caller '{caller}' has no run {start}: see `rolecast runs --caller {caller}`");
            Err(Faults::new(ErrorKind::NotFound, message))
        }
        [first, rest @ ..] if first == start || rest.is_empty() => Ok(first.clone()),
        _ => Err(invalid(format!("several runs start with {start}: give more of the id"))),
    }
}
