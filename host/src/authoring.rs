//! `check_skill` and `test_skill`: the `check` and `test` commands as tools, for a model that writes a skill.
//!
//! The commands would not work in `bash`, whose sandbox has neither the user's config nor a way to the model.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rolecast_core::permission::{Access, Need};
use rolecast_core::{Action, Limits, Rule, Scope, Skill, Tool, ToolContext, ToolError, clip};
use rolecast_evals::{Mode, Report, Status, Suite};
use rolecast_skills as skills;
use rolecast_tools::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::Setup;
use crate::error::blocking;
use crate::models::Models;

const TEST_SKILL: &str = "test_skill";
const TEST_TIME: Duration = Duration::from_secs(3600);
const ANSWER_BYTES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The skill's folder.
    path: String,
}

struct Authoring {
    setup: Setup,
    workspace: Workspace,
    models: Models,
}

pub(crate) fn tools(setup: &Setup, workspace: &Workspace, models: &Models) -> [Tool; 2] {
    let for_check = Arc::new(Authoring { setup: setup.clone(), workspace: workspace.clone(), models: models.clone() });
    let for_test = for_check.clone();
    let check = move |Args { path }| {
        let (folder, needs) = for_check.locate(&path)?;
        let authoring = for_check.clone();
        Ok(Action::new(needs, async move |context| Ok(blocking(move || authoring.check(&folder, &context)).await?)))
    };
    let test = move |Args { path }| {
        let (folder, needs) = for_test.locate(&path)?;
        let authoring = for_test.clone();
        Ok(Action::new(needs, move |context| authoring.test(folder, context)))
    };
    let check = Tool::guarded("check_skill", "Finds the faults in a skill's files.", check).idempotent();
    let test = Tool::guarded(TEST_SKILL, "Runs a skill's evals, with the skill and without it.", test);
    // Both must see what the earlier calls of their reply wrote.
    [check, test.needs_confirmation().timeout(TEST_TIME)].map(|tool| tool.ordered().specialized())
}

impl Authoring {
    /// The skill's folder, and what it takes to read the files whose text a result may quote.
    fn locate(&self, path: &str) -> Result<(PathBuf, Vec<Need>), ToolError> {
        let folder = self.workspace.root().join(path.strip_suffix("SKILL.md").unwrap_or(path));
        let mut needs = vec![Need::required(Access::Call)];
        for file in ["SKILL.md", "evals/evals.json"] {
            needs.push(Need::incidental(self.workspace.access_to_read(folder.join(file))?));
        }
        Ok((folder, needs))
    }

    fn load(&self, folder: &Path, context: &ToolContext) -> crate::error::Result<Skill> {
        let mut skill = skills::load(folder.join("SKILL.md")).map_err(|fault| fault.to_string())?;
        // A model wrote it, so it gets no more than a checkout's skill that nobody has read.
        skill.is_untrusted = true;
        skill.memory = None;
        self.setup.check_may_load(&skill, context.caller())?;
        Ok(skill.in_scope(Scope::Run))
    }

    fn check(&self, folder: &Path, context: &ToolContext) -> crate::error::Result<String> {
        let skill = self.load(folder, context)?;
        let mut problems = skills::check(folder.join("SKILL.md"), false);
        problems.extend(self.setup.check_in_catalog(&[skill], self.setup.discover()?)?);
        let lines: Vec<_> = problems.iter().map(ToString::to_string).collect();
        if problems.iter().any(|problem| problem.is_error()) {
            return Err(lines.join("\n").into());
        }
        Ok(if lines.is_empty() { "No faults.".into() } else { lines.join("\n") })
    }

    async fn test(self: Arc<Self>, folder: PathBuf, context: ToolContext) -> Result<String, ToolError> {
        let (mut bench, caches, suite) = blocking({
            let (authoring, context) = (self.clone(), context.clone());
            move || {
                let skill = authoring.load(&folder, &context)?;
                let suite = Suite::of(&skill).map_err(|fault| fault.to_string())?;
                let suite = suite.ok_or("it has no evals: write evals/evals.json in its folder")?;
                let Self { setup, models, .. } = &*authoring;
                let mut all = setup.discover()?.skills;
                all.push(skill);
                let catalog = setup.preview_runtime_with(all.clone())?;
                let (bench, caches) = setup.bench_on(models, catalog, all, Mode::Live, &[], None)?;
                Ok((bench, caches, suite))
            }
        })
        .await?;
        bench.baseline = true;
        bench.caller = context.caller().clone();
        bench.policies = context.policies();
        // Tests that start tests would have no bound.
        bench.deny.push(TEST_SKILL.parse::<Rule>()?);
        bench.limit_total(self.setup.settings.limits(Limits::default()));
        let report = bench.run(&[suite]).await;
        caches.remove();
        Ok(describe(&report))
    }
}

fn describe(report: &Report) -> String {
    let mut text = String::new();
    for result in &report.results {
        let side = if result.baseline { "without the skill" } else { "with the skill" };
        let verdict = if result.status() == Status::Passed { "passed" } else { "failed" };
        let _ = writeln!(text, "{}, {side}: {verdict}", result.case);
        for run in result.runs.iter().filter(|run| !result.baseline && run.status != Status::Passed) {
            for line in run.failures.iter().chain(&run.refusals) {
                let _ = writeln!(text, "  {line}");
            }
            let _ = writeln!(text, "  answer: {:?}", clip(&run.answer, ANSWER_BYTES));
        }
    }
    text + if report.passed() { "Every case passes with the skill." } else { "Some cases fail with the skill." }
}
