//! `list`, `show` and `search`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::skills::Hit;
use rolecast::skills::to_markdown;
use rolecast::{Skill, did_you_mean};
use serde::Serialize;
use serde_json::json;

use super::DONE;
use crate::app::App;
use crate::catalog::load_if_path;
use crate::models::embedded;
use crate::terminal;

#[derive(Args)]
pub struct List {}

#[derive(Serialize)]
struct Listed<'a> {
    name: &'a str,
    description: &'a str,
    source: Option<std::borrow::Cow<'a, str>>,
    scope: rolecast::Scope,
}

impl List {
    pub fn execute(self, app: &App) -> Result<u8> {
        let skills = app.runtime()?.skills(&app.caller()?);
        if app.json {
            let listed = skills.iter().map(|skill| {
                let source = skill.source.as_ref().map(|path| path.to_string_lossy());
                Listed { name: &skill.name, description: &skill.description, source, scope: skill.scope }
            });
            terminal::print_json(&listed.collect::<Vec<_>>());
        } else {
            print_skills(&skills);
        }
        // The process is about to end, and freeing a large catalog takes a fifth of its time.
        std::mem::forget(skills);
        Ok(DONE)
    }
}

pub fn print_skills(skills: &[Arc<Skill>]) {
    let row = |skill: &Arc<Skill>| {
        [skill.name.clone(), format!("{:?}", skill.scope).to_lowercase(), skill.description.clone()]
    };
    terminal::print_table(&skills.iter().map(row).collect::<Vec<_>>());
}

#[derive(Args)]
pub struct Show {
    /// The skill. Without --json it is printed as a SKILL.md, whatever its own format
    #[arg(value_name = "NAME|PATH")]
    name: String,
    /// Print the system prompt and the tools that the model would get
    #[arg(long)]
    prompt: bool,
    /// The run's prompt, for a skill that takes arguments
    #[arg(long, value_name = "TEXT", default_value = "", requires = "prompt", hide_default_value = true)]
    task: String,
}

impl Show {
    pub fn execute(self, app: &App) -> Result<u8> {
        if self.prompt {
            let runtime = app.runtime()?;
            let skills = [&app.settings.skill[..], &[self.name]].concat();
            let (system, tools) = app.activate(&runtime, runtime.run(self.task), &skills)?.preview()?;
            terminal::note(
                "Nothing was started: inline commands stand unrun, and the tools of hooks and servers are left out.",
            );
            let lines =
                tools.iter().map(|tool| format!("{}: {}\n    {}\n", tool.name, tool.description, tool.parameters));
            match app.json {
                true => terminal::print_json(&json!({ "system": system, "tools": tools })),
                false => terminal::print(&format!(
                    "{system}\n\n--- {} tools ---\n{}",
                    tools.len(),
                    lines.collect::<String>()
                )),
            }
            return Ok(DONE);
        }
        let skill = match load_if_path(&self.name, |_| true)? {
            Some(skill) => skill,
            None => self.by_name(app)?,
        };
        if app.json {
            terminal::print_json(&skill.definition)
        } else {
            terminal::print(&to_markdown(&skill))
        }
        Ok(DONE)
    }

    fn by_name(&self, app: &App) -> Result<Skill> {
        let (runtime, caller, name) = (app.runtime()?, app.caller()?, &self.name);
        let found = runtime.skill(name, &caller).map(Arc::unwrap_or_clone);
        found.map_or_else(|| load_if_path(name, |_| false), |skill| Ok(Some(skill)))?.with_context(|| {
            let skills = runtime.skills(&caller);
            format!(
                "no skill is named '{name}'.{} `rolecast list` shows them all.",
                did_you_mean(name, skills.iter().map(|skill| &*skill.name))
            )
        })
    }
}

#[derive(Args)]
pub struct Search {
    /// What you need done
    #[arg(required_unless_present = "batch")]
    query: Vec<String>,
    /// Read a query a line from standard input, and print a JSON array a line
    #[arg(long, conflicts_with = "query")]
    batch: bool,
    /// Match by words alone, with no model and no download
    #[arg(long)]
    lexical: bool,
    /// Look in the configured registries
    #[arg(long)]
    remote: bool,
    /// How many skills to give
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

impl Search {
    pub fn execute(self, app: &App) -> Result<u8> {
        let text = if self.batch { super::run::read_text(std::io::stdin())? } else { self.query.join(" ") };
        ensure!(self.batch || !text.trim().is_empty(), "give a query, as in: rolecast search review a diff");
        let queries = if self.batch { text.lines().collect() } else { vec![text.as_str()] };
        let search = if self.lexical { rolecast::skills::Search::default() } else { embedded::search(&app.home, true) };
        let skills = if self.remote { app.remote_skills()? } else { app.runtime()?.skills(&app.caller()?) };
        for hits in search.rank(&skills, &queries, self.limit) {
            if app.json || self.batch {
                let entry = |Hit { skill, score, .. }: &Hit| match self.remote {
                    true => json!({ "name": skill.name, "score": score, "description": skill.description }),
                    false => json!({ "name": skill.name, "score": score }),
                };
                let ranked: Vec<_> = hits.iter().map(entry).collect();
                terminal::print(&json!(ranked).to_string());
            } else if hits.is_empty() {
                terminal::note("No skill matches.");
            } else {
                let rows = hits
                    .iter()
                    .map(|hit| [hit.skill.name.clone(), format!("{:.2}", hit.score), hit.skill.description.clone()]);
                terminal::print_table(&rows.collect::<Vec<_>>());
            }
        }
        Ok(DONE)
    }
}
