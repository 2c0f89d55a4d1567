//! `test`: runs the evals of skills.

mod report;
mod selection;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, value_parser};
use rolecast::evals::{Mode, Report, Suite};
use rolecast::host::Setup;
use rolecast::skills::Diagnostic;
use rolecast::{Runtime, Scope, Skill};
use serde_json::json;

use super::{CANCELLED, DONE, FAILED, NO_RUN};
use crate::signals::Signals;
use crate::terminal;
pub use selection::Selection;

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
    pub async fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let mut found = setup.discover_and_report()?;
        let words = if self.skills.is_empty() && !self.all { &setup.given().skill } else { &self.skills };
        let selection = Selection::read(words, &mut found.skills)?;
        let mut report = Report::default();
        report.problems.extend(selection.problems.iter().map(ToString::to_string));
        if words.is_empty() {
            report.problems.extend(self.broken_skills(setup, &found.problems)?);
        }

        let catalog = setup.preview_runtime_with(found.skills.clone())?;
        let mut skills = catalog.skills(&setup.caller()?);
        selection.check_names(&skills.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>())?;
        skills
            .retain(|skill| if words.is_empty() { self.covers(skill.scope) } else { selection.contains(&skill.name) });

        let mut suites = Vec::new();
        let mut faults = Vec::new();
        for skill in &skills {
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
        for name in report.without_evals.iter().filter(|name| selection.named.contains(name)) {
            report.problems.push(format!("'{name}' has no evals: add evals/evals.json to its folder"));
        }

        if !suites.is_empty() {
            let Some(ran) = self.run_suites(setup, catalog, found.skills, &suites).await? else { return Ok(CANCELLED) };
            report.results = ran.results;
            report.problems.extend(ran.problems);
        } else if report.problems.is_empty() {
            report.problems.push("no evals ran: name a skill that has an evals/evals.json".into());
        }
        self.show(&report, json)
    }

    /// Whether the skills of this scope are tested when none is named.
    fn covers(&self, scope: Scope) -> bool {
        self.all || scope == Scope::Workspace
    }

    /// A skill that no longer loads must not drop out of the tests unnoticed.
    fn broken_skills(&self, setup: &Setup, problems: &[Diagnostic]) -> Result<Vec<String>> {
        let mut folders = setup.skill_folders()?;
        folders.retain(|(_, scope)| self.covers(*scope));
        let is_tested = |path: &Path| folders.iter().any(|(folder, _)| path.starts_with(folder));
        let errors = problems.iter().filter(|problem| problem.is_error() && is_tested(&problem.path));
        Ok(errors.map(ToString::to_string).collect())
    }

    /// Gives `None` if a signal stopped the tests.
    async fn run_suites(
        &self,
        setup: &Setup,
        catalog: Runtime,
        skills: Vec<Skill>,
        suites: &[Suite],
    ) -> Result<Option<Report>> {
        let (mut bench, caches) = setup.bench(catalog, skills, self.mode(), &self.compare, self.judge.as_deref())?;
        bench.baseline = self.baseline;
        bench.repeat = self.repeat.into();
        bench.jobs = self.jobs.into();
        bench.progress = Box::new(report::print_progress);
        let mut signals = Signals::new()?;
        let report = tokio::select! {
            report = bench.run(suites) => Some(report),
            () = signals.next() => None,
        };
        caches.remove();
        Ok(report)
    }

    fn mode(&self) -> Mode {
        if self.record {
            Mode::Record
        } else if self.replay {
            Mode::Replay
        } else {
            Mode::Live
        }
    }

    fn show(&self, report: &Report, as_json: bool) -> Result<u8> {
        if as_json {
            let mut value = json!(report);
            value["passed"] = report.passed().into();
            terminal::print_json(&value);
        } else {
            report::print(report);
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
