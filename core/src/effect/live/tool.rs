//! One call of an ordinary tool: the middleware, the schema, the tool's needs, the permission check, and the work.

use std::sync::Arc;

use super::scope::LiveCall;
use crate::effect::{Attempt, Call, CallResult, Frame, Preparation};
use crate::helpers::{catch_panic, did_you_mean, lock};
use crate::model::{Cached, ToolSpec};
use crate::permission::{Access, Need, ToolTraits, refusal};
use crate::report::Approval;
use crate::tool::{Action, Approved, Body, Output, Prepare, Refusal, Tool, ToolContext, ToolError};

pub(super) async fn call(attempt: Attempt<'_>, call: &Arc<Call>) -> CallResult {
    try_call(&attempt, call).await.unwrap_or_else(|result| result)
}

async fn try_call(attempt: &Attempt<'_>, call: &Arc<Call>) -> Result<CallResult, CallResult> {
    let frame = attempt.frame;
    let equipment = frame.equipped().await;
    let tool = frame.tool(&call.name);
    // A call that may already have run is never run again, even if it is still allowed.
    if attempt.is_repeat && !(equipment.is_ok() && tool.is_some_and(Tool::is_idempotent)) {
        return Err(CallResult::in_doubt());
    }
    let offered = &equipment?.offered;
    let Some((tool, Body::Effect(prepare))) = tool.map(|tool| (tool, tool.body())) else {
        return Err(unknown_tool(frame, &call.name, offered));
    };
    let call = &call.normalized(tool);
    if frame.run.services.middleware.is_empty() {
        return check_and_run(attempt, call, tool, prepare).await;
    }
    Box::pin(through_middleware(attempt, call, tool, prepare)).await
}

async fn through_middleware(
    attempt: &Attempt<'_>,
    call: &Arc<Call>,
    tool: &Tool,
    prepare: &Arc<Prepare>,
) -> Result<CallResult, CallResult> {
    let frame = attempt.frame;
    let middleware = &frame.run.services.middleware;
    let preparation = middleware.before_tool(frame, call).await?;
    let call = preparation.apply_to_call(call);
    let mut result = check_and_run(attempt, &call, tool, prepare).await.unwrap_or_else(|result| result);
    if result.stopped.is_none() {
        let made =
            result.arguments.as_deref().map_or(call.clone(), |changed| Arc::new(call.with_arguments(changed.clone())));
        result = middleware.after_tool(frame, &made, result).await;
    }
    Ok(preparation.apply_to_result(result))
}

async fn check_and_run(
    attempt: &Attempt<'_>,
    call: &Arc<Call>,
    tool: &Tool,
    prepare: &Arc<Prepare>,
) -> Result<CallResult, CallResult> {
    let frame = attempt.frame;
    let scope = LiveCall::new(frame, call, tool);
    let action = match action_of(frame, call, &scope.context(Approved::default()), prepare).await {
        Ok(action) => with_safe_preview(frame, action),
        Err(error) if has_tool(frame, call, tool) => return Err(error),
        // The error could tell something about the files that the call named, so the refusal takes its place.
        Err(error) => {
            frame.permit(call, tool.traits(), &[Need::required(Access::Call)], None).await?;
            return Err(error);
        }
    };
    let permit = frame.decide(call, tool.traits(), &action.needs, action.preview.clone(), None).await?;
    let mut result = match permit.arguments {
        None => run(attempt, &scope, action, permit.approved).await,
        Some(arguments) => Box::pin(run_changed(attempt, call.with_arguments(arguments), tool, prepare)).await,
    };
    if let (Some(reason), Ok(result) | Err(result)) = (permit.reason, &mut result) {
        result.content += &format!("\n\n[The operator approved this call, and said: {reason}]");
    }
    result
}

/// Runs a call whose arguments a person has written. That approves them, but middleware, grant and `deny` rules hold.
async fn run_changed(
    attempt: &Attempt<'_>,
    call: Call,
    tool: &Tool,
    prepare: &Arc<Prepare>,
) -> Result<CallResult, CallResult> {
    let frame = attempt.frame;
    let call = Arc::new(call).normalized(tool);
    let checked = async {
        let preparation = frame.run.services.middleware.before_tool(frame, &call).await?;
        if preparation.arguments.is_some() {
            return Err(CallResult::denied(
                "Middleware would change these arguments too, so the call did not run.".into(),
            ));
        }
        let scope = LiveCall::new(frame, &call, tool);
        let action = action_of(frame, &call, &scope.context(Approved::default()), prepare).await?;
        let permit = frame.decide(&call, tool.traits(), &action.needs, None, Some(Approval::Once)).await?;
        Ok(preparation.apply_to_result(run(attempt, &scope, action, permit.approved).await?))
    };
    let result = checked.await.unwrap_or_else(|result| result);
    let note = frame.run.redacted(format!("[The operator changed the arguments to {}]", call.arguments));
    Ok(Preparation { arguments: Some(call.arguments.clone()), context: Some(note), asks: None }.apply_to_result(result))
}

