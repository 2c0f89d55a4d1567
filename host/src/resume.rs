//! The one way to resume a run, whichever front end began it.

use std::path::Path;

use rolecast_core::{Caller, ErrorKind, Faults, Policy, Run};
use rolecast_skills::Shortlist;

use crate::error::{Result, blocking};
use crate::folders::WorkspaceChoice;
use crate::models::root_model;
use crate::note::Note;
use crate::notice::Notifier;
use crate::settings::Rules;
use crate::{Host, HostBuilder, Settings, Setup, StoredRun, find_workspace};

impl Host {
    /// Prepares to continue a run, under the rules, limits and model that it had.
    ///
    /// The settings that this host was given come first, then the run's, then the config files, which are read again.
    /// Lists add up, so the run keeps every `deny`, and those that this host adds also hold at later resumes.
    ///
    /// | error | when |
    /// |---|---|
    /// | `NotFound` | No run has this id. |
    /// | `Forbidden` | The run was started for another caller. |
    /// | `Conflict` | Its workspace, or lack of one, differs from this host's. Or it needs an application's own code. |
    pub async fn resume(&self, run_id: &str, caller: Caller) -> Result<Run> {
        if self.options.is_remote {
            return self.resume_on_workers(run_id, Some(caller)).await;
        }
        let journal = self.journal.as_ref().ok_or("resume needs the journal: leave out no-journal")?;
        let stored = StoredRun::read(journal, run_id).await?;
        if stored.caller() != caller.id() {
            return Err(foreign_run());
        }
        if stored.skills == [Shortlist::CHOOSER] {
            let message = format!("run {run_id} only chose the skills for a prompt: give that prompt again");
            return Err(Faults::new(ErrorKind::Conflict, message));
        }
        let host = self.clone();
        let choice = stored.note.own_model.clone().unwrap_or_default();
        let run = blocking(move || host.resume_stored(&stored, caller)).await?;
        self.choose_model(run, choice).await
    }

    fn resume_stored(&self, stored: &StoredRun, caller: Caller) -> Result<Run> {
        self.setup.builder.check_can_resume(stored, self.setup.workspace.as_deref())?;
        let mut builder = self.setup.builder.clone().recall(stored.clone());
        builder.workspace = WorkspaceChoice::Fixed(self.setup.workspace.clone());
        // The user has had this host's notices, and needs new ones only if there is a new runtime.
        let setup = Setup::load(builder.clone().without_notices())?;
        let runtime = if setup.runs_like(&self.setup) {
            self.runtime.clone()
        } else {
            Setup::load(builder)?.open_with(self.options, self.journal.clone())?.runtime
        };

        let note = Note::of(&setup);
        let limits = setup.given.limits(stored.limits);
        let mut run = runtime.resume(&stored.id).caller(caller).limits(limits).note(note.to_json()?);
        if let Some(policy) = setup.added_policy(stored.settings())? {
            run = run.policy(policy);
        }
        Ok(setup.apply_on_ask(run))
    }

    /// The workers have the run's settings, so only what is given now is sent.
    /// Like [`Host::resume`], for a run on workers. Without a `caller`, it goes on for whoever started it.
    pub async fn resume_on_workers(&self, run_id: &str, caller: Option<Caller>) -> Result<Run> {
        let Setup { given, settings, .. } = &*self.setup;
        if !given.direct.is_empty()
            || !given.allow_for.is_empty()
            || (!given.allow.is_empty() && given.default.is_none())
        {
            return Err(
                "a run on workers can only be narrowed: resume it without --direct, --allow and --allow-for".into()
            );
        }
        let caller = match caller {
            Some(caller) => self.check_owner_on_workers(run_id, &caller).await.map(|()| caller)?,
            None => self.caller_of(run_id).await?,
        };
        let mut run = self.runtime.resume(run_id).caller(caller);
        if let Some(policy) = self.setup.added_policy(&Settings::default())? {
            run = run.policy(policy);
        }
        if let Some(name) = &given.role {
            let rules = settings.role_rules().ok_or_else(|| format!("no role is named '{name}'"))?;
            run = run.policy(rules.policy()?);
        }
        if given.sets_a_limit() {
            run = run.limits(given.limits(self.limits_on_workers(run_id).await?));
        }
        Ok(run)
    }
}

