//! Catches misspelled names in settings and skills. A misspelled restriction would silently restrict nothing.

use std::fmt;
use std::path::Path;

use rolecast_core::permission::{NET, SECRET, copilot_equivalents};
use rolecast_core::{Rule, Runtime, Skill, Tool, ToolServers, did_you_mean};

use crate::error::Result;
use crate::settings::parse_rules;
use crate::{Notice, Setup};

/// A name in a rule or setting that matches nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LikelyTypo {
    /// What matches nothing.
    pub message: String,
    /// A sentence that says what was probably meant, if a known name is close.
    pub hint: Option<String>,
}

impl LikelyTypo {
    fn new(message: String, hint: &str) -> Self {
        let hint = hint.trim();
        Self { message, hint: if hint.is_empty() { None } else { Some(hint.into()) } }
    }

    fn if_hinted(self) -> Option<Self> {
        if self.hint.is_some() { Some(self) } else { None }
    }
}

impl fmt::Display for LikelyTypo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.hint {
            Some(hint) => write!(f, "{}. {hint}", self.message),
            None => write!(f, "{}.", self.message),
        }
    }
}

impl Setup {
    /// Refuses a restriction that is clearly misspelled, and sends notices of the other typos in the settings.
    pub(crate) fn check_spelling(&self, runtime: &Runtime) -> Result<()> {
        let settings = &self.settings;
        let role_restrictions = settings.roles.values().flat_map(|role| [&role.deny, &role.ask]);
        let own_restrictions = [&settings.deny, &settings.ask, &settings.direct];
        let restrictions = parse_rules(role_restrictions.chain(own_restrictions).flatten())?;
        let has_hooks = !self.builder.extensions.hooks.is_empty();
        let may_be_hooks_tool = |rule: &Rule| has_hooks && !self.is_slip_of_known_tool(runtime, rule);
        self.check_restrictions(runtime, &restrictions, may_be_hooks_tool)?;

        let allowed = parse_rules(settings.roles.values().flat_map(|role| &role.allow).chain(&settings.allow))?;
        let aliased = settings.tool_aliases.values().filter_map(|tool| tool.parse().ok());
        let in_rules = allowed.into_iter().chain(aliased).filter_map(|rule| self.typo_in(runtime, &rule));
        let granted = settings.grant.iter().filter_map(|grant| Some(grant.split_once('=')?.0.trim()));
        let in_grants = granted.filter_map(|name| self.skill_typo(runtime, "--grant", name));
        for typo in in_rules.chain(in_grants).filter_map(LikelyTypo::if_hinted) {
            self.notify(Notice::LikelyTypo(typo));
        }
        for name in settings.prices.keys().filter(|name| !name.contains(':')) {
            self.notify(Notice::UnusedPrice { name: name.clone() });
        }
        Ok(())
    }

