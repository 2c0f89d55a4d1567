//! The subcommands. Each gives its exit code, and an `Err` means that nothing ran.

mod audit;
mod author;
mod catalog;
mod chat;
mod drive;
mod journal;
mod packages;
mod run;
#[cfg_attr(not(feature = "temporal"), path = "no_temporal.rs")]
mod temporal;
mod test;
mod trust;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{CommandFactory, Subcommand};

use crate::app::App;
use crate::settings::Settings;

pub use journal::start_of;

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const NO_RUN: u8 = 2;

#[derive(Subcommand)]
pub enum Command {
    /// Run a prompt once; piped input is added to it
    Run(run::Run),
    /// Hold a conversation, which is kept
    Chat(chat::Chat),
    /// Make one tool call, under the same policy as a model's
    Tool(run::ToolCall),
    /// List the skills
    List(catalog::List),
    /// Show one skill
    Show(catalog::Show),
    /// Find skills by what they are for
    Search(catalog::Search),
    /// Start a new skill
    New(author::New),
    /// Find the faults in skill files
    Check(author::Check),
    /// Show all that a skill can reach, without a model
    Audit(audit::Audit),
    /// Run the evals of skills
    Test(test::Test),
    #[command(flatten)]
    Packages(packages::Command),
    /// Accept the workspace's rolecast.toml as it now stands
    Trust(trust::Trust),
    /// List or prune the journal's runs
    Runs(journal::Runs),
    /// Continue a run after a kill, an outage, a limit or a request for approval
    Resume(journal::Resume),
    /// Reproduce a run, with no model and no tools
    Replay(journal::Replay),
    /// Write a run as one web page
    View(journal::View),
    /// Serve the skills to an MCP client, over standard input and output
    Mcp,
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
        matches!(self, Self::Mcp | Self::Serve(_))
    }

    pub async fn execute(self, workspace: Option<PathBuf>, flags: Settings, json: bool) -> Result<u8> {
        let is_local = matches!(self, Self::Chat(_) | Self::Tool(_) | Self::Test(_) | Self::Mcp);
        ensure!(!is_local || flags.temporal.is_none(), "this command works in its own process: leave out --temporal");
        let app = || App::new(workspace.clone(), flags.clone().with_environment()?, json);
        match self {
            Self::Run(command) => command.execute(&app()?).await,
            Self::Chat(command) => command.execute(&app()?).await,
            Self::Tool(command) => command.execute(&app()?).await,
            Self::List(command) => command.execute(&app()?),
            Self::Show(command) => command.execute(&app()?),
            Self::Search(command) => command.execute(&app()?),
            Self::New(command) => command.execute(&app()?),
            Self::Check(command) => command.execute(&app()?),
            Self::Audit(command) => command.execute(&app()?),
            Self::Test(command) => command.execute(&app()?).await,
            Self::Packages(command) => command.execute(&app()?),
            Self::Trust(command) => command.execute(workspace, json),
            Self::Runs(command) => command.execute(json).await,
            Self::Resume(command) => command.execute(workspace, flags.with_environment()?, json).await,
            Self::Replay(command) => command.execute(json).await,
            Self::View(command) => command.execute(json).await,
            Self::Mcp => {
                let app = app()?;
                rolecast::mcp::serve_stdio(app.unattended_runtime()?, app.caller()?).await?;
                Ok(DONE)
            }
            Self::Worker => temporal::worker(&app()?).await,
            Self::Serve(command) => command.execute(workspace, flags).await,
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Arguments::command(), "rolecast", &mut script);
                crate::terminal::print(&String::from_utf8_lossy(&script));
                Ok(DONE)
            }
        }
    }
}
