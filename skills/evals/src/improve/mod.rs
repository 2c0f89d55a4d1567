//! Improves a skill's text from its failing evals.

mod draft;
mod log;
mod proposal;
mod result;
mod score;

use std::path::PathBuf;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use rolecast_core::{Ending, ErrorKind, Faults, Limits, Model, RunError};
use serde_json::json;

use crate::meter::Meter;
use crate::suite::Case;
use crate::trial::{Job, Source};
use crate::{Bench, Mode, Suite, fingerprint};
use draft::Draft;
use log::{Line, Log, Outcome};
use proposal::{Editable, Proposal};
use result::FileChange;
pub use result::{Improvement, Try, Verdict};
pub use score::Score;
use score::Split;

/// Two for the proposer, and two to hold out.
const MIN_CASES: usize = 4;
/// Part of a log's name, so that a log in another form is never read.
const LOG_FORMAT: &str = "1";

/// Has a model propose edits to a skill, and keeps those that raise its score on cases which that model never sees.
#[non_exhaustive]
pub struct Improver {
    /// Runs the cases on its first model. Its `repeat`, at least 2, is how often each held-out case runs.
    pub bench: Bench,
    /// Proposes the edits. The default is the bench's model.
    pub proposer: Option<Arc<dyn Model>>,
    /// The most proposals.
    pub rounds: usize,
    /// The calls, tokens and cost of all models together.
    pub budget: Limits,
    /// The folder for the log from which a later start goes on. Without one, nothing is stored.
    pub logs: Option<PathBuf>,
    /// What else decides how the cases go, such as the policy. A log is used only under the same conditions.
    pub conditions: String,
    /// Whether the log is discarded first.
    pub is_fresh: bool,
    /// Shown each try as it ends.
    pub progress: Box<dyn Fn(&Try) + Send + Sync>,
}

impl Improver {
    /// Five rounds with three repeats, within the default limits of one run.
    pub fn new(mut bench: Bench) -> Self {
        bench.repeat = 3;
        Self {
            bench,
            proposer: None,
            rounds: 5,
            budget: Limits::default(),
            logs: None,
            conditions: String::new(),
            is_fresh: false,
            progress: Box::new(|_| {}),
        }
    }

    /// Looks for edits. It changes no file of the skill: [`Improvement::write`] does.
    pub async fn run(mut self, suite: &Suite) -> Result<Improvement, Faults> {
        self.check(suite)?;
        let model = self.bench.models.first().cloned().ok_or("the bench has no model")?;
        let proposer = self.proposer.clone().unwrap_or_else(|| model.clone());
        let original = Draft::of(&suite.skill)?;
        let log = Arc::new(self.open_log(suite, [&model, &proposer])?);
        let writer = log.clone();
        let meter = Meter::new(self.budget, log.spent, move |spent| writer.append(&Line::Spent(spent)));
        self.bench.meter = Some(meter.clone());

        let split = Split::of(&suite.cases);
        let mut found = Improvement {
            skill: suite.skill.name.clone(),
            ending: Ending::Done,
            diff: String::new(),
            before: None,
            after: None,
            is_remeasured: false,
            held_out: split.held_out.iter().map(|case| case.name.clone()).collect(),
            tries: Vec::new(),
            spent: log.spent,
            change: None,
        };
        let search = EditSearch { improver: &self, model, proposer: meter.around(proposer), split, log, meter };
        let mut best = original.clone();
        found.ending = search.improve(&mut best, &mut found).await.err().unwrap_or(Ending::Done);
        found.spent = search.meter.spent();
        if best.text != original.text {
            found.diff = best.diff_from(&original);
            let path = suite.skill.source.clone().filter(|_| suite.skill.folder.is_some());
            found.change = path.map(|path| FileChange { path, old: original.text, new: best.text });
        }
        Ok(found)
    }

