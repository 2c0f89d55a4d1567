//! The application's code that a live run calls, apart from its tools.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::middleware::Chain;
use super::{RunState, Secrets};
use crate::error::Faults;
use crate::helpers::lock;
use crate::model::Model;
use crate::permission::Caller;
use crate::plan::{Catalog, CatalogEntry};
use crate::report::{Answer, ApprovalRequest, Observer, QuestionRequest};
use crate::skill::Skill;
use crate::tool::{Tool, ToolError};

type Approver = dyn Fn(ApprovalRequest) -> BoxFuture<'static, Answer> + Send + Sync;
type Answerer = dyn Fn(QuestionRequest) -> BoxFuture<'static, Option<String>> + Send + Sync;
type Hook = dyn Fn(Activation) -> BoxFuture<'static, Result<Vec<Tool>, ToolError>> + Send + Sync;
type SkillLoader = dyn Fn(String) -> BoxFuture<'static, Result<Vec<Skill>, Faults>> + Send + Sync;

/// It is empty where the effects are performed on other machines.
#[derive(Clone, Default)]
pub(crate) struct Services {
    pub model: Option<Arc<dyn Model>>,
    /// The models that skills name by a tier or an alias.
    pub tiers: HashMap<String, Arc<dyn Model>>,
    pub hooks: HashMap<String, Arc<Hook>>,
    pub servers: Option<Arc<dyn ToolServers>>,
    pub approver: Option<Arc<Approver>>,
    pub asks_beyond_grants: bool,
    pub on_question: Option<Arc<Answerer>>,
    pub middleware: Chain,
    pub observers: Vec<Observer>,
    pub secrets: Secrets,
    /// The runtime's skills. Each run works with them as they were when it began.
    pub catalog: Arc<Mutex<Arc<Catalog>>>,
    pub caller_skills: Option<Arc<SkillLoader>>,
}

impl Services {
    pub fn set_approver<F>(&mut self, approve: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static)
    where
        F: Future<Output: Into<Answer>> + Send + 'static,
    {
        self.approver = Some(Arc::new(move |request| approve(request).map(Into::into).boxed()));
    }

    pub fn set_on_question<F>(&mut self, answer: impl Fn(QuestionRequest) -> F + Send + Sync + 'static)
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.on_question = Some(Arc::new(move |request| answer(request).boxed()));
    }

    pub fn add_skill(&self, entry: Arc<CatalogEntry>) {
        Arc::make_mut(&mut lock(&self.catalog)).insert(entry);
    }
}

/// What an `onActivate` hook is told.
pub struct Activation {
    pub(super) run: Arc<RunState>,
    pub(super) skill: Arc<Skill>,
}

impl Activation {
    /// Who the run is for.
    pub fn caller(&self) -> &Caller {
        &self.run.caller
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.run.id
    }

    /// The skill that is starting.
    pub fn skill(&self) -> &Skill {
        &self.skill
    }

    /// A credential that the caller came with.
    pub fn credential(&self, name: &str) -> Result<String, ToolError> {
        let found = self.run.caller.credentials.get(name).cloned();
        found.ok_or_else(|| format!("the caller has no '{name}' credential").into())
    }

    /// Blanks a secret that the hook fetched itself out of all that tools return in this run.
    pub fn conceal(&self, secret: impl Into<String>) {
        self.run.conceal(&secret.into());
    }
}

/// MCP servers. A server's tools are named `mcp__<server>__<tool>`.
pub trait ToolServers: Send + Sync + 'static {
    /// The servers that the operator configured.
    fn names(&self) -> Vec<String>;

    /// The tools of a configured server, which is started if it is not running.
    fn shared<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>>;

    /// Starts a server that a skill describes. It stops when its tools are dropped.
    fn private<'a>(&'a self, name: &'a str, config: &'a Value) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>>;
}
