use std::borrow::Cow;

use crate::effect::{Frame, ModelCall, Outcome};
use crate::error::ErrorKind;
use crate::helpers::catch_panic;
use crate::model::{Cached, Delta, Message, Model, ModelError, Reply, Request};
use crate::report::{Ending, EventKind, Limit};
use crate::tool::ToolError;

/// A frame compacts when its next request would fill this much of the model's context.
const CONTEXT_PERCENT: u64 = 80;

pub(super) async fn call(frame: &Frame, call: &ModelCall) -> Result<Outcome, Ending> {
    let model = frame.model.as_deref().ok_or_else(|| Ending::failed(ErrorKind::Invalid, "the runtime has no model"))?;
    if model.context_window().is_some_and(|window| call.size > window / 100 * CONTEXT_PERCENT) {
        return Err(Limit::Context.into());
    }
    let equipment = frame.equipped().await?;
    // Only the process that runs the servers knows their instructions, so they are no part of the effect.
    let extended_prompt = equipment.extend_prompt(&call.system);
    let mut request = Request::new(&call.system, &[], &call.messages);
    if !call.is_summary {
        request.system = extended_prompt.as_ref().unwrap_or(&call.system);
        let skill = &frame.plan.skills.whole.skill;
        request.tools = &equipment.offered;
        request.temperature = skill.temperature;
        request.output_schema = skill.output_schema.as_ref();
    }
    if frame.run.services.middleware.is_empty() {
        let reply = complete(frame, call, model, request).await?;
        return Ok(Outcome::Replied { reply, context: None });
    }
    Box::pin(through_middleware(frame, call, model, request)).await
}

async fn through_middleware(
    frame: &Frame,
    call: &ModelCall,
    model: &dyn Model,
    request: Request<'_>,
) -> Result<Outcome, Ending> {
    let middleware = &frame.run.services.middleware;
    let context = middleware.before_model(frame, request, call.is_summary).await?;
    let mut messages = Cow::Borrowed(request.messages);
    if let Some(context) = &context {
        messages.to_mut().push(Cached::new(Message::user(context)));
    }
    let request = Request { messages: &messages, ..request };
    let reply = complete(frame, call, model, request).await?;
    let streamed = reply.message.content.clone();
    let reply = middleware.after_model(frame, request, call.is_summary, reply).await?;
    if !call.is_summary && reply.message.content != streamed {
        frame.emit(|| EventKind::TextWithdrawn { reason: "middleware changed the reply".into() });
        frame.emit(|| EventKind::Text { text: reply.message.content.clone() });
    }
    Ok(Outcome::Replied { reply, context })
}

async fn complete(frame: &Frame, call: &ModelCall, model: &dyn Model, request: Request<'_>) -> Result<Reply, Ending> {
    if !call.is_summary {
        frame.emit(|| EventKind::ModelAsked { ask: call.number });
    }
    let progress = |delta: Delta<'_>| match delta {
        _ if call.is_summary => {}
        Delta::Text(text) => frame.emit(|| EventKind::Text { text: text.into() }),
        Delta::Retry(reason) => frame.emit(|| EventKind::TextWithdrawn { reason: frame.run.redacted(reason.into()) }),
    };
    let reply = catch_panic::<_, ToolError>(async { Ok(model.complete(request, &progress).await?) }).await;
    reply.map_err(|error| match error.downcast_ref().map_or(ErrorKind::Other, ModelError::kind) {
        ErrorKind::Overflow => Limit::Context.into(),
        kind => Ending::failed(kind, frame.run.redacted(error.to_string())),
    })
}
