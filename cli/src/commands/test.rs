//! `test`: runs the evals of skills.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use rolecast::evals::{Bench, CaseResult, Mode, Report, Stage, Status, Suite, anchored};
use rolecast::skills::{Diagnostic, discover};
use rolecast::{Limits, Runtime, Scope, Skill, did_you_mean};
use serde_json::json;

use super::drive::{CANCELLED, Signals};
use super::{DONE, FAILED, NO_RUN};
use crate::app::{App, SHORTEST_KEY, parse};
use crate::catalog::load_if_path;
use crate::models::Models;
use crate::terminal::{self, one_line};

#[derive(Args)]
pub struct Test {
    /// Skills, or folders of skills [default: the workspace's]
    #[arg(value_name = "NAME|PATH")]
    skills: Vec<String>,
    /// Test the user's and the built-in skills too
    #[arg(long, conflicts_with = "skills")]
    all: bool,
    /// Runs at once
    #[arg(long, short, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Runs of each case, for a pass rate
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(1..=1000))]
    repeat: u16,
    /// One more model to run each case on
    #[arg(long, value_name = "MODEL")]
    compare: Vec<String>,
    /// Also run each case without its skill
    #[arg(long)]
    baseline: bool,
    /// The model that judges assertions [default: --model]
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// Write the results as JUnit XML too
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Store the models' replies beside the evals
    #[arg(long)]
    record: bool,
    /// Run the stored replies, with no model
    #[arg(long, conflicts_with_all = ["record", "repeat", "compare", "baseline", "judge"])]
    replay: bool,
}

impl Test {
    pub async fn execute(self, app: &App) -> Result<u8> {
        let (mut report, mut found) = (Report::default(), app.discover()?);
        terminal::problems(&found.problems);
        let words = if self.skills.is_empty() && !self.all { &app.given.skill } else { &self.skills };
        let (mut named, mut in_folders) = (Vec::new(), Vec::new());
        for word in words {
            let (skills, problems) = skills_at(word, &found.skills)?;
            let names = if skills.len() > 1 || !problems.is_empty() { &mut in_folders } else { &mut named };
            names.extend(skills.iter().map(|skill| skill.name.clone()));
            names.extend((skills.is_empty() && problems.is_empty()).then(|| word.clone()));
            report.problems.extend(problems.iter().map(ToString::to_string));
            for skill in skills {
                let twin = found.skills.iter().find(|other| other.scope == Scope::Run && other.name == skill.name);
                ensure!(twin.is_none_or(|twin| twin.folder == skill.folder), "two skills are named '{}'", skill.name);
                found.skills.push(skill.in_scope(Scope::Run));
            }
        }
        if words.is_empty() {
            // A skill that no longer loads must not drop out of the tests unnoticed.
            let folders: Vec<_> = app.skill_folders()?.into_iter().filter(|(_, scope)| self.covers(*scope)).collect();
            let tested = |problem: &&Diagnostic| folders.iter().any(|(folder, _)| problem.path.starts_with(folder));
            report
                .problems
                .extend(found.problems.iter().filter(|p| p.is_error()).filter(tested).map(ToString::to_string));
        }
        let catalog = app.finish(app.builder_for(found.skills.clone(), Models::new(app))?)?;
        let skills = catalog.skills(&app.caller()?);
        if let Some(name) = named.iter().find(|name| skills.iter().all(|skill| skill.name != **name)) {
            anyhow::bail!("no skill is named '{name}'.{}", did_you_mean(name, skills.iter().map(|s| s.name.as_str())));
        }
        let is_chosen = |skill: &&Arc<Skill>| match words.is_empty() {
            true => self.covers(skill.scope),
            false => named.contains(&skill.name) || in_folders.contains(&skill.name),
        };
        let (mut suites, mut faults) = (Vec::new(), Vec::new());
        for skill in skills.iter().filter(is_chosen) {
            match Suite::of(skill) {
                Ok(Some(suite)) => suites.push(suite),
                Ok(None) => report.without_evals.push(skill.name.clone()),
                Err(fault) => faults.push(fault),
            }
        }
        if !faults.is_empty() {
            terminal::problems(&faults);
            return Ok(NO_RUN);
        }
        let untested = report.without_evals.iter().filter(|name| named.contains(name));
        report
            .problems
            .extend(untested.map(|name| format!("'{name}' has no evals: add evals/evals.json to its folder")));

        if !suites.is_empty() {
            let caches = Arc::default();
            let (bench, mut signals) = (self.bench(app, catalog, found.skills, &caches)?, Signals::new()?);
            let ran = tokio::select! { ran = bench.run(&suites) => Some(ran), () = signals.next() => None };
            caches.lock().iter().flat_map(|all| all.iter()).for_each(|cache| _ = std::fs::remove_dir_all(cache));
            let Some(ran) = ran else { return Ok(CANCELLED) };
            report.results = ran.results;
            report.problems.extend(ran.problems);
        } else if report.problems.is_empty() {
            report.problems.push("no evals ran: name a skill that has an evals/evals.json".into());
        }
        self.show(&report, app.json)
    }

