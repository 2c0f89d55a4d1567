//! The subcommands. Each gives its exit code, and an `Err` means that nothing ran.

mod approve;
mod audit;
mod catalog;
mod chat;
mod check;
mod doctor;
mod drive;
mod improve;
mod journal;
mod mcp;
mod new;
mod packages;
mod resume;
mod run;
mod temporal;
mod test;
mod tool;
mod trust;
mod undo;

use anyhow::{Result, ensure};
use clap::Subcommand;

use crate::globals::Globals;

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const NO_RUN: u8 = 2;
pub const LIMIT: u8 = 3;
const WAITING: u8 = 4;
pub const CANCELLED: u8 = 130;

#[derive(Subcommand)]
pub enum Command {
    /// Run a prompt once; piped input is added to it
    Run(run::Run),
    /// Hold a conversation, which is kept
    Chat(chat::Chat),
    /// Make one tool call, under the same policy as a model's
    Tool(tool::ToolCall),
    /// List the skills
    List(catalog::List),
    /// Show one skill
    Show(catalog::Show),
    /// Find skills by what they are for
    Search(catalog::Search),
    /// Start a new skill
    New(new::New),
    /// Find the faults in skill files
    Check(check::Check),
    /// Show all that a skill can reach, without a model
    Audit(audit::Audit),
    /// Run the evals of skills
    Test(test::Test),
    /// Propose edits to a skill's text that raise its score on held-out evals
    Improve(improve::Improve),
    #[command(flatten)]
    Packages(packages::Command),
    /// Accept the workspace's own config, skills, hooks and MCP servers as they now stand
    Trust(trust::Trust),
    /// Approve the tools, hosts, secrets, hooks and servers that a skill or plugin declares
    Approve(approve::Approve),
    /// Show the model, sandbox, config files and servers in effect, and what is wrong with each
    Doctor,
    /// List or prune the journal's runs
    Runs(journal::Runs),
    /// Continue a run after a kill, an outage, a limit or a request for approval
    Resume(resume::Resume),
    /// Show what a run changed in its workspace, by tools or commands
    Diff(undo::RunId),
    /// Take back a run's changes, and keep every later one
    Undo(undo::RunId),
    /// Bring back what `undo` took back
    Redo(undo::Redo),
    /// Reproduce a run, with no model and no tools
    Replay(journal::Replay),
    /// Write a run as one web page
    View(journal::View),
    /// Serve the skills to an MCP client, over standard input and output, or log in to an MCP server
    Mcp(mcp::Mcp),
    /// Be the agent of an editor such as Zed, over the Agent Client Protocol
    Acp,
    /// Take jobs from the Temporal server that --temporal names
    Worker,
    /// Serve the Python, TypeScript and Go clients, over standard input and output
    Serve(crate::serve::Serve),
    /// Print a completion script for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    /// Whether standard output belongs to a client, which `--json` must not write errors to.
    pub fn speaks_a_protocol(&self) -> bool {
        matches!(self, Self::Acp | Self::Serve(_)) || matches!(self, Self::Mcp(mcp) if mcp.serves())
    }

    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let is_local =
            matches!(self, Self::Chat(_) | Self::Tool(_) | Self::Test(_) | Self::Improve(_) | Self::Mcp(_) | Self::Acp);
        let names_temporal = globals.settings.temporal.is_some();
        ensure!(!(is_local && names_temporal), "this command works in its own process: leave out --temporal");
        let json = globals.json;
        match self {
            Self::Run(command) => command.execute(globals).await,
            Self::Chat(command) => command.execute(globals).await,
            Self::Tool(command) => command.execute(globals).await,
            Self::List(command) => command.execute(&globals.setup().await?, json),
            Self::Show(command) => command.execute(&globals.setup().await?, json),
            Self::Search(command) => command.execute(&globals.setup().await?, json),
            Self::New(command) => command.execute(&globals.setup().await?),
            Self::Check(command) => command.execute(&globals.setup().await?, json),
            Self::Audit(command) => command.execute(&globals.setup().await?, json),
            Self::Test(command) => command.execute(&globals.setup().await?, json).await,
            Self::Improve(command) => command.execute(&globals.setup().await?, json).await,
            Self::Packages(command) => command.execute(&globals.setup().await?, json),
            Self::Approve(command) => command.execute(&globals.setup().await?, json),
            Self::Trust(command) => command.execute(globals).await,
            Self::Doctor => doctor::execute(globals).await,
            Self::Runs(command) => command.execute(globals).await,
            Self::Resume(command) => command.execute(globals).await,
            Self::Diff(run) => run.diff(globals).await,
            Self::Undo(run) => run.undo(globals).await,
            Self::Redo(redo) => redo.run(globals).await,
            Self::Replay(command) => command.execute(globals).await,
            Self::View(command) => command.execute(globals).await,
            Self::Mcp(command) => command.execute(globals).await,
            Self::Acp => crate::acp::serve(globals).await,
            Self::Worker => temporal::worker(globals.setup().await?).await,
            Self::Serve(command) => command.execute(globals).await,
            Self::Completions { shell } => {
                crate::terminal::print(&crate::completion::script(shell)?);
                Ok(DONE)
            }
        }
    }
}
