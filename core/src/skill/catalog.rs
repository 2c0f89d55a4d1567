use std::sync::{Arc, Mutex, OnceLock};

use indexmap::IndexMap;

use super::Skill;
use crate::model::Cached;
use crate::permission::Rule;
use crate::tool::Schema;
use crate::{Tool, lock};

/// A registered skill, with what every frame of it can share.
pub(crate) struct Entry {
    pub skill: Arc<Skill>,
    /// Read back from a run's journal, where it was stored after it had passed resolve.
    pub journaled: bool,
    /// Its declared and its disallowed rules.
    pub rules: OnceLock<(Vec<Rule>, Vec<Rule>)>,
    pub output_schema: Schema,
    pub delegate_tool: OnceLock<Tool>,
    last_prompt: Mutex<Option<Cached<String>>>,
}

impl Entry {
    pub fn new(skill: Skill) -> Self {
        Self {
            skill: Arc::new(skill),
            journaled: false,
            rules: OnceLock::new(),
            output_schema: Schema::default(),
            delegate_tool: OnceLock::new(),
            last_prompt: Mutex::default(),
        }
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
    public: Shelf,
    owned: IndexMap<String, Shelf>,
}

type Shelf = IndexMap<String, Arc<Entry>>;

impl Catalog {
    /// Adds a skill, unless one of its name and owner is in a nearer scope.
    pub fn insert(&mut self, entry: Arc<Entry>) {
        let shelf = match &entry.skill.owner {
            Some(owner) => self.owned.entry(owner.clone()).or_default(),
            None => &mut self.public,
        };
        if shelf.get(&entry.skill.name).is_none_or(|held| held.skill.scope <= entry.skill.scope) {
            shelf.insert(entry.skill.name.clone(), entry);
        }
    }

    pub fn get(&self, name: &str, caller: Option<&str>) -> Option<&Arc<Entry>> {
        self.shelf_of(caller).and_then(|own| own.get(name)).or_else(|| self.public.get(name))
    }

    pub fn visible(&self, caller: Option<&str>) -> impl Iterator<Item = &Arc<Entry>> {
        let own = self.shelf_of(caller);
        let public =
            self.public.values().filter(move |entry| own.is_none_or(|own| !own.contains_key(&entry.skill.name)));
        own.into_iter().flat_map(Shelf::values).chain(public)
    }

    fn shelf_of(&self, caller: Option<&str>) -> Option<&Shelf> {
        self.owned.get(caller?)
    }
}
