//! `list`, `show` and `search`.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use rolecast::host::{Setup, load_if_path};
use rolecast::skills::{Hit, to_markdown};
use rolecast::{Skill, did_you_mean};
use serde::Serialize;
use serde_json::json;

use super::DONE;
use crate::input::read_text;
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
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let skills = setup.preview_runtime()?.skills(&setup.caller()?);
        if json {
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
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        if self.prompt {
            self.show_prompt(setup, json)?;
            return Ok(DONE);
        }
        let skill = self.find(setup)?;
        if json {
            terminal::print_json(&skill.definition)
        } else {
            terminal::print(&to_markdown(&skill))
        }
        Ok(DONE)
    }

    fn show_prompt(self, setup: &Setup, json: bool) -> Result<()> {
        let runtime = setup.preview_runtime()?;
        let mut skills = setup.settings().skill.clone();
        skills.push(self.name);
        let run = runtime.run(self.task).caller(setup.caller()?);
        let (system, tools) = setup.activate(&runtime, run, &skills)?.preview_in_workspace()?;
        terminal::note(
            "Nothing was started: inline commands stand unrun, and the tools of hooks and servers are left out.",
        );
        if json {
            terminal::print_json(&json!({ "system": system, "tools": tools }));
        } else {
            let lines =
                tools.iter().map(|tool| format!("{}: {}\n    {}\n", tool.name, tool.description, tool.parameters));
            terminal::print(&format!("{system}\n\n--- {} tools ---\n{}", tools.len(), lines.collect::<String>()));
        }
        Ok(())
    }

    fn find(&self, setup: &Setup) -> Result<Skill> {
        let name = &self.name;
        // A word that can only be a path needs no catalog.
        if let Some(skill) = load_if_path(name, |_| true)? {
            setup.check_may_load(&skill, &setup.caller()?)?;
            return Ok(skill);
        }
        let runtime = setup.preview_runtime()?;
        let caller = setup.caller()?;
        if let Some(skill) = runtime.skill(name, &caller) {
            return Ok(Arc::unwrap_or_clone(skill));
        }
        let skill = load_if_path(name, |_| false)?.with_context(|| {
            let hint = did_you_mean(name, runtime.skills(&caller).iter().map(|skill| &*skill.name));
            format!("no skill is named '{name}'.{hint} `rolecast list` shows them all.")
        })?;
        setup.check_may_load(&skill, &caller)?;
        Ok(skill)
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
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let text = if self.batch { read_text(std::io::stdin())? } else { self.query.join(" ") };
        ensure!(self.batch || !text.trim().is_empty(), "give a query, as in: rolecast search review a diff");
        let queries = if self.batch { text.lines().collect() } else { vec![text.as_str()] };
        let search = if self.lexical { rolecast::skills::Search::default() } else { setup.search_with_download() };
        let skills =
            if self.remote { setup.remote_skills()? } else { setup.preview_runtime()?.skills(&setup.caller()?) };
        for hits in search.rank(&skills, &queries, self.limit) {
            if json || self.batch {
                let ranked: Vec<_> = hits.iter().map(|hit| self.to_json(hit)).collect();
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

    fn to_json(&self, Hit { skill, score, .. }: &Hit) -> serde_json::Value {
        let mut entry = json!({ "name": skill.name, "score": score });
        if self.remote {
            entry["description"] = json!(skill.description);
        }
        entry
    }
}