/// It leaves out the run's id, of which the caller may have given only the start.
pub(crate) fn foreign_run() -> Faults {
    Faults::new(ErrorKind::Forbidden, "that run belongs to another caller: give the caller that started it")
}

impl HostBuilder {
    /// Opens a host in a run's own workspace and with its settings, for a process that exists to resume that run.
    ///
    /// [`Host::caller`] is then the run's caller. If this builder's settings name another, the error is `Forbidden`.
    pub async fn open_to_resume(mut self, stored: StoredRun) -> Result<Host> {
        let builder = blocking(move || {
            let given = self.settings.clone().with_environment()?.caller;
            if given.is_some() && given.as_deref() != stored.caller() {
                return Err(foreign_run());
            }
            self.settings.caller = stored.caller().map(Into::into);
            self.workspace = self.workspace_to_resume(&stored);
            let workspace = self.workspace.find()?;
            self.check_can_resume(&stored, workspace.as_deref())?;
            Ok(self.recall(stored))
        });
        builder.await?.open().await
    }

    fn workspace_to_resume(&self, stored: &StoredRun) -> WorkspaceChoice {
        let own = stored.workspace().filter(|folder| folder.is_dir());
        let is_known = own.is_some() || stored.note.no_workspace;
        let is_chosen = matches!(self.workspace, WorkspaceChoice::Fixed(_));
        if is_known && !is_chosen { WorkspaceChoice::Fixed(own) } else { self.workspace.clone() }
    }

    fn check_can_resume(&self, stored: &StoredRun, workspace: Option<&Path>) -> Result<()> {
        let id = &stored.id;
        let conflict = |message: String| Err(Faults::new(ErrorKind::Conflict, message));
        if stored.note.hosted && !self.extensions.has_own_code() {
            return conflict(format!("run {id} uses an application's own code: resume it from that application"));
        }
        if stored.note.no_workspace {
            if workspace.is_some() {
                return conflict(format!("run {id} began with no workspace: resume it without naming one"));
            }
            return Ok(());
        }
        let own = stored.workspace();
        if let Some(own) = &own
            && own.is_dir()
        {
            if Some(&*find_workspace(Some(own))?) == workspace {
                return Ok(());
            }
            return conflict(format!("run {id} began in {}: resume it in that workspace", own.display()));
        }
        // The current folder could be any folder, so only one that the user chose can stand in for the run's.
        if self.workspace.named().is_some() {
            return Ok(());
        }
        match own {
            Some(own) => conflict(format!("run {id} began in {}, which is gone: pass --workspace", own.display())),
            None => conflict(format!("run {id} was stored without its workspace and rules: pass --workspace")),
        }
    }

    fn without_notices(mut self) -> Self {
        self.notifier = Notifier::default();
        self
    }
}

impl Setup {
    /// Whether both would build the same runtime.
    fn runs_like(&self, other: &Self) -> bool {
        let with_model = |setup: &Self| Settings { model: Some(root_model(setup).0), ..setup.settings.clone() };
        with_model(self) == with_model(other)
    }

    /// The restrictions that are given now and that the run did not have, if there are any.
    fn added_policy(&self, stored: &Settings) -> Result<Option<Policy>> {
        let added = |given: &[String], stored: &[String]| -> Vec<String> {
            given.iter().filter(|rule| !stored.contains(rule)).cloned().collect()
        };
        let mut rules = Rules {
            deny: added(&self.given.deny, &stored.deny),
            ask: added(&self.given.ask, &stored.ask),
            ..Rules::default()
        };
        if self.given.default.is_some() && self.given.default != stored.default {
            // A default applies to what its own policy does not list, so the lists must go with it.
            rules.default = self.given.default;
            rules.allow = self.settings.allow.clone();
            rules.ask = self.settings.ask.clone();
        }
        if rules == Rules::default() { Ok(None) } else { rules.policy().map(Some) }
    }
}
