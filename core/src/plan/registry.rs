//! The tools and rules that a runtime was built with.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use super::{CatalogEntry, control};
use crate::error::Fault;
use crate::helpers::did_you_mean;
use crate::permission::{PatternKind, Policy, Rule, RuleError, canonical_tool_name, standard_kind};
use crate::skill::Skill;
use crate::tool::Tool;

/// All that planning needs to know of a runtime.
#[derive(Clone, Default)]
pub(crate) struct Registry {
    pub tools: Arc<Toolbox>,
    pub aliases: HashMap<String, String>,
    /// Tools that are left out, each with the sentence that says how to get it.
    pub unavailable: HashMap<String, String>,
    pub hooks: HashMap<String, HookBinding>,
    /// The names of the MCP servers that the operator configured.
    pub servers: Vec<String>,
    pub policy: Arc<Policy>,
    /// Checked as well as `policy`. Their `allow` rules open nothing.
    pub narrowing: Vec<Arc<Policy>>,
    pub roles: HashMap<String, Arc<Policy>>,
    pub direct: Option<Vec<Rule>>,
    pub grants: HashMap<String, Vec<Rule>>,
    /// The skills whose declared tools and servers run unasked, by name.
    pub approved: HashMap<String, (Arc<Skill>, Vec<Rule>)>,
    /// `allow` rules for one skill's frames, by its name.
    pub allowed_for: HashMap<String, Vec<Rule>>,
    pub has_middleware: bool,
}

impl Registry {
    pub fn role(&self, name: &str) -> Result<&Arc<Policy>, String> {
        let hint = || did_you_mean(name, self.roles.keys().map(String::as_str));
        self.roles.get(name).ok_or_else(|| format!("no role is named '{name}'.{}", hint()))
    }

    /// How to get a tool that is left out, under any of its spellings.
    pub fn remedy_for(&self, tool: &str) -> Option<&str> {
        self.unavailable.get(canonical_tool_name(tool)).map(String::as_str)
    }

    /// The kind of pattern that rules for this tool take, if that is known.
    pub fn pattern_kind(&self, tool: &str) -> Option<PatternKind> {
        let declared = self.tools.get(tool).and_then(Tool::pattern_kind);
        declared.or_else(|| standard_kind(canonical_tool_name(tool)))
    }

    /// The rule for the tool that its name means here, with its pattern checked against the kind that the tool takes.
    pub fn bind(&self, rule: &Rule) -> Result<Rule, RuleError> {
        let mut rule = rule.as_written(|name| self.tools.has(name) || self.aliases.contains_key(name))?;
        if let Some(tool) = self.aliases.get(rule.tool()) {
            rule = rule.with_tool(tool)?;
        }
        let kind = rule.pattern().and_then(|_| self.pattern_kind(rule.tool()));
        rule.checked_as(kind)
    }

    pub fn bind_rules(&self, rules: &mut [Rule], faults: &mut Vec<Fault>) {
        for rule in rules {
            match self.bind(rule) {
                Ok(bound) => *rule = bound,
                Err(error) => faults.push(Fault::new(error.to_string())),
            }
        }
    }

    pub fn bind_policy(&self, policy: &mut Arc<Policy>, faults: &mut Vec<Fault>) {
        let Policy { allow, ask, deny, .. } = Arc::make_mut(policy);
        for rules in [allow, ask, deny] {
            self.bind_rules(rules, faults);
        }
    }

    /// The registry with all of its own rules bound.
    pub fn with_bound_rules(&self, faults: &mut Vec<Fault>) -> Self {
        let mut bound = self.clone();
        for policy in bound.roles.values_mut().chain([&mut bound.policy]).chain(&mut bound.narrowing) {
            self.bind_policy(policy, faults);
        }
        for rules in bound.grants.values_mut().chain(bound.allowed_for.values_mut()).chain(&mut bound.direct) {
            self.bind_rules(rules, faults);
        }
        bound
    }
}

/// Tools by name, with the runtime's own after the application's.
#[derive(Default)]
pub(crate) struct Toolbox(IndexMap<String, Tool>);

impl Toolbox {
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Self {
        let mut all: IndexMap<_, _> = tools.into_iter().map(|tool| (tool.name().to_owned(), tool)).collect();
        for tool in control::tools() {
            all.entry(tool.name().into()).or_insert_with(|| tool.clone());
        }
        Self(all)
    }

    pub fn with(self: &Arc<Self>, more: &[Tool]) -> Arc<Self> {
        if more.is_empty() { self.clone() } else { Arc::new(Self::new(self.iter().chain(more).cloned())) }
    }

    /// The tool with this name, in any of its spellings.
    pub fn get(&self, name: &str) -> Option<&Tool> {
        self.0.get(name).or_else(|| self.0.get(canonical_tool_name(name)))
    }

    pub fn has(&self, exact_name: &str) -> bool {
        self.0.contains_key(exact_name)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Tool> + Clone {
        self.0.values()
    }

    pub fn workspace(&self) -> Option<Arc<Path>> {
        self.iter().find_map(Tool::workspace).cloned()
    }
}

/// The skills that a hook was registered for.
#[derive(Clone)]
pub(crate) struct HookBinding(pub Vec<Arc<Skill>>);

impl HookBinding {
    /// Whether this is one of those skills, and not another with the same name.
    pub fn serves(&self, entry: &CatalogEntry) -> bool {
        let skill = &entry.skill;
        // A resumed run has the skill as it was, and the application may have edited it since.
        let may_be_edited = entry.is_journaled && !skill.is_namesake;
        self.0.iter().any(|bound| {
            // The path of one file can be spelled in several ways, but a folder is always a real path.
            let same_source = bound.source == skill.source || (bound.folder.is_some() && bound.folder == skill.folder);
            same_source && (bound.definition == skill.definition || (may_be_edited && bound.name == skill.name))
        })
    }

    pub fn has_name(&self, name: &str) -> bool {
        self.0.iter().any(|bound| bound.name == name)
    }
}
