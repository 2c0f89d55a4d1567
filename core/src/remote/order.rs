//! From a client's [`Run`] to what it sends, and from an order back to a run.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::wire::pack;
use super::{Audience, Order};
use crate::effect::Services;
use crate::error::Faults;
use crate::helpers::random_id;
use crate::journal::{RunChanges, RunSpec};
use crate::permission::{Caller, Rule, intersect};
use crate::plan::{Catalog, CatalogEntry, Registry};
use crate::report::Answer;
use crate::run::{Origin, Run, Runtime, Shared, Steering};
use crate::skill::Skill;

/// What a prepared [`Run`] asks of an engine.
#[non_exhaustive]
pub struct Submission {
    /// The run.
    pub run_id: String,
    /// What to do.
    pub request: Request,
    /// Cancels the run.
    pub cancel: CancellationToken,
    /// What the run's handles send, for [`Driver::send`](super::Driver::send).
    pub steering: Steering,
    /// The observers of the run and of its runtime.
    pub audience: Audience,
}

/// How a client comes to a run.
pub enum Request {
    /// It starts the run.
    Start(Order),
    /// It only follows the run.
    Attach,
    /// It has something for a run that waits.
    Resume(Resumption),
}

/// What a client gives a waiting run: answers, more rules or other limits.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Resumption {
    pub(super) caller: Option<String>,
    pub(super) answers: Vec<Answer>,
    pub(super) changes: Box<RunChanges>,
}

impl Run {
    /// Hands the run to an engine in place of running it here.
    ///
    /// The runtime's skills and limits go with it. Its policy, its direct rules and the caller's role go too, and only
    /// narrow a worker's. Its models, tools, hooks, middleware, grants and journal stay behind, and so do the caller's
    /// credentials.
    pub fn submit(mut self) -> Result<Submission, Faults> {
        if !self.tools.is_empty()
            || self.model.is_some()
            || self.spec.delegates.iter().any(|delegate| delegate.has_code)
        {
            return Err("a run's or a delegate's own tools and model cannot be sent: register them on workers".into());
        }
        if self.output_check.is_some() {
            return Err("a check of the answer cannot be sent to workers: check the result yourself".into());
        }
        if self.follows_journal {
            return Err("workers do not store conversations: give the run its history instead".into());
        }
        let run_id = self.id.get_or_insert_with(random_id).clone();
        let cancel = self.cancel.take().unwrap_or_default();
        let steering = self.steering.take().unwrap_or_default();
        let observers = self.runtime.0.services.observers.iter().cloned().chain(self.observers.drain(..));
        let audience = Audience::new(&run_id, observers.collect());
        let request = match self.origin {
            Origin::Prompt => Request::Start(Order(pack(&self.into_remote_spec(&run_id)?))),
            Origin::Resume => self.into_resumption()?,
            Origin::Replay | Origin::Abandon => return Err("a replay needs no workers: run it from the journal".into()),
        };
        Ok(Submission { run_id, request, cancel, steering, audience })
    }

    fn into_remote_spec(mut self, run_id: &str) -> Result<RemoteRunSpec, Faults> {
        self.settle_command()?;
        let policies = self.policies()?.into_iter().map(|(_, policy)| policy).collect();
        let skills = self.planner().skills().iter().map(|entry| entry.skill.clone()).collect();
        let state = self.state();
        self.spec.redact(&state);
        let limits = Some(self.limits_in_force());
        let mut history = self.earlier.map(|earlier| earlier.to_vec()).unwrap_or_default();
        history.append(&mut self.spec.history);
        let registry = &self.runtime.0.registry;
        let spec = RunSpec {
            history,
            policies,
            limits,
            caller: self.caller.id,
            has_middleware: registry.has_middleware,
            conversation: None,
            note: Value::Null,
            ..self.spec
        };
        Ok(RemoteRunSpec { run_id: run_id.into(), spec, skills, direct: registry.direct.clone() })
    }

    fn into_resumption(self) -> Result<Request, Faults> {
        let RunSpec { mut policies, limits, delegates, .. } = self.spec;
        if let Some(role) = self.caller.role() {
            policies.push(self.runtime.0.registry.role(role)?.clone());
        }
        if self.answers.is_empty() && policies.is_empty() && limits.is_none() && delegates.is_empty() {
            return Ok(Request::Attach);
        }
        let changes = Box::new(RunChanges { policies, limits, delegates, ..RunChanges::default() });
        Ok(Request::Resume(Resumption { caller: self.caller.id, answers: self.answers, changes }))
    }
}

/// What an [`Order`] holds.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RemoteRunSpec {
    pub run_id: String,
    pub spec: RunSpec,
    pub skills: Vec<Arc<Skill>>,
    direct: Option<Vec<Rule>>,
}

impl RemoteRunSpec {
    /// The parts of a runtime that has the order's skills in place of its own, and its direct rules as well.
    pub fn shared(&self, mut registry: Registry, mut services: Services) -> Shared {
        let mut catalog = Catalog::default();
        for skill in &self.skills {
            catalog.insert(CatalogEntry::of(skill.clone(), false));
        }
        services.catalog = Arc::new(Mutex::new(Arc::new(catalog)));
        registry.direct = match (registry.direct, &self.direct) {
            (Some(own), Some(given)) => Some(intersect(&own, given)),
            (own, given) => own.or_else(|| given.clone()),
        };
        Shared::new(registry, services)
    }

    /// The caller has no role here, as a role's `allow` rules could widen a worker's policy.
    pub fn caller(&self) -> Caller {
        self.spec.caller.clone().map_or_else(Caller::default, Caller::new)
    }

    pub fn run_on(&self, shared: Shared) -> Run {
        let mut run = Runtime(Arc::new(shared)).run("").id(&self.run_id).caller(self.caller());
        run.spec = self.spec.clone();
        run
    }
}
