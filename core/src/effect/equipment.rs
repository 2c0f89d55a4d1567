//! The tools that hooks and servers bring to one frame.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::Arc;

use futures::future::{BoxFuture, join_all};
use serde_json::Value;

use super::{Activation, Call, CallResult, Frame, ToolServers};
use crate::error::{ErrorKind, Faults};
use crate::helpers::catch_panic;
use crate::model::{Cached, ToolSpec};
use crate::permission::{Access, Decision, Need, Rule, ToolTraits};
use crate::report::{CallStatus, Ending, EventKind};
use crate::skill::Skill;
use crate::tool::search::{self, CALL_TOOL, SEARCH_TOOLS};
use crate::tool::{Preview, Tool};

/// The name by which rules allow or deny starting a skill's own MCP server.
const START_SERVER: &str = "mcp_server";

#[derive(Default)]
pub(crate) struct Equipment {
    pub tools: Vec<Tool>,
    /// Those that the frame's own hooks and servers gave. They are kept when a skill joins it.
    pub own: Vec<Tool>,
    /// All that the model is offered, these tools included.
    pub offered: Vec<Cached<ToolSpec>>,
    /// What the servers of the offered tools say about their use.
    pub instructions: Vec<String>,
}

impl Equipment {
    /// The prompt with the servers' instructions, if there are any. They come last, and are fixed for the frame.
    pub fn extend_prompt(&self, prompt: &str) -> Option<Cached<String>> {
        if self.instructions.is_empty() {
            return None;
        }
        let extended = format!("{prompt}\n\n# Instructions from MCP servers\n\n{}", self.instructions.join("\n\n"));
        Some(Cached::new(extended.trim_start().to_owned()))
    }
}

impl Frame {
    /// Runs the hooks and starts the servers, once, before the frame's first live effect.
    pub async fn equipped(&self) -> Result<&Equipment, Ending> {
        self.equipment.get_or_init(|| Box::pin(self.equip())).await.as_ref().map_err(Ending::clone)
    }

    fn failure(&self, error: impl Display) -> Ending {
        Ending::failed(ErrorKind::Other, self.run.redacted(error.to_string()))
    }

