//! The layer that really does things: it calls the model, the permission check, the middleware and the tools.

mod model;
mod scope;
mod survey;
mod tool;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::Value;

use super::{Attempt, CallResult, ChildMode, ControlCall, ControlKind, Effect, Effects, Frame, Outcome, Preparation};
use crate::helpers::catch_panic;
use crate::permission::{Access, Need};
use crate::plan::Rejection;
use crate::report::Ending;

pub(crate) use survey::survey_now;

pub(crate) struct Live;

impl Effects for Live {
    fn perform<'a>(&'a self, attempt: Attempt<'a>) -> BoxFuture<'a, Outcome> {
        let frame = attempt.frame;
        let middleware = &frame.run.services.middleware;
        // Each kind has a future of its own, so that a run which waits for its model holds only that much memory.
        let work = match attempt.effect {
            Effect::CallModel(call) => model::call(frame, call, attempt.allowance).boxed(),
            Effect::CallTool(call) => tool::call(attempt, call).map(Outcome::from).boxed(),
            Effect::Admit(control) => admit(frame, control).map(or_outcome).boxed(),
            Effect::BeforeControl(call) => {
                middleware.before_tool(frame, call).map(|done| or_outcome(done.map(Outcome::Prepared))).boxed()
            }
            Effect::Survey(wanted) => survey::call(frame, wanted).boxed(),
            Effect::BeforeTask(task, earlier) => {
                middleware.before_task(frame, task, earlier).map(|done| or_outcome(done.map(Outcome::Prepared))).boxed()
            }
            Effect::BeforeAnswer { messages, was_sent_back } => {
                let done = middleware.before_answer(frame, messages, *was_sent_back);
                done.map(|done| or_outcome(done.map(Outcome::Prepared))).boxed()
            }
            Effect::CheckOutput(output) => check_output(frame, output).boxed(),
            Effect::AfterControl(call, result) => {
                middleware.after_tool(frame, call, CallResult::clone(result)).map(Outcome::from).boxed()
            }
            // A frame without a model is in a workflow, which must not read the clock.
            Effect::Mail(call) => frame.run.mail.perform(&frame.address, call, frame.model.is_some()).boxed(),
        };
        let Some(stop) = &frame.stop else { return work };
        stop.run_until_cancelled(work).map(|outcome| outcome.unwrap_or(Ending::Cancelled.into())).boxed()
    }
}

fn or_outcome(result: Result<Outcome, impl Into<Outcome>>) -> Outcome {
    result.unwrap_or_else(Into::into)
}

/// A resume that is given no check takes any answer that meets the schema.
async fn check_output(frame: &Frame, output: &Value) -> Outcome {
    let entry = &frame.plan.skills.whole;
    let complaint = match (&frame.run.output_check, &entry.skill.output_schema) {
        (Some(check), _) => {
            catch_panic(async { check(output.clone()).await }).await.err().map(|error| error.to_string())
        }
        (None, Some(schema)) => entry.output_schema.validate(schema, output).err(),
        (None, None) => None,
    };
    let context = complaint.map(|complaint| frame.run.redacted(complaint));
    Outcome::Prepared(Preparation { context, ..Preparation::default() })
}

/// The permission check comes first, so that a refusal does not tell which skills exist.
async fn admit(frame: &Frame, ControlCall { call, kind, .. }: &ControlCall) -> Result<Outcome, CallResult> {
    let tool = frame.control_tool(&call.name)?;
    let needs = match kind {
        ControlKind::Use => vec![Need::required(Access::Call)],
        ControlKind::Load(skill) | ControlKind::Activate(skill) => frame.plan.needs_of_skill(skill),
        ControlKind::Spawn(child) => frame.plan.needs_of_skill(&child.skill),
    };
    frame.permit(call, tool.traits(), &needs, None).await?;
    match kind {
        ControlKind::Use => {}
        ControlKind::Load(skill) => {
            if frame.plan.resolve_load(tool, skill)?.last().is_some_and(|entry| entry.skill.forks()) {
                return Err(Rejection::WorksApart(skill.clone()).into());
            }
        }
        ControlKind::Activate(skill) => drop(frame.plan.resolve_activation(tool, skill)?),
        ControlKind::Spawn(child) => {
            drop(frame.plan.resolve_child(tool, &child.skill, child.output_schema.as_ref())?)
        }
    }
    Ok(Outcome::Admitted { spawn: kind.mode().is_some(), background: kind.mode() == Some(ChildMode::Background) })
}
