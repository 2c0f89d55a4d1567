use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures::FutureExt;

use super::approval::Approver;
use super::equipment::Hook;
use super::event::Observer;
use super::frame::Toolbox;
use super::{Activation, Approval, ApprovalRequest, Event, Faults, Limits, Runtime, ToolServers};
use crate::journal::Journal;
use crate::permission::RuleError;
use crate::skill::{Catalog, Entry};
use crate::{Model, Policy, Rule, Skill, Tool, ToolError};

/// What all runs of a runtime share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub model: Arc<dyn Model>,
    pub models: HashMap<String, Arc<dyn Model>>,
    pub tools: Arc<Toolbox>,
    pub aliases: HashMap<String, String>,
    pub servers: Option<Arc<dyn ToolServers>>,
    pub catalog: Arc<Mutex<Arc<Catalog>>>,
    pub hooks: HashMap<String, Hook>,
    pub policy: Arc<Policy>,
    pub also_ask: Option<Arc<Policy>>,
    pub roles: HashMap<String, Arc<Policy>>,
    pub direct: Option<Vec<Rule>>,
    pub grants: HashMap<String, Vec<Rule>>,
    pub approver: Option<Approver>,
    pub limits: Limits,
    pub observers: Vec<Observer>,
    pub secrets: Vec<String>,
    pub journal: Option<Arc<dyn Journal>>,
    pub note: serde_json::Value,
}

impl Shared {
    pub fn role(&self, name: &str) -> Result<&Arc<Policy>, String> {
        let hint = || crate::did_you_mean(name, self.roles.keys().map(String::as_str));
        self.roles.get(name).ok_or_else(|| format!("no role is named '{name}'.{}", hint()))
    }

    /// The rule for the tool that its name means in this runtime.
    pub fn unaliased(&self, rule: Rule) -> Result<Rule, RuleError> {
        let rule = rule.as_written(|name| self.tools.iter().any(|tool| tool.name() == name))?;
        self.aliases.get(rule.tool()).map_or(Ok(rule.clone()), |tool| rule.with_tool(tool))
    }

    /// Does the same to every rule of these policies and lists, and gives the faults.
    pub fn unalias<'a>(
        &self,
        policies: impl Iterator<Item = &'a mut Arc<Policy>>,
        lists: impl IntoIterator<Item = &'a mut Vec<Rule>>,
    ) -> Vec<crate::Fault> {
        let of_policies = policies.map(Arc::make_mut).flat_map(|all| [&mut all.allow, &mut all.ask, &mut all.deny]);
        let replace = |rule: &mut Rule| self.unaliased(rule.clone()).map(|unaliased| *rule = unaliased).err();
        of_policies.chain(lists).flatten().filter_map(replace).map(|error| error.to_string().into()).collect()
    }
}

/// Sets up a [`Runtime`].
#[must_use]
pub struct RuntimeBuilder {
    shared: Shared,
    tools: Vec<Tool>,
    catalog: Catalog,
    faults: Vec<crate::Fault>,
}

