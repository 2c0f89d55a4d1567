//! `resume`.

use anyhow::{Result, ensure};
use clap::Args;
use rolecast::host::{OpenOptions, Setup, StoredRun};
use rolecast::journal::Journal;
use rolecast::{Answer, Approval, Faults, Run};
use serde_json::{Map, Value};

use super::drive::Output;
use crate::globals::Globals;

#[derive(Args)]
pub struct Resume {
    /// The run, or the start of its id
    id: String,
    /// Let a call that it waits for run. After a run's first answer, name the call, as in --approve=0/2
    #[arg(long, value_name = "CALL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    approve: Vec<String>,
    /// Refuse a call, or decline a question
    #[arg(long, value_name = "CALL", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    refuse: Vec<String>,
    /// Tell the model why
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
    /// Run the approved call with these arguments in place of its own
    #[arg(long, value_name = "JSON", requires = "approve", value_parser = json_object)]
    arguments: Option<Map<String, Value>>,
    /// Answer a question
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    answer: Vec<String>,
    /// The call that an --answer is for. Give one for each, in the same order
    #[arg(long, value_name = "CALL", requires = "answer")]
    call: Vec<String>,
    #[command(flatten)]
    output: Output,
}

fn json_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

impl Resume {
    pub async fn execute(mut self, globals: &Globals) -> Result<u8> {
        if globals.settings.clone().with_environment()?.temporal.is_some() {
            return self.on_temporal(globals.setup().await?, globals.json).await;
        }
        let journal = globals.journal().await?;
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
        globals.approver.serve(&host);
        let run = self.answer(host.resume(&id, host.caller())).await?;
        self.output.is_resumable = true;
        self.output.finish(&host, run, globals.json).await
    }

    async fn on_temporal(self, setup: Setup, json: bool) -> Result<u8> {
        let host = setup.open(OpenOptions::remote()).await?;
        let named = Some(host.caller()).filter(|caller| caller.id().is_some() || caller.role().is_some());
        let run = self.answer(host.resume_on_workers(&self.id, named)).await;
        super::temporal::finish(&host, run, self.output, json).await
    }

    /// Checks the answers before it looks for the run.
    async fn answer(&self, resumed: impl Future<Output = Result<Run, Faults>>) -> Result<Run> {
        let answers = self.answers()?;
        Ok(answers.into_iter().fold(resumed.await?, Run::answer))
    }

    fn answers(&self) -> Result<Vec<Answer>> {
        let approvals = self.approve.iter().map(|call| (call, Approval::Once));
        let decisions: Vec<_> = approvals.chain(self.refuse.iter().map(|call| (call, Approval::No))).collect();
        ensure!(self.reason.is_none() || !decisions.is_empty(), "--reason goes with --approve or --refuse: add one");
        ensure!(
            self.arguments.is_none() || self.approve.len() == 1,
            "--arguments goes with one --approve: leave out the others"
        );
        ensure!(self.call.is_empty() || self.call.len() == self.answer.len(), "give one --call for each --answer");
        let are_named = decisions.iter().all(|(call, _)| !call.is_empty());
        ensure!(decisions.len() < 2 || are_named, "name the call of each --approve and --refuse, as in --approve=0/2");

        let mut answers = Vec::new();
        for (call, decision) in decisions {
            let mut answer = if call.is_empty() { decision.into() } else { Answer::to(call.as_str(), decision) };
            // Beside refusals, the reason is theirs.
            if decision == Approval::No || self.refuse.is_empty() {
                answer.reason.clone_from(&self.reason);
            }
            if decision == Approval::Once {
                answer.arguments = self.arguments.clone().map(Value::from);
            }
            answers.push(answer);
        }
        for (index, text) in self.answer.iter().enumerate() {
            let mut answer = Answer::from(Approval::Once);
            answer.call = self.call.get(index).map(|call| call.as_str().into());
            answer.text = Some(text.clone());
            answers.push(answer);
        }
        Ok(answers)
    }
}
