//! The driver's picture of a performer's runtime. It orders calls and words prompts, and never decides or runs a call.

use std::collections::HashMap;
use std::future::ready;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::tool::Body;
use crate::{Faults, Policy, Rule, Runtime, ScriptedModel, Skill, Tool, ToolError, ToolServers};

#[derive(Serialize, Deserialize)]
pub(super) struct Profile {
    tools: Vec<Outline>,
    aliases: HashMap<String, String>,
    hooks: Vec<String>,
    servers: Servers,
    policy: Policy,
    direct: Option<Vec<Rule>>,
    grants: HashMap<String, Vec<Rule>>,
}

impl Profile {
    pub fn of(Runtime(shared): &Runtime) -> Self {
        Self {
            tools: shared.tools.iter().filter(|tool| matches!(tool.body(), Body::Effect(_))).map(Outline::of).collect(),
            aliases: shared.aliases.clone(),
            hooks: shared.hooks.keys().cloned().collect(),
            servers: Servers(shared.servers.iter().flat_map(|servers| servers.names()).collect()),
            policy: (*shared.policy).clone(),
            direct: shared.direct.clone(),
            grants: shared.grants.clone(),
        }
    }

    pub fn stand_in(self, skills: &[Arc<Skill>]) -> Result<Runtime, Faults> {
        let mut builder = Runtime::builder(ScriptedModel::new([])).servers(self.servers);
        for name in self.hooks {
            builder = builder.hook(name, skills.iter().map(|skill| (**skill).clone()), |_| ready(Ok(Vec::new())));
        }
        let built = builder.tools(self.tools.iter().map(Outline::stand_in)).policy(self.policy).build()?;
        let mut shared = Arc::unwrap_or_clone(built.0);
        (shared.aliases, shared.direct, shared.grants) = (self.aliases, self.direct, self.grants);
        Ok(Runtime(Arc::new(shared)))
    }
}

/// What the loop knows of a tool.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Outline {
    name: String,
    ordered: bool,
    workspace: Option<PathBuf>,
}

impl Outline {
    pub fn of(tool: &Tool) -> Self {
        let workspace = tool.workspace().map(|root| root.to_path_buf());
        Self { name: tool.name().into(), ordered: tool.is_ordered(), workspace }
    }

    pub fn stand_in(&self) -> Tool {
        let tool = Tool::with_schema(&self.name, "", Value::Null, |_: Value| ready(elsewhere::<()>()));
        let tool = if self.ordered { tool.ordered() } else { tool };
        let Some(root) = &self.workspace else { return tool };
        let outline = self.clone();
        let relocate = move |to: &Path| Ok(Self { workspace: Some(to.into()), ..outline.clone() }.stand_in());
        tool.in_workspace(root, relocate)
    }
}

pub(super) fn elsewhere<T>() -> Result<T, ToolError> {
    Err("only a worker can do this".into())
}

#[derive(Serialize, Deserialize)]
struct Servers(Vec<String>);

impl ToolServers for Servers {
    fn names(&self) -> Vec<String> {
        self.0.clone()
    }

    fn shared<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>> {
        Box::pin(ready(elsewhere()))
    }

    fn private<'a>(&'a self, name: &'a str, _: &'a Value) -> BoxFuture<'a, Result<Vec<Tool>, ToolError>> {
        self.shared(name)
    }
}
