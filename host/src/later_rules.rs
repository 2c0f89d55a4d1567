//! Restrictions that are written into a config while a host is open. A chat or a server may stay open for days.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use rolecast_core::{Caller, ErrorKind, Faults, Limits, Policy, lock};

use crate::error::Result;
use crate::notice::Notifier;
use crate::settings::{Rules, claude_files};
use crate::{Settings, Setup};

/// When a file or folder last changed, and its size.
type Stamp = Option<(SystemTime, u64)>;

pub(crate) struct LaterRules {
    setup: Setup,
    latest: Mutex<Option<Reading>>,
}

struct Reading {
    stamps: Vec<(PathBuf, Stamp)>,
    settings: Settings,
}

impl LaterRules {
    pub fn new(setup: Setup) -> Self {
        Self { setup, latest: Mutex::default() }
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
        paths.extend([home.clone(), home.join("rolecast.toml")]);
        paths.extend(project.configs(home)?.into_iter().map(|(_, file)| file.path));
        paths.extend(project.main_checkouts().map(|(_, main)| main.join("rolecast.toml")));
        paths.extend(claude_files(project).into_iter().map(|(_, path)| path));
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
        if (&now.deny, &now.ask, &now.roles) != (&then.deny, &then.ask, &then.roles) {
            let mut setup = Setup { settings: now.clone(), ..self.setup.clone() };
            setup.builder.notifier = Notifier::default();
            // Building a runtime checks the names in the rules.
            setup.preview_runtime()?;
        }
        Ok(())
    }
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
