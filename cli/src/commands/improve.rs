//! `improve`: edits a skill's text so that more of its evals pass.

use anyhow::{Context, Result, bail};
use clap::{Args, value_parser};
use rolecast::Ending;
use rolecast::evals::{Improvement, Score, Suite, Try};
use rolecast::host::Setup;
use serde_json::json;

use super::test::Selection;
use super::{CANCELLED, DONE, FAILED, LIMIT, NO_RUN};
use crate::signals::Signals;
use crate::terminal::{self, one_line};

#[derive(Args)]
pub struct Improve {
    /// The skill
    #[arg(value_name = "NAME|PATH")]
    name: String,
    /// Write the kept edits to the skill's file
    #[arg(long)]
    write: bool,
    /// The model that proposes the edits [default: --model]
    #[arg(long, value_name = "MODEL")]
    proposer: Option<String>,
    /// The model that judges assertions [default: --model]
    #[arg(long, value_name = "MODEL")]
    judge: Option<String>,
    /// The most proposals
    #[arg(long, value_name = "N", default_value_t = 5, value_parser = value_parser!(u16).range(1..=100))]
    rounds: u16,
    /// Runs of each held-out case
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = value_parser!(u16).range(2..=100))]
    repeat: u16,
    /// Runs at once
    #[arg(long, short, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    jobs: u16,
    /// Start anew, and not from what the same command has found before
    #[arg(long)]
    fresh: bool,
}

impl Improve {
    pub async fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let mut skills = setup.discover_and_report()?.skills;
        let selection = Selection::read(std::slice::from_ref(&self.name), &mut skills)?;
        let catalog = setup.preview_runtime_with(skills.clone())?;
        let known = catalog.skills(&setup.caller()?);
        selection.check_names(&known.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>())?;
        let Some(skill) = known.iter().find(|skill| selection.named.contains(&skill.name)) else {
            terminal::problems(&selection.problems);
            bail!("{}: name one skill that loads", self.name);
        };
        let suite = match Suite::of(skill) {
            Ok(suite) => {
                suite.with_context(|| format!("'{}' has no evals: add evals/evals.json to its folder", skill.name))?
            }
            Err(fault) => {
                terminal::problems(&[fault]);
                return Ok(NO_RUN);
            }
        };
        if self.write {
            setup.check_is_editable(skill)?;
        }

        let (mut improver, caches) =
            setup.improver(catalog, skills, self.proposer.as_deref(), self.judge.as_deref())?;
        improver.rounds = self.rounds.into();
        improver.bench.repeat = self.repeat.into();
        improver.bench.jobs = self.jobs.into();
        improver.is_fresh = self.fresh;
        improver.progress = Box::new(print_try);
        let mut signals = Signals::new()?;
        let found = tokio::select! {
            found = improver.run(&suite) => Some(found),
            () = signals.next() => None,
        };
        caches.remove();
        match found {
            Some(found) => Ok(self.conclude(&found?, json)),
            None => Ok(CANCELLED),
        }
    }

    fn conclude(&self, found: &Improvement, as_json: bool) -> u8 {
        let has_edits = !found.diff.is_empty();
        let written = (self.write && has_edits && found.ending == Ending::Done).then(|| found.write());
        if as_json {
            let mut value = json!(found);
            value["written"] = matches!(written, Some(Ok(()))).into();
            terminal::print_json(&value);
        } else {
            terminal::print_diff(&found.diff);
            terminal::print(&summary(found).join("\n"));
        }
        match (&found.ending, written) {
            (Ending::Done, Some(Ok(()))) => terminal::note("The edits are written."),
            (Ending::Done, Some(Err(error))) => {
                terminal::error(&format!("nothing was written: {error}"));
                return FAILED;
            }
            (Ending::Done, None) if has_edits => {
                terminal::note("Nothing was written. To apply the edits, add --write.")
            }
            (Ending::Done, None) => {}
            (Ending::Limit { limit }, _) => {
                terminal::error(&format!("it stopped at {limit}, and wrote nothing: raise that to go on"));
                return LIMIT;
            }
            (ending, _) => {
                terminal::error(&format!("it {ending}. Nothing was written, and the same command goes on from there"));
                return FAILED;
            }
        }
        let needs_none = found.before.is_some_and(|score| score.passes == score.runs);
        if has_edits || needs_none { DONE } else { FAILED }
    }
}

fn print_try(attempt: &Try) {
    let score = attempt.score.map(|score| format!(", at {}", shown(score))).unwrap_or_default();
    let reason = attempt.proposal["reason"].as_str().unwrap_or_default();
    terminal::note(&one_line(&format!("Round {}{score}: {}. {reason}", attempt.round, attempt.verdict), 300));
}

fn summary(found: &Improvement) -> Vec<String> {
    let mut lines = vec![format!("Held-out cases: {}", one_line(&found.held_out.join(", "), 400))];
    lines.extend(found.before.map(|score| format!("Before: {}", shown(score))));
    lines.extend(found.after.map(|score| format!("After:  {}", shown(score))));
    if found.ending == Ending::Done && found.diff.is_empty() {
        lines.push(format!("No edit is kept: {}.", why_no_edit(found)));
    } else if found.after.is_some() && !found.is_remeasured {
        lines.push("These are the scores that chose the edits, which flatter them.".into());
    }
    let cost = found.spent.usage.cost.map(|cost| format!(", at a cost of {cost:.2}")).unwrap_or_default();
    lines.push(format!("It took {} model calls and {} tokens{cost}.", found.spent.calls, found.spent.usage.total()));
    lines
}

fn why_no_edit(found: &Improvement) -> &'static str {
    if found.is_remeasured {
        "the gain did not hold when it was measured again"
    } else if !found.tries.is_empty() {
        "none raised the held-out score by more than repeats vary"
    } else if found.before.is_some_and(|score| score.passes == score.runs) {
        "every held-out run passes, so no gain could be shown"
    } else {
        "only held-out cases fail, so add more cases like those"
    }
}

fn shown(score: Score) -> String {
    let Score { passes, runs, standard_error, .. } = score;
    format!("{passes} of {runs} runs ({:.0}% ± {:.0})", score.rate() * 100.0, standard_error * 100.0)
}
