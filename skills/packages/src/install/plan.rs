//! What would change, worked out in full before anything does.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use rolecast_core::{Scope, Skill};
use rolecast_skills::{Diagnostic, Found};
use semver::Version;

use super::disk::{self, State};
use super::lock::{self, Lock, Origin, Pin};
use super::powers::Powers;
use super::request::Request;
use super::store::{Step, Store};
use super::{Installer, in_parallel};
use crate::error::{At, Result, ensure, error};
use crate::{Package, Signer};

/// Packages that are fetched and verified, and wait for consent. Dropping it leaves the workspace as it was.
pub struct Plan {
    store: Store,
    before: Lock,
    after: Lock,
    changes: Vec<Change>,
    left_out: Vec<String>,
}

/// What happens to one skill. It prints as a few lines for a person.
#[non_exhaustive]
pub struct Change {
    /// The skill.
    pub name: String,
    /// The version that goes.
    pub old_version: Option<Version>,
    /// The package that comes. None for a removal.
    pub package: Option<Package>,
    /// Where that is from, and who signed it.
    pub provenance: String,
    /// What the skill declares that it did not before.
    pub gains: Vec<String>,
    /// What it no longer declares.
    pub losses: Vec<String>,
    /// Whether it takes the name of a skill that is not a package, such as a built-in one.
    pub hides: bool,
    /// The skills that come: the package's one, or those of its plugin.
    pub skills: Vec<Skill>,
    /// What does not load of a plugin, or has no effect here.
    pub problems: Vec<Diagnostic>,
    found: State,
    is_known: bool,
}

impl Change {
    fn bring(&mut self, package: Package, known: Option<Found>) -> Result<()> {
        let was = known.filter(|found| !found.skills.is_empty() || !found.plugins.is_empty());
        let was = was.map(|found| Powers::of_found(&found)).transpose()?;
        let is = if package.is_plugin() {
            let mut found = look_into(&package)?;
            self.skills.clone_from(&found.skills);
            self.problems = std::mem::take(&mut found.problems);
            Powers::of_found(&found)?
        } else {
            self.skills = vec![package.skill().clone()];
            Powers::of(package.skill())?
        };
        self.losses = was.as_ref().map(|was| was.beyond(&is)).unwrap_or_default();
        self.is_known = was.is_some();
        self.gains = is.beyond(&was.unwrap_or_default());
        self.package = Some(package);
        Ok(())
    }

    /// Whether the skill is new here or can do more than before, so that somebody should agree.
    pub fn grows(&self) -> bool {
        self.package.is_some() && (!self.is_known || !self.gains.is_empty())
    }

    /// Its first line: the skill, its versions and its provenance.
    pub fn title(&self) -> String {
        let Self { name, provenance, .. } = self;
        let hides = if self.hides { "; a built-in skill or one of your own has this name too" } else { "" };
        match (&self.old_version, self.package.as_ref().map(Package::version)) {
            (Some(old), Some(new)) => format!("update {name} {old} → {new} {provenance}"),
            (None, Some(new)) => format!("add {name} {new} {provenance}{hides}"),
            (Some(old), None) => format!("remove {name} {old}"),
            (None, None) => format!("remove {name}"),
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title())?;
        let lines = self.gains.iter().map(|line| ('+', line)).chain(self.losses.iter().map(|line| ('-', line)));
        // A stranger's rule must not pass for more lines of the list.
        lines.into_iter().try_for_each(|(sign, line)| write!(f, "\n  {sign} {}", line.replace(['\n', '\r'], " ⏎ ")))
    }
}

impl Plan {
    /// The skills whose files change, by name.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// What the sources hold and the plan does not install, each with the reason.
    pub fn left_out(&self) -> &[String] {
        &self.left_out
    }

    /// A line for each skill whose files stay as they are, but which the lock file takes from another source or range.
    pub fn repinned(&self) -> Vec<String> {
        let line = |(name, new): (&String, &Pin)| {
            let is_kept = self.changes.binary_search_by(|change| change.name.cmp(name)).is_err();
            let old = self.before.skills.get(name).filter(|_| is_kept)?;
            let range = new.wanted.as_ref().map(|range| format!(", within {range}")).unwrap_or_default();
            (old.from != new.from || old.wanted != new.wanted).then(|| format!("pin {name} to {}{range}", new.from))
        };
        self.after.skills.iter().filter_map(line).collect()
    }

    /// The files of the packages that come, and the lock file.
    pub(super) fn files(&self) -> Vec<PathBuf> {
        let packages = self.changes.iter().filter_map(|change| Some((&change.name, change.package.as_ref()?)));
        let files = packages.flat_map(|(name, it)| it.paths().map(move |file| self.store.skills.join(name).join(file)));
        files.chain([self.store.lock_file()]).collect()
    }

    /// Makes every change, or none. It gives the installed skills, loaded from their folders.
    pub fn apply(&self) -> Result<Vec<Skill>> {
        let steps = self.changes.iter().map(|change| Step {
            name: &change.name,
            package: change.package.as_ref(),
            found: &change.found,
        });
        self.store.commit(&steps.collect::<Vec<_>>(), &self.before, &self.after)?;
        let installed = self.changes.iter().filter(|change| change.package.is_some());
        Ok(installed.flat_map(|change| self.store.load(&change.name).skills).collect())
    }