impl RuntimeBuilder {
    pub(super) fn new(model: Arc<dyn Model>) -> Self {
        let shared = Shared {
            model,
            models: HashMap::new(),
            tools: Arc::default(),
            aliases: HashMap::new(),
            servers: None,
            catalog: Arc::default(),
            hooks: HashMap::new(),
            policy: Arc::default(),
            also_ask: None,
            roles: HashMap::new(),
            direct: None,
            grants: HashMap::new(),
            approver: None,
            limits: Limits::default(),
            observers: Vec::new(),
            secrets: Vec::new(),
            journal: None,
            note: serde_json::Value::Null,
        };
        Self { shared, tools: Vec::new(), catalog: Catalog::default(), faults: Vec::new() }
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

    /// Lets skills and rules say `alias` for `tool`.
    pub fn tool_alias(mut self, alias: impl Into<String>, tool: impl Into<String>) -> Self {
        self.shared.aliases.insert(alias.into(), tool.into());
        self
    }

    /// Adds MCP servers, which start only when a frame may use them.
    pub fn servers(mut self, servers: impl ToolServers) -> Self {
        self.shared.servers = Some(Arc::new(servers));
        self
    }

    /// Registers a skill. Of two with one name and owner, the nearer scope wins, and then the later one.
    pub fn skill(mut self, skill: impl Into<Skill>) -> Self {
        let skill = skill.into();
        self.faults.extend(Faults::of_definition(&skill));
        self.catalog.insert(Arc::new(Entry::new(skill)));
        self
    }

    /// Registers skills.
    pub fn skills(self, skills: impl IntoIterator<Item: Into<Skill>>) -> Self {
        skills.into_iter().fold(self, Self::skill)
    }

    /// Maps a tier or alias, as skills name it in `model`, to a model.
    pub fn model(mut self, alias: impl Into<String>, model: impl Model) -> Self {
        self.shared.models.insert(alias.into(), Arc::new(model));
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
        let skills = skills.into_iter().map(Into::into).collect();
        let hook = Hook { skills, run: Arc::new(move |activation| on_activate(activation).boxed()) };
        self.shared.hooks.insert(name.into(), hook);
        self
    }

    /// Sets the rules that hold for every frame of every run.
    pub fn policy(mut self, policy: Policy) -> Self {
        self.shared.policy = Arc::new(policy);
        self
    }

    /// Adds `ask` rules that only ever narrow: unlike the policy's own, they do not turn a default of `deny` into asking.
    pub fn also_ask(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        Arc::make_mut(self.shared.also_ask.get_or_insert_default()).ask.extend(rules);
        self
    }

    /// Names a policy that is checked as well for callers who have this role.
    pub fn role(mut self, name: impl Into<String>, policy: Policy) -> Self {
        self.shared.roles.insert(name.into(), Arc::new(policy));
        self
    }

    /// Narrows the root frame alone to these rules. `Skill(*)` isolates skills: the root acts only through them.
    pub fn direct(mut self, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.shared.direct.get_or_insert_default().extend(rules);
        self
    }

    /// Adds to the grant of a skill that declares too little.
    pub fn grant(mut self, skill: impl Into<String>, rules: impl IntoIterator<Item = Rule>) -> Self {
        self.shared.grants.entry(skill.into()).or_default().extend(rules);
        self
    }

    /// Sets who answers when the policy asks. A run's requests come one at a time. Without one, they are refused.
    pub fn approver<F>(mut self, approve: impl Fn(ApprovalRequest) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Approval> + Send + 'static,
    {
        self.shared.approver = Some(Arc::new(move |request| approve(request).boxed()));
        self
    }

    /// Sets the limits of every run that sets none of its own.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.shared.limits = limits;
        self
    }

    /// Shows every event of every run to `observer`, which should return quickly.
    pub fn observer(mut self, observer: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.shared.observers.push(Arc::new(observer));
        self
    }

    /// Blanks a secret, such as an API key, out of prompts, tool results and errors.
    pub fn conceal(mut self, secret: impl Into<String>) -> Self {
        self.shared.secrets.push(secret.into());
        self
    }

    /// Records every run, so that it can be resumed and replayed.
    pub fn journal(mut self, journal: impl Journal) -> Self {
        self.shared.journal = Some(Arc::new(journal));
        self
    }

    /// Stores the application's own data with every run that has no note of its own, and with every resume.
    pub fn note(mut self, note: serde_json::Value) -> Self {
        self.shared.note = note;
        self
    }

    /// Builds the runtime, or reports every invalid skill, tool and rule.
    pub fn build(self) -> Result<Runtime, Faults> {
        let Self { mut shared, tools, catalog, mut faults } = self;
        let mut names = std::collections::HashSet::new();
        for tool in tools.iter().filter(|tool| !names.insert(tool.name())) {
            faults.push(format!("two tools are named '{}': rename or remove one", tool.name()).into());
        }
        shared.tools = Arc::new(Toolbox::new(tools));
        let (mut policy, mut roles) = (shared.policy.clone(), shared.roles.clone());
        let mut also_ask = shared.also_ask.clone();
        let (mut direct, mut grants) = (shared.direct.clone(), shared.grants.clone());
        let policies = roles.values_mut().chain([&mut policy]).chain(&mut also_ask);
        faults.extend(shared.unalias(policies, grants.values_mut().chain(&mut direct)));
        (shared.policy, shared.roles, shared.direct, shared.grants) = (policy, roles, direct, grants);
        shared.also_ask = also_ask;
        shared.catalog = Arc::new(Mutex::new(Arc::new(catalog)));
        Faults::unless_empty(faults).map(|()| Runtime(Arc::new(shared)))
    }
}
