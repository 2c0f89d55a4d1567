use std::sync::Arc;

use serde_json::Value;

use super::builder::Shared;
use super::options::Origin;
use super::{Caller, Run, RuntimeBuilder, Session};
use crate::skill::Entry;
use crate::{Faults, Model, Skill, Tool, lock};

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
        run.brief.call = Some((tool.into(), arguments));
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
        let mut skills: Vec<_> = lock(&self.0.catalog).visible(caller.id()).map(|entry| entry.skill.clone()).collect();
        skills.sort_by(|a, b| a.name.cmp(&b.name));
        skills
    }

    /// The skill that a caller means by this name.
    pub fn skill(&self, name: &str, caller: &Caller) -> Option<Arc<Skill>> {
        lock(&self.0.catalog).get(name, caller.id()).map(|entry| entry.skill.clone())
    }

    /// Registers a skill for the runs that start from now on.
    pub fn add_skill(&self, skill: impl Into<Skill>) -> Result<(), Faults> {
        let skill = skill.into();
        Faults::unless_empty(Faults::of_definition(&skill).collect())?;
        Arc::make_mut(&mut lock(&self.0.catalog)).insert(Arc::new(Entry::new(skill)));
        Ok(())
    }

    /// The registered tools, and the runtime's own such as `Skill`.
    pub fn tools(&self) -> impl Iterator<Item = &Tool> {
        self.0.tools.iter()
    }
}
