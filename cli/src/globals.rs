//! The options that every subcommand takes, and the host that they describe.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use rolecast::Host;
use rolecast::host::{HostBuilder, Settings, Setup};
use rolecast::journal::{Journal, RunQuery};

use crate::{terminal, traces};

#[derive(Args, Default)]
#[command(about = None, long_about = None)]
pub struct Globals {
    /// Print JSON in place of text
    #[arg(long, global = true)]
    pub json: bool,
    /// The folder that tools work in, and that rolecast.toml and skills are read from [default: .]
    #[arg(long, global = true, value_name = "DIR")]
    pub workspace: Option<PathBuf>,
    #[command(flatten)]
    pub settings: Settings,
    /// It is used if somebody is at the terminal.
    #[arg(skip)]
    pub approver: terminal::Approver,
}

impl Globals {
    /// A host with these flags, which prints its notices and exports traces. Nobody answers its approvals.
    pub fn host(&self) -> Result<HostBuilder> {
        self.apply(Host::builder().workspace_like_command())
    }

    /// Like [`Globals::host`], but the current folder is an application's own, so it does not become the workspace.
    pub fn embedded_host(&self) -> Result<HostBuilder> {
        self.apply(Host::builder())
    }

    fn apply(&self, mut builder: HostBuilder) -> Result<HostBuilder> {
        if let Some(folder) = &self.workspace {
            builder = builder.workspace(folder);
        }
        Ok(traces::attach(builder.settings(self.settings.clone()).on_notice(terminal::notice)))
    }

    /// The caller that the flag or the variable names. With none, the user is the operator and may see every run.
    pub fn caller(&self) -> Result<Option<String>> {
        Ok(self.settings.clone().with_environment()?.caller)
    }

    /// The latest runs that this user may see.
    pub fn visible_runs(&self, limit: usize) -> Result<RunQuery> {
        let query = RunQuery::latest(limit);
        Ok(match self.caller()? {
            Some(caller) => query.caller(Some(&caller)),
            None => query,
        })
    }

    /// Like [`Globals::host`], and the person at the terminal answers approvals and questions, if there is one.
    pub fn interactive_host(&self) -> Result<HostBuilder> {
        let builder = self.host()?;
        if !terminal::can_prompt() {
            return Ok(builder);
        }
        let approver = self.approver.clone();
        let builder = builder.approver(move |request| approver.clone().answer(request));
        Ok(builder.ask_beyond_grants(true).on_question(terminal::ask))
    }

    /// The settings, for a command that runs nothing and so has no use for notices about them.
    pub async fn quiet_setup(&self) -> Result<Setup> {
        Ok(self.host()?.on_notice(|_| {}).load().await?)
    }

    pub async fn journal(&self) -> Result<Arc<dyn Journal>> {
        Ok(self.quiet_setup().await?.open_journal()?)
    }

    pub async fn setup(&self) -> Result<Setup> {
        Ok(self.host()?.load().await?)
    }
}
