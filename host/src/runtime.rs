//! Turns settings into a runtime.

use rolecast_core::{Limits, Rule, Runtime, RuntimeBuilder, Skill};
use rolecast_mcp::McpServers;
use rolecast_skills::{Found, builtin};

use crate::consent::Consent;
use crate::error::{Result, invalid, invalid_at};
use crate::hooks::HookRunner;
use crate::models::Models;
use crate::settings::parse_rules;
use crate::{Setup, authoring};

/// Shorter keys are placeholders for servers that need none, and blanking them would garble results.
pub(crate) const SHORTEST_KEY: usize = 12;

/// The variable that Temporal's own tools read.
pub(crate) const TEMPORAL_KEY: &str = "TEMPORAL_API_KEY";

impl Setup {
    /// A runtime for looking at skills. It has no journal, and opens no model until one is asked.
    pub fn preview_runtime(&self) -> Result<Runtime> {
        let mut found = self.discover_and_report()?;
        let consent = self.consent(&mut found);
        self.build_checked(self.builder_for(found, consent, &Models::new(self))?)
    }

    /// Like [`Setup::preview_runtime`], with these skills in place of those that are found.
    pub fn preview_runtime_with(&self, skills: Vec<Skill>) -> Result<Runtime> {
        self.build_checked(self.runtime_builder(skills, Consent::default(), &Models::new(self))?)
    }

    /// Builds the runtime, and checks the settings against the names in it.
    pub(crate) fn build_checked(&self, builder: RuntimeBuilder) -> Result<Runtime> {
        let runtime = builder.build()?;
        self.check_spelling(&runtime)?;
        Ok(runtime)
    }

    /// Like [`Setup::runtime_builder`], for the skills that were found.
    pub(crate) fn builder_for(&self, found: Found, consent: Consent, models: &Models) -> Result<RuntimeBuilder> {
        let unapproved = self.approvals_meant_for_others(&found)?;
        let builder = self.runtime_builder(found.skills, consent, models)?;
        Ok(unapproved.into_iter().fold(builder, RuntimeBuilder::narrow))
    }

    /// Everything but the journal and the approver.
    pub(crate) fn runtime_builder(
        &self,
        mut skills: Vec<Skill>,
        consent: Consent,
        models: &Models,
    ) -> Result<RuntimeBuilder> {
        let engine = self.search_engine()?;
        let mut keys = models.keys();
        keys.extend(engine.key().map(String::from));
        keys.retain(|key| key.len() >= SHORTEST_KEY);

        let workspace = self.workspace.as_deref().map(|root| self.tool_workspace(root, &skills)).transpose()?;
        let mut tools = self.standard_tools(workspace.as_ref(), engine)?;
        tools.extend(workspace.iter().flat_map(|workspace| authoring::tools(self, workspace, models)));
        if self.settings.has_builtins() {
            let specs: Vec<_> = tools.iter().map(|tool| (**tool.spec()).clone()).collect();
            skills.push(builtin::tools_guide(&specs));
        }

        let mut builder = self.explain_unavailable(models.builder(), &mut skills);
        let approved = skills.iter().filter(|skill| consent.approved.contains(&skill.name));
        // Of two skills with one name, the first is the one that is used, so it is approved last.
        for skill in approved.rev().cloned().chain(consent.approved_by_path) {
            let more = parse_rules(&self.approved_for_packages(&skill, &consent.plugins_with_code))?;
            builder = builder.approve_with(skill, more);
        }
        builder = self.add_allowed_for(builder, &skills)?;
        builder = builder.tools(tools).skills(skills).limits(self.settings.limits(Limits::default()));
        for key in keys.into_iter().chain(std::env::var(TEMPORAL_KEY)) {
            builder = builder.conceal(key);
        }
        for (alias, tool) in &self.settings.tool_aliases {
            builder = builder.tool_alias(alias, tool);
        }
        builder = self.add_rules(builder)?;
        builder = self.add_servers(builder, consent.servers)?;
        // Hooks come first, so that the application's middleware sees the arguments that they leave.
        if let Some(hooks) = workspace.and_then(|workspace| HookRunner::new(&workspace, consent.hooks)) {
            builder = builder.middleware(hooks);
        }
        Ok(self.builder.extensions.apply(builder))
    }

    pub(crate) fn add_policies(&self, mut builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        let settings = &self.settings;
        builder = builder.policy(settings.rules().policy()?);
        for (name, rules) in &settings.roles {
            builder = builder.role(name, rules.policy()?);
        }
        for rules in &settings.narrowing {
            builder = builder.narrow(rules.policy()?);
        }
        Ok(builder)
    }

    fn add_rules(&self, builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        let settings = &self.settings;
        let mut builder = self.add_policies(builder)?;
        if !settings.direct.is_empty() {
            builder = builder.direct(parse_rules(&settings.direct)?);
        }
        for grant in &settings.grant {
            let Some((skill, rules)) = grant.split_once('=') else {
                return Err(format!("--grant {grant}: write it as SKILL=RULE").into());
            };
            builder = builder.grant(skill.trim(), Rule::parse_list(rules).map_err(invalid)?);
        }
        Ok(builder)
    }

    /// Adds the MCP servers, and the hooks that start servers with the caller's credentials. No server starts yet.
    fn add_servers(&self, mut builder: RuntimeBuilder, of_plugins: McpServers) -> Result<RuntimeBuilder> {
        for (name, hook) in &self.settings.hooks {
            let load = |path| rolecast_skills::load(path).map_err(|error| invalid_at(format!("[hooks.{name}]"), error));
            let skills = hook.skills.iter().map(load).collect::<Result<Vec<_>>>()?;
            let place = format!("[hooks.{name}.servers]");
            let servers = McpServers::from_value(hook.servers.clone().into(), &place).map_err(invalid)?;
            // A hook's skills cannot run without any of its servers.
            if let Some(fault) = servers.unreadable().next() {
                return Err(invalid(fault.clone()));
            }
            builder = builder.hook(name, skills, self.in_workspace(servers).into_hook());
        }
        Ok(builder.servers(self.with_own_servers(of_plugins)?))
    }

    pub(crate) fn in_workspace(&self, servers: McpServers) -> McpServers {
        match &self.workspace {
            Some(folder) => servers.workspace(folder),
            None => servers,
        }
    }

    /// Why entries in the MCP configs cannot be read. A run reports only those of the servers that it may use.
    pub fn mcp_config_faults(&self) -> Result<Vec<String>> {
        Ok(self.mcp_servers()?.unreadable().map(ToString::to_string).collect())
    }

    pub(crate) fn mcp_servers(&self) -> Result<McpServers> {
        let table = self.settings.mcp_servers.clone();
        let servers = McpServers::from_value(table.into(), "[mcp-servers]").map_err(invalid)?;
        // An editor or an application gave these, so the command cannot know their names.
        let mut servers = servers.unlisted(self.explicit.mcp_servers.keys());
        for file in self.settings.mcp_config.iter().rev() {
            servers = servers.merge(McpServers::from_file(file).map_err(invalid)?);
        }
        Ok(servers)
    }
}
