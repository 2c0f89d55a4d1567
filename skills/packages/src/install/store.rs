//! Changes a workspace's skill folders and its lock file together, or not at all.
//!
//! New folders are staged, a journal is written, and then each folder is renamed into place. The last step takes the
//! staged lock file away. While that is still there the change has not happened, and is undone after a failure or kill.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rolecast_core::Scope;
use rolecast_skills::Found;
use serde::{Deserialize, Serialize};

use super::disk::{self, State, is_taken};
use super::lock::{self, Lock};
use crate::error::{At, Result, ensure, error};
use crate::{Package, files, json};

const MAX_RECORD_BYTES: u64 = 16 << 20;

/// Where skills go, from the folder of the lock file.
#[derive(Clone, Copy)]
pub struct Layout {
    skills: &'static str,
    /// In no skills folder, where a staged skill would be found, and in one that tools cannot write to unasked.
    own: &'static str,
}

impl Layout {
    pub const WORKSPACE: Self = Self { skills: ".agents/skills", own: ".rolecast/packages" };
    pub const USER: Self = Self { skills: "skills", own: "packages" };
}

/// Digests by skill name. In the journal, a removal has an empty one.
#[derive(Default, Serialize, Deserialize)]
pub struct Digests {
    pub skills: BTreeMap<String, String>,
}

impl Digests {
    fn read(path: &Path) -> Option<Self> {
        let record: Self = json::read(&files::read_file(path, MAX_RECORD_BYTES).ok()?, "").ok()?;
        lock::check_names(record.skills.keys()).ok().map(|()| record)
    }
}

/// Replaces a folder with a package, or removes it.
pub struct Step<'a> {
    pub name: &'a str,
    pub package: Option<&'a Package>,
    /// What the folder held when this was decided.
    pub found: &'a State,
}

pub struct Store {
    workspace: PathBuf,
    pub skills: PathBuf,
    own: PathBuf,
    staging: PathBuf,
}

impl Store {
    pub fn lock_file(&self) -> PathBuf {
        self.workspace.join(lock::FILE)
    }

    /// Undoes a change that was killed. `workspace` is a real path.
    pub fn open(workspace: &Path, layout: Layout) -> Result<Self> {
        let (own, mut skills) = (workspace.join(layout.own), workspace.join(layout.skills));
        let staging = own.join("staging");
        for path in [&workspace.join(".agents"), &workspace.join(".rolecast"), &own, &staging] {
            disk::refuse_link(path)?;
        }
        // One folder of skills is often shared with Claude Code.
        let shared = workspace.join(".claude/skills");
        if skills.canonicalize().is_ok_and(|real| real == shared) {
            skills = shared;
        }
        disk::refuse_link(&skills)?;
        let store = Self { workspace: workspace.into(), skills, own, staging };
        if Self::is_unsettled(workspace, layout) {
            store.take_turn()?;
        }
        Ok(store)
    }

    pub fn is_unsettled(workspace: &Path, layout: Layout) -> bool {
        is_taken(&workspace.join(layout.own).join("staging/journal"))
    }

    pub fn state(&self, name: &str) -> State {
        State::of(&self.skills.join(name))
    }

    /// An installed skill or plugin, as the next run will find it.
    pub fn load(&self, name: &str) -> Found {
        rolecast_skills::discover([(self.skills.join(name), Scope::Workspace)])
    }

    /// What was last installed in this checkout. It tells an outdated skill from an edited one when the lock changes.
    pub fn receipts(&self) -> Digests {
        Digests::read(&self.own.join("installed.json")).unwrap_or_default()
    }

    /// Takes the steps and goes from one lock to the other, unless anything has changed since they were decided.
    pub fn commit(&self, steps: &[Step], before: &Lock, after: &Lock) -> Result<()> {
        if steps.is_empty() && before == after {
            return Ok(());
        }
        let _turn = self.take_turn()?;
        let done = self.stage(steps, after).and_then(|()| self.swap(steps, before, after));
        let settled = self.settle();
        done.and(settled)?;
        let mut receipts = self.receipts();
        for step in steps {
            match step.package {
                Some(package) => receipts.skills.insert(step.name.into(), package.digest().into()),
                None => receipts.skills.remove(step.name),
            };
        }
        disk::replace(&self.own.join("installed.json"), &json::write(&receipts)?)
    }

    fn take_turn(&self) -> Result<fs::File> {
        fs::create_dir_all(&self.own).at(self.own.display())?;
        let turn = disk::take_turn(&self.own.join("turn"))?;
        if !is_taken(&self.own.join(".gitignore")) {
            disk::replace(&self.own.join(".gitignore"), b"*\n")?;
        }
        self.settle()?;
        Ok(turn)
    }

    /// Where a skill is installed, where its successor waits, and where it is put aside.
    fn places(&self, name: &str) -> [PathBuf; 3] {
        [self.skills.join(name), self.staging.join(format!("new-{name}")), self.staging.join(format!("old-{name}"))]
    }

    fn stage(&self, steps: &[Step], after: &Lock) -> Result<()> {
        fs::create_dir(&self.staging).at(self.staging.display())?;
        steps.par_iter().try_for_each(|step| {
            step.package.map_or(Ok(()), |package| disk::unpack(&package.files, &self.places(step.name)[1]))
        })?;
        disk::replace(&self.staging.join("lock"), &json::write(after)?)
    }

    fn swap(&self, steps: &[Step], before: &Lock, after: &Lock) -> Result<()> {
        let is_as_decided = Lock::read(&self.workspace)?.unwrap_or_default() == *before
            && steps.par_iter().all(|step| self.state(step.name) == *step.found);
        ensure!(is_as_decided, "{} or a skill's folder changed meanwhile: run the command again", lock::FILE);
        let digests = steps.iter().map(|step| (step.name.into(), step.package.map_or("", Package::digest).into()));
        disk::replace(&self.staging.join("journal"), &json::write(&Digests { skills: digests.collect() })?)?;
        fs::create_dir_all(&self.skills).at(self.skills.display())?;
        for step in steps {
            let [installed, new, old] = self.places(step.name);
            if is_taken(&installed) {
                rename(&installed, &old)?;
            }
            if step.package.is_some() {
                rename(&new, &installed)?;
            }
        }
        let staged = self.staging.join("lock");
        if before == after { fs::remove_file(&staged).at(staged.display()) } else { rename(&staged, &self.lock_file()) }
    }

    /// Undoes an unfinished change, and clears the staging folder. It can be killed and run again.
    fn settle(&self) -> Result<()> {
        let journal = self.staging.join("journal");
        let unfinished = Digests::read(&journal).filter(|_| is_taken(&self.staging.join("lock")));
        for (name, digest) in unfinished.unwrap_or_default().skills {
            let [installed, new, old] = self.places(&name);
            // A folder that was edited after the kill stays.
            if !is_taken(&new) && self.state(&name).is(&digest) {
                rename(&installed, &new)?;
            }
            if is_taken(&old) && !is_taken(&installed) {
                rename(&old, &installed)?;
            }
        }
        let _ = fs::remove_file(&journal);
        if is_taken(&self.staging) { fs::remove_dir_all(&self.staging).at(self.staging.display()) } else { Ok(()) }
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).map_err(|problem| error!("cannot move {} to {}: {problem}", from.display(), to.display()))
}
