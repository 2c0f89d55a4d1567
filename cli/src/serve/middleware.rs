//! The client's middleware. Each step is a callback, whose result says what to change, and whose error refuses.

use std::sync::Arc;

use rolecast::host::HostBuilder;
use rolecast::middleware::{self as library, FrameInfo, Middleware, ToolResult};
use rolecast::{CallStatus, Message, ToolError};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::model::{Image, ModelMessage, ModelRequest, ToolCall};
use super::peer::Peer;

/// A callback that a middleware answers.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum MiddlewareStep {
    BeforeTask,
    BeforeAnswer,
    BeforeModel,
    AfterModel,
    BeforeTool,
    AfterTool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Place<'a> {
    /// The middleware's position in the session's list, from 0.
    middleware: usize,
    run_id: &'a str,
    /// The id of who the run is for.
    caller: Option<&'a str>,
    /// The frame's address. The root's is `0`.
    frame: &'a str,
    skill: &'a str,
}

/// A task that a frame is about to begin.
#[derive(Serialize, JsonSchema)]
pub struct TaskStep<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    task: &'a str,
    /// The messages of earlier turns.
    earlier: Vec<ModelMessage>,
}

/// An answer that is about to end its frame.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AnswerStep<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    answer: &'a str,
    /// The conversation, which ends with the answer.
    messages: Vec<ModelMessage>,
    /// Whether an earlier answer to this task was sent back.
    was_sent_back: bool,
}

/// A request that is about to go to a model.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelStep<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    /// Set if it asks for a summary, to make room in the model's context.
    is_summary: bool,
    request: ModelRequest,
}

/// A model's reply.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplyStep<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    /// Set if it is a summary, to make room in the model's context.
    is_summary: bool,
    content: &'a str,
    calls: Vec<ToolCall>,
}

/// A tool call. Its arguments are not checked yet.
#[derive(Serialize, JsonSchema)]
pub struct ToolStep<'a> {
    #[serde(flatten)]
    place: Place<'a>,
    /// The call's address.
    call: &'a str,
    name: &'a str,
    /// The arguments, or their text if that is not JSON.
    arguments: &'a Value,
}

/// A tool call with its result.
#[derive(Serialize, JsonSchema)]
pub struct ResultStep<'a> {
    #[serde(flatten)]
    step: ToolStep<'a>,
    status: CallStatus,
    content: &'a str,
    images: Vec<Image>,
}

/// What middleware adds to a task or a request.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContextChange {
    /// A message for the model, which stays in the conversation.
    context: Option<String>,
}

/// What middleware says to an answer.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct AnswerChange {
    /// Makes the frame go on, with this text as the user's next message.
    send_back: Option<String>,
}

/// What middleware changes in a reply.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplyChange {
    content: Option<String>,
    calls: Option<Vec<ToolCall>>,
}

/// What middleware changes in a call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolChange {
    arguments: Option<Map<String, Value>>,
    /// Makes the call need approval, for this reason.
    ask: Option<String>,
    /// Text for the model to read after the result.
    context: Option<String>,
}

/// What middleware changes in a call's result.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultChange {
    status: Option<CallStatus>,
    content: Option<String>,
    images: Option<Vec<Image>>,
}

pub fn add_all(mut builder: HostBuilder, peer: &Arc<Peer>, all: Vec<Vec<MiddlewareStep>>) -> HostBuilder {
    for (position, steps) in all.into_iter().enumerate() {
        builder = builder.middleware(ClientMiddleware { peer: peer.clone(), position, steps });
    }
    builder
}

#[derive(Clone)]
struct ClientMiddleware {
    peer: Arc<Peer>,
    position: usize,
    steps: Vec<MiddlewareStep>,
}

impl ClientMiddleware {
    /// The parameters are made only for a step that the client has, since they may hold a whole conversation.
    async fn ask<P: Serialize, R: DeserializeOwned + Default>(
        &self,
        step: MiddlewareStep,
        params: impl FnOnce() -> P,
    ) -> Result<R, String> {
        if !self.steps.contains(&step) {
            return Ok(R::default());
        }
        let method = match step {
            MiddlewareStep::BeforeTask => "beforeTask",
            MiddlewareStep::BeforeAnswer => "beforeAnswer",
            MiddlewareStep::BeforeModel => "beforeModel",
            MiddlewareStep::AfterModel => "afterModel",
            MiddlewareStep::BeforeTool => "beforeTool",
            MiddlewareStep::AfterTool => "afterTool",
        };
        self.peer.request(method, params()).await.map(Option::unwrap_or_default)
    }

