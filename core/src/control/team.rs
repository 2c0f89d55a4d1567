//! `run_team`: a lead splits the goal, workers do the parts, and a reviewer sends work back a bounded number of times.

use std::sync::Arc;

use futures::future::join_all;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::spawn::{Child, Spawn};
use super::{GENERAL, combined};
use crate::effects::{Call, CallResult, Entrance, Purpose};
use crate::run::Frame;
use crate::tool::schema_of;
use crate::{CallStatus, Tool};

const DEFAULT_WORKERS: u32 = 3;
const MAX_REVISIONS: u32 = 2;
const DEFAULT_REVIEWER: &str = "critic";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Args {
    /// What the team is to achieve, in full.
    goal: String,
    /// The skill that splits the goal. Default: general.
    lead: Option<String>,
    /// The skill that does each part. Default: general.
    worker: Option<String>,
    /// The skill that checks the parts. Default: critic.
    reviewer: Option<String>,
    /// Give each worker a git worktree of its own.
    worktree: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
struct Review {
    /// The parts that need more work. Empty if all is well.
    revisions: Vec<Revision>,
}

#[derive(Deserialize, JsonSchema)]
struct Revision {
    /// The part's number.
    part: usize,
    /// What to change.
    feedback: String,
}

pub(super) async fn run(frame: &Arc<Frame>, call: &Call, tool: &Tool, args: Args) -> Result<CallResult, CallResult> {
    let Args { goal, lead, worker, reviewer, worktree } = args;
    let (lead, worker) = (lead.as_deref().unwrap_or(GENERAL), worker.as_deref().unwrap_or(GENERAL));
    let reviewer = reviewer.as_deref().unwrap_or(if frame.tree.skill(DEFAULT_REVIEWER).is_some() {
        DEFAULT_REVIEWER
    } else {
        GENERAL
    });
    // A wrong name should cost no work.
    for name in [worker, reviewer].into_iter().filter(|name| frame.tree.skill(name).is_none()) {
        Entrance { call, tool, purpose: Purpose::Spawn(name, None) }.resolve(frame)?;
    }
    let members: Vec<_> = [worker, reviewer].into_iter().filter_map(|name| frame.tree.skill(name)).collect();
    frame.tree.effects.keep_skills(frame, &members).await;
    let size = frame.tree.skill(worker).and_then(|entry| entry.skill.swarm?.default).unwrap_or(DEFAULT_WORKERS);
    let mut children = 0;
    let mut member = |skill, task| {
        children += 1;
        Spawn::new(call, tool, skill, task).numbered(children)
    };

    let parts = json!({ "type": "array", "items": { "type": "string" }, "minItems": 1, "maxItems": size });
    let schema = json!({ "type": "object", "properties": { "parts": parts }, "required": ["parts"] });
    let task = format!(
        "Split this goal into {size} independent parts, or fewer if it is too small, for workers who do one each. \
         State each part in full. Do not do the work.\n\n# Goal\n\n{goal}"
    );
    let split = member(lead, task).answering_in(schema).run(frame).await?.output;
    let parts: Vec<_> = split["parts"].as_array().into_iter().flatten().filter_map(|part| part.as_str()).collect();

    let brief = |part: &str| {
        format!("Do your part of a team's goal, and report the result.\n\n# Goal\n\n{goal}\n\n# Your part\n\n{part}")
    };
    let workers: Vec<_> =
        parts.iter().map(|part| member(worker, brief(part)).in_worktree(worktree).run(frame)).collect();
    let mut work = join_all(workers).await;

    let (mut review, mut rounds) = (schema_of::<Review>(), 0);
    if let Some(Value::Object(part)) = review.pointer_mut("/properties/revisions/items/properties/part") {
        part.extend([("minimum".into(), 1.into()), ("maximum".into(), parts.len().into())]);
    }
    loop {
        let mut report = report(&parts, &work);
        if report.status != CallStatus::Ok {
            return Err(report);
        }
        let task =
            format!("Review a team's work against its goal.\n\n# Goal\n\n{goal}\n\n# Work\n\n{}", report.content);
        let revisions = match member(reviewer, task).answering_in(review.clone()).run(frame).await {
            Ok(review) => Review::deserialize(review.output).unwrap_or_default().revisions,
            Err(failure) => return Err(combined([("Work".into(), report), ("Review".into(), failure)])),
        };
        if revisions.is_empty() {
            report.content += "\n\nThe reviewer approved this work.";
            return Ok(report);
        }
        let objections: Vec<_> =
            revisions.iter().map(|Revision { part, feedback }| format!("- Part {part}: {feedback}")).collect();
        if rounds == MAX_REVISIONS {
            return Err(CallResult::error(format!(
                "{}\n\nThe reviewer still objects:\n{}",
                report.content,
                objections.join("\n")
            )));
        }
        rounds += 1;
        let (mut sent_back, mut again) = (Vec::new(), Vec::new());
        for (at, earlier) in work.iter().flatten().enumerate() {
            let feedback: Vec<_> =
                revisions.iter().filter(|revision| revision.part == at + 1).map(|r| r.feedback.as_str()).collect();
            if !feedback.is_empty() {
                let task = format!(
                    "{}\n\n# Your earlier result\n\n{}\n\n# What to change\n\n{}",
                    brief(parts[at]),
                    earlier.content,
                    feedback.join("\n")
                );
                sent_back.push(at);
                again.push(member(worker, task).in_worktree_of(earlier.worktree.clone()).run(frame));
            }
        }
        sent_back.into_iter().zip(join_all(again).await).for_each(|(at, redone)| work[at] = redone);
    }
}

fn report(parts: &[&str], work: &[Result<Child, CallResult>]) -> CallResult {
    let results = work
        .iter()
        .map(|result| result.as_ref().map_or_else(CallResult::clone, |child| CallResult::ok(child.content.clone())));
    combined(parts.iter().zip(1..).map(|(part, n)| format!("Part {n}: {part}")).zip(results))
}
