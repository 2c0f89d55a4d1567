//! Restrictions that are written into a config while a host is open. A chat or a server may stay open for days.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use rolecast_core::{Caller, Policy, lock};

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
        paths.extend(claude_files(project).into_iter().map(|(_, path)| path));
        // The stamps come first, so that a change during the reading is seen next time.
        let stamps = paths.into_iter().map(|path| (path.clone(), stamp(&path))).collect();
        Ok(Reading { stamps, settings: explicit.clone().with_files(project, home, &Notifier::default())? })
    }
}

impl Reading {
    fn is_current(&self) -> bool {
        self.stamps.iter().all(|(path, known)| stamp(path) == *known)
    }
}

fn stamp(path: &std::path::Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

fn rules_for(settings: &Settings, caller: &Caller) -> Vec<Rules> {
    let of_role = caller.role().and_then(|role| settings.roles.get(role));
    of_role.into_iter().chain(&settings.narrowing).cloned().chain([settings.rules()]).collect()
}
