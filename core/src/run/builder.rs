use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use serde_json::Value;

use super::runtime::NarrowEachRun;
use super::runtime::{Runtime, Shared};
use crate::effect::middleware::Middleware;
use crate::effect::{Activation, Services, ToolServers};
use crate::error::{Fault, Faults};
use crate::journal::Journal;
use crate::model::Model;
use crate::permission::{Caller, Policy, Rule, escaped};
use crate::plan::{Catalog, CatalogEntry, HookBinding, Registry, Toolbox, faults_of};
use crate::report::{Answer, ApprovalRequest, Event, Limits, QuestionRequest};
use crate::skill::Skill;
use crate::tool::{Tool, ToolError};

/// Sets up a [`Runtime`].
#[must_use]
pub struct RuntimeBuilder {
    registry: Registry,
    services: Services,
    tools: Vec<Tool>,
    catalog: Catalog,
    limits: Limits,
    journal: Option<Arc<dyn Journal>>,
    note: Value,
    narrow_each_run: Option<NarrowEachRun>,
    faults: Vec<Fault>,
}

impl RuntimeBuilder {
    pub(super) fn new(model: Arc<dyn Model>) -> Self {
        Self {
            registry: Registry::default(),
            services: Services { model: Some(model), ..Services::default() },
            tools: Vec::new(),
            catalog: Catalog::default(),
            limits: Limits::default(),
            journal: None,
            note: Value::Null,
            narrow_each_run: None,
            faults: Vec::new(),
        }
    }

    /// Registers a tool.
    pub fn tool(self, tool: Tool) -> Self {
        self.tools([tool])
    }

    /// Registers tools.
    pub fn tools(mut self, tools: impl IntoIterator<Item = Tool>) -> Self {
        self.tools.extend(tools);
        self
    }

    /// Says how to get a tool that is left out. A call of it, or a skill that requires it, fails with this `remedy`.
    pub fn unavailable_tool(mut self, name: impl Into<String>, remedy: impl Into<String>) -> Self {
        self.registry.unavailable.insert(name.into(), remedy.into());
        self
    }

    /// Lets skills and rules say `alias` for `tool`.
    pub fn tool_alias(mut self, alias: impl Into<String>, tool: impl Into<String>) -> Self {
        self.registry.aliases.insert(alias.into(), tool.into());
        self
    }

    /// Adds MCP servers, which start only when a frame may use them.
    pub fn servers(mut self, servers: impl ToolServers) -> Self {
        self.registry.servers = servers.names();
        self.services.servers = Some(Arc::new(servers));
        self
    }

    /// Registers a skill. Of two with one name and owner, the nearer scope wins, and then the later one.
    pub fn skill(mut self, skill: impl Into<Skill>) -> Self {
        let entry = CatalogEntry::new(skill.into());
        self.faults.extend(faults_of(&entry.skill));
        self.catalog.insert(entry);
        self
    }

    /// Registers skills.
    pub fn skills(self, skills: impl IntoIterator<Item: Into<Skill>>) -> Self {
        skills.into_iter().fold(self, Self::skill)
    }

    /// Loads a caller's own skills when a run starts for them, so that the callers need not be known in advance.
    ///
    /// `load` gets the caller's id. If it fails, the run does not start.
    pub fn caller_skills<F>(mut self, load: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<Skill>, Faults>> + Send + 'static,
    {
        self.services.caller_skills = Some(Arc::new(move |id| load(id).boxed()));
        self
    }

    /// Maps a tier or alias, as skills name it in `model`, to a model.
    pub fn model(mut self, alias: impl Into<String>, model: impl Model) -> Self {
        self.services.tiers.insert(alias.into(), Arc::new(model));
        self
    }

    /// Registers the hook that `skills` name in `onActivate`. It runs when one of their frames starts, and the tools
    /// that it returns live in that frame alone.
    ///
    /// The hook is bound to these very skills. Another that takes one's name, or names the hook, does not resolve.
    pub fn hook<F>(
        mut self,
        name: impl Into<String>,
        skills: impl IntoIterator<Item: Into<Skill>>,
        on_activate: impl Fn(Activation) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Tool>, ToolError>> + Send + 'static,
    {
        let name = name.into();
        let skills = skills.into_iter().map(|skill| CatalogEntry::new(skill.into()).skill.clone());
        self.registry.hooks.insert(name.clone(), HookBinding(skills.collect()));
        self.services.hooks.insert(name, Arc::new(move |activation| on_activate(activation).boxed()));
        self
    }

    /// Puts the application's own code around every model call and tool call.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.registry.has_middleware = true;
        self.services.middleware.push(middleware);
        self
    }

    /// Sets the rules that hold for every frame of every run.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.registry.policy = Arc::new(policy);
        self
    }

    /// Adds a policy that is checked as well, and that only narrows. Use it for rules from a source that may not widen.
    ///
    /// Its `allow` rules are only exceptions to its own default.
    pub fn narrow(mut self, policy: Policy) -> Self {
        self.registry.narrowing.push(Arc::new(policy));
        self
    }

