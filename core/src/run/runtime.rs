use std::sync::Arc;

use serde_json::Value;

use super::history::RecentTurns;
use super::options::Origin;
use super::{Run, RuntimeBuilder, Session};
use crate::effect::{Effects, Live, Services};
use crate::error::Faults;
use crate::helpers::lock;
use crate::journal::Journal;
use crate::model::Model;
use crate::permission::{Caller, Policy};
use crate::plan::{CatalogEntry, Registry, faults_of};
use crate::report::Limits;
use crate::skill::Skill;
use crate::tool::Tool;

/// What all runs of a runtime share.
pub(crate) struct Shared {
    pub registry: Arc<Registry>,
    pub services: Arc<Services>,
    /// The innermost layer of the effects.
    pub executor: Arc<dyn Effects>,
    pub limits: Limits,
    pub journal: Option<Arc<dyn Journal>>,
    pub note: Value,
    pub recent_turns: RecentTurns,
    pub narrow_each_run: Option<NarrowEachRun>,
}

pub(super) type NarrowEachRun = Box<dyn Fn(&Caller) -> Result<Vec<Policy>, Faults> + Send + Sync>;

impl Shared {
    pub fn new(registry: Registry, services: Services) -> Self {
        Self {
            registry: Arc::new(registry),
            services: Arc::new(services),
            executor: Arc::new(Live),
            limits: Limits::default(),
            journal: None,
            note: Value::Null,
            recent_turns: RecentTurns::default(),
            narrow_each_run: None,
        }
    }
}

/// Activates skills. One runtime serves any number of runs and callers at once, and clones are cheap.
#[derive(Clone)]
pub struct Runtime(pub(crate) Arc<Shared>);

impl Runtime {
    /// Starts a runtime whose frames use `model` unless they are given another.
    pub fn builder(model: impl Model) -> RuntimeBuilder {
        RuntimeBuilder::new(Arc::new(model))
    }

    /// Prepares a run. Nothing happens until it is awaited or streamed.
    pub fn run(&self, prompt: impl Into<String>) -> Run {
        Run::new(self.clone(), prompt.into(), Origin::Prompt)
    }

    /// Prepares a run that is one tool call, `Skill` included, under the same permission check as a model's.
    pub fn call(&self, tool: impl Into<String>, arguments: Value) -> Run {
        let mut run = self.run("");
        run.spec.call = Some((tool.into(), arguments));
        run
    }

    /// Prepares to continue a journaled run, with its skills as they were. Nothing finished is done again.
    ///
    /// Give it the same caller, and any tools and models that the run or its delegates were given.
    pub fn resume(&self, run_id: impl Into<String>) -> Run {
        Run::new(self.clone(), String::new(), Origin::Resume).id(run_id)
    }

    /// Prepares to reproduce a journaled run, events included, with no model, tool or hook.
    pub fn replay(&self, run_id: impl Into<String>) -> Run {
        Run::new(self.clone(), String::new(), Origin::Replay).id(run_id)
    }

    /// Starts a conversation: a chain of runs, each continuing the last.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }

    /// The skills that a caller can see, by name.
    pub fn skills(&self, caller: &Caller) -> Vec<Arc<Skill>> {
        let catalog = lock(&self.0.services.catalog);
        let mut skills: Vec<_> = catalog.visible(caller.id()).map(|entry| entry.skill.clone()).collect();
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        skills
    }

    /// The skill that a caller means by this name.
    pub fn skill(&self, name: &str, caller: &Caller) -> Option<Arc<Skill>> {
        lock(&self.0.services.catalog).get(name, caller.id()).map(|entry| entry.skill.clone())
    }

    /// Registers a skill for the runs that start from now on.
    pub fn add_skill(&self, skill: impl Into<Skill>) -> Result<(), Faults> {
        let entry = CatalogEntry::new(skill.into());
        Faults::unless_empty(faults_of(&entry.skill))?;
        self.0.services.add_skill(entry);
        Ok(())
    }

    /// Takes a public skill, or one of `owner`'s, from the runs that start from now on. It says whether there was one.
    pub fn remove_skill(&self, name: &str, owner: Option<&str>) -> bool {
        Arc::make_mut(&mut lock(&self.0.services.catalog)).remove(name, owner)
    }

    /// Registers the skills that [`RuntimeBuilder::caller_skills`] gives for this caller. Every run does so first.
    ///
    /// A skill that the caller already owns here stays as it is.
    pub async fn load_caller_skills(&self, caller: &Caller) -> Result<(), Faults> {
        let (Some(load), Some(id)) = (&self.0.services.caller_skills, caller.id()) else { return Ok(()) };
        for skill in load(id.into()).await? {
            let is_loaded = self.skill(&skill.name, caller).is_some_and(|held| held.owner.is_some());
            if !is_loaded {
                self.0.services.add_skill(CatalogEntry::new(skill.owned_by(id)));
            }
        }
        Ok(())
    }

    /// The registered tools, and the runtime's own such as `Skill`.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.registry.tools.iter()
    }

    /// The configured MCP server that a name of the form `mcp__<server>__<name>` belongs to.
    pub fn server_of<'a>(&self, name: &'a str) -> Option<&'a str> {
        let (server, _) = name.strip_prefix("mcp__")?.split_once("__")?;
        self.0.registry.servers.iter().any(|known| known == server).then_some(server)
    }

    /// The journal that runs are recorded in, if there is one.
    pub fn journal(&self) -> Option<&Arc<dyn Journal>> {
        self.0.journal.as_ref()
    }
}
