//! `run` and `tool`.

use std::io::{IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use rolecast::{Kind, Policy};
use serde_json::Value;

use super::drive::Output;
use crate::app::{App, parse};
use crate::models::{Models, embedded};
use crate::terminal;

const MAX_INPUT_BYTES: u64 = 32 << 20;

#[derive(Args)]
pub struct Run {
    /// What to do
    prompt: Vec<String>,
    /// Activate the skills that best match the prompt, and the role after = if one is given
    #[arg(long, value_name = "ROLE", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    auto_skill: Option<String>,
    /// Add a PNG, JPEG, GIF or WebP file to the prompt
    #[arg(long, value_name = "FILE")]
    image: Vec<PathBuf>,
    /// Hold the answer to the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

impl Run {
    pub async fn execute(self, app: &App) -> Result<u8> {
        let piped = if std::io::stdin().is_terminal() { String::new() } else { read_piped().await? };
        let prompt = [self.prompt.join(" "), piped]
            .into_iter()
            .filter(|part| !part.trim().is_empty())
            .collect::<Vec<_>>()
            .join("\n\n");
        let mut skills = app.settings.skill.clone();
        ensure!(
            !prompt.is_empty() || !skills.is_empty() || !self.image.is_empty(),
            "give a prompt, as in: rolecast run \"What is in this folder?\""
        );

        // On Temporal, the models and the record of the run are the workers'.
        let is_remote = app.settings.temporal.is_some();
        let (models, journal) =
            if is_remote { (Models::new(app), None) } else { (Models::new(app).checked()?, app.journal()?) };
        let runtime = app.live_runtime(models.clone(), journal.clone())?;
        if let Some(role) = &self.auto_skill {
            // Nobody is asked about the root's skills, so those that would ask are not chosen.
            let unasked = Policy { deny: parse(app.settings.asking())?, ..Policy::default() };
            let mut candidates = runtime.run("").caller(app.caller()?).policy(unasked).callable_skills()?;
            let has_persona =
                candidates.iter().any(|skill| skill.kind == Kind::Persona && skills.contains(&skill.name));
            candidates.retain(|skill| !(skills.contains(&skill.name) || has_persona && skill.kind == Kind::Persona));
            let chosen = embedded::search(&app.home, false).choose(
                &candidates,
                &prompt,
                Some(role.as_str()).filter(|role| !role.is_empty()),
            );
            let names: Vec<_> = chosen.iter().map(|skill| skill.name.clone()).collect();
            terminal::note(&if names.is_empty() {
                "No skill matches.".into()
            } else {
                format!("Skills: {}", names.join(", "))
            });
            skills.extend(names);
        }
        if let Some(name) = self.prompt.first().filter(|_| skills.is_empty() && self.auto_skill.is_none())
            && runtime.skill(name, &app.caller()?).is_some()
        {
            terminal::note(&format!("'{name}' is taken as the prompt. To activate that skill, write --skill {name}."));
        }
        let mut run = app.recallable(app.activate(&runtime, runtime.run(prompt), &skills)?, &models, false);
        for path in &self.image {
            let image = std::fs::File::open(path)
                .and_then(rolecast::tools::image)
                .with_context(|| path.display().to_string())?;
            run = run
                .image(image.with_context(|| format!("{}: it is not a PNG, JPEG, GIF or WebP image", path.display()))?);
        }
        if let Some(path) = &self.output_schema {
            run = run.output_schema(read_json(path).with_context(|| path.display().to_string())?);
        }
        if is_remote {
            return super::temporal::finish(app, run, self.output).await;
        }
        Ok(self.output.drive(run, app.json, journal.is_some()).await?.1)
    }
}

async fn read_piped() -> Result<String> {
    let mut reading = tokio::task::spawn_blocking(|| read_text(std::io::stdin()).context("standard input"));
    if let Ok(text) = tokio::time::timeout(std::time::Duration::from_secs(3), &mut reading).await {
        return text?;
    }
    terminal::note("Waiting for the end of standard input. To give none, add </dev/null.");
    reading.await?
}

pub fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    if source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_BYTES {
        bail!("it is over 32 MiB: save it in the workspace, and name the file in the prompt");
    }
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    ensure!(!text.contains('\0'), "it is not text: pass a picture with --image");
    Ok(text.into_owned())
}

fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_str(&read_text(std::fs::File::open(path)?)?)?)
}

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
    pub async fn execute(mut self, app: &App) -> Result<u8> {
        let text = if self.arguments == "-" { read_text(std::io::stdin())? } else { self.arguments };
        let arguments =
            serde_json::from_str(&text).context(r#"write the arguments as JSON, as in '{"file_path": "notes.md"}'"#)?;
        // A call that neither waits nor starts a frame leaves nothing to resume.
        let spawns = matches!(
            rolecast::permission::canonical_tool_name(app.settings.tool_aliases.get(&self.name).unwrap_or(&self.name)),
            "Skill" | "task" | "parallel_task" | "run_team" | "batch"
        );
        let journal = if spawns || self.name.starts_with("delegate_") || app.settings.on_ask.is_some() {
            app.journal()?
        } else {
            None
        };
        let models = Models::new(app);
        let runtime = app.live_runtime(models.clone(), journal)?;
        let run = app.activate(&runtime, runtime.call(self.name, arguments), &app.settings.skill)?;
        self.output.is_one_call = true;
        Ok(self.output.drive(app.recallable(run, &models, false), app.json, false).await?.1)
    }
}
