//! A host that has no workspace: the tools that it lacks, and who is told so.

use rolecast_core::{Rule, RuntimeBuilder, Scope, Skill};

use crate::error::Result;
use crate::settings::parse_rules;
use crate::{Notice, Setup};

pub(crate) const NAME_A_WORKSPACE: &str = "Name a folder as the `workspace` when you open the session or the host.";

/// The standard tools that work in a workspace.
const WORKSPACE_TOOLS: [&str; 12] = [
    "read",
    "ls",
    "glob",
    "grep",
    "write",
    "edit",
    "patch",
    "bash",
    "git_worktree",
    "install_skill",
    "check_skill",
    "test_skill",
];

/// The built-in skills tell the model to read and run things, and it might otherwise pretend that it had.
const BUILTIN_NOTE: &str = "\n\nThere is no workspace here, so use only the tools that you are offered and the text \
that you are given. If the task needs files or commands, say that the application must name a workspace.";

impl Setup {
    /// The standard tools that are left out for want of a workspace. The application may have its own of such a name.
    pub(crate) fn unavailable_tools(&self) -> Vec<&'static str> {
        if self.workspace.is_some() {
            return Vec::new();
        }
        let is_supplied = |name: &str| self.builder.extensions.tools.iter().any(|tool| tool.name() == name);
        WORKSPACE_TOOLS.into_iter().filter(|name| !is_supplied(name)).collect()
    }

    /// Gives the runtime the remedy for each tool that is left out, and tells the built-in skills that use one.
    pub(crate) fn explain_unavailable(&self, mut builder: RuntimeBuilder, skills: &mut [Skill]) -> RuntimeBuilder {
        for name in self.unavailable_tools() {
            builder = builder.unavailable_tool(name, format!("It needs a workspace. {NAME_A_WORKSPACE}"));
        }
        for skill in skills {
            if skill.scope == Scope::Builtin && self.declares_unavailable(skill) {
                skill.definition.system_prompt.push_str(BUILTIN_NOTE);
            }
        }
        builder
    }

    /// Sends a notice for each of the application's skills and settings that counts on a workspace.
    pub(crate) fn report_unavailable(&self, found: &[Skill]) -> Result<()> {
        if self.workspace.is_some() {
            return Ok(());
        }
        let report = |what: String| self.notify(Notice::NeedsWorkspace { what });
        for skill in found.iter().chain(&self.builder.extensions.skills) {
            if skill.scope == Scope::Workspace && self.declares_unavailable(skill) {
                report(format!("a tool of the skill '{}'", skill.name));
            }
        }
        for rule in parse_rules(&self.given.allow)? {
            if self.is_unavailable(&rule) {
                report(format!("the allow rule {rule}"));
            }
        }
        if !self.settings.add_dir.is_empty() {
            report("the add-dir setting".into());
        }
        Ok(())
    }

    fn declares_unavailable(&self, skill: &Skill) -> bool {
        let declared = skill.tools.iter().chain(&skill.allowed_tools).flatten();
        declared.filter_map(|rule| rule.parse().ok()).any(|rule| self.is_unavailable(&rule))
    }

    fn is_unavailable(&self, rule: &Rule) -> bool {
        !rule.tool().contains('*') && self.unavailable_tools().iter().any(|name| rule.names(name))
    }
}