    fn check(&self, suite: &Suite) -> Result<(), String> {
        let name = &suite.skill.name;
        if suite.cases.len() < MIN_CASES {
            let count = suite.cases.len();
            return Err(format!(
                "half of the cases are held out, so '{name}' needs {MIN_CASES} or more: it has {count}"
            ));
        }
        if suite.skill.on_activate.is_some() {
            return Err(format!("'{name}' has `on-activate`, and a hook serves no edited copy of its skill"));
        }
        if self.bench.repeat < 2 || self.bench.mode != Mode::Live {
            return Err("it takes two or more live repeats to tell how much they vary".into());
        }
        Ok(())
    }

    /// The log's name is a hash of all that its results depend on.
    fn open_log(&self, suite: &Suite, models: [&Arc<dyn Model>; 2]) -> Result<Log, String> {
        let Some(folder) = &self.logs else { return Ok(Log::default()) };
        let bench = &self.bench;
        let unreadable = |error| format!("the files of '{}' cannot be read: {error}", suite.skill.name);
        let mut parts = vec![LOG_FORMAT.to_owned(), self.conditions.clone(), bench.repeat.to_string()];
        parts.extend(models.into_iter().chain(&bench.judge).map(|model| model.name().to_owned()));
        parts.extend(fingerprint::of_skills(bench.family(suite, Vec::new())).map_err(unreadable)?.into_values());
        for case in &suite.cases {
            parts.extend([case.name.clone(), fingerprint::of_case(case).map_err(unreadable)?]);
        }
        if suite.cases.iter().any(|case| case.should_trigger.is_some()) {
            parts.extend(bench.catalog.skills(&bench.caller).iter().map(|skill| skill.name.clone() + &skill.summary()));
        }
        let path = folder.join(format!("{}.jsonl", fingerprint::digest(parts)));
        Log::open(&path, self.is_fresh).map_err(|error| format!("{}: {error}", path.display()))
    }
}

/// One improvement at work. Each step follows from the results before it, so the log can stand in for any of them.
struct EditSearch<'a> {
    improver: &'a Improver,
    model: Arc<dyn Model>,
    proposer: Arc<dyn Model>,
    split: Split<'a>,
    log: Arc<Log>,
    meter: Arc<Meter>,
}

/// A draft with its results.
struct Measured {
    draft: Draft,
    shown: Vec<Outcome>,
    held_out: Score,
}

