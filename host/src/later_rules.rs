//! Restrictions that are written into a config while a host is open. A chat or a server may stay open for days.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rolecast_core::{Caller, Decision, ErrorKind, Faults, Limits, Policy, lock};

use crate::error::Result;
use crate::notice::Notifier;
use crate::settings::{Rules, SavedRules, claude_files, subproject_files};
use crate::{Settings, Setup};

/// When a file or folder last changed, and its size.
type Stamp = Option<(SystemTime, u64)>;

pub(crate) struct LaterRules {
    setup: Setup,
    /// The records of trust that there were when the host opened.
    trusted: Vec<PathBuf>,
    /// The records of `approve` that there were when the host opened.
    approved: Vec<PathBuf>,
    latest: Mutex<Option<Reading>>,
}

struct Reading {
    stamps: Vec<(PathBuf, Stamp)>,
    settings: Settings,
}

impl LaterRules {
    pub fn new(setup: Setup) -> Self {
        let records = std::fs::read_dir(setup.home.join("trusted")).into_iter().flatten().flatten();
        let approvals = std::fs::read_dir(setup.approvals_folder()).into_iter().flatten().flatten();
        let approved = approvals.map(|entry| entry.path()).collect();
        Self { trusted: records.map(|entry| entry.path()).collect(), approved, setup, latest: Mutex::default() }
    }

    /// The caller's policies that differ from those which the host opened with.
    pub fn policies(&self, caller: &Caller) -> Result<Vec<Policy>> {
        let mut latest = lock(&self.latest);
        let reading = match latest.take().filter(Reading::is_current) {
            Some(reading) => latest.insert(reading),
            None => latest.insert(self.read()?),
        };
        let known = rules_for(&self.setup.settings, caller);
        let current = rules_for(&reading.settings, caller);
        current.iter().filter(|rules| !known.contains(rules)).map(Rules::policy).collect()
    }

    fn read(&self) -> Result<Reading> {
        let Setup { project, home, explicit, .. } = &self.setup;
        // A folder's stamp changes when a config appears in it.
        let mut paths: Vec<_> = project.levels().map(|(_, folder)| folder.to_owned()).collect();
        paths.extend([home.clone(), home.join("rolecast.toml"), home.join("trusted"), self.setup.approvals_folder()]);
        paths.extend(project.configs(home)?.into_iter().map(|(_, file)| file.path));
        paths.extend(project.main_checkouts().map(|(_, main)| main.join("rolecast.toml")));
        paths.extend(claude_files(project).into_iter().map(|(_, path)| path));
        paths.extend(subproject_files(project, &self.setup.settings.add_dir));
        paths.extend(self.setup.workspace.iter().map(|workspace| SavedRules::of(workspace, home).path().into()));
        // The stamps come first, so that a change during the reading is seen next time.
        let stamps = paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect();
        let settings = explicit.clone().with_files(project, home, &Notifier::default())?;
        self.check(&settings)?;
        Ok(Reading { stamps, settings })
    }

    /// Refuses new restrictions that would have no effect.
    fn check(&self, now: &Settings) -> Result<()> {
        let then = &self.setup.settings;
        if has_lower_limit(now, then) || (!now.direct.is_empty() && now.direct != then.direct) {
            let message = "the config now has a lower limit or another `direct`: start this chat or session again";
            return Err(Faults::new(ErrorKind::Conflict, message));
        }
        let has_lost_approval = self.approved.iter().any(|record| !record.exists());
        if has_lost_approval || self.has_lost_trust()? || has_lost_permission(now, then) {
            let message = "a permission or trust has been taken back: start this chat or session again";
            return Err(Faults::new(ErrorKind::Conflict, message));
        }
        if (&now.deny, &now.ask, &now.roles) != (&then.deny, &then.ask, &then.roles) {
            let mut setup = Setup { settings: now.clone(), ..self.setup.clone() };
            setup.builder.notifier = Notifier::default();
            // Building a runtime checks the names in the rules.
            setup.preview_runtime()?;
        }
        Ok(())
    }

    fn has_lost_trust(&self) -> Result<bool> {
        let gone: Vec<_> = self.trusted.iter().map(PathBuf::as_path).filter(|record| !record.exists()).collect();
        // Those of other projects do not count.
        Ok(!gone.is_empty() && self.setup.trustables()?.iter().any(|(_, trust)| gone.contains(&trust.record())))
    }
}

/// Whether something that opens access is gone. It was built into the runtime, so no policy can take it out.
fn has_lost_permission(now: &Settings, then: &Settings) -> bool {
    fn lacks<T: PartialEq>(now: &[T], then: &[T]) -> bool {
        then.iter().any(|item| !now.contains(item))
    }
    let is_turned_off = |now: Option<bool>, then: Option<bool>| then == Some(true) && now != Some(true);
    let role_lacks =
        |(name, then): (&String, &Rules)| now.roles.get(name).is_none_or(|now| lacks(&now.allow, &then.allow));
    lacks(&now.allow, &then.allow)
        || lacks(&now.grant, &then.grant)
        || lacks(&now.add_dir, &then.add_dir)
        || lacks(&now.env, &then.env)
        || lacks(&now.credential, &then.credential)
        || lacks(&now.mcp_config, &then.mcp_config)
        || then.mcp_servers.keys().any(|name| !now.mcp_servers.contains_key(name))
        || then.roles.iter().any(role_lacks)
        || (now.role.is_some() && now.role != then.role)
        || (then.default == Some(Decision::Allow) && now.default != then.default)
        || is_turned_off(now.net, then.net)
        || is_turned_off(now.no_sandbox, then.no_sandbox)
}

impl Reading {
    fn is_current(&self) -> bool {
        self.stamps.iter().all(|(path, known)| stamp(path) == *known)
    }
}

fn has_lower_limit(now: &Settings, then: &Settings) -> bool {
    fn is_lower<T: PartialOrd>(now: Option<T>, then: Option<T>) -> bool {
        now.is_some_and(|now| then.is_none_or(|then| now < then))
    }
    let (now, then) = (now.limits(Limits::default()), then.limits(Limits::default()));
    now.max_steps < then.max_steps
        || now.max_depth < then.max_depth
        || now.max_spawns < then.max_spawns
        || now.max_calls < then.max_calls
        || is_lower(now.max_tokens, then.max_tokens)
        || is_lower(now.max_cost, then.max_cost)
        || is_lower(now.timeout, then.timeout)
}

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn rules_for(settings: &Settings, caller: &Caller) -> Vec<Rules> {
    let of_role = caller.role().and_then(|role| settings.roles.get(role));
    of_role.into_iter().chain(&settings.narrowing).cloned().chain([settings.rules()]).collect()
}
