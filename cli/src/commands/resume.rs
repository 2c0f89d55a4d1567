//! `resume`.

use anyhow::Result;
use clap::Args;
use rolecast::host::{OpenOptions, Setup, StoredRun};
use rolecast::journal::Journal;
use rolecast::{Answer, Approval, Host, Run};

use super::drive::{Output, exit_code};
use super::journal::open_journal;
use crate::globals::Globals;

#[derive(Args)]
pub struct Resume {
    /// The run, or the start of its id
    id: String,
    /// Let the call that it waits for run. After a run's first answer, name the call, as in --approve=0/2
    #[arg(long, conflicts_with = "refuse", value_name = "CALL", num_args = 0..=1, require_equals = true)]
    approve: Option<Option<String>>,
    /// Refuse that call
    #[arg(long, value_name = "CALL", num_args = 0..=1, require_equals = true)]
    refuse: Option<Option<String>>,
    /// Tell the model why it is refused
    #[arg(long, value_name = "TEXT", requires = "refuse", conflicts_with = "approve")]
    reason: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Resume {
    pub async fn execute(mut self, globals: &Globals) -> Result<u8> {
        if globals.settings.clone().with_environment()?.temporal.is_some() {
            return self.on_temporal(globals.setup().await?, globals.json).await;
        }
        let journal = open_journal()?;
        let id = match journal.find(&self.id).await {
            Ok(id) => id,
            Err(not_here) => {
                // The run may be on the server that the config names.
                let setup = globals.setup().await?;
                if setup.settings().temporal.is_none() {
                    return Err(not_here.into());
                }
                return self.on_temporal(setup, globals.json).await;
            }
        };
        let stored = StoredRun::read(&journal, &id).await?;
        let host = globals.interactive_host()?.open_to_resume(stored).await?;
        let run = self.prepare(&host, &id).await?;
        self.output.is_resumable = true;
        Ok(exit_code(&self.output.drive(run, globals.json).await?))
    }

    async fn on_temporal(self, setup: Setup, json: bool) -> Result<u8> {
        let host = setup.open(OpenOptions::remote()).await?;
        let run = self.prepare(&host, &self.id).await?;
        super::temporal::finish(&host, run, self.output, json).await
    }

    async fn prepare(&self, host: &Host, id: &str) -> Result<Run> {
        let run = host.resume(id, host.caller()).await?;
        let (decision, call) = match (&self.approve, &self.refuse) {
            (Some(call), _) => (Approval::Once, call),
            (None, Some(call)) => (Approval::No, call),
            (None, None) => return Ok(run),
        };
        let mut answer = Answer::from(decision);
        answer.call = call.as_deref().map(Into::into);
        answer.reason.clone_from(&self.reason);
        Ok(run.answer(answer))
    }
}
