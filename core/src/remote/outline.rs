//! What a driver needs to know of a worker's runtime in order to plan frames. It never decides or runs a call.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::permission::{PatternKind, Policy, Rule};
use crate::plan::{HookBinding, Registry, Toolbox};
use crate::skill::Skill;
use crate::tool::Tool;

#[derive(Serialize, Deserialize)]
pub(super) struct RuntimeOutline {
    tools: Vec<ToolOutline>,
    aliases: HashMap<String, String>,
    hooks: Vec<String>,
    servers: Vec<String>,
    policy: Arc<Policy>,
    narrowing: Vec<Arc<Policy>>,
    direct: Option<Vec<Rule>>,
    grants: HashMap<String, Vec<Rule>>,
    has_middleware: bool,
}

impl RuntimeOutline {
    pub fn of(registry: &Registry) -> Self {
        Self {
            tools: registry.tools.iter().filter(|tool| tool.control().is_none()).map(ToolOutline::of).collect(),
            aliases: registry.aliases.clone(),
            hooks: registry.hooks.keys().cloned().collect(),
            servers: registry.servers.clone(),
            policy: registry.policy.clone(),
            narrowing: registry.narrowing.clone(),
            direct: registry.direct.clone(),
            grants: registry.grants.clone(),
            has_middleware: registry.has_middleware,
        }
    }

    /// Here every hook serves all of the run's `skills`, since the workers check which ones it really does.
    pub fn into_registry(self, skills: &[Arc<Skill>]) -> Registry {
        Registry {
            tools: Arc::new(Toolbox::new(self.tools.iter().map(ToolOutline::to_tool))),
            aliases: self.aliases,
            hooks: self.hooks.into_iter().map(|name| (name, HookBinding(skills.to_vec()))).collect(),
            servers: self.servers,
            policy: self.policy,
            narrowing: self.narrowing,
            direct: self.direct,
            grants: self.grants,
            has_middleware: self.has_middleware,
            ..Registry::default()
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ToolOutline {
    name: String,
    patterns: Option<PatternKind>,
    ordered: bool,
    workspace: Option<PathBuf>,
}

impl ToolOutline {
    pub fn of(tool: &Tool) -> Self {
        Self {
            name: tool.name().into(),
            patterns: tool.pattern_kind(),
            ordered: tool.is_ordered(),
            workspace: tool.workspace().map(|root| root.to_path_buf()),
        }
    }

    pub fn to_tool(&self) -> Tool {
        let elsewhere = |_: Value| Err("only a worker can run this tool".into());
        let mut tool = Tool::guarded_with_schema(&self.name, "", Value::Null, elsewhere);
        if let Some(kind) = self.patterns {
            tool = tool.patterns(kind);
        }
        if self.ordered {
            tool = tool.ordered();
        }
        let Some(root) = &self.workspace else { return tool };
        let outline = self.clone();
        tool.in_workspace(root, move |to| Ok(Self { workspace: Some(to.into()), ..outline.clone() }.to_tool()))
    }
}