async fn run(
    attempt: &Attempt<'_>,
    scope: &Arc<LiveCall>,
    action: Action,
    mut approved: Approved,
) -> Result<CallResult, CallResult> {
    let LiveCall { frame, call, tool, .. } = &**scope;
    if let Some(wants) = &action.wants_secret {
        approved.secrets = frame.permit_secrets(call, tool.traits(), wants).await?;
    }
    // The slot comes first, so that the journal never marks a call as started while it only queues.
    let _slot = if tool.only_asks() { None } else { frame.run.take_slot().await? };
    attempt.report_start(tool.is_idempotent()).await?;

    let context = scope.context(approved);
    let allowed = tool.time_allowed();
    match tokio::time::timeout(allowed, catch_panic(async { (action.run)(context).await })).await {
        Ok(Ok(Output { text, images })) => {
            let notes = std::mem::take(&mut *lock(&scope.new_notes));
            Ok(CallResult { images, notes, ..CallResult::ok(frame.run.redacted(text)) })
        }
        Ok(Err(error)) => Err(failure(frame, error)),
        Err(_) => Err(CallResult::error(format!("The call was stopped after {allowed:?}, its time-out."))),
    }
}

fn has_tool(frame: &Frame, call: &Call, tool: &Tool) -> bool {
    call.declared || frame.plan.guard.offers(tool.name())
}

async fn action_of(
    frame: &Frame,
    call: &Call,
    context: &ToolContext,
    prepare: &Arc<Prepare>,
) -> Result<Action, CallResult> {
    let tool = &context.tool;
    if let Err(refusal) = call.checked(tool) {
        Box::pin(appeal(frame, call, context, refusal)).await?;
    }
    let arguments = &call.arguments;
    // Preparing may itself fetch something, as `install_skill` does. Only the workspace's tools are known not to.
    let traits = tool.traits();
    if traits.needs_confirmation && !traits.is_in_workspace && !has_tool(frame, call, tool) {
        return Err(CallResult::error("You do not have this tool."));
    }
    let preparing = async {
        let variant = tool.variant(context, arguments)?;
        let prepare = variant.as_ref().unwrap_or(prepare);
        if !tool.is_slow_to_prepare() {
            return prepare(arguments);
        }
        let prepare = prepare.clone();
        let arguments = arguments.clone();
        tokio::task::spawn_blocking(move || prepare(&arguments)).await?
    };
    catch_panic(preparing).await.map_err(|error| failure(frame, error))
}

/// Lets the tool's own validator decide on arguments that its schema has refused.
async fn appeal(frame: &Frame, call: &Call, context: &ToolContext, refusal: CallResult) -> Result<(), CallResult> {
    let tool = &context.tool;
    if !has_tool(frame, call, tool) {
        return Err(refusal);
    }
    let Some(verdict) = tool.ask_validator(context, &call.arguments) else { return Err(refusal) };
    match tokio::time::timeout(tool.time_allowed(), catch_panic(verdict)).await {
        Ok(verdict) => verdict.map_err(|complaint| call.invalid(frame.run.redacted(complaint.to_string()))),
        Err(_) => Err(refusal),
    }
}

/// Replaces a preview that would show a file which the frame may not read.
fn with_safe_preview(frame: &Frame, mut action: Action) -> Action {
    let Some((reading, instead)) = action.redacted_preview.take().map(|both| *both) else { return action };
    let is_open = frame.plan.guard.restrictions(ToolTraits::named("read"), &Need::incidental(reading)).is_empty();
    if is_open { action } else { action.preview(move || instead.clone()) }
}

fn failure(frame: &Frame, error: ToolError) -> CallResult {
    if let Some(Refusal(refusal)) = error.downcast_ref() {
        return CallResult::denied(refusal.clone());
    }
    match error.downcast::<CallResult>() {
        Ok(result) => *result,
        Err(error) => CallResult::error(frame.run.redacted(error.to_string())),
    }
}

fn unknown_tool(frame: &Frame, name: &str, offered: &[Cached<ToolSpec>]) -> CallResult {
    let planner = &frame.plan.planner;
    let guard = &frame.plan.guard;
    let is_undeclared_delegate = name.strip_prefix("delegate_").is_some_and(|skill| planner.skill(skill).is_some());
    let is_of_closed = |server: &String| name.starts_with(&format!("mcp__{server}__")) && !guard.reaches(server);
    if is_undeclared_delegate || planner.registry.servers.iter().any(is_of_closed) {
        return CallResult::denied(refusal(name, [format!("grant: skill '{}' does not have it.", guard.skill)]));
    }
    let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
    let hint = match planner.registry.remedy_for(name) {
        Some(remedy) => format!(" {remedy}"),
        None => did_you_mean(name, names.iter().copied()),
    };
    let list = if names.is_empty() { "none".into() } else { names.join(", ") };
    CallResult::error(format!("There is no tool named '{name}'.{hint} Your tools: {list}."))
}
