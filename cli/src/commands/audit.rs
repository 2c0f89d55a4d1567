//! `audit`.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use rolecast::Decision;
use rolecast::audit::{Power, Reach, Risk};
use rolecast::host::Setup;
use rolecast::permission::Verdict;
use serde_json::json;

use super::{DONE, FAILED};
use crate::terminal::{self, one_line};

#[derive(Args)]
pub struct Audit {
    /// The skill; with none, a run without a skill
    #[arg(value_name = "NAME|PATH")]
    name: Option<String>,
    /// Explain the verdict on one call, as in 'bash(git push)', wherever the skill could make it
    #[arg(long, value_name = "CALL")]
    call: Option<String>,
    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "call")]
    mermaid: bool,
    /// Exit with 1 if a run can read private data, take in untrusted content and send data out: 'allow' if it can
    /// without asking, 'ask' if it can at all
    #[arg(long, value_name = "DECISION", value_parser = ["allow", "ask"], conflicts_with = "call")]
    fail_on: Option<String>,
}

impl Audit {
    pub fn execute(self, setup: &Setup, json: bool) -> Result<u8> {
        let runtime = setup.preview_runtime()?;
        let mut skills = setup.settings().skill.clone();
        skills.extend(self.name);
        let run = setup.activate(&runtime, runtime.run("").caller(setup.caller()?), &skills)?;
        if let Some(call) = self.call {
            explain(&run.explain(&call)?, json);
            return Ok(DONE);
        }
        let reach = run.audit()?;
        let settings = setup.settings();
        let mut risks = reach.risks(settings.net == Some(true));
        if settings.no_sandbox == Some(true) {
            risks = unconfined(reach.clone()).risks(true);
        }
        if json {
            let mut all = json!(reach);
            all["risks"] = json!(risks);
            terminal::print_json(&all);
        } else if self.mermaid {
            terminal::print(&mermaid(&reach));
        } else {
            terminal::print(&[tree(&reach), warnings(&risks)].concat().join("\n"));
        }
        let threshold = self.fail_on.and_then(|word| word.parse::<Decision>().ok());
        let fails = threshold.is_some_and(|limit| risks.iter().any(|risk| risk.decision <= limit));
        Ok(if fails { FAILED } else { DONE })
    }
}

/// Without the sandbox, nothing keeps a skill to its hosts.
fn unconfined(mut reach: Reach) -> Reach {
    reach.limits_hosts = false;
    reach.children = std::mem::take(&mut reach.children).into_iter().map(unconfined).collect();
    reach
}

fn warnings(risks: &[Risk]) -> Vec<String> {
    let mut lines = Vec::new();
    for Risk { path, decision, reads, takes, sends, .. } in risks {
        let how = if *decision == Decision::Allow { "without asking" } else { "if you approve its calls" };
        lines.push(format!("\n{} could be made to leak, {how}. It can:", path.join(" → ")));
        let steps = [("read private data", reads), ("take in untrusted content", takes), ("send data out", sends)];
        lines.extend(steps.map(|(what, by)| format!("  {what}, by {}", one_line(by, usize::MAX))));
    }
    lines
}

fn word(decision: Decision) -> String {
    format!("{decision:?}").to_lowercase()
}

fn explain(verdicts: &[(Vec<String>, Verdict)], json: bool) {
    if json {
        let entry = |(path, verdict): &(Vec<String>, Verdict)| json!({ "path": path, "decision": verdict.decision, "objections": verdict.objections });
        return terminal::print_json(&verdicts.iter().map(entry).collect::<Vec<_>>());
    }
    for (path, verdict) in verdicts {
        let reasons: String = verdict.objections.iter().map(|objection| format!("\n    {objection}")).collect();
        terminal::print(&format!("{}: {}{reasons}", path.join(" → "), word(verdict.decision)));
    }
}

