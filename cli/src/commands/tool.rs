//! `tool`.

use anyhow::{Context, Result};
use clap::Args;
use rolecast::host::{OpenOptions, Settings};
use rolecast::permission::canonical_tool_name;

use super::drive::Output;
use crate::globals::Globals;
use crate::input::read_exact;

#[derive(Args)]
pub struct ToolCall {
    /// The tool, such as read, bash or Skill
    name: String,
    /// Its arguments, or - to read them from standard input
    #[arg(value_name = "JSON", default_value = "{}")]
    arguments: String,
    #[command(flatten)]
    output: Output,
}

impl ToolCall {
    pub async fn execute(mut self, globals: &Globals) -> Result<u8> {
        let setup = globals.interactive_host()?.load().await?;
        let text = if self.arguments == "-" { read_exact(setup.settings()).await? } else { self.arguments };
        let arguments =
            serde_json::from_str(&text).context(r#"write the arguments as JSON, as in '{"file_path": "notes.md"}'"#)?;
        // A call that neither waits nor starts a frame leaves nothing to resume.
        let may_be_resumed = starts_frames(&self.name, setup.settings()) || setup.settings().on_ask.is_some();
        let host = setup.open(OpenOptions::default().check_model(false).use_journal(may_be_resumed)).await?;
        globals.approver.serve(&host);
        let run = host.activate(host.call(self.name, arguments), &host.settings().skill).await?;
        self.output.is_one_call = true;
        self.output.finish(&host, run, globals.json).await
    }
}

fn starts_frames(name: &str, settings: &Settings) -> bool {
    let tool = settings.tool_aliases.get(name).map_or(name, String::as_str);
    name.starts_with("delegate_")
        || matches!(canonical_tool_name(tool), "Skill" | "task" | "parallel_task" | "run_team" | "batch")
}