    /// Like [`narrow`](Self::narrow), for rules that change while the runtime lives.
    ///
    /// `policies` is called whenever a run starts or resumes, and should return quickly. Its error stops that run.
    pub fn narrow_each_run(
        mut self,
        policies: impl Fn(&Caller) -> Result<Vec<Policy>, Faults> + Send + Sync + 'static,
    ) -> Self {
        self.narrow_each_run = Some(Box::new(policies));
        self
    }

    /// Names a policy that is checked as well for callers who have this role.
    pub fn role(mut self, name: impl Into<String>, policy: Policy) -> Self {
        self.registry.roles.insert(name.into(), Arc::new(policy));
        self
    }

    /// Narrows the root frame alone to these rules. `Skill(*)` isolates skills: the root acts only through them.
    pub fn direct(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.registry.direct.get_or_insert_default().extend(rules);
        self
    }

    /// Adds to the grant of a skill that declares too little.
    pub fn grant(mut self, skill: impl Into<String>, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.registry.grants.entry(skill.into()).or_default().extend(rules);
        self
    }

    /// Adds `allow` rules that hold only in the frames of the skill with this name, and not in its children.
    pub fn allow_for(mut self, skill: impl Into<String>, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.registry.allowed_for.entry(skill.into()).or_default().extend(rules);
        self
    }

    /// Lets this very skill have the tools, hosts, secrets and servers that it declares without asking, in its own
    /// frames. The `general` children that it starts may use those tools unasked too.
    ///
    /// `deny` and `ask` rules still hold. A skill that only shares its name gains nothing.
    pub fn approve(self, skill: impl Into<Skill>) -> Self {
        self.approve_with(skill, [])
    }

    /// Like [`Self::approve`], with more `allow` rules for what the skill needs and does not declare.
    pub fn approve_with(mut self, skill: impl Into<Skill>, more: impl IntoIterator<Item = Rule>) -> Self {
        let skill = CatalogEntry::new(skill.into()).skill.clone();
        self.registry.approved.insert(skill.name.clone(), (skill, more.into_iter().collect()));
        self
    }

    /// Sets who answers when the policy asks. A run's requests come one at a time. Without one, they are refused.
    ///
    /// `approve` gives an [`Approval`](crate::Approval), or an [`Answer`] with a reason or changed arguments.
    pub fn approver<F>(mut self, approve: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Answer>> + Send + 'static,
    {
        self.services.set_approver(approve);
        self
    }

    /// Whether the approver is also asked about a file, command or web address that a skill's grant lacks. By default such
    /// a call is refused. `disallowed-tools`, `direct` and `deny` rules refuse it either way.
    pub fn ask_beyond_grants(mut self, asks: bool) -> Self {
        self.services.asks_beyond_grants = asks;
        self
    }

    /// Sets who answers `ask_user`, with a text or with `None` to decline. A run's questions come one at a time.
    pub fn on_question<F>(mut self, answer: impl Fn(QuestionRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<String>> + Send + 'static,
    {
        self.services.set_on_question(answer);
        self
    }

    /// Sets the limits of every run that sets none of its own.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Shows every event of every run to `observer`, which should return quickly.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.services.observers.push(Arc::new(observer));
        self
    }

    /// Blanks a secret, such as an API key, out of prompts, tool results and errors.
    pub fn conceal(mut self, secret: impl Into<String>) -> Self {
        self.services.secrets.add(&secret.into());
        self
    }

    /// Records every run, so that it can be resumed and replayed.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.journal = Some(Arc::new(journal));
        self
    }

    /// Stores the application's own data with every run that has no note of its own, and with every resume.
    pub fn note(mut self, note: Value) -> Self {
        self.note = note;
        self
    }

    /// Builds the runtime, or reports every invalid skill, tool and rule.
    pub fn build(self) -> Result<Runtime, Faults> {
        let Self { mut registry, mut services, tools, catalog, limits, journal, note, narrow_each_run, mut faults } =
            self;
        let mut names = HashSet::new();
        for tool in tools.iter().filter(|tool| !names.insert(tool.name())) {
            faults.push(Fault::new(format!("two tools are named '{}': rename or remove one", tool.name())));
        }
        registry.tools = Arc::new(Toolbox::new(tools));
        if let Some((journal, workspace)) = journal.as_ref().zip(registry.tools.workspace()) {
            registry.narrowing.extend(closing(&journal.files(), &workspace));
        }
        for model in services.model.iter().chain(services.tiers.values()) {
            model.secrets().iter().for_each(|key| services.secrets.add(key));
        }
        let registry = registry.with_bound_rules(&mut faults);
        Faults::unless_empty(faults)?;
        services.catalog = Arc::new(Mutex::new(Arc::new(catalog)));
        Ok(Runtime(Arc::new(Shared { limits, journal, note, narrow_each_run, ..Shared::new(registry, services) })))
    }
}

/// A policy that keeps tools away from those of the files that are in the workspace.
fn closing(files: &[PathBuf], workspace: &Path) -> Option<Arc<Policy>> {
    let mut policy = Policy::default();
    for file in files.iter().filter(|file| file.starts_with(workspace)) {
        let path = escaped(&file.to_string_lossy());
        policy.deny.extend(["read", "write"].iter().filter_map(|tool| format!("{tool}(/{path})").parse().ok()));
    }
    if policy.deny.is_empty() { None } else { Some(Arc::new(policy)) }
}
