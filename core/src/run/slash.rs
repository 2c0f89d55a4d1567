//! `/NAME ARGUMENTS` as a prompt.

use super::Run;
use crate::error::{ErrorKind, Faults};
use crate::plan::FramePlan;

/// Which skills a prompt may start with a slash. `deny` rules and `user-invocable: false` hold for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SlashCommands {
    /// Those that the root could call unasked. Use it for a prompt that somebody else may have written.
    Granted,
    /// Any skill, and `@path` in any prompt reads that file. Use it for what the operator types.
    Any,
}

/// The name and the arguments of a prompt that has the form of a slash command. A path such as `/usr/bin` has not.
pub fn slash_command(prompt: &str) -> Option<(&str, &str)> {
    let line = prompt.trim().strip_prefix('/')?;
    let (name, arguments) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    if name.is_empty() || name.contains('/') { None } else { Some((name, arguments.trim())) }
}

impl Run {
    /// Makes a prompt of the form `/NAME ARGUMENTS` stand for that skill's text, with the arguments filled in.
    ///
    /// The text becomes the user's message, and the skill's grant joins the root's for this run. If no skill has that
    /// name, the prompt stays as it is.
    pub fn slash_commands(mut self, which: SlashCommands) -> Self {
        self.slash_commands = Some(which);
        if let Some(opening) = &mut self.spec.opening {
            opening.reads_mentions = which == SlashCommands::Any;
        }
        self
    }

    pub(super) fn may_have_command(&self) -> bool {
        self.slash_commands.is_some() && slash_command(&self.spec.prompt).is_some()
    }

    /// Decides once what the prompt's first word is, so that a resume does not depend on the skills of its day.
    pub(super) fn find_command(&mut self, root: &FramePlan) -> Result<(), Faults> {
        let which = self.slash_commands.take();
        let entry = slash_command(&self.spec.prompt).and_then(|(name, _)| root.planner.skill(name));
        let (Some(entry), Some(opening)) = (entry, &mut self.spec.opening) else { return Ok(()) };
        let name = &entry.skill.name;
        let verdict = root.tool("Skill").map(|tool| root.guard.check(tool.traits(), &root.needs_of_skill(name), false));
        let objection = verdict.and_then(|verdict| verdict.objections.into_iter().next());
        if objection.is_some() && which == Some(SlashCommands::Granted) {
            opening.refusal = objection.map(|objection| format!("/{name} is taken as plain text. {objection}"));
            return Ok(());
        }
        let forbidden =
            |reason: String| Err(Faults::new(ErrorKind::Forbidden, format!("/{name} is refused: {reason}")));
        if let Some(objection) = root.guard.denial_of_skill(&root.needs_of_skill(name)) {
            return forbidden(objection.reason);
        }
        if !entry.skill.is_user_invocable() {
            return forbidden("it has `user-invocable: false`, so only a model starts it. Ask for it in words".into());
        }
        opening.command = Some(name.clone());
        opening.reads_mentions = true;
        Ok(())
    }

    /// Does that for a run that is sent to workers, whose skills must still go with it.
    #[cfg(feature = "remote")]
    pub(crate) fn settle_command(&mut self) -> Result<(), Faults> {
        if let Some(server) = self.prompts_server() {
            return Err(format!("the prompts of the MCP server '{server}' work only in a run of this process").into());
        }
        if self.may_have_command() {
            let given = self.given.clone();
            self.plan(Vec::new())?;
            self.given = given;
        }
        Ok(())
    }
}