    fn covers(&self, scope: Scope) -> bool {
        self.all || scope == Scope::Workspace
    }

    /// `caches` collects the build caches of the throwaway workspaces.
    fn bench(
        &self,
        app: &App,
        catalog: Runtime,
        skills: Vec<Skill>,
        caches: &Arc<Mutex<Vec<PathBuf>>>,
    ) -> Result<Bench> {
        let models = if self.replay { Models::new(app) } else { Models::new(app).checked()? };
        let tiers: Vec<_> = app.settings.models.keys().map(|name| (name.clone(), models.shared(name))).collect();
        let (mut inner, root, caches) = (app.clone(), models.clone(), caches.clone());
        // Only the throwaway workspace can be written, unless the operator added a folder.
        if inner.settings.default.is_none() && inner.settings.add_dir.is_empty() {
            inner.settings.allow.push("write, edit, patch".into());
        }
        let mut bench = Bench::new(catalog, move |stage: &Stage| {
            let app = App { workspace: stage.workspace.clone(), ..inner.clone() };
            caches.lock().iter_mut().for_each(|caches| caches.push(app.cache()));
            let builder = app.builder_for(skills.clone(), root.clone().with_root(stage.model.clone()))?;
            Ok(tiers.iter().fold(builder, |all, (name, model)| all.model(name, stage.taped(model.clone()))).build()?)
        });
        if !self.replay {
            bench.models.push(models.shared(&models.name));
            for name in &self.compare {
                let model = models.checked_by_name(name).with_context(|| format!("--compare {name}"))?;
                ensure!(
                    bench.models.iter().all(|other| other.name() != model.name()),
                    "--compare {name}: it runs already"
                );
                bench.models.push(model);
            }
            bench.judge =
                self.judge.as_ref().map(|name| models.checked_by_name(name)).transpose().context("--judge")?;
        }
        let settings = &app.settings;
        let role = settings.role.as_ref().and_then(|name| settings.roles.get(name));
        let closing = role.into_iter().flat_map(|role| &role.deny).chain(&settings.deny).chain(settings.asking());
        bench.deny = parse(closing)?.iter().filter_map(|rule| anchored(rule, &app.workspace)).collect();
        let credentials = settings.credential.iter().filter_map(|pair| Some(pair.split_once('=')?.1));
        let variables = credentials.chain(settings.env.iter().map(String::as_str));
        let secrets = variables.filter_map(|name| std::env::var(name).ok()).chain(models.keys());
        bench.secrets = secrets.filter(|secret| secret.len() >= SHORTEST_KEY).collect();
        bench.mode = [(self.record, Mode::Record), (self.replay, Mode::Replay)]
            .into_iter()
            .find_map(|(given, mode)| given.then_some(mode))
            .unwrap_or_default();
        (bench.baseline, bench.repeat, bench.jobs) = (self.baseline, self.repeat.into(), self.jobs.into());
        (bench.caller, bench.judge_limits) = (app.caller()?, settings.limits(Limits::default()));
        bench.recordings = app.workspace.join(".rolecast/evals");
        bench.progress = Box::new(|result| terminal::note(&format!("{} {}", verdict(result), title(result))));
        Ok(bench)
    }