    fn place<'a>(&self, frame: FrameInfo<'a>) -> Place<'a> {
        Place {
            middleware: self.position,
            run_id: frame.run_id,
            caller: frame.caller.id(),
            frame: frame.address.as_str(),
            skill: frame.skill,
        }
    }

    fn tool_step<'a>(&self, step: &'a library::ToolStep<'_>) -> ToolStep<'a> {
        ToolStep {
            place: self.place(step.frame),
            call: step.address.as_str(),
            name: step.name,
            arguments: &step.arguments,
        }
    }
}

impl Middleware for ClientMiddleware {
    async fn before_task(&self, step: &mut library::TaskStep<'_>) -> Result<(), ToolError> {
        let params =
            || TaskStep { place: self.place(step.frame), task: step.task, earlier: ModelMessage::all(step.earlier) };
        let ContextChange { context } = self.ask(MiddlewareStep::BeforeTask, params).await?;
        if let Some(text) = context {
            step.add_context(text);
        }
        Ok(())
    }

    async fn before_answer(&self, step: &mut library::AnswerStep<'_>) -> Result<(), ToolError> {
        let params = || AnswerStep {
            place: self.place(step.frame),
            answer: step.messages.last().map_or("", |answer| &answer.content),
            messages: ModelMessage::all(step.messages),
            was_sent_back: step.was_sent_back,
        };
        let AnswerChange { send_back } = self.ask(MiddlewareStep::BeforeAnswer, params).await?;
        if let Some(text) = send_back {
            step.send_back(text);
        }
        Ok(())
    }

    async fn before_model(&self, step: &mut library::ModelStep<'_>) -> Result<(), ToolError> {
        let params =
            || ModelStep { place: self.place(step.frame), is_summary: step.is_summary, request: step.request().into() };
        let ContextChange { context } = self.ask(MiddlewareStep::BeforeModel, params).await?;
        if let Some(text) = context {
            step.add_context(text);
        }
        Ok(())
    }

    async fn after_model(&self, step: &library::ModelStep<'_>, reply: &mut Message) -> Result<(), ToolError> {
        let params = || ReplyStep {
            place: self.place(step.frame),
            is_summary: step.is_summary,
            content: &reply.content,
            calls: reply.calls.iter().map(Into::into).collect(),
        };
        let ReplyChange { content, calls } = self.ask(MiddlewareStep::AfterModel, params).await?;
        if let Some(content) = content {
            reply.content = content;
        }
        if let Some(calls) = calls {
            reply.calls = calls.into_iter().map(Into::into).collect();
        }
        Ok(())
    }

    async fn before_tool(&self, step: &mut library::ToolStep<'_>) -> Result<(), ToolError> {
        let ToolChange { arguments, ask, context } =
            self.ask(MiddlewareStep::BeforeTool, || self.tool_step(step)).await?;
        if let Some(arguments) = arguments {
            step.arguments = arguments.into();
        }
        if let Some(reason) = ask {
            // The library takes an empty reason for none, and the call would then run unasked.
            step.ask(if reason.trim().is_empty() { "middleware asks".into() } else { reason });
        }
        if let Some(text) = context {
            step.add_context(text);
        }
        Ok(())
    }

    async fn after_tool(&self, step: &library::ToolStep<'_>, result: &mut ToolResult) -> Result<(), ToolError> {
        let params = || ResultStep {
            step: self.tool_step(step),
            status: result.status,
            content: &result.content,
            images: result.images.iter().map(Into::into).collect(),
        };
        let ResultChange { status, content, images } = self.ask(MiddlewareStep::AfterTool, params).await?;
        if let Some(status) = status {
            result.status = status;
        }
        if let Some(content) = content {
            result.content = content;
        }
        if let Some(images) = images {
            result.images = Image::read_all(images).await?;
        }
        Ok(())
    }
}
