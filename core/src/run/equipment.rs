//! The tools that hooks and servers bring to one frame.

use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use serde_json::{Value, json};

use super::{CallStatus, Caller, EventKind, Faults, Frame, Tree};
use crate::effects::{Call, guarded};
use crate::model::{Cached, ToolSpec};
use crate::permission::{Access, Need, Rule};
use crate::skill::Entry;
use crate::{Skill, Tool, ToolError};

type OnActivate = dyn Fn(Activation) -> BoxFuture<'static, Result<Vec<Tool>, ToolError>> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Hook {
    pub skills: Vec<Skill>,
    pub run: Arc<OnActivate>,
}

impl Hook {
    /// Whether this is one of the skills that the hook was registered for, and not a namesake.
    pub fn serves(&self, entry: &Entry) -> bool {
        let skill = &entry.skill;
        // A resumed run has the skill as it was, and the application may have edited it since.
        let is_earlier = entry.journaled && !skill.is_namesake;
        let same = |bound: &Skill| bound.definition == skill.definition || (is_earlier && bound.name == skill.name);
        // One file may be spelled in several ways, but its folder is a real path.
        let same_source =
            |bound: &Skill| bound.source == skill.source || (bound.folder.is_some() && bound.folder == skill.folder);
        self.skills.iter().any(|bound| same_source(bound) && same(bound))
    }
}

impl Tree {
    /// A skill as the journal stores it: marked if it only shares its name with one that a hook serves.
    pub fn for_journal(&self, entry: &Entry) -> Arc<Skill> {
        let names_it = |hook: &&Hook| hook.skills.iter().any(|bound| bound.name == entry.skill.name);
        let mut skill = entry.skill.clone();
        if self.shared.hooks.values().filter(names_it).any(|hook| !hook.serves(entry)) {
            Arc::make_mut(&mut skill).is_namesake = true;
        }
        skill
    }
}

/// What an `onActivate` hook is told.
pub struct Activation {
    tree: Arc<Tree>,
    skill: Arc<Skill>,
}

impl Activation {
    /// Who the run is for.
    pub fn caller(&self) -> &Caller {
        &self.tree.caller
    }

    /// The run's id.
    pub fn run_id(&self) -> &str {
        &self.tree.id
    }

    /// The skill that is starting.
    pub fn skill(&self) -> &Skill {
        &self.skill
    }

    /// A credential that the caller came with.
    pub fn credential(&self, name: &str) -> Result<String, ToolError> {
        let found = self.tree.caller.credentials.get(name).cloned();
        found.ok_or_else(|| format!("the caller has no '{name}' credential").into())
    }

    /// Blanks a secret that the hook fetched itself out of all that tools return in this run.
    pub fn conceal(&self, secret: impl Into<String>) {
        self.tree.conceal(&secret.into());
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

pub(crate) struct Equipment {
    pub tools: Vec<Tool>,
    pub offered: Vec<Cached<ToolSpec>>,
}

impl Tree {
    /// Whether a skill's `tools` may name some that are not known until its frame starts.
    pub(super) fn awaits_tools(&self, entry: &Entry, parts: &[Arc<Entry>]) -> bool {
        let configured = || self.shared.servers.iter().flat_map(|servers| servers.names());
        parts.iter().any(|part| part.skill.on_activate.is_some() || !part.skill.mcp_servers.is_empty())
            || configured().any(|server| self.rules_of(entry).0.iter().any(|rule| rule.reaches(&server)))
    }
}

impl Frame {
    /// Runs the hooks and starts the servers, once, before the frame's first live effect.
    pub async fn equipped(&self) -> Result<&Equipment, String> {
        let equip = || Box::pin(async { self.equip().await.map_err(|error| self.tree.redacted(error)) });
        self.equipment.get_or_init(equip).await.as_ref().map_err(String::clone)
    }

    async fn equip(&self) -> Result<Equipment, String> {
        let (mut tools, mut personal) = (Vec::<Tool>::new(), Vec::new());
        for part in &self.plan.parts {
            tools.extend(self.hook_tools(part).await?);
            for (name, config) in &part.skill.mcp_servers {
                personal
                    .push(format!("mcp__{name}").parse().map_err(|_| format!("'{name}' cannot name an MCP server"))?);
                if !config.is_null() {
                    tools.extend(self.private_server(&part.skill, name, config).await?);
                }
            }
        }
        personal.extend(tools.iter().map(|tool| Rule::for_tool(tool.name())));
        self.guard.grant.equipment.get_or_init(|| personal);
        tools.extend(self.shared_servers().await);
        let mut names = std::collections::HashSet::new();
        tools.retain(|tool| names.insert(tool.name().to_owned()));

        let known: Vec<_> = tools.iter().chain(self.setting.tools.iter()).map(Tool::name).collect();
        let unchecked = self.plan.parts.iter().filter(|part| self.tree.awaits_tools(part, &self.plan.parts));
        let missing = unchecked.flat_map(|part| self.tree.missing_tools(part, known.iter().copied())).collect();
        Faults::unless_empty(missing).map_err(|faults| faults.to_string())?;
        Ok(Equipment { offered: self.offered(&tools), tools })
    }

    async fn hook_tools(&self, part: &Entry) -> Result<Vec<Tool>, String> {
        let skill = part.skill.clone();
        let Some((name, hook)) = skill.on_activate.as_ref().and_then(|name| self.tree.shared.hooks.get_key_value(name))
        else {
            return Ok(Vec::new());
        };
        let tools = guarded(async { (hook.run)(Activation { tree: self.tree.clone(), skill }).await }).await;
        tools.map_err(|error| format!("the hook '{name}' of skill '{}' failed: {error}", part.skill.name))
    }

    /// A skill's own server is a program of the skill's choosing, so starting it is a call that the policy judges.
    async fn private_server(&self, skill: &Skill, name: &str, config: &Value) -> Result<Vec<Tool>, String> {
        let failed = |problem: &dyn std::fmt::Display| {
            format!("skill '{}' could not start its MCP server '{name}': {problem}", skill.name)
        };
        let servers = self.tree.shared.servers.as_ref().ok_or_else(|| failed(&"the runtime was built without MCP"))?;
        let gate = Tool::with_schema("mcp_server", "", json!({}), async |_: Value| Ok(())).needs_confirmation();
        let call = Call { declared: true, ..Call::new(format!("{}/0", self.path), gate.name().into(), config.clone()) };
        let need = Need::required(Access::Text(format!("{}/{name}", skill.name)));
        match self.permit(&call, &gate, &[need], Some(&|| format!("{config:#}"))).await {
            Ok(_) => servers.private(name, config).await.map_err(|error| failed(&error)),
            Err(refusal) if refusal.status == CallStatus::Denied => {
                self.emit(|| EventKind::Notice { message: failed(&refusal) });
                Ok(Vec::new())
            }
            Err(stopped) => Err(failed(&stopped)),
        }
    }

    /// A configured server that does not start costs the frame its tools, and no more.
    async fn shared_servers(&self) -> Vec<Tool> {
        let Some(servers) = &self.tree.shared.servers else { return Vec::new() };
        let start = async |name: String| {
            servers.shared(&name).await.unwrap_or_else(|error| {
                let message = self.tree.redacted(format!("the MCP server '{name}' is left out: {error}"));
                self.emit(|| EventKind::Notice { message });
                Vec::new()
            })
        };
        let wanted: Vec<_> = servers.names().into_iter().filter(|name| self.guard.reaches(name)).collect();
        let mut starts = Vec::new();
        for name in wanted {
            starts.push(start(name));
        }
        join_all(starts).await.concat()
    }
}
