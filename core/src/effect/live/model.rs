use std::borrow::Cow;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use crate::effect::{Allowance, Frame, ModelCall, Outcome};
use crate::error::ErrorKind;
use crate::helpers::{catch_panic, lock};
use crate::model::{Cached, Delta, Message, Model, ModelError, Reply, Request, Usage};
use crate::report::{Ending, EventKind, Limit};
use crate::tool::ToolError;

/// A frame compacts when its next request would fill this much of the model's context.
const CONTEXT_PERCENT: u64 = 80;

/// Counts the tokens of a call's failed attempts.
struct Retries {
    usage: Mutex<Usage>,
    allowance: Allowance,
}

impl Retries {
    fn check(&self) -> Result<(), Limit> {
        self.allowance.check(*lock(&self.usage))
    }
}

/// A reply, and what middleware added to its request.
type Replied = (Reply, Option<String>);

pub(super) async fn call(frame: &Arc<Frame>, call: &ModelCall, allowance: Allowance) -> Outcome {
    let retries = Retries { usage: Mutex::default(), allowance };
    let replied = ask(frame, call, &retries).await;
    let retried = *lock(&retries.usage);
    match replied {
        Ok((reply, context)) => Outcome::Replied { reply, received: Vec::new(), context, retried },
        Err(ending) => Outcome::Stopped { ending, retried },
    }
}

async fn ask(frame: &Arc<Frame>, call: &ModelCall, retries: &Retries) -> Result<Replied, Ending> {
    let model = frame.model.as_deref().ok_or_else(|| Ending::failed(ErrorKind::Invalid, "the runtime has no model"))?;
    if model.context_window().is_some_and(|window| call.size > window / 100 * CONTEXT_PERCENT) {
        return Err(Limit::Context.into());
    }
    let equipment = frame.equipped().await?;
    // Only the process that runs the servers knows their instructions, so they are no part of the effect.
    let extended_prompt = equipment.extend_prompt(&call.system);
    let mut request = Request::new(&call.system, &[], &call.messages);
    request.caller = frame.run.caller.id();
    if !call.is_summary {
        request.system = extended_prompt.as_ref().unwrap_or(&call.system);
        let skill = &frame.plan.skills.whole.skill;
        request.tools = &equipment.offered;
        request.temperature = skill.temperature;
        request.effort = skill.effort;
        request.output_schema = skill.output_schema.as_ref();
    }
    if frame.run.services.middleware.is_empty() {
        let reply = complete(frame, call, model, request, retries).await?;
        return Ok((reply, None));
    }
    Box::pin(through_middleware(frame, call, model, request, retries)).await
}

async fn through_middleware(
    frame: &Arc<Frame>,
    call: &ModelCall,
    model: &dyn Model,
    request: Request<'_>,
    retries: &Retries,
) -> Result<Replied, Ending> {
    let middleware = &frame.run.services.middleware;
    let context = middleware.before_model(frame, request, call.is_summary).await?;
    let mut messages = Cow::Borrowed(request.messages);
    if let Some(context) = &context {
        messages.to_mut().push(Cached::new(Message::user(context)));
    }
    let request = Request { messages: &messages, ..request };
    let reply = complete(frame, call, model, request, retries).await?;
    let streamed = reply.message.content.clone();
    let usage = reply.usage;
    let reply = middleware.after_model(frame, request, call.is_summary, reply).await;
    let reply = reply.inspect_err(|_| *lock(&retries.usage) += usage)?;
    if !call.is_summary && reply.message.content != streamed {
        frame.emit(|| EventKind::TextWithdrawn { reason: "middleware changed the reply".into() });
        frame.emit(|| EventKind::Text { text: reply.message.content.clone() });
    }
    Ok((reply, context))
}

async fn complete(
    frame: &Arc<Frame>,
    call: &ModelCall,
    model: &dyn Model,
    request: Request<'_>,
    retries: &Retries,
) -> Result<Reply, Ending> {
    if !call.is_summary {
        frame.emit(|| EventKind::ModelAsked { ask: call.number });
    }
    let progress = |delta: Delta<'_>| match delta {
        Delta::Spent(usage) => *lock(&retries.usage) += usage,
        _ if call.is_summary => {}
        Delta::Reasoning(text) => frame.emit(|| EventKind::Reasoning { text: text.into() }),
        Delta::Text(text) => frame.emit(|| EventKind::Text { text: text.into() }),
        Delta::Retry(reason) => frame.emit(|| EventKind::TextWithdrawn { reason: frame.run.redacted(reason.into()) }),
    };
    let mut reply = pin!(catch_panic::<_, ToolError>(async { Ok(model.complete(request, &progress).await?) }));
    let within_limits = poll_fn(|context| match reply.as_mut().poll(context) {
        Poll::Ready(reply) => Poll::Ready(Ok(reply)),
        Poll::Pending => match retries.check() {
            Ok(()) => Poll::Pending,
            Err(limit) => Poll::Ready(Err(limit)),
        },
    });
    let reply = within_limits.await?;
    reply.map_err(|error| match error.downcast_ref().map_or(ErrorKind::Other, ModelError::kind) {
        ErrorKind::Overflow => Limit::Context.into(),
        kind => Ending::failed(kind, frame.run.redacted(error.to_string())),
    })
}
