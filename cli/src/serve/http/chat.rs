//! OpenAI's routes, where a model is a skill.

use std::convert::Infallible;
use std::future::ready;
use std::time::SystemTime;

use async_openai::types::chat::CreateChatCompletionRequest;
use axum::Json;
use axum::extract::{Path, State};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use rolecast::{Ending, ErrorKind, Event, EventKind, RunResult, random_id};
use serde_json::{Map, Value, json};

use super::chat_request::{ignored_keys, no_such_skill, prepare};
use super::log::Log;
use super::problem::read;
use super::{Problem, Shared};

pub async fn models(State(service): Shared) -> Json<Value> {
    let host = service.session.host();
    let skills = host.runtime().skills(&host.caller());
    let models: Vec<_> = skills.iter().map(|skill| as_model(&skill.name)).collect();
    Json(json!({ "object": "list", "data": models }))
}

pub async fn model(State(service): Shared, Path(name): Path<String>) -> Result<Json<Value>, Problem> {
    let host = service.session.host();
    let skill = host.runtime().skill(&name, &host.caller()).ok_or_else(|| no_such_skill(&name))?;
    Ok(Json(as_model(&skill.name)))
}

fn as_model(skill: &str) -> Value {
    json!({ "id": skill, "object": "model", "created": 0, "owned_by": "rolecast" })
}

pub async fn complete(State(service): Shared, body: String) -> Result<Response, Problem> {
    let fields: Map<String, Value> = read(&body)?;
    let request: CreateChatCompletionRequest = read(&body)?;
    let is_streamed = request.stream == Some(true);
    let wants_usage = request.stream_options.as_ref().is_some_and(|options| options.include_usage == Some(true));
    let created = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let reply = Reply { id: random_id(), model: request.model.clone(), created, wants_usage, ..Reply::default() };

    let run = prepare(service.session.host(), request, &fields).await?;
    let log = service.logs.start(reply.id.clone(), run.id(&reply.id)).await?;
    // A client that sent the request again would repeat what the run's tools did.
    let headers = [("rolecast-ignored", ignored_keys(&fields).join(", ")), ("x-should-retry", "false".into())];
    // Such a client's only way to stop an answer is to hang up, and it could not come back for the rest.
    let cancel_on_drop = log.cancel.clone().drop_guard();
    if is_streamed {
        let chunks = reply.stream(&log).inspect(move |_| _ = &cancel_on_drop);
        return Ok((headers, Sse::new(chunks).keep_alive(KeepAlive::default())).into_response());
    }
    Ok((headers, reply.whole(&log.result().await?).map(Json)).into_response())
}

#[derive(Default)]
struct Reply {
    id: String,
    model: String,
    created: u64,
    wants_usage: bool,
    /// What goes between the text so far and the next, if that is from a later reply of the model.
    separator: &'static str,
    has_text: bool,
}

impl Reply {
    fn object(&self, kind: &str, choices: Value) -> Value {
        json!({ "id": self.id, "object": kind, "created": self.created, "model": self.model, "choices": choices })
    }

    fn whole(&self, result: &RunResult) -> Result<Value, Problem> {
        let content = result.output.as_ref().map_or_else(|| result.content.clone(), Value::to_string);
        let message = json!({ "role": "assistant", "content": content });
        let choice = json!({ "index": 0, "message": message, "finish_reason": finish_reason(result)? });
        let mut completion = self.object("chat.completion", json!([choice]));
        completion["usage"] = usage(result);
        Ok(completion)
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Value {
        self.object("chat.completion.chunk", json!([{ "index": 0, "delta": delta, "finish_reason": finish_reason }]))
    }

    fn stream(mut self, log: &Log) -> impl Stream<Item = Result<sse::Event, Infallible>> + use<> {
        let first = stream::once(ready(self.chunk(json!({ "role": "assistant", "content": "" }), None)));
        let rest = log.events.follow(None).flat_map(move |next| stream::iter(self.chunks(&next.event)));
        let texts = first.chain(rest).map(|chunk| chunk.to_string()).chain(stream::once(ready("[DONE]".into())));
        texts.map(|text| Ok(sse::Event::default().data(text)))
    }

    fn chunks(&mut self, event: &Event) -> Vec<Value> {
        match &event.kind {
            _ if !event.frame.is_root() => {}
            EventKind::Text { text } => {
                let content = format!("{}{text}", std::mem::take(&mut self.separator));
                self.has_text = true;
                return vec![self.chunk(json!({ "content": content }), None)];
            }
            EventKind::ModelReplied { .. } if self.has_text => self.separator = "\n\n",
            // What was sent cannot be taken back.
            EventKind::TextWithdrawn { .. } if self.has_text && self.separator.is_empty() => {
                self.separator = "\n\n[That was cut off. The reply starts again.]\n\n";
            }
            EventKind::RunEnded { result } => return self.last_chunks(result),
            _ => {}
        }
        Vec::new()
    }

    fn last_chunks(&self, result: &RunResult) -> Vec<Value> {
        let mut chunks = match finish_reason(result) {
            Ok(reason) => vec![self.chunk(json!({}), Some(reason))],
            Err(problem) => return vec![problem.to_json()],
        };
        if self.wants_usage {
            let mut last = self.object("chat.completion.chunk", json!([]));
            last["usage"] = usage(result);
            chunks.push(last);
        }
        chunks
    }
}

fn finish_reason(result: &RunResult) -> Result<&'static str, Problem> {
    match &result.ending {
        Ending::Done => Ok("stop"),
        Ending::Limit { .. } => Ok("length"),
        Ending::Failed { error, kind } => Err(Problem::new(*kind, error)),
        other => Err(Problem::new(
            ErrorKind::Conflict,
            format!("the run {other}: go on at /v1/runs/{}/resume", result.run_id),
        )),
    }
}

fn usage(result: &RunResult) -> Value {
    let usage = result.usage;
    json!({ "prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens, "total_tokens": usage.total() })
}
