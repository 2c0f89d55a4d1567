//! One run of one case, in a workspace of its own.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rolecast_core::{Decision, Ending, Event, EventKind, Model, Policy, Run, SkillDefinition, ToolError};
use serde_json::json;

use crate::meter::Meter;
use crate::suite::{Case, Input};
use crate::tape::{Exchange, Masks, Tape};
use crate::{Bench, CaseResult, EVALS, Mode, Status, Suite, Trial, judge, lock, rules};

/// Gives commits the same ids on every machine, so that a recording can name them.
const FIXED_COMMITS: &str =
    "export GIT_{AUTHOR,COMMITTER}_{NAME=Evals,EMAIL=evals@example.com,DATE=2025-01-01T00:00:00Z}";

/// What the runtime of one run is built on.
pub struct Stage {
    /// A temporary folder that holds the case's files.
    pub workspace: PathBuf,
    /// The root's model.
    pub model: Arc<dyn Model>,
    /// Set for the runtime that only runs the case's `setup` line, as one call of `bash`. No model works on it.
    pub is_for_setup: bool,
    route: Route,
}

impl Stage {
    /// Any other model of the runtime, such as a tier's, must pass through here to be recorded and replayed.
    pub fn taped(&self, model: Arc<dyn Model>) -> Arc<dyn Model> {
        self.route.to(Some(model))
    }
}

/// What the requests of one run pass through on the way to their models.
#[derive(Clone)]
pub(crate) struct Route {
    pub tape: Arc<Tape>,
    mode: Mode,
    meter: Option<Arc<Meter>>,
}

impl Route {
    pub fn to(&self, mut model: Option<Arc<dyn Model>>) -> Arc<dyn Model> {
        if let Some(meter) = &self.meter {
            model = model.map(|model| meter.around(model));
        }
        match (self.mode, model) {
            (Mode::Live, Some(model)) => model,
            (mode, model) => self.tape.model(model.filter(|_| mode == Mode::Record)),
        }
    }

    /// Ends a run whose checks gave this trial.
    pub fn finish(&self, mut trial: Trial, skills: Vec<String>) -> Done {
        trial.status = match trial.failures.is_empty() {
            _ if self.mode == Mode::Replay && self.tape.is_broken() => Status::Stale,
            true => Status::Passed,
            false => Status::Failed,
        };
        let replies = (!self.tape.is_broken()).then(|| std::mem::take(&mut *lock(&self.tape.exchanges)));
        Done { trial, replies, skills }
    }
}

pub(crate) enum Source {
    Live(Arc<dyn Model>),
    Tape(Vec<Exchange>),
    Stale(String),
}

pub(crate) struct Job<'a> {
    pub suite: &'a Suite,
    pub case: &'a Case,
    pub model: String,
    pub baseline: bool,
    pub source: Source,
}

impl Job<'_> {
    pub fn repeats(&self, other: &Self) -> bool {
        (&self.case.name, &self.model, self.baseline) == (&other.case.name, &other.model, other.baseline)
    }

    pub fn result(&self, run: Trial) -> CaseResult {
        let (skill, case) = (self.suite.skill.name.clone(), self.case.name.clone());
        CaseResult { skill, case, model: self.model.clone(), baseline: self.baseline, runs: vec![run] }
    }
}

pub(crate) struct Done {
    pub trial: Trial,
    /// Absent if they are not worth recording.
    pub replies: Option<Vec<Exchange>>,
    pub skills: Vec<String>,
}

#[derive(Default)]
struct Seen {
    skills: BTreeSet<String>,
    refusals: BTreeSet<String>,
}

impl Seen {
    fn note(&mut self, event: &Event) {
        match &event.kind {
            EventKind::FrameStarted { depth: 1.., .. } => self.skills.extend([event.skill.to_string()]),
            EventKind::SkillLoaded { name } => self.skills.extend([name.clone()]),
            EventKind::Decided { verdict, approval: None, .. } if verdict.decision != Decision::Allow => {
                self.refusals.extend(verdict.objections.iter().map(ToString::to_string));
            }
            _ => {}
        }
    }
}

