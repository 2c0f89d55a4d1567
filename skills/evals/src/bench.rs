//! Plans the runs of some suites, makes them concurrently and gathers the results.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::StreamExt;
use rolecast_core::{Caller, Limits, Model, Policy, Rule, Runtime, Skill, ToolError};
use rolecast_skills::Search;

use crate::meter::{Meter, Spent};
use crate::recording::{Take, portable};
use crate::trial::{Done, Job, Source};
use crate::{CaseResult, Report, Stage, Status, Suite, Trial, fingerprint};

type Build = dyn Fn(&Stage) -> Result<Runtime, ToolError> + Send + Sync;
type Progress = dyn Fn(&CaseResult) + Send + Sync;

/// Where replies come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The models.
    #[default]
    Live,
    /// The models, and they are stored.
    Record,
    /// The recording, which also decides the models, baselines and repeats.
    Replay,
}

/// Runs suites.
#[non_exhaustive]
pub struct Bench {
    /// Every case runs on each of these.
    pub models: Vec<Arc<dyn Model>>,
    /// Judges the assertions. The default is the first model.
    pub judge: Option<Arc<dyn Model>>,
    /// The limits of each question to the judge, and of each choice in a trigger case.
    pub judge_limits: Limits,
    /// Whether each case also runs without its skill.
    pub baseline: bool,
    /// How many times each case runs.
    pub repeat: usize,
    /// How many runs are made at once.
    pub jobs: usize,
    /// Where replies come from.
    pub mode: Mode,
    /// Who the runs are for.
    pub caller: Caller,
    /// More calls that no run may make.
    pub deny: Vec<Rule>,
    /// More policies that narrow every run.
    pub policies: Vec<Policy>,
    /// Finds the skills among which a model chooses, in a live run of a trigger case.
    pub search: Search,
    /// Text that a recording must not hold.
    pub secrets: Vec<String>,
    /// The folder for the recordings of skills that have no folder, such as the built-in ones.
    pub recordings: PathBuf,
    /// Shown each run as it ends, as a result with that run alone.
    pub progress: Box<Progress>,
    pub(crate) meter: Option<Arc<Meter>>,
    pub(crate) catalog: Runtime,
    pub(crate) build: Box<Build>,
}

impl Bench {
    /// `build` makes the runtime of one run, with its tools in the stage's workspace.
    ///
    /// `catalog` has the same skills, and its `deny` rules hold for the files that cases copy. Its model is not used.
    pub fn new(catalog: Runtime, build: impl Fn(&Stage) -> Result<Runtime, ToolError> + Send + Sync + 'static) -> Self {
        Self {
            models: Vec::new(),
            judge: None,
            judge_limits: Limits::default(),
            baseline: false,
            repeat: 1,
            jobs: 4,
            mode: Mode::Live,
            caller: Caller::default(),
            deny: Vec::new(),
            policies: Vec::new(),
            search: Search::default(),
            meter: None,
            secrets: Vec::new(),
            recordings: ".rolecast/evals".into(),
            progress: Box::new(|_| {}),
            catalog,
            build: Box::new(build),
        }
    }

    /// Holds all runs together to these limits on calls, tokens and cost. Runs past them fail.
    pub fn limit_total(&mut self, limits: Limits) {
        self.meter = Some(Meter::new(limits, Spent::default(), |_| {}));
    }

    /// Runs every case. Dropping the future stops the runs and removes their workspaces.
    pub async fn run(&self, suites: &[Suite]) -> Report {
        let mut runs = Vec::new();
        for (at, job) in suites.iter().flat_map(|suite| self.plan(suite)).enumerate() {
            runs.push(async move {
                let done = self.attempt(&job).await;
                (self.progress)(&job.result(done.trial.clone()));
                (at, job, done)
            });
        }
        let mut ended: Vec<_> = futures::stream::iter(runs).buffer_unordered(self.jobs.max(1)).collect().await;
        ended.sort_by_key(|(at, ..)| *at);

        let mut report = Report::default();
        for of_suite in ended.chunk_by(|a, b| std::ptr::eq(a.1.suite, b.1.suite)) {
            for same in of_suite.chunk_by(|(_, a, _), (_, b, _)| a.repeats(b)) {
                let runs = same.iter().map(|(.., done)| done.trial.clone()).collect();
                report.results.push(CaseResult { runs, ..same[0].1.result(Trial::default()) });
            }
            if self.mode == Mode::Record
                && let Err(why) = self.keep(of_suite)
            {
                report.problems.push(format!("'{}' was not recorded: {why}", of_suite[0].1.suite.skill.name));
            }
        }
        report
    }

    fn plan<'a>(&self, suite: &'a Suite) -> Vec<Job<'a>> {
        let (mut jobs, mut recording) = (Vec::new(), (self.mode == Mode::Replay).then(|| self.load(suite)));
        for case in &suite.cases {
            let mut add = |model, baseline, source| jobs.push(Job { suite, case, model, baseline, source });
            match recording.as_mut().map(|found| found.as_mut().map_err(|why| why.clone())?.take(case)) {
                Some(Ok(takes)) => takes.into_iter().for_each(|t| add(t.model, t.baseline, Source::Tape(t.replies))),
                Some(Err(why)) => add(String::new(), false, Source::Stale(why)),
                None => {
                    let has_baseline = self.baseline && case.should_trigger.is_none();
                    let sides = [false, true].into_iter().filter(|baseline| has_baseline || !baseline);
                    for (model, baseline) in self.models.iter().flat_map(|m| sides.clone().map(move |b| (m, b))) {
                        (0..self.repeat).for_each(|_| add(model.name().into(), baseline, Source::Live(model.clone())));
                    }
                }
            }
        }
        jobs
    }

    fn keep(&self, ended: &[(usize, Job, Done)]) -> Result<(), String> {
        let mut takes = Vec::new();
        for (_, job, done) in ended {
            // An outage must not cost the user a good recording.
            let replies = done.replies.clone().ok_or("a run could not start, or its model failed")?;
            takes.push((job.case, Take { model: portable(&job.model), baseline: job.baseline, replies }));
        }
        let used = ended.iter().flat_map(|(.., done)| done.skills.clone()).collect();
        self.save(ended[0].1.suite, used, takes).map_err(|error| error.to_string())
    }

    pub(crate) async fn attempt(&self, job: &Job<'_>) -> Done {
        let unrun = |status, why: String| Done { trial: Trial::unrun(status, why), replies: None, skills: Vec::new() };
        match &job.source {
            Source::Stale(why) => unrun(Status::Stale, why.clone()),
            _ => self.perform(job).await.unwrap_or_else(|error| unrun(Status::Failed, error.to_string())),
        }
    }

    /// The suite's skill, `more` skills, and all that those require or delegate to.
    pub(crate) fn family(&self, suite: &Suite, mut more: Vec<String>) -> BTreeMap<String, Arc<Skill>> {
        more.push(suite.skill.name.clone());
        let own = Arc::new(suite.skill.clone());
        fingerprint::family(more, |name| {
            if name == own.name { Some(own.clone()) } else { self.catalog.skill(name, &self.caller) }
        })
    }
}
