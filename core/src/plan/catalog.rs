use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;

use crate::helpers::lock;
use crate::model::Cached;
use crate::permission::Rule;
use crate::skill::Skill;
use crate::tool::{Schema, Tool};

/// A registered skill, with what every frame of it can share.
pub(crate) struct CatalogEntry {
    pub skill: Arc<Skill>,
    /// Set if it was read back from a run's journal.
    pub is_journaled: bool,
    pub rules: OnceLock<SkillRules>,
    pub output_schema: Schema,
    pub delegate_tool: OnceLock<Tool>,
    pub handoff_tool: OnceLock<Tool>,
    last_prompt: Mutex<Option<Cached<String>>>,
}

pub(crate) struct SkillRules {
    pub declared: Vec<Rule>,
    pub disallowed: Vec<Rule>,
    pub has_unreadable_ban: bool,
}

impl CatalogEntry {
    pub fn new(mut skill: Skill) -> Arc<Self> {
        skill.definition.lift_metadata();
        Self::of(Arc::new(skill), false)
    }

    pub fn of(skill: Arc<Skill>, is_journaled: bool) -> Arc<Self> {
        Arc::new(Self {
            skill,
            is_journaled,
            rules: OnceLock::new(),
            output_schema: Schema::default(),
            delegate_tool: OnceLock::new(),
            handoff_tool: OnceLock::new(),
            last_prompt: Mutex::default(),
        })
    }

    /// Lets the frames of many runs hold one copy of an unchanged prompt.
    pub fn share_prompt(&self, prompt: String) -> Cached<String> {
        let mut last = lock(&self.last_prompt);
        last.take_if(|last| **last != prompt);
        last.get_or_insert_with(|| Cached::new(prompt)).clone()
    }
}

/// Skills by owner and name. A caller sees the public ones and their own.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    public: ByName,
    owned: IndexMap<String, ByName>,
}

type ByName = IndexMap<String, Arc<CatalogEntry>>;

impl Catalog {
    /// Adds a skill, unless one of its name and owner is in a nearer scope.
    pub fn insert(&mut self, entry: Arc<CatalogEntry>) {
        let skills = match &entry.skill.owner {
            Some(owner) => self.owned.entry(owner.clone()).or_default(),
            None => &mut self.public,
        };
        if skills.get(&entry.skill.name).is_none_or(|held| held.skill.scope <= entry.skill.scope) {
            skills.insert(entry.skill.name.clone(), entry);
        }
    }

    /// Says whether this owner, or the public, had such a skill.
    pub fn remove(&mut self, name: &str, owner: Option<&str>) -> bool {
        let skills = match owner {
            Some(owner) => self.owned.get_mut(owner),
            None => Some(&mut self.public),
        };
        skills.and_then(|skills| skills.shift_remove(name)).is_some()
    }

    pub fn get(&self, name: &str, caller: Option<&str>) -> Option<&Arc<CatalogEntry>> {
        let get = |name: &str| self.owned_by(caller).and_then(|own| own.get(name)).or_else(|| self.public.get(name));
        by_any_name(name, get, self.visible(caller))
    }

    pub fn visible(&self, caller: Option<&str>) -> impl Iterator<Item = &Arc<CatalogEntry>> {
        let own = self.owned_by(caller);
        let public =
            self.public.values().filter(move |entry| own.is_none_or(|own| !own.contains_key(&entry.skill.name)));
        own.into_iter().flat_map(ByName::values).chain(public)
    }

    fn owned_by(&self, caller: Option<&str>) -> Option<&ByName> {
        self.owned.get(caller?)
    }
}

/// Looks a skill up by the name that it is registered under, or as `PLUGIN:NAME`.
pub(super) fn by_any_name<'a>(
    name: &str,
    get: impl Fn(&str) -> Option<&'a Arc<CatalogEntry>>,
    mut all: impl Iterator<Item = &'a Arc<CatalogEntry>>,
) -> Option<&'a Arc<CatalogEntry>> {
    let Some((_, short)) = name.split_once(':') else { return get(name) };
    let answers = |entry: &&Arc<CatalogEntry>| entry.skill.answers_to(name);
    get(name).or_else(|| get(short).filter(answers)).or_else(|| all.find(answers))
}
