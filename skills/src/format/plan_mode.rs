//! Claude Code's `permissionMode: plan`.

use rolecast_core::SkillDefinition;
use rolecast_core::permission::Rule;

use super::{Document, keys};

impl Document<'_> {
    /// A skill that only plans has `write` and `edit` taken out of its grant, which makes it read-only.
    pub(super) fn apply_plan_mode(&self, skill: &mut SkillDefinition) {
        let mut modes = self.fields.iter().filter(|field| keys::same(&field.name, "permission-mode"));
        if !modes.any(|field| field.value.as_str().is_some_and(|mode| keys::same(mode, "plan"))) {
            return;
        }
        for tool in ["write", "edit"] {
            let rule = tool.parse::<Rule>().ok();
            if skill.disallowed_tools.iter().all(|written| written.parse::<Rule>().ok() != rule) {
                skill.disallowed_tools.push(tool.into());
            }
        }
    }
}
