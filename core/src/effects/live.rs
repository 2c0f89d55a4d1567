use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Admission, Call, CallResult, Effects, Entrance, Permitted, Purpose, Question, guarded};
use crate::model::{Delta, ModelError, Reply, Request};
use crate::permission::{Access, Need, refusal};
use crate::run::Frame;
use crate::tool::Body;
use crate::{Ending, ErrorKind, EventKind, Limit, Output, ToolContext, ToolError, did_you_mean};

/// A frame compacts when its next request would fill this much of the model's context.
const CONTEXT_PERCENT: u64 = 80;

/// The real thing: the model, the permission check and the tools.
pub(crate) struct Live;

impl Effects for Live {
    fn think<'a>(&'a self, frame: &'a Frame, question: Question<'a>) -> BoxFuture<'a, Result<Reply, Ending>> {
        Box::pin(async move {
            let (model, skill) = (&frame.setting.model, &frame.plan.whole.skill);
            if model.context_window().is_some_and(|window| question.size > window / 100 * CONTEXT_PERCENT) {
                return Err(Limit::Context.into());
            }
            let equipment = frame
                .equipped()
                .await
                .map_err(|error| frame.tree.halt.get().cloned().unwrap_or(Ending::failed(error)))?;
            let mut request = Request::new(question.system, &[], question.messages);
            if !question.aside {
                (request.tools, request.temperature) = (&equipment.offered, skill.temperature);
                request.output_schema = skill.output_schema.as_ref();
                frame.emit(|| EventKind::ModelAsked { ask: question.ask });
            }
            let progress = |delta: Delta<'_>| match delta {
                _ if question.aside => {}
                Delta::Text(text) => frame.emit(|| EventKind::Text { text: text.into() }),
                Delta::Retry(reason) => {
                    frame.emit(|| EventKind::TextWithdrawn { reason: frame.tree.redacted(reason.into()) })
                }
            };
            guarded(async { Ok(model.complete(request, &progress).await?) }).await.map_err(|error| {
                match error.downcast_ref().map_or(ErrorKind::Other, ModelError::kind) {
                    ErrorKind::Overflow => Limit::Context.into(),
                    kind => Ending::Failed { error: frame.tree.redacted(error.to_string()), kind },
                }
            })
        })
    }

    fn authorize<'a>(
        &'a self,
        frame: &'a Arc<Frame>,
        call: &'a Arc<Call>,
    ) -> BoxFuture<'a, Result<Permitted, CallResult>> {
        Box::pin(async move {
            let equipment = frame.equipped().await.map_err(Ending::failed)?;
            let tool = frame.tool(&call.name);
            let Some((tool, Body::Effect(prepare))) = tool.as_ref().map(|tool| (tool, tool.body())) else {
                return Err(unknown_tool(frame, &call.name, equipment.offered.iter().map(|spec| spec.name.as_str())));
            };
            let has_tool = || call.declared || frame.guard.offers(tool.name());
            // Only the workspace's tools are known to prepare by just looking. Another may fetch what it would show.
            let prepared = match call.checked(tool) {
                Ok(_) if tool.asks() && tool.workspace().is_none() && !has_tool() => {
                    Err(CallResult::error("You do not have this tool."))
                }
                Ok(arguments) => guarded(async { prepare(arguments) }).await.map_err(|error| failure(frame, error)),
                Err(invalid) => Err(invalid),
            };
            let mut action = match prepared {
                Ok(action) => action,
                Err(error) if has_tool() => return Err(error),
                // A tool that the frame does not have is refused, and tells nothing of the files that the call named.
                Err(error) => {
                    let refusal = frame.permit(call, tool, &[Need::required(Access::Call)], None).await.err();
                    return Err(refusal.unwrap_or(error));
                }
            };
            if let Some((reading, instead)) = action.discreet.take().map(|discreet| *discreet)
                && !frame.guard.restrictions("read", &Need::incidental(reading)).is_empty()
            {
                action = action.preview(move || instead.clone());
            }
            let approved = frame.permit(call, tool, &action.needs, action.preview.as_deref()).await?;
            let context = ToolContext { frame: frame.clone(), call: call.clone(), tool: tool.clone(), approved };
            Ok(Permitted { action, context, slot: None })
        })
    }

    fn perform<'a>(
        &'a self,
        frame: &'a Frame,
        Permitted { action, context, .. }: Permitted,
    ) -> BoxFuture<'a, CallResult> {
        Box::pin(async move {
            let allowed = context.tool.time_allowed();
            match tokio::time::timeout(allowed, guarded(async { (action.run)(context).await })).await {
                Ok(Ok(Output { text, images })) => CallResult { images, ..CallResult::ok(frame.tree.redacted(text)) },
                Ok(Err(error)) => failure(frame, error),
                Err(_) => CallResult::error(format!("The call was stopped after {allowed:?}, its time-out.")),
            }
        })
    }

    fn admit<'a>(&'a self, frame: &'a Frame, entrance: Entrance<'a>) -> BoxFuture<'a, Result<Admission, CallResult>> {
        Box::pin(async move {
            let Entrance { call, tool, purpose } = entrance;
            let needs = match purpose {
                Purpose::Use => vec![Need::required(Access::Call)],
                Purpose::Load(skill) | Purpose::Spawn(skill, _) => {
                    // A denied skill must not come in as another's prerequisite.
                    let parts = frame.tree.with_prerequisites(skill).unwrap_or_default();
                    let others = parts.iter().map(|part| &part.skill.name).filter(|name| *name != skill);
                    let others = others.map(|name| Need::incidental(Access::Skill(name.clone())));
                    std::iter::once(Need::required(Access::Skill(skill.into()))).chain(others).collect()
                }
            };
            frame.permit(call, tool, &needs, None).await?;
            entrance.resolve(frame)
        })
    }
}

fn failure(frame: &Frame, error: ToolError) -> CallResult {
    match error.downcast::<CallResult>() {
        Ok(refusal) => *refusal,
        Err(error) => CallResult::error(frame.tree.redacted(error.to_string())),
    }
}

fn unknown_tool<'a>(frame: &Frame, name: &str, offered: impl Iterator<Item = &'a str> + Clone) -> CallResult {
    let hidden_delegate = name.strip_prefix("delegate_").is_some_and(|skill| frame.tree.skill(skill).is_some());
    let mut servers = frame.tree.shared.servers.iter().flat_map(|servers| servers.names());
    let unstarted =
        servers.any(|server| name.starts_with(&format!("mcp__{server}__")) && !frame.guard.reaches(&server));
    if hidden_delegate || unstarted {
        return CallResult::denied(refusal(name, [format!("grant: skill '{}' does not have it.", frame.guard.skill)]));
    }
    let (hint, names) = (did_you_mean(name, offered.clone()), offered.collect::<Vec<_>>().join(", "));
    CallResult::error(format!(
        "There is no tool named '{name}'.{hint} Your tools: {}.",
        if names.is_empty() { "none" } else { &names }
    ))
}
