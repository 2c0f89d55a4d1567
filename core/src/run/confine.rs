//! Skills that a frame makes while it works.

use std::sync::Arc;

use super::{EventKind, Faults, Frame};
use crate::permission::{Rule, intersect};
use crate::skill::Entry;
use crate::{Scope, Skill, SkillDefinition, lock, prompt};

impl Frame {
    /// Rewrites a new skill so that it holds no more than this frame, whoever calls it later.
    pub fn confine(&self, mut definition: SkillDefinition) -> Result<SkillDefinition, Faults> {
        // A file is read back with these line ends, which could turn text into a command.
        definition.system_prompt = definition.system_prompt.replace("\r\n", "\n").replace('\r', "\n");
        let mut faults: Vec<_> = Faults::of_definition(&definition.clone().into()).map(|fault| fault.message).collect();
        if self.tree.skill(&definition.name).is_some() {
            faults.push(format!("a skill named '{}' exists: choose another name", definition.name));
        }
        // Each of these would bring powers that no rule of the grant shows.
        let powers = [
            ("onActivate", definition.on_activate.is_some()),
            ("mcpServers", !definition.mcp_servers.is_empty()),
            ("requires", !definition.requires.is_empty()),
            ("inline commands", !prompt::inline_commands(&definition.system_prompt).is_empty()),
        ];
        let used = powers.into_iter().filter(|(_, used)| *used);
        faults.extend(used.map(|(power, _)| format!("a created skill cannot have {power}: leave that out")));
        let mut callable = self.callable_skills();
        callable.extend(
            self.delegates().filter(|e| self.may_call(crate::control::delegate_tool(e), &e.skill.name)).cloned(),
        );
        for name in definition.delegates.iter().filter(|name| callable.iter().all(|entry| entry.skill.name != **name)) {
            faults.push(format!("it cannot delegate to '{name}', which you cannot call: leave that out"));
        }
        Faults::unless_empty(faults)?;

        let held = self.guard.grant.heritable();
        let declares = definition.tools.is_some() || definition.allowed_tools.is_some();
        let wanted = Entry::new(definition.clone().into());
        let rules = if declares { intersect(&self.tree.rules_of(&wanted).0, &held) } else { held };
        (definition.tools, definition.allowed_tools) = (None, Some(rules.iter().map(Rule::to_string).collect()));
        definition.disallowed_tools.extend(self.guard.grant.exclusions().map(Rule::to_string));
        Ok(definition)
    }

    pub async fn add_skill(&self, skill: Skill) {
        let entry = Arc::new(Entry::new(skill));
        self.tree.add(entry.clone());
        self.tree.effects.keep_skills(self, std::slice::from_ref(&entry)).await;
        if entry.skill.scope != Scope::Run {
            Arc::make_mut(&mut lock(&self.tree.shared.catalog)).insert(entry.clone());
        }
        self.emit(|| EventKind::SkillCreated { name: entry.skill.name.clone(), scope: entry.skill.scope });
    }
}