    /// An unknown tool that a hook may bring later only gets a notice.
    pub(crate) fn check_restrictions<'a>(
        &self,
        runtime: &Runtime,
        rules: impl IntoIterator<Item = &'a Rule>,
        may_be_hooks_tool: impl Fn(&Rule) -> bool,
    ) -> Result<()> {
        for rule in rules {
            let Some(typo) = self.typo_in(runtime, rule) else { continue };
            // A rule may name a skill or a server that is not installed yet.
            let may_exist_later = is_about_skills(rule) || rule.tool().starts_with("mcp__") || may_be_hooks_tool(rule);
            if let Some(hint) = &typo.hint
                && !may_exist_later
            {
                return Err(format!("{}, so it would have no effect. {hint}", typo.message).into());
            }
            self.notify(Notice::LikelyTypo(typo));
        }
        Ok(())
    }

    /// What is probably misspelled in a rule, judging by the tools, skills and servers of `runtime`.
    pub fn typo_in(&self, runtime: &Runtime, rule: &Rule) -> Option<LikelyTypo> {
        if let Some(pattern) = rule.path_pattern() {
            self.path_typo(rule, pattern)
        } else if is_about_skills(rule) {
            let list = rule.tool().strip_prefix("delegate_").or(rule.pattern())?;
            let mut names = list.split(',').map(str::trim).filter(|name| !name.contains('*'));
            names.find_map(|name| self.skill_typo(runtime, &format!("the rule {rule}"), name))
        } else if let Some(rest) = rule.tool().strip_prefix("mcp__") {
            self.server_typo(runtime, rule, rest.split("__").next()?)
        } else {
            self.tool_typo(runtime, rule)
        }
    }

    /// The names in a skill's `allowed-tools` that grant nothing here, as those of another product's tools do.
    pub fn unknown_tools<'a>(&self, runtime: &Runtime, skill: &'a Skill) -> Vec<&'a str> {
        // A hook may bring tools of any name.
        if skill.on_activate.is_some() {
            return Vec::new();
        }
        let tools = self.tool_names(runtime);
        let mut servers = self.mcp_servers().map(|servers| servers.names()).unwrap_or_default();
        servers.extend(skill.mcp_servers.keys().cloned());
        let of_own_plugin = skill.plugin.as_ref().map(|plugin| format!("mcp__plugin_{plugin}_"));
        let is_known = |text: &str| {
            let Ok(rule) = text.parse::<Rule>() else { return false };
            is_about_skills(&rule)
                || of_own_plugin.as_ref().is_some_and(|start| text.starts_with(start))
                || matches!(rule.tool(), NET | SECRET)
                || tools.iter().any(|tool| rule.names(tool))
                || servers.iter().any(|server| rule.reaches(server))
                || !copilot_equivalents(text, &servers).is_empty()
        };
        skill.allowed_tools.iter().flatten().map(String::as_str).filter(|text| !is_known(text)).collect()
    }

    /// The skill's `model`, if that is neither a tier nor a name under `[models]`. It then runs on its caller's.
    pub fn unknown_model<'a>(&self, skill: &'a Skill) -> Option<&'a str> {
        let is_tier = |name: &str| rolecast_providers::tier_named(name).is_some();
        skill.model.as_deref().filter(|name| !is_tier(name) && !self.settings.models.contains_key(*name))
    }

    /// Finds a path that starts with a shell's variable, or an absolute one that is written with one slash.
    fn path_typo(&self, rule: &Rule, pattern: &str) -> Option<LikelyTypo> {
        if let Some((variable, _)) = pattern.strip_prefix('$').and_then(|rest| rest.split_once('/'))
            && !variable.contains(char::is_lowercase)
        {
            let hint = "Start it with ~/ for the home folder, or with // for an absolute path.";
            return Some(LikelyTypo::new(format!("the path in {rule} has a variable, which is not expanded"), hint));
        }
        let roots = [self.workspace.clone(), std::env::home_dir()].into_iter().flatten();
        // A short root proves nothing: `/src` usually means the workspace's `src`, even in a workspace at `/src`.
        let mut long_roots = roots.filter(|root| root.components().count() > 2);
        if pattern.starts_with("//") || !long_roots.any(|root| Path::new(pattern).starts_with(root)) {
            return None;
        }
        let hint = format!("An absolute one has two slashes: {}(/{pattern}).", rule.tool());
        Some(LikelyTypo::new(format!("the path in {rule} starts at the workspace"), &hint))
    }

    fn skill_typo(&self, runtime: &Runtime, place: &str, name: &str) -> Option<LikelyTypo> {
        let caller = self.caller().ok()?;
        // The root, a composed skill and a skill that is given by its path are in no catalog.
        let may_be_unlisted =
            name == "root" || name.contains('+') || self.settings.skill.iter().any(|word| word.contains('/'));
        if may_be_unlisted || runtime.skill(name, &caller).is_some() {
            return None;
        }
        let hint = did_you_mean(name, runtime.skills(&caller).iter().map(|skill| skill.name.as_str()));
        LikelyTypo::new(format!("{place} names no skill '{name}'"), &hint).if_hinted()
    }

    fn server_typo(&self, runtime: &Runtime, rule: &Rule, server: &str) -> Option<LikelyTypo> {
        let known = self.server_names(runtime);
        if server.contains('*') || server.starts_with("plugin_") || known.iter().any(|name| rule.reaches(name)) {
            return None;
        }
        let hint = did_you_mean(server, known.iter().map(String::as_str));
        LikelyTypo::new(format!("the rule {rule} names no configured MCP server"), &hint).if_hinted()
    }

    fn tool_typo(&self, runtime: &Runtime, rule: &Rule) -> Option<LikelyTypo> {
        let tool = rule.tool();
        let known = self.tool_names(runtime);
        if matches!(tool, "mcp_server" | "search_tools" | NET | SECRET)
            || tool.contains('*')
            || known.iter().any(|name| rule.names(name))
        {
            return None;
        }
        // Other products have tools such as `TodoWrite` and `sed`, whose names are close to ours but are no typos.
        let is_camel_case = tool.chars().skip(1).any(char::is_uppercase);
        let initial = |name: &str| name.chars().next().map(|first| first.to_ascii_lowercase());
        let candidates =
            known.into_iter().chain([NET, SECRET]).filter(|name| !is_camel_case && initial(name) == initial(tool));
        Some(LikelyTypo::new(format!("the rule {rule} names no tool"), &did_you_mean(tool, candidates)))
    }

    /// Whether the rule's tool is at most one keystroke from a known one, as `bsah` is and `refund` is not.
    fn is_slip_of_known_tool(&self, runtime: &Runtime, rule: &Rule) -> bool {
        let tool = rule.tool().to_lowercase();
        self.tool_names(runtime).iter().any(|name| strsim::damerau_levenshtein(&tool, &name.to_lowercase()) <= 1)
    }

    fn tool_names<'a>(&'a self, runtime: &'a Runtime) -> Vec<&'a str> {
        let aliases = self.settings.tool_aliases.keys().map(String::as_str);
        runtime.tools().map(Tool::name).chain(aliases).chain(self.unavailable_tools()).collect()
    }

    fn server_names(&self, runtime: &Runtime) -> Vec<String> {
        let mut names = Vec::new();
        if let Ok(servers) = self.mcp_servers() {
            names.extend(servers.names());
        }
        for hook in self.settings.hooks.values() {
            names.extend(hook.servers.keys().cloned());
        }
        for skill in runtime.skills(&self.caller().unwrap_or_default()) {
            names.extend(skill.mcp_servers.keys().cloned());
        }
        names
    }
}

pub(crate) fn is_about_skills(rule: &Rule) -> bool {
    matches!(rule.tool(), "Skill" | "load_skill" | "activate_skill" | "task" | "parallel_task" | "run_team")
        || rule.tool().starts_with("delegate_")
}
