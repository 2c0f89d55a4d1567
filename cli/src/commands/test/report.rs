//! Prints the results of evals.

use rolecast::evals::{CaseResult, Report, Status};

use crate::terminal::{self, one_line};

/// The runs of one model, with or without the skill.
struct Total {
    variant: String,
    passes: usize,
    runs: usize,
}

pub fn print_progress(result: &CaseResult) {
    terminal::note(&format!("{} {}", verdict(result), title(result)));
}

pub fn print(report: &Report) {
    let mut lines: Vec<_> = report.results.iter().flat_map(failure_details).collect();
    if !report.results.is_empty() {
        let mut rows = vec![["SKILL", "CASE", "MODEL", "PASSED", "TOKENS", "TIME", "RESULT"].map(String::from)];
        rows.extend(report.results.iter().map(row));
        terminal::print_table(&rows);
        lines.push(String::new());
    }
    for Total { variant, passes, runs } in totals(&report.results) {
        lines.push(format!("{variant}: {passes} of {runs} runs passed ({}%)", passes * 100 / runs.max(1)));
    }
    if !report.without_evals.is_empty() {
        lines.push(format!("No evals, so not tested: {}", report.without_evals.join(", ")));
    }
    terminal::print(&lines.join("\n"));
}

fn row(result: &CaseResult) -> [String; 7] {
    let tokens = result.runs.iter().map(|run| run.usage.total()).fold(0, u64::saturating_add);
    [
        result.skill.clone(),
        one_line(&result.case, 40),
        variant(result),
        format!("{}/{}", result.passes(), result.runs.len()),
        tokens.to_string(),
        format!("{:.1}s", result.seconds()),
        verdict(result).into(),
    ]
}

fn totals(results: &[CaseResult]) -> Vec<Total> {
    let mut totals: Vec<Total> = Vec::new();
    for result in results {
        let own = Total { variant: variant(result), passes: result.passes(), runs: result.runs.len() };
        if let Some(total) = totals.iter_mut().find(|total| total.variant == own.variant) {
            total.passes += own.passes;
            total.runs += own.runs;
        } else {
            totals.push(own);
        }
    }
    totals
}

/// What went wrong in a case's first failed run. A baseline is expected to fail, so it has no details.
fn failure_details(result: &CaseResult) -> Vec<String> {
    if result.baseline {
        return Vec::new();
    }
    let Some(run) = result.runs.iter().find(|run| run.status != Status::Passed) else { return Vec::new() };
    let mut details = run.failures.clone();
    details.extend(run.refusals.iter().map(|refusal| format!("refused: {refusal}")));
    if !run.answer.is_empty() {
        details.push(format!("answer: {}", run.answer));
    }
    let mut lines = vec![format!("\n{}", title(result))];
    lines.extend(details.iter().map(|detail| format!("  {}", one_line(detail, 400))));
    lines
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
