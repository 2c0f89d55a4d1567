//! `/mcp__SERVER__PROMPT ARGUMENTS` as a prompt.

use futures::future::join_all;

use super::{Run, SlashCommands, slash_command};
use crate::effect::ServerPrompt;
use crate::error::{ErrorKind, Faults};
use crate::permission::{Access, Decision, Layer, Need, Objection, ToolTraits};
use crate::plan::FramePlan;

impl Run {
    /// The prompts of the MCP servers that the root may use. It starts those servers, and leaves out any that fails.
    pub async fn server_prompts(mut self) -> Result<Vec<ServerPrompt>, Faults> {
        let root = self.plan(Vec::new())?;
        let Some(servers) = &self.services.servers else { return Ok(Vec::new()) };
        let reached = self.runtime.0.registry.servers.iter().filter(|server| root.guard.reaches(server));
        let lists = join_all(reached.map(|server| servers.prompts(server)).collect::<Vec<_>>()).await;
        let prompts = lists.into_iter().flatten().flatten();
        Ok(prompts.filter(|prompt| objection(&root, &prompt.name, SlashCommands::Any).is_none()).collect())
    }

    /// The configured server whose prompt the run's first word names.
    pub(super) fn prompts_server(&self) -> Option<String> {
        let (command, _) = slash_command(&self.spec.prompt).filter(|_| self.slash_commands.is_some())?;
        self.runtime.server_of(command).map(Into::into)
    }

    /// Puts the server's text in place of the command. The journal gets that text, so a resume asks nobody again.
    pub(super) async fn expand_server_prompt(&mut self, server: &str) -> Result<(), Faults> {
        let (Some(which), Some(servers)) = (self.slash_commands.take(), self.services.servers.clone()) else {
            return Ok(());
        };
        let given = self.given.clone();
        let root = self.plan(Vec::new())?;
        self.given = given;
        let (command, arguments) = slash_command(&self.spec.prompt).unwrap_or_default();
        if let Some(objection) = objection(&root, command, which) {
            return Err(Faults::new(ErrorKind::Forbidden, format!("/{command} is refused: {objection}")));
        }
        let cancel = self.cancel.clone().unwrap_or_default();
        let Some(expanded) = cancel.run_until_cancelled(servers.expand_prompt(server, command, arguments)).await else {
            return Ok(());
        };
        let output = expanded.map_err(|error| format!("/{command}: {error}"))?;
        self.spec.prompt = output.text;
        self.spec.images.extend(output.images);
        // The text is the server's, so an `@path` in it reads no file.
        if let Some(opening) = &mut self.spec.opening {
            opening.reads_mentions = false;
        }
        Ok(())
    }
}

/// A prompt is checked as a tool of its name. To type it is the operator's approval, and no grant binds them.
fn objection(root: &FramePlan, command: &str, which: SlashCommands) -> Option<Objection> {
    let tool = ToolTraits { needs_confirmation: true, ..ToolTraits::named(command) };
    let verdict = root.guard.check(tool, &[Need::required(Access::Call)], false);
    let binds =
        |it: &Objection| which == SlashCommands::Granted || (it.decision == Decision::Deny && it.layer != Layer::Grant);
    verdict.objections.into_iter().find(binds)
}
