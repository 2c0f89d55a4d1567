//! `run`.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::host::{OpenOptions, Settings};
use rolecast::tools::Encoding;

use super::drive::Output;
use crate::globals::Globals;
use crate::{input, terminal};

#[derive(Args)]
pub struct Run {
    /// What to do
    prompt: Vec<String>,
    /// Let the model choose skills for the prompt, and for the role after = if one is given
    #[arg(long, value_name = "ROLE", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    auto_skill: Option<String>,
    /// Add a picture, a PDF or a text file to the prompt
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
    /// Add a PNG, JPEG, GIF or WebP file to the prompt
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Hold the answer to the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// The encoding of piped input, such as windows-1252
    #[arg(long, value_name = "NAME", default_value = "utf-8", hide_short_help = true)]
    encoding: Encoding,
    #[command(flatten)]
    output: Output,
}

impl Run {
    pub async fn execute(mut self, globals: &Globals) -> Result<u8> {
        let setup = globals.interactive_host()?.load().await?;
        let prompt = self.full_prompt(setup.settings()).await?;
        let skills = setup.settings().skill.clone();
        ensure!(
            !prompt.is_empty() || !skills.is_empty() || !self.image.is_empty() || !self.attach.is_empty(),
            "give a prompt, as in: rolecast run \"What is in this folder?\""
        );

        let is_remote = setup.settings().temporal.is_some();
        let host = setup.open(if is_remote { OpenOptions::remote() } else { OpenOptions::default() }).await?;
        terminal::learn_colors(&host);
        globals.approver.serve(&host);
        if self.auto_skill.is_none()
            && skills.is_empty()
            && let Some(name) = self.prompt.first()
            && host.runtime().skill(name, &host.caller()).is_some()
        {
            terminal::note(&format!("'{name}' is taken as the prompt. To activate that skill, write --skill {name}."));
        }

        let mut run = host.activate(host.prompt(prompt), &skills).await?;
        for path in &self.image {
            run = run.image(input::read_image(path).with_context(|| path.display().to_string())?);
        }
        for path in &self.attach {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let attachment = File::open(path).and_then(|file| rolecast::tools::attachment(&name, file));
            run = run.attach(attachment.with_context(|| path.display().to_string())?);
        }
        if let Some(path) = &self.output_schema {
            run = run.output_schema(input::read_json(path).with_context(|| path.display().to_string())?);
        }
        if let Some(role) = self.auto_skill.as_deref() {
            let names;
            (run, names) = host.choose_skills(run, Some(role).filter(|role| !role.is_empty())).await?;
            terminal::note(&if names.is_empty() {
                "No skill matches.".into()
            } else {
                format!("Skills: {}", names.join(", "))
            });
        }
        if is_remote {
            return super::temporal::finish(&host, Ok(run), self.output, globals.json).await;
        }
        self.output.is_resumable = host.journal().is_some();
        self.output.finish(&host, run, globals.json).await
    }

    /// The arguments, followed by what is piped in.
    async fn full_prompt(&self, settings: &Settings) -> Result<String> {
        let mut parts = vec![self.prompt.join(" "), input::read_piped(self.encoding, settings).await?];
        parts.retain(|part| !part.trim().is_empty());
        Ok(parts.join("\n\n"))
    }
}