    fn show(&self, report: &Report, as_json: bool) -> Result<u8> {
        if as_json {
            let mut value = json!(report);
            value["passed"] = report.passed().into();
            terminal::print_json(&value);
        } else {
            print_report(report);
        }
        report.problems.iter().for_each(|problem| terminal::error(problem));
        if let Some(path) = &self.junit {
            let folder = path.parent().unwrap_or(Path::new(""));
            let written = std::fs::create_dir_all(folder).and_then(|()| std::fs::write(path, report.junit()));
            written.with_context(|| format!("--junit {}", path.display()))?;
        }
        Ok(if report.passed() { DONE } else { FAILED })
    }
}

/// The skills at a path and the files there that did not load. A name gives neither.
fn skills_at(word: &str, known: &[Skill]) -> Result<(Vec<Skill>, Vec<Diagnostic>)> {
    let is_known = |name: &str| known.iter().any(|skill| skill.name == name);
    let word =
        word.strip_suffix("evals/evals.json").map_or(word, |folder| if folder.is_empty() { "." } else { folder });
    match load_if_path(word, is_known) {
        Ok(Some(skill)) => Ok((vec![skill], Vec::new())),
        _ if !is_known(word) && Path::new(word).is_dir() => {
            let found = discover([(word.into(), Scope::Run)]);
            let problems: Vec<_> = found.problems.into_iter().filter(Diagnostic::is_error).collect();
            ensure!(!found.skills.is_empty() || !problems.is_empty(), "{word}: there is no skill in this folder");
            Ok((found.skills, problems))
        }
        other => other.map(|_| Default::default()),
    }
}

fn verdict(result: &CaseResult) -> &'static str {
    match result.status() {
        Status::Passed => "passed",
        Status::Stale => "STALE",
        Status::Failed if result.baseline => "failed",
        Status::Failed => "FAILED",
    }
}

fn variant(result: &CaseResult) -> String {
    let model = if result.model.is_empty() { "recording".into() } else { one_line(&result.model, 80) };
    if result.baseline { format!("{model}, no skill") } else { model }
}

fn title(result: &CaseResult) -> String {
    format!("{}: {} ({})", result.skill, one_line(&result.case, 60), variant(result))
}

fn print_report(report: &Report) {
    let mut rows = vec![["SKILL", "CASE", "MODEL", "PASSED", "TOKENS", "TIME", "RESULT"].map(String::from)];
    let (mut totals, mut lines) = (Vec::<(String, usize, usize)>::new(), Vec::new());
    for result in &report.results {
        let (passes, runs, name) = (result.passes(), result.runs.len(), variant(result));
        rows.push([
            result.skill.clone(),
            one_line(&result.case, 40),
            name.clone(),
            format!("{passes}/{runs}"),
            result.runs.iter().map(|run| run.usage.total()).fold(0, u64::saturating_add).to_string(),
            format!("{:.1}s", result.seconds()),
            verdict(result).into(),
        ]);
        match totals.iter_mut().find(|total| total.0 == name) {
            Some(total) => *total = (name, total.1 + passes, total.2 + runs),
            None => totals.push((name, passes, runs)),
        }
        if let Some(run) = result.runs.iter().find(|run| run.status != Status::Passed).filter(|_| !result.baseline) {
            lines.push(format!("\n{}", title(result)));
            let refusals = run.refusals.iter().map(|refusal| format!("refused: {refusal}"));
            let answer = (!run.answer.is_empty()).then(|| format!("answer: {}", run.answer));
            let details = run.failures.iter().cloned().chain(refusals).chain(answer);
            lines.extend(details.map(|line| format!("  {}", one_line(&line, 400))));
        }
    }
    if !report.results.is_empty() {
        terminal::print_table(&rows);
        lines.push(String::new());
    }
    let total =
        |(name, passes, runs): &(_, _, _)| format!("{name}: {passes} of {runs} runs passed ({}%)", passes * 100 / runs);
    lines.extend(totals.iter().map(total));
    if !report.without_evals.is_empty() {
        lines.push(format!("No evals, so not tested: {}", report.without_evals.join(", ")));
    }
    terminal::print(&lines.join("\n"));
}
