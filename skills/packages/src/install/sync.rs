//! Makes the skills folder what the lock file says.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::disk::State;
use super::lock::{self, Lock, Origin, Pin};
use super::source::Place;
use super::store::{Step, Store};
use super::{Installer, Registry, in_parallel};
use crate::Package;
use crate::collection::Collection;
use crate::error::{At, Result, ensure};
use crate::tree::slashed;

/// What [`Installer::sync`] did, by skill name.
#[derive(Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Synced {
    /// Were missing or outdated.
    pub installed: Vec<String>,
    /// Were installed here and have left the lock file.
    pub removed: Vec<String>,
    /// Differ from the lock file through local edits, and were kept.
    pub edited: Vec<String>,
}

impl Installer {
    /// Installs the pinned bytes, and never changes the lock file. With `exact`, a local edit or a missing lock file is
    /// an error.
    pub fn sync(&self, exact: bool) -> Result<Synced> {
        let store = Store::open(&self.workspace, self.layout)?;
        let Some(lock) = Lock::read(&self.workspace)? else {
            ensure!(!exact, "{} has no {}: add a skill first", self.workspace.display(), lock::FILE);
            return Ok(Synced::default());
        };
        let receipts = store.receipts().skills;
        let names: Vec<_> =
            lock.skills.keys().chain(receipts.keys().filter(|name| !lock.skills.contains_key(*name))).collect();
        let states: BTreeMap<_, _> = names.into_par_iter().map(|name| (name, store.state(name))).collect();
        let mut synced = Synced::default();
        for (&name, state) in &states {
            let is_spare = *state == State::Missing || receipts.get(name).is_some_and(|digest| state.is(digest));
            let pin = lock.skills.get(name);
            pin.map(|pin| self.publisher(name, pin.signer.as_ref())).transpose()?;
            match pin {
                Some(pin) if state.is_exactly(&pin.digest) => {}
                Some(pin) if state.is(&pin.digest) && !self.force => {}
                Some(_) if is_spare || self.force => synced.installed.push(name.clone()),
                Some(_) => synced.edited.push(name.clone()),
                // An edited skill that has left the lock file is the user's own now.
                None => synced.removed.extend(is_spare.then(|| name.clone())),
            }
        }
        let edited = synced.edited.join(", ");
        ensure!(
            !exact || edited.is_empty(),
            "these skills differ from {}: {edited}. Pass --force to discard the edits",
            lock::FILE
        );

        let supplies = Supplies::of(self, synced.installed.iter().map(|name| &lock.skills[name]));
        let packages = in_parallel(&synced.installed, |name| supplies.fetch(name, &lock.skills[name]))?;
        let installs = synced.installed.iter().zip(packages.iter().map(Some));
        let steps = installs.chain(synced.removed.iter().map(|name| (name, None)));
        let steps: Vec<_> = steps.map(|(name, package)| Step { name, package, found: &states[name] }).collect();
        store.commit(&steps, &lock, &lock)?;
        Ok(synced)
    }
}

/// The pinned places, each fetched once however many skills it has.
struct Supplies<'a> {
    installer: &'a Installer,
    registries: BTreeMap<&'a Place, Registry>,
    sources: BTreeMap<(&'a Place, Option<&'a str>), OnceLock<Result<Collection>>>,
}

impl<'a> Supplies<'a> {
    fn of(installer: &'a Installer, pins: impl Iterator<Item = &'a Pin>) -> Self {
        let (mut registries, mut sources) = (BTreeMap::new(), BTreeMap::new());
        for pin in pins {
            match &pin.from {
                Origin::Registry { registry: place } => {
                    let anchored = if let Place::Path(path) = place {
                        Place::Path(slashed(&installer.workspace.join(path)))
                    } else {
                        place.clone()
                    };
                    registries.insert(place, Registry::at(anchored));
                }
                Origin::Source { source, commit, .. } => {
                    drop(sources.insert((source, commit.as_deref()), OnceLock::new()))
                }
            }
        }
        Self { installer, registries, sources }
    }

    fn fetch(&self, name: &str, pin: &'a Pin) -> Result<Package> {
        let package = match &pin.from {
            Origin::Registry { registry } => self.registries[registry].package(name, &pin.version)?,
            Origin::Source { source, commit, part } => {
                let open = || Ok(source.open(self.installer, commit.as_deref())?.0);
                self.sources[&(source, commit.as_deref())]
                    .get_or_init(open)
                    .as_ref()
                    .at(name)?
                    .package(part)
                    .at(name)?
            }
        };
        ensure!(
            pin.describes(name, &package) && package.signer() == pin.signer.as_ref(),
            "{name} in {} is not what {} pins. Restore the source, or review the change with `rolecast update {name}`",
            pin.from,
            lock::FILE
        );
        Ok(package)
    }
}
