//! What a skill declares that it may do. Unlike an audit, this does not depend on today's tools and policy.

use std::collections::BTreeSet;
use std::fmt;

use rolecast_core::{Kind, Rule, Runtime, ScriptedModel, SkillDefinition};
use rolecast_skills::{Found, Hooks};

use crate::error::{At, Result};

const INHERITS: &str = "inherits every tool of its parent";
const IS_INVOCABLE: &str = "can be started by a model";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Power {
    Calls(String),
    Other(String),
    /// Holds the skill back, so losing it is growth.
    Bound(String),
}

#[derive(Default)]
pub struct Powers(BTreeSet<Power>);

impl Powers {
    pub fn of(skill: &SkillDefinition) -> Result<Self> {
        let mut powers: BTreeSet<_> =
            skill.tools.iter().chain(&skill.allowed_tools).flatten().cloned().map(Power::Calls).collect();
        let flags = [
            (skill.tools.is_none() && skill.allowed_tools.is_none(), INHERITS),
            (skill.kind == Kind::Tool, "is offered to every skill as a tool"),
            (skill.model_invocable, IS_INVOCABLE),
        ];
        let others = (flags.into_iter().filter(|flag| flag.0).map(|flag| flag.1.to_owned()))
            .chain(skill.network.iter().flatten().map(|host| format!("may reach the host {host}")))
            .chain(skill.secrets.iter().map(|name| format!("gets the secret {name}")))
            .chain(skill.delegates.iter().map(|name| format!("delegates to {name}")))
            .chain(skill.handoffs.iter().map(|name| format!("hands off to {name}")))
            .chain(skill.requires.iter().map(|name| format!("holds the tools of {name}")))
            .chain(skill.on_activate.iter().map(|name| format!("gets tools from the hook {name}")))
            .chain(skill.mcp_servers.iter().map(|(name, config)| format!("starts the MCP server {name} {config}")))
            .chain(
                skill.hooks.iter().flat_map(|hooks| Hooks::parse(hooks).all).map(|hook| format!("has the hook {hook}")),
            )
            .chain(inline_commands(skill)?.into_iter().map(|command| format!("runs the inline command {command}")));
        powers.extend(others.map(Power::Other));
        // A prerequisite brings its exclusions too, and its grant ends inheriting.
        let bounds = (skill.disallowed_tools.iter().map(|rule| format!("the ban on {rule}")))
            .chain(skill.network.iter().map(|_| "its list of hosts".into()))
            .chain(skill.requires.iter().map(|name| format!("the limits of {name}")));
        powers.extend(bounds.map(Power::Bound));
        Ok(Self(powers))
    }

    /// The powers of an installed folder. A plugin has many skills, so what is usual for one takes a single line.
    pub fn of_found(found: &Found) -> Result<Self> {
        let Some(plugin) = found.plugins.first() else {
            return found.skills.last().map_or_else(|| Ok(Self::default()), |skill| Self::of(skill));
        };
        let hooks = plugin.hooks.iter().map(|hook| format!("has the hook {hook}"));
        let servers = plugin.servers.iter().map(|(name, config)| format!("has the MCP server {name} {config}"));
        let mut all: BTreeSet<_> = hooks.chain(servers).map(Power::Other).collect();
        for skill in &found.skills {
            let name = &skill.name;
            let mut usual = Vec::new();
            for power in Self::of(skill)?.0 {
                match power {
                    Power::Calls(rule) => usual.push(rule),
                    Power::Other(what) if what == INHERITS => usual.push("the tools of its parent".into()),
                    Power::Other(what) if what == IS_INVOCABLE => {}
                    Power::Other(what) => drop(all.insert(Power::Other(format!("{name} {what}")))),
                    Power::Bound(what) => drop(all.insert(Power::Bound(format!("{what} in {name}")))),
                }
            }
            let tools = if usual.is_empty() { "no tools".into() } else { usual.join(", ") };
            let starter = if skill.model_invocable { "" } else { " for people alone" };
            all.insert(Power::Other(format!("brings the skill {name}{starter}, with {tools}")));
        }
        Ok(Self(all))
    }

    /// What this has and `earlier` had not, in words.
    pub fn beyond(&self, earlier: &Self) -> Vec<String> {
        let gained = self.0.difference(&earlier.0).filter(|power| match power {
            Power::Calls(rule) => !earlier.covers(rule),
            other => matches!(other, Power::Other(_)),
        });
        let freed = earlier.0.difference(&self.0).filter(|power| matches!(power, Power::Bound(_)));
        gained.chain(freed).map(Power::to_string).collect()
    }

    /// Says no where it cannot tell, as for two different patterns.
    fn covers(&self, rule: &str) -> bool {
        let Ok(rule) = rule.parse::<Rule>() else { return false };
        let held = self
            .0
            .iter()
            .filter_map(|power| if let Power::Calls(held) = power { held.parse::<Rule>().ok() } else { None });
        held.into_iter().any(|held| held == rule || (held.pattern().is_none() && held.names(rule.tool())))
    }
}

impl fmt::Display for Power {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Calls(rule) => write!(f, "may call {rule}"),
            Self::Other(what) => f.write_str(what),
            Self::Bound(what) => write!(f, "is free of {what}"),
        }
    }
}

/// As the runtime finds them: by an audit of the text alone.
fn inline_commands(skill: &SkillDefinition) -> Result<Vec<String>> {
    let text = SkillDefinition::new(&skill.name, &skill.description, &skill.system_prompt).no_tools();
    let runtime = Runtime::builder(ScriptedModel::new([])).skill(text).build().at(&skill.name)?;
    Ok(runtime.run("").skill(skill.name.as_str()).audit().at(&skill.name)?.inline_commands)
}
