//! Catches slips in the names that settings and skills use. A restriction with one restricts nothing, and says nothing.

use anyhow::{Result, bail};
use rolecast::{Rule, Runtime, Tool, did_you_mean};

use crate::app::{App, parse};
use crate::terminal;

pub struct Slip {
    pub message: String,
    /// Names what was meant, where a known name is near.
    pub hint: String,
}

impl App {
    /// Refuses a restriction that was plainly meant as another, and warns of the other slips in the settings.
    pub fn check_spelling(&self, runtime: &Runtime) -> Result<()> {
        let settings = &self.settings;
        let closing = settings.roles.values().flat_map(|role| [&role.deny, &role.ask]);
        let closing = closing.chain([&settings.deny, &settings.ask, &settings.untrusted_ask, &settings.direct]);
        self.check_restrictions(runtime, &parse(closing.flatten())?, false)?;

        let opening = parse(settings.roles.values().flat_map(|role| &role.allow).chain(&settings.allow))?;
        let granted = settings.grant.iter().filter_map(|grant| Some(grant.split_once('=')?.0.trim()));
        let aliased = settings.tool_aliases.values().filter_map(|tool| tool.parse().ok());
        let slips = opening.into_iter().chain(aliased).filter_map(|rule| self.slip(runtime, &rule));
        let slips = slips.chain(granted.filter_map(|name| self.skill_slip(runtime, "--grant", name)));
        for Slip { message, hint } in slips.filter(|slip| !slip.hint.is_empty()) {
            terminal::warning(&format!("{message}.{hint}"));
        }
        for name in settings.prices.keys().filter(|name| !name.contains(':')) {
            terminal::warning(&format!("[prices] has '{name}', which is never looked up: write it as PROVIDER:NAME"));
        }
        Ok(())
    }

    /// With `only_warn`, the rules may be about tools that a hook has yet to bring.
    pub fn check_restrictions<'a>(
        &self,
        runtime: &Runtime,
        rules: impl IntoIterator<Item = &'a Rule>,
        only_warn: bool,
    ) -> Result<()> {
        for (rule, Slip { message, hint }) in
            rules.into_iter().filter_map(|rule| Some((rule, self.slip(runtime, rule)?)))
        {
            // Skills and servers come and go.
            let may_come = takes_skills(rule) || rule.tool().starts_with("mcp__") || only_warn;
            if hint.is_empty() || may_come {
                terminal::warning(&format!("{message}.{hint}"));
            } else {
                bail!("{message}, so it would have no effect.{hint}");
            }
        }
        Ok(())
    }

    pub fn slip(&self, runtime: &Runtime, rule: &Rule) -> Option<Slip> {
        let tool = rule.tool();
        if let Some(pattern) = rule.path_pattern() {
            let rooted = [Some(self.workspace.clone()), std::env::home_dir()].into_iter().flatten();
            // `/src` is a usual way to say the workspace's `src`, even in a workspace that is `/src`.
            let mut rooted = rooted.filter(|root| root.components().count() > 2);
            let is_absolute =
                !pattern.starts_with("//") && rooted.any(|root| std::path::Path::new(pattern).starts_with(root));
            let message = format!("the path in {rule} starts at the workspace");
            return is_absolute
                .then(|| Slip { message, hint: format!(" An absolute one has two slashes: {tool}(/{pattern}).") });
        } else if takes_skills(rule) {
            let mut names = tool
                .strip_prefix("delegate_")
                .or(rule.pattern())?
                .split(',')
                .map(str::trim)
                .filter(|name| !name.contains('*'));
            return names.find_map(|name| self.skill_slip(runtime, &format!("the rule {rule}"), name));
        } else if let Some(rest) = tool.strip_prefix("mcp__") {
            let (server, known) = (rest.split("__").next()?, self.server_names(runtime));
            let hint = did_you_mean(server, known.iter().map(String::as_str));
            let is_slip = !server.contains('*') && !hint.is_empty() && known.iter().all(|name| !rule.reaches(name));
            return is_slip.then(|| Slip { message: format!("the rule {rule} names no configured MCP server"), hint });
        }
        let names = || runtime.tools().map(Tool::name).chain(self.settings.tool_aliases.keys().map(String::as_str));
        let comes_later = tool == "mcp_server" || tool.contains('*');
        let is_known = comes_later || names().any(|name| rule.names(name));
        // Other products have tools such as `TodoWrite` and `sed`, which are near ours and no slips.
        let is_foreign = tool.chars().skip(1).any(char::is_uppercase);
        let initial = |name: &str| name.chars().next().map(|first| first.to_ascii_lowercase());
        let near = names().filter(|name| !is_foreign && initial(name) == initial(tool));
        (!is_known).then(|| Slip { message: format!("the rule {rule} names no tool"), hint: did_you_mean(tool, near) })
    }

    fn skill_slip(&self, runtime: &Runtime, place: &str, name: &str) -> Option<Slip> {
        let caller = self.caller().ok().filter(|caller| runtime.skill(name, caller).is_none())?;
        let hint = did_you_mean(name, runtime.skills(&caller).iter().map(|skill| skill.name.as_str()));
        // A skill that is given by its path is in no catalog, and nor is the root.
        let may_be_given = name == "root" || name.contains('+') || self.settings.skill.iter().any(|s| s.contains('/'));
        (!hint.is_empty() && !may_be_given).then(|| Slip { message: format!("{place} names no skill '{name}'"), hint })
    }

    fn server_names(&self, runtime: &Runtime) -> Vec<String> {
        let skills = runtime.skills(&self.caller().unwrap_or_default());
        let of_skills = skills.iter().flat_map(|skill| skill.mcp_servers.keys().cloned());
        let of_hooks = self.settings.hooks.values().flat_map(|hook| hook.servers.keys().cloned());
        self.servers().iter().flat_map(rolecast::ToolServers::names).chain(of_hooks).chain(of_skills).collect()
    }
}

fn takes_skills(rule: &Rule) -> bool {
    matches!(rule.tool(), "Skill" | "load_skill" | "task" | "parallel_task" | "run_team")
        || rule.tool().starts_with("delegate_")
}
