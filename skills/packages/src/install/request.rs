//! What one `add` or `update` asks for, and where each name that comes up is taken from.

use std::cell::{Cell, OnceCell, RefCell};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rolecast_core::{Scope, Skill};
use semver::{Version, VersionReq};

use super::lock::{Lock, Origin, Pin};
use super::opened::Opened;
use super::solve::{self, Offer, Supply};
use super::source::Place;
use super::store::Store;
use super::{Installer, Registry};
use crate::Package;
use crate::error::{At, Result, ensure, error};
use crate::manifest::{self, Dependencies, UNVERSIONED};

const MAX_TOTAL_BYTES: usize = 1 << 30;

pub struct Request<'a> {
    pub installer: &'a Installer,
    pub store: Store,
    pub lock: Lock,
    pub opened: Vec<Opened>,
    /// The skills to take anew, each with the range that the user now asks for, if there is one.
    pub targets: BTreeMap<String, Option<VersionReq>>,
    /// The targets that are to come from a registry, wherever they came from before.
    pub named: BTreeSet<String>,
    /// What the sources hold and the request does not take, each with the reason.
    pub left_out: Vec<String>,
    /// Read from the opened sources so far.
    pub packages: RefCell<BTreeMap<String, (Package, Origin)>>,
    bytes: Cell<usize>,
    /// Whether installed skills that nobody named may change their version.
    may_move: Cell<bool>,
    present: OnceCell<BTreeMap<String, (Scope, Version)>>,
}

impl<'a> Request<'a> {
    pub fn new(installer: &'a Installer) -> Result<Self> {
        let (opened, targets, named, packages, bytes, may_move, present) = Default::default();
        let store = Store::open(&installer.workspace, installer.layout)?;
        let lock = Lock::read(&installer.workspace)?.unwrap_or_default();
        Ok(Self {
            installer,
            store,
            lock,
            opened,
            targets,
            named,
            left_out: Vec::new(),
            packages,
            bytes,
            may_move,
            present,
        })
    }

    /// Fetches a source once, and gives its number.
    pub fn open(&mut self, place: &Place) -> Result<usize> {
        let place = place.seen_from(&self.installer.workspace);
        if let Some(known) = self.opened.iter().position(|opened| opened.place == place) {
            return Ok(known);
        }
        let (collection, commit) = place.open(self.installer, None)?;
        self.opened.push(Opened::new(place, commit, collection));
        Ok(self.opened.len() - 1)
    }

    /// Makes a part of an opened source the only supply of its skill, and gives the skill's name.
    pub fn take(&self, source: usize, part: &str) -> Result<String> {
        let Opened { place, commit, collection, .. } = &self.opened[source];
        if let Place::Path(path) = place {
            let real = self.installer.workspace.join(path).join(part).canonicalize();
            // It would be the only copy, and `remove` would delete it.
            let is_installed = real.is_ok_and(|real| real.starts_with(&self.store.skills));
            ensure!(!is_installed, "{place}: it is in the skills folder already, and needs no adding");
        }
        let package = collection.package(part).at(format!("{place}/{part}").trim_end_matches('/'))?;
        self.bytes.update(|sum| sum + package.files.values().map(|file| file.bytes.len()).sum::<usize>());
        ensure!(self.bytes.get() <= MAX_TOTAL_BYTES, "these skills hold more than 1 GiB: take fewer at a time");
        let (name, from) = (
            package.name().to_owned(),
            Origin::Source { source: place.clone(), commit: commit.clone(), part: part.into() },
        );
        ensure!(
            !self.packages.borrow().contains_key(&name),
            "two of the sources have a skill named '{name}': choose one"
        );
        self.packages.borrow_mut().insert(name.clone(), (package, from));
        Ok(name)
    }

    /// The skills of this workspace and user that are not packages.
    pub fn present(&self) -> &BTreeMap<String, (Scope, Version)> {
        self.present.get_or_init(|| {
            let mut skills = (self.installer.catalog)();
            skills.retain(|skill| !self.lock.skills.contains_key(&skill.name));
            skills.sort_by_key(|skill| skill.scope);
            let entry =
                |skill: &Skill| (skill.name.clone(), (skill.scope, manifest::version_of(skill).unwrap_or(UNVERSIONED)));
            skills.iter().map(entry).collect()
        })
    }

    /// The lock that meets the request, as far as it is known before registries' packages are fetched.
    pub fn solve(&self) -> Result<Lock> {
        let earlier = self.lock.skills.iter().filter_map(|(name, pin)| Some((name.clone(), pin.wanted.clone()?)));
        let mut wanted: Dependencies = earlier.collect();
        wanted.extend(self.targets.iter().filter_map(|(name, range)| Some((name.clone(), range.clone()?))));
        // A change that involves no registry is tried without one, so that it works offline.
        self.may_move.set(self.targets.keys().any(|name| !self.packages.borrow().contains_key(name)));
        let mut pins = solve::solve(self, &wanted);
        if pins.is_err() && !self.may_move.replace(true) {
            pins = solve::solve(self, &wanted);
        }
        let mut lock = Lock::default();
        lock.skills = pins?;
        lock.skills.iter_mut().for_each(|(name, pin)| pin.wanted = wanted.remove(name));
        Ok(lock)
    }

