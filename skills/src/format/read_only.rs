//! Carries over what other products' restrictions on writing mean, since more tools write here than there.

use rolecast_core::SkillDefinition;
use rolecast_core::permission::Rule;

use super::{Document, keys};

/// The pattern closes every path to commands and worktrees too.
const NO_WRITING: [&str; 6] = ["write", "edit", "patch", "write(**)", "create_skill", "install_skill"];

impl Document<'_> {
    /// Takes the other tools that write out of the grant of a skill that only plans, or that has `write` or `edit` out.
    pub(super) fn restrict_writing(&self, skill: &mut SkillDefinition) {
        let mut modes = self.fields.iter().filter(|field| keys::same(&field.name, "permission-mode"));
        let only_plans = modes.any(|field| field.value.as_str().is_some_and(|mode| keys::same(mode, "plan")));
        if !only_plans && skill.disallowed_tools.is_empty() {
            return;
        }
        let lacks_write = disallows(skill, "write");
        let lacks_edit = disallows(skill, "edit");
        let implied: &[&str] = if only_plans || (lacks_write && lacks_edit) {
            &NO_WRITING
        } else if lacks_write || lacks_edit {
            // It can both make a file and change one.
            &["patch"]
        } else {
            &[]
        };
        for rule in implied {
            if !disallows(skill, rule) {
                skill.disallowed_tools.push(rule.to_string());
            }
        }
    }
}

/// Whether the skill has this very rule, in any spelling.
fn disallows(skill: &SkillDefinition, rule: &str) -> bool {
    let wanted = rule.parse::<Rule>().ok();
    skill.disallowed_tools.iter().any(|written| written.parse::<Rule>().ok() == wanted)
}
