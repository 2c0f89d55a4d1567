//! From a [`Run`] to an order, and from an order to a root frame.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::Order;
use super::wire::pack;
use crate::effects::{Effects, Live};
use crate::permission::intersect;
use crate::run::{Brief, Frame, Origin, Tree};
use crate::skill::{Catalog, Entry};
use crate::{Approval, Caller, CancellationToken, Faults, Rule, Run, Runtime, Skill};

/// What a prepared [`Run`] asks of an engine.
#[non_exhaustive]
pub struct Submission {
    /// The run.
    pub run_id: String,
    /// What to do.
    pub request: Request,
    /// Cancels the run.
    pub cancel: CancellationToken,
}

/// How a client comes to a run.
pub enum Request {
    /// It starts the run.
    Start(Order),
    /// It attaches to the run, perhaps with the answer that the run waits for.
    Resume(Option<Approval>),
}

/// What an [`Order`] holds.
#[derive(Serialize, Deserialize)]
pub(super) struct Terms {
    pub run_id: String,
    pub brief: Brief,
    pub skills: Vec<Arc<Skill>>,
    direct: Option<Vec<Rule>>,
}

impl Run {
    /// Hands the run to an engine in place of running it here.
    ///
    /// The runtime's skills and limits go with it. Its policy, its direct rules and the caller's role go too, and only
    /// narrow a performer's. Its models, tools, hooks, grants and journal, and the caller's credentials, stay behind.
    pub fn submit(mut self) -> Result<Submission, Faults> {
        let tree = Tree::new(&self, Box::new(Live));
        let (run_id, cancel) = (tree.id.to_string(), self.cancel.take().unwrap_or_default());
        let request = match self.origin {
            Origin::Prompt => Request::Start(self.order(&tree)?),
            Origin::Resume if self.brief.policies.is_empty() && self.brief.limits.is_none() => {
                Request::Resume(self.answer)
            }
            Origin::Resume => {
                return Err("a run on workers keeps its rules and limits: resume it without new ones".into());
            }
            Origin::Replay => return Err("a replay needs no workers: run it from the journal".into()),
        };
        Ok(Submission { run_id, request, cancel })
    }

    fn order(self, tree: &Tree) -> Result<Order, Faults> {
        let Self { mut brief, given, tools, caller, .. } = self;
        if !tools.is_empty() || brief.delegates.iter().any(|one| one.tools.is_some() || one.model.is_some()) {
            return Err(
                "a run's or a delegate's own tools and model cannot be sent: register them on the workers".into()
            );
        }
        let shared = &tree.shared;
        brief.policies.push(shared.policy.clone());
        brief.policies.extend(shared.also_ask.clone());
        if let Some(role) = caller.role() {
            brief.policies.push(shared.role(role)?.clone());
        }
        given.into_iter().for_each(|skill| tree.add(Arc::new(Entry::new(skill))));
        let (prompt, limits) = (tree.redacted(brief.prompt), Some(tree.limits));
        Ok(Order(pack(&Terms {
            run_id: tree.id.to_string(),
            brief: Brief { prompt, limits, caller: caller.id, after: None, note: Default::default(), ..brief },
            skills: tree.skills().iter().map(|entry| entry.skill.clone()).collect(),
            direct: shared.direct.clone(),
        })))
    }
}

impl Terms {
    /// The root frame under `runtime`, with the order's skills in place of the runtime's.
    pub fn root(self, runtime: &Runtime, effects: Box<dyn Effects>) -> Result<(Arc<Frame>, Brief), Faults> {
        let (mut shared, mut catalog) = ((*runtime.0).clone(), Catalog::default());
        self.skills.into_iter().for_each(|skill| catalog.insert(Arc::new(Entry::new(Arc::unwrap_or_clone(skill)))));
        shared.catalog = Arc::new(Mutex::new(Arc::new(catalog)));
        shared.direct = shared.direct.into_iter().chain(self.direct).reduce(|own, given| intersect(&own, &given));
        // The caller has no role here, as a role's `allow` rules could widen the policy.
        let caller = self.brief.caller.clone().map_or_else(Caller::default, Caller::new);
        let mut run = Runtime(Arc::new(shared)).run("").id(self.run_id).caller(caller);
        run.brief = self.brief;
        Ok((run.root(effects, None)?, run.brief))
    }
}