    fn taken(&self, name: &str) -> Option<Vec<Offer>> {
        let packages = self.packages.borrow();
        packages.get(name).map(|(package, from)| vec![Offer::Package(Pin::of(package, from.clone()).into())])
    }

    fn listed(&self, registry: &Registry, name: &str) -> Result<Vec<Pin>> {
        let from = Origin::Registry { registry: registry.place.seen_from(&self.installer.workspace) };
        let mut listings = registry.versions(name)?.to_vec();
        listings.sort_by_cached_key(|listed| Reverse((listed.version.pre.is_empty(), listed.version.clone())));
        let pins = listings.into_iter().map(|listed| {
            let (version, digest, dependencies) = (listed.version, listed.digest, listed.dependencies);
            Pin { version, wanted: None, from: from.clone(), digest, signer: None, dependencies }
        });
        Ok(pins.collect())
    }

    /// A name that two registries have is never guessed at: that is how a stranger's package replaces a private one.
    fn in_registries(&self, name: &str, near: Option<&Pin>) -> Result<Vec<Pin>> {
        if let Some(registry) = near.and_then(|pin| self.installer.registry_of(&pin.from))
            && let pins @ [_, ..] = &self.listed(registry, name)?[..]
        {
            return Ok(pins.into());
        }
        let mut found = Vec::new();
        for (label, registry) in &self.installer.registries {
            found.extend(Some((label, self.listed(registry, name)?)).filter(|(_, pins)| !pins.is_empty()));
        }
        if let [(first, _), (second, _), ..] = found[..] {
            return Err(error!("the registries '{first}' and '{second}' both have '{name}': add it with --registry"));
        }
        Ok(found.pop().map(|(_, pins)| pins).unwrap_or_default())
    }

    /// An installed version keeps its pin, whatever the index now says of it.
    fn around(&self, name: &str, pin: &Pin, mut others: Vec<Pin>) -> Vec<Pin> {
        others.retain(|other| other.version != pin.version);
        let is_newer =
            |other: &Pin| (other.version.pre.is_empty() || !pin.version.pre.is_empty()) && other.version > pin.version;
        let place = if self.is_target(name) { others.iter().take_while(|other| is_newer(other)).count() } else { 0 };
        others.insert(place, pin.clone());
        others
    }

    /// For a dependency that is not installed.
    fn find(&self, name: &str, asker: Option<&Pin>) -> Result<Vec<Offer>> {
        let present = self.present().get(name);
        let as_offer = || present.iter().map(|(_, version)| Offer::Present(version.clone())).collect();
        if present.is_some_and(|(scope, _)| *scope >= Scope::Workspace) {
            return Ok(as_offer());
        }
        for (number, opened) in self.opened.iter().enumerate() {
            if let Some(part) = opened.part_of(name) {
                return Ok(self.taken(&self.take(number, part)?).unwrap_or_default());
            }
        }
        let listed = self.in_registries(name, asker)?;
        Ok(if listed.is_empty() { as_offer() } else { as_offers(listed) })
    }
}

fn as_offers(pins: Vec<Pin>) -> Vec<Offer> {
    pins.into_iter().map(|pin| Offer::Package(pin.into())).collect()
}

impl Supply for Request<'_> {
    fn offers(&self, name: &str, asker: Option<&Pin>) -> Result<Vec<Offer>> {
        let locked = self.lock.skills.get(name);
        if let Some(offers) = self.taken(name) {
            return Ok(offers);
        }
        if self.named.contains(name) {
            let listed = self.in_registries(name, locked)?;
            if listed.is_empty() {
                let all = self.installer.registries.values().flat_map(Registry::newest).flatten();
                let names: Vec<_> = all.map(|(name, _)| name).collect();
                let hint = rolecast_core::did_you_mean(name, names.iter().map(|name| name.as_ref()));
                return Err(error!(
                    "no configured registry has a skill '{name}'.{hint} See `rolecast search --remote`."
                ));
            }
            let same = locked.filter(|pin| listed.first().is_some_and(|other| other.from == pin.from));
            return Ok(as_offers(same.map_or(listed.clone(), |pin| self.around(name, pin, listed))));
        }
        let Some(pin) = locked else { return self.find(name, asker) };
        let registry = self.installer.registry_of(&pin.from).filter(|_| self.may_move.get());
        let others = registry.map(|registry| self.listed(registry, name)).transpose()?;
        Ok(as_offers(self.around(name, pin, others.unwrap_or_default())))
    }

    fn needs(&self, name: &str, pin: &Pin) -> Dependencies {
        let is_settled = self.lock.skills.get(name).is_some_and(|locked| locked.digest == pin.digest);
        // What an installed skill found outside the lock, such as a built-in skill, is not looked for again.
        let counts = |needed: &String| !is_settled || self.lock.skills.contains_key(needed) || self.is_target(needed);
        pin.dependencies.clone().into_iter().filter(|(needed, _)| needed != name && counts(needed)).collect()
    }

    fn is_target(&self, name: &str) -> bool {
        self.targets.contains_key(name)
    }
}