    /// Boxed, since a frame that a skill has joined starts from the equipment that it had before.
    fn own_tools(&self) -> BoxFuture<'_, Result<Vec<Tool>, Ending>> {
        Box::pin(async { Ok(self.equipped().await?.own.clone()) })
    }

    async fn equip(&self) -> Result<Equipment, Ending> {
        let (mut tools, equipped_parts) = match self.before_activation() {
            Some(earlier) => (earlier.own_tools().await?, earlier.plan.skills.parts.len()),
            None => (Vec::new(), 0),
        };
        let mut granted = Vec::new();
        for (at, part) in self.plan.skills.parts.iter().enumerate() {
            let is_new = at >= equipped_parts;
            if is_new {
                tools.extend(self.hook_tools(&part.skill).await?);
            }
            for (name, config) in &part.skill.mcp_servers {
                let rule = format!("mcp__{name}").parse();
                granted.push(rule.map_err(|_| self.failure(format!("'{name}' cannot name an MCP server")))?);
                if is_new && !config.is_null() {
                    tools.extend(self.private_server(&part.skill, name, config).await?);
                }
            }
        }
        let own = tools.clone();
        granted.extend(tools.iter().map(|tool| Rule::for_tool(tool.name())));
        // They reach no tool that the frame lacks.
        granted.extend([SEARCH_TOOLS, CALL_TOOL].map(Rule::for_tool));
        self.plan.guard.grant.equipment.get_or_init(|| granted);

        tools.extend(self.shared_servers().await);
        let mut names = HashSet::new();
        tools.retain(|tool| names.insert(tool.name().to_owned()));
        self.leave_out_unusable(&mut tools);
        self.check_required_tools(&tools).map_err(|faults| self.failure(faults))?;
        let offered = self.offer(&mut tools);
        if offered.is_empty() {
            self.report_unknown_tools();
        }
        let usable = tools.iter().filter(|tool| self.plan.is_offered(tool));
        let mut instructions: Vec<_> = usable.filter_map(Tool::instructions).collect();
        instructions.dedup();
        let instructions = instructions.into_iter().map(|text| self.run.redacted(text.into())).collect();
        Ok(Equipment { tools, own, offered, instructions })
    }

    /// What the model is shown. If the servers' tools would crowd the request, two that find and call them stand in.
    fn offer(&self, tools: &mut Vec<Tool>) -> Vec<Cached<ToolSpec>> {
        let mut offered = self.plan.offered(tools);
        let of_servers: Vec<_> = offered.iter().filter(|spec| search::is_from_server(spec)).cloned().collect();
        let is_taken = |name: &str| self.plan.tool(name).is_some() || tools.iter().any(|tool| tool.name() == name);
        let may_search = || {
            let verdict =
                self.plan.guard.check(ToolTraits::named(SEARCH_TOOLS), &[Need::required(Access::Call)], false);
            verdict.decision != Decision::Deny
        };
        if !search::crowd_request(&of_servers) || is_taken(SEARCH_TOOLS) || is_taken(CALL_TOOL) || !may_search() {
            return offered;
        }
        let stand_ins = search::stand_ins(of_servers);
        tools.extend_from_slice(&stand_ins);
        offered.retain(|spec| !search::is_from_server(spec));
        stand_ins.iter().map(|tool| tool.spec().clone()).chain(offered).collect()
    }

    fn leave_out_unusable(&self, tools: &mut Vec<Tool>) {
        for tool in tools.iter().filter(|tool| self.plan.is_offered(tool)) {
            let Some(fault) = tool.fault() else { continue };
            let message = self.run.redacted(format!("the tool '{}' is left out: {fault}", tool.name()));
            self.emit(|| EventKind::Notice { message });
        }
        tools.retain(|tool| tool.fault().is_none());
    }

    /// A skill that was written for another product may list only tools that do not exist here.
    fn report_unknown_tools(&self) {
        for part in &self.plan.skills.parts {
            let Some(listed) = part.skill.allowed_tools.as_ref().filter(|listed| !listed.is_empty()) else { continue };
            let exists = |rule: &Rule| self.plan.env.tools.iter().any(|tool| rule.names(tool.name()));
            if !self.plan.planner.rules_of(part).declared.iter().any(exists) {
                let (name, listed) = (&part.skill.name, listed.join(", "));
                let message = format!("skill '{name}' runs with no tools, as none that it lists exists here: {listed}");
                self.emit(|| EventKind::Notice { message });
            }
        }
    }

    /// Planning could not check the skills that may name the tools of a hook or a server.
    fn check_required_tools(&self, brought: &[Tool]) -> Result<(), Faults> {
        let planner = &self.plan.planner;
        let parts = &self.plan.skills.parts;
        let known = brought.iter().chain(self.plan.env.tools.iter()).map(Tool::name);
        let unchecked = parts.iter().filter(|part| planner.awaits_tools(part, parts));
        Faults::unless_empty(unchecked.flat_map(|part| planner.missing_tools(part, known.clone())).collect())
    }

    async fn hook_tools(&self, skill: &Arc<Skill>) -> Result<Vec<Tool>, Ending> {
        let Some(name) = &skill.on_activate else { return Ok(Vec::new()) };
        let Some(hook) = self.run.services.hooks.get(name) else { return Ok(Vec::new()) };
        let activation = Activation { run: self.run.clone(), skill: skill.clone() };
        let tools = catch_panic(async { hook(activation).await }).await;
        tools.map_err(|error| self.failure(format!("the hook '{name}' of skill '{}' failed: {error}", skill.name)))
    }

    /// A skill's own server is a program of the skill's choosing, so starting it is a call that the policy judges.
    async fn private_server(&self, skill: &Skill, name: &str, config: &Value) -> Result<Vec<Tool>, Ending> {
        let failed = |problem: &dyn Display| {
            format!("skill '{}' could not start its MCP server '{name}': {problem}", skill.name)
        };
        let servers = self
            .run
            .services
            .servers
            .as_ref()
            .ok_or_else(|| self.failure(failed(&"the runtime was built without MCP")))?;
        let tool = ToolTraits { needs_confirmation: true, ..ToolTraits::named(START_SERVER) };
        let call = Call { declared: true, ..Call::new(self.address.start_up(), START_SERVER, config.clone()) };
        let subject = format!("{}/{name}", skill.name);
        let needs = if skill.is_untrusted {
            [Need::by_name(subject, "comes from a checkout that is not trusted")]
        } else {
            [Need::required(Access::Text(subject))]
        };
        let shown = format!("{config:#}");
        let preview: Preview = Arc::new(move || shown.clone());
        match self.permit(&call, tool, &needs, Some(preview)).await {
            Ok(_) => servers.private(name, config).await.map_err(|error| self.failure(failed(&error))),
            Err(refusal) if refusal.status == CallStatus::Denied => {
                self.emit(|| EventKind::Notice { message: failed(&refusal) });
                Ok(Vec::new())
            }
            Err(CallResult { stopped: Some(ending), .. }) => Err(*ending),
            Err(error) => Err(self.failure(failed(&error))),
        }
    }

    async fn shared_servers(&self) -> Vec<Tool> {
        let Some(servers) = &self.run.services.servers else { return Vec::new() };
        let mut starts = Vec::new();
        for name in &self.plan.planner.registry.servers {
            if self.plan.guard.reaches(name) {
                starts.push(self.shared_server(&**servers, name));
            }
        }
        join_all(starts).await.concat()
    }

    /// If a configured server does not start, the frame goes on without its tools.
    async fn shared_server(&self, servers: &dyn ToolServers, name: &str) -> Vec<Tool> {
        servers.shared(name).await.unwrap_or_else(|error| {
            let message = self.run.redacted(format!("the MCP server '{name}' is left out: {error}"));
            self.emit(|| EventKind::Notice { message });
            Vec::new()
        })
    }
}