    /// The way from the request's lock to `after`.
    pub(super) fn new(request: Request, mut after: Lock) -> Result<Self> {
        lock::check_names(after.skills.keys())?;
        let Request { installer, store, lock: before, .. } = &request;
        let is_changing = |name: &&String| match (before.skills.get(*name), after.skills.get(*name)) {
            (Some(old), Some(new)) => {
                let is_added = request.targets.get(*name).is_some_and(Option::is_some);
                (&old.digest, &old.signer) != (&new.digest, &new.signer)
                    || (is_added && !store.state(name).is(&new.digest))
            }
            _ => true,
        };
        let names: BTreeSet<_> = before.skills.keys().chain(after.skills.keys()).filter(is_changing).cloned().collect();
        let names = Vec::from_iter(names);
        let mut fetched = in_parallel(&names, |name| {
            after.skills.get(name).map_or(Ok(None), |pin| from_registry(installer, name, pin))
        })?;
        let mut changes = Vec::new();
        for (name, fetched) in names.into_iter().zip(&mut fetched) {
            let (old, new, found) = (before.skills.get(&name), after.skills.get_mut(&name), store.state(&name));
            check_replaceable(&request, &name, &found, new.as_deref().map(|pin| &pin.digest))?;
            let (gains, losses, provenance, old_version) =
                (Vec::new(), Vec::new(), String::new(), old.map(|pin| pin.version.clone()));
            let hides = old.is_none() && found == State::Missing && request.present().contains_key(&name);
            let mut change = Change {
                name,
                old_version,
                package: None,
                provenance,
                gains,
                losses,
                hides,
                skills: Vec::new(),
                problems: Vec::new(),
                found,
                is_known: false,
            };
            if let Some(new) = new {
                let package = fetched.take().or_else(|| Some(request.packages.borrow_mut().remove(&change.name)?.0));
                let package = package.ok_or_else(|| error!("{} is not in {}", change.name, new.from))?;
                new.signer = package.signer().cloned();
                change.provenance = format!("from {}, {}", new.from, installer.vouch(&package)?);
                check_signer(installer, &change.name, old, new)?;
                // Only the very files that were agreed to count as known.
                let known = old.filter(|old| change.found.is(&old.digest)).map(|_| store.load(&change.name));
                change.bring(package, known)?;
            }
            changes.push(change);
        }
        Ok(Self { store: request.store, before: request.lock, after, changes, left_out: request.left_out })
    }
}

/// A skill's folder may go only if it holds a package: the pinned one, the last installed one, or the one that comes.
pub(super) fn check_replaceable(request: &Request, name: &str, found: &State, coming: Option<&String>) -> Result<()> {
    let pinned = request.lock.skills.get(name).map(|pin| &pin.digest);
    let is_spare = *found == State::Missing
        || pinned.into_iter().chain(coming).any(|digest| found.is(digest))
        || request.store.receipts().skills.get(name).is_some_and(|digest| found.is(digest));
    ensure!(
        is_spare || request.installer.force,
        "{} holds work that is in no package: move it away, or pass --force to discard it",
        request.store.skills.join(name).display()
    );
    Ok(())
}

/// Loads a plugin from a temporary copy, so that what the user is shown is exactly what a run will find.
fn look_into(package: &Package) -> Result<Found> {
    let temporary = tempfile::tempdir().at("cannot make a temporary folder")?;
    let around = temporary.path().canonicalize().at("cannot read the temporary folder")?;
    let folder = around.join(package.name());
    disk::unpack(&package.files, &folder)?;
    let mut found = rolecast_skills::discover([(folder.clone(), Scope::Run)]);
    found.problems.extend(
        found.plugins.iter().flat_map(|plugin| &plugin.problems).filter(|problem| !problem.is_error()).cloned(),
    );
    for problem in &mut found.problems {
        problem.path = problem.path.strip_prefix(&around).unwrap_or(&problem.path).into();
    }
    Ok(found)
}

fn from_registry(installer: &Installer, name: &str, pin: &Pin) -> Result<Option<Package>> {
    if !matches!(pin.from, Origin::Registry { .. }) {
        return Ok(None);
    }
    let package = installer.configured(name, &pin.from)?.package(name, &pin.version)?;
    ensure!(
        pin.describes(name, &package),
        "{name} {} in {} is not the package that was listed: tell its owner",
        pin.version,
        pin.from
    );
    Ok(Some(package))
}

fn check_signer(installer: &Installer, name: &str, old: Option<&Pin>, new: &Pin) -> Result<()> {
    let Some(earlier) = old.and_then(|pin| pin.signer.as_ref()) else { return Ok(()) };
    let now = new.signer.as_ref().map_or("none".into(), Signer::fingerprint);
    ensure!(
        new.signer.as_ref() == Some(earlier) || installer.accepted_signers.contains(&now),
        "the signer of {name} changed from {} to {now}. If its publisher confirms that, pass --accept-signer {now}",
        earlier.fingerprint()
    );
    Ok(())
}