impl EditSearch<'_> {
    /// `best` and `found` hold what is known at each point, since the budget may end it at any.
    async fn improve(&self, best: &mut Draft, found: &mut Improvement) -> Result<(), Ending> {
        let original = best.clone();
        let held_out = self.held_out_score(&original, "0").await?;
        found.before = Some(held_out);
        let mut current = Measured { shown: self.shown_outcomes(&original, "0").await?, draft: best.clone(), held_out };

        for round in 1..=self.improver.rounds {
            let is_perfect = current.held_out.passes == current.held_out.runs;
            if is_perfect || passes(&current.shown) == current.shown.len() {
                break;
            }
            let attempt = self.try_round(round, &mut current, &found.tries).await?;
            if attempt.verdict == Verdict::Kept {
                best.clone_from(&current.draft);
                found.after = attempt.score;
            }
            (self.improver.progress)(&attempt);
            found.tries.push(attempt);
        }

        let Some(last_kept) = found.tries.iter().rfind(|attempt| attempt.verdict == Verdict::Kept) else {
            return Ok(());
        };
        // The best of several tries may have been lucky, so both texts are measured again.
        let before = self.held_out_score(&original, "0 again").await?;
        let after = self.held_out_score(best, &format!("{} again", last_kept.round)).await?;
        found.before = Some(before);
        found.after = Some(after);
        found.is_remeasured = true;
        if !after.beats(&before) {
            *best = original;
        }
        Ok(())
    }

    /// Asks for a proposal and measures it. One that is kept becomes `current`.
    async fn try_round(&self, round: usize, current: &mut Measured, earlier: &[Try]) -> Result<Try, Ending> {
        let editable = Editable::by(&self.split.held_out);
        let proposal = self.proposal(round, current, editable, earlier).await?;
        let ended = |score, verdict| Ok(Try { round, proposal: json!(proposal.as_ref().ok()), score, verdict });
        let draft = proposal.clone().and_then(|proposal| {
            editable.check(&current.draft.skill, &proposal)?;
            current.draft.edited(&proposal)
        });
        let draft = match draft {
            Ok(draft) => draft,
            Err(why) => return ended(None, Verdict::Invalid(why)),
        };

        let label = round.to_string();
        let shown = self.shown_outcomes(&draft, &label).await?;
        if passes(&shown) <= passes(&current.shown) {
            return ended(None, Verdict::NoGainOnShownCases);
        }
        let held_out = self.held_out_score(&draft, &label).await?;
        if !held_out.beats(&current.held_out) {
            return ended(Some(held_out), Verdict::NoGainOnHeldOutCases);
        }
        *current = Measured { draft, shown, held_out };
        ended(Some(held_out), Verdict::Kept)
    }

    async fn proposal(
        &self,
        round: usize,
        current: &Measured,
        editable: Editable,
        earlier: &[Try],
    ) -> Result<Result<Proposal, String>, Ending> {
        if let Some(stored) = self.log.proposals.get(&round) {
            return Ok(stored.clone());
        }
        let shown: Vec<_> = self.split.shown.iter().copied().zip(&current.shown).collect();
        let question = proposal::question(&current.draft.skill, editable, &shown, earlier);
        let proposal = proposal::propose(self.proposer.clone(), self.improver.bench.judge_limits, &question).await;
        self.meter.check()?;
        let proposal = proposal.map_err(|error: RunError| format!("the proposer gave no proposal: {error}"));
        self.store(&Line::Proposed(round, proposal.clone()))?;
        Ok(proposal)
    }

    async fn shown_outcomes(&self, draft: &Draft, label: &str) -> Result<Vec<Outcome>, Ending> {
        self.run_cases(draft, label, &self.split.shown, 1).await
    }

    async fn held_out_score(&self, draft: &Draft, label: &str) -> Result<Score, Ending> {
        let repeats = self.improver.bench.repeat;
        let outcomes = self.run_cases(draft, label, &self.split.held_out, repeats).await?;
        Ok(Score::of(&outcomes.chunks(repeats).map(passes).collect::<Vec<_>>(), repeats))
    }

    /// The outcomes of each case's repeats, in order. `label` tells these runs from all others in the log.
    async fn run_cases(
        &self,
        draft: &Draft,
        label: &str,
        cases: &[&Case],
        repeats: usize,
    ) -> Result<Vec<Outcome>, Ending> {
        let suite = Suite { skill: draft.skill.clone(), cases: Vec::new() };
        let mut runs = Vec::new();
        for case in cases {
            runs.extend(
                (0..repeats).map(|repeat| self.run_case(&suite, case, format!("{label}/{repeat}/{}", case.name))),
            );
        }
        stream::iter(runs).buffered(self.improver.bench.jobs.max(1)).try_collect().await
    }

    async fn run_case(&self, suite: &Suite, case: &Case, key: String) -> Result<Outcome, Ending> {
        if let Some(stored) = self.log.outcomes.get(&key) {
            return Ok(stored.clone());
        }
        let source = Source::Live(self.model.clone());
        let job = Job { suite, case, model: self.model.name().into(), baseline: false, source };
        let outcome = Outcome::from(self.improver.bench.attempt(&job).await.trial);
        self.meter.check()?;
        self.store(&Line::Ran(key, outcome.clone()))?;
        Ok(outcome)
    }

    fn store(&self, line: &Line) -> Result<(), Ending> {
        self.log.append(line);
        match self.log.failure() {
            Some(error) => Err(Ending::Failed { error: error.clone(), kind: ErrorKind::Unavailable }),
            None => Ok(()),
        }
    }
}

fn passes(outcomes: &[Outcome]) -> usize {
    outcomes.iter().filter(|outcome| outcome.passed).count()
}