fn power(Power { name, rules, otherwise, policy, .. }: &Power) -> String {
    let unbounded = rules.iter().any(|rule| !rule.contains('('));
    let what = if unbounded { name.clone() } else { format!("{name}, only {}", rules.join(", ")) };
    let fallback = if policy.is_empty() { word(*otherwise) } else { format!("else {}", word(*otherwise)) };
    let mut verdicts = policy.clone();
    verdicts.push(fallback);
    format!("{what} [{}]", verdicts.join("; "))
}

/// The lines that describe a frame, without its children.
fn facts(reach: &Reach) -> Vec<String> {
    let lists = [
        ("requires", &reach.prerequisites),
        ("can activate", &reach.activates),
        ("never", &reach.disallowed),
        ("inline command", &reach.inline_commands),
        ("tools from the hook", &reach.hooks),
        ("tools from the MCP server", &reach.servers),
    ];
    let listed = lists.into_iter().flat_map(|(label, items)| items.iter().map(move |item| format!("{label}: {item}")));
    let fault = reach.fault.iter().map(|fault| format!("cannot start: {fault}"));
    let openings = reach.hosts.iter().chain(&reach.secrets).map(|it| format!("{} [{}]", it.rule, word(it.decision)));
    let mut facts: Vec<_> = reach.tools.iter().map(power).chain(openings).chain(listed).chain(fault).collect();
    if reach.lends_tools {
        facts.push("can also start skills that inherit these tools (each is shown once, elsewhere)".into());
    }
    facts.into_iter().map(|line| one_line(&line, usize::MAX)).collect()
}

pub fn tree(reach: &Reach) -> Vec<String> {
    let mut title = reach.skill.clone();
    if !reach.via.is_empty() {
        let _ = write!(title, ", through {}", reach.via.join(", "));
    }
    title += match reach {
        Reach { repeated: true, .. } => " (shown in full elsewhere)",
        Reach { inherits: true, .. } => " (declares no grant, so it inherits)",
        _ => "",
    };
    let mut branches: Vec<_> = facts(reach).into_iter().map(|fact| vec![fact]).collect();
    branches.extend(reach.children.iter().map(tree));
    let mut lines = vec![title];
    for (index, branch) in branches.iter().enumerate() {
        let is_last = index + 1 == branches.len();
        let connector = if is_last { "└─ " } else { "├─ " };
        let indent = if is_last { "   " } else { "│  " };
        for (row, line) in branch.iter().enumerate() {
            lines.push(format!("{}{line}", if row == 0 { connector } else { indent }));
        }
    }
    lines
}

fn mermaid(root: &Reach) -> String {
    // Rules and commands come from other people's files, so all but plain characters are escaped.
    let escape = |c: char| {
        if c.is_alphanumeric() || " _-.,/".contains(c) { c.to_string() } else { format!("#{};", u32::from(c)) }
    };
    let text = |text: &str| text.chars().map(escape).collect::<String>();
    let frames: Vec<_> = root.walk().into_iter().map(|(_, reach)| reach).collect();
    // A skill that appears several times has one node: the frame that is shown in full.
    let positions: HashMap<_, _> = frames.iter().zip(0..).map(|(reach, at)| (std::ptr::from_ref(*reach), at)).collect();
    let in_full = frames.iter().enumerate().rev().filter(|(_, reach)| !reach.repeated);
    let in_full: HashMap<_, _> = in_full.map(|(at, reach)| (&reach.skill, at)).collect();
    let node = |wanted: &Reach| {
        let shown_in_full = in_full.get(&wanted.skill).filter(|_| wanted.repeated);
        shown_in_full.or_else(|| positions.get(&std::ptr::from_ref(wanted))).copied()
    };
    let mut chart = String::from("flowchart LR\n");
    for (at, reach) in frames.iter().enumerate().filter(|(at, reach)| node(reach) == Some(*at)) {
        let lines: String = facts(reach).iter().map(|fact| format!("<br>{}", text(fact))).collect();
        let _ = writeln!(chart, "    n{at}[\"<b>{}</b>{lines}\"]", text(&reach.skill));
        for child in &reach.children {
            let _ =
                writeln!(chart, "    n{at} -->|\"{}\"| n{}", text(&child.via.join(", ")), node(child).unwrap_or(at));
        }
    }
    chart
}