impl Bench {
    pub(crate) async fn perform(&self, job: &Job<'_>) -> Result<Done, ToolError> {
        let Job { suite, case, .. } = job;
        let folder = tempfile::Builder::new().prefix("rolecast-eval-").tempdir()?;
        let workspace = folder.path().canonicalize()?;
        self.furnish(case, &workspace)?;
        let (live, replies) = match &job.source {
            Source::Live(model) => (Some(model.clone()), Vec::new()),
            Source::Tape(replies) => (None, replies.clone()),
            Source::Stale(why) => return Err(why.as_str().into()),
        };
        let tape = Tape::new(self.masks(job, &workspace), replies);
        let route = Route { tape: tape.clone(), mode: self.mode, meter: self.meter.clone() };
        let model = route.to(live);
        if let Some(should_trigger) = case.should_trigger {
            let trial = self.try_trigger(&suite.skill, &case.prompt, should_trigger, model).await?;
            return Ok(route.finish(trial, Vec::new()));
        }
        let mut stage = Stage { workspace, model, is_for_setup: true, route: route.clone() };
        if let Some(line) = &case.setup {
            self.set_up(&stage, line).await?;
        }
        stage.is_for_setup = false;
        let runtime = (self.build)(&stage)?;
        if let Some(fault) = case.checks.iter().find_map(|check| check.misspelling(&runtime)) {
            return Err(fault.into());
        }

        let mut closed = Policy::default();
        // A skill may read its own folder, and the expected answers are in it.
        closed.deny.extend(suite.skill.folder.as_ref().map(|folder| rules::reading(folder, EVALS)).transpose()?);
        let seen = Arc::new(Mutex::new(Seen::default()));
        let observer = seen.clone();
        let run = self.held(runtime.run(&case.prompt)).policy(closed);
        let run = match job.baseline {
            true => run.policy(rules::baseline(&suite.skill, &self.family(suite, Vec::new()))?),
            false => run.skill(suite.skill.clone()),
        };
        let result = run.observer(move |event| lock(&observer).note(event)).finish().await?;

        let mut failures = vec![format!("the run {}", result.ending)];
        if result.ending == Ending::Done {
            failures = case.checks.iter().flat_map(|check| check.failures(&result, &stage.workspace)).collect();
            if !case.statements.is_empty() {
                let model = route.to(self.judge.as_ref().or(self.models.first()).cloned());
                let work = judge::work(case, &result, &stage.workspace, &tape);
                failures.extend(judge::failures(model, self.judge_limits, case, &work).await);
            }
        }
        let Seen { skills, refusals } = std::mem::take(&mut *lock(&seen));
        let trial = Trial { refusals: refusals.into_iter().collect(), ..Trial::of(result, failures) };
        Ok(route.finish(trial, skills.into_iter().collect()))
    }

    /// The run for the bench's caller, and under its rules.
    pub(crate) fn held(&self, run: Run) -> Run {
        let run = run.caller(self.caller.clone()).policy(Policy { deny: self.deny.clone(), ..Policy::default() });
        self.policies.iter().cloned().fold(run, Run::policy)
    }

    async fn set_up(&self, stage: &Stage, line: &str) -> Result<(), ToolError> {
        let runtime = (self.build)(stage)?;
        let call = runtime.call("bash", json!({ "command": format!("{FIXED_COMMITS}\n{line}") }));
        let result = self.held(call).finish().await?;
        if result.ending == Ending::Done { Ok(()) } else { Err(format!("`setup` failed: {}", result.content).into()) }
    }

    fn furnish(&self, case: &Case, workspace: &Path) -> Result<(), String> {
        for (name, input) in &case.inputs {
            let path = workspace.join(&name.0);
            let written = fs::create_dir_all(path.parent().unwrap_or(workspace)).and_then(|()| match input {
                Input::Text(text) => fs::write(&path, text),
                Input::Copy(source) => match self.denial(source) {
                    Some(reason) => Err(std::io::Error::other(reason)),
                    None => fs::copy(source, &path).map(drop),
                },
            });
            written.map_err(|error| format!("{} cannot be put in the workspace: {error}", name.0))?;
        }
        Ok(())
    }

    /// A copy would escape the rule that closes its original.
    fn denial(&self, file: &Path) -> Option<String> {
        let mut reader = SkillDefinition::new("evals", "Reads.", "Read.");
        reader.allowed_tools = Some(vec!["read".into()]);
        let run = self.held(self.catalog.run("")).skill(reader);
        let (_, verdict) = run.explain(&format!("read({})", file.display())).ok()?.into_iter().next()?;
        verdict.objections.into_iter().find(|objection| objection.rule.is_some()).map(|objection| objection.reason)
    }

    fn masks(&self, job: &Job, workspace: &Path) -> Masks {
        let mut masks = Masks::default();
        masks.folder(workspace, "workspace");
        for skill in self.catalog.skills(&self.caller).iter().map(|skill| &**skill).chain([&job.suite.skill]) {
            skill.folder.iter().for_each(|folder| masks.folder(folder, &format!("skill:{}", skill.name)));
            skill.plugin_root.iter().for_each(|root| masks.folder(root, &format!("plugin:{}", skill.name)));
        }
        if self.mode != Mode::Replay {
            let home = std::env::home_dir().filter(|home| home.parent().is_some());
            let home = home.map(|home| (format!("{}/", home.components().as_path().display()), "~/"));
            let secrets = self.secrets.iter().map(|secret| (secret.clone(), "[redacted]"));
            // What the case itself spells out is no secret of this machine, and a replay will meet it again.
            for (real, stand_in) in secrets.chain(home).filter(|(real, _)| !job.case.source.contains(real)) {
                masks.secret(&real, stand_in);
            }
        }
        masks
    }
}
