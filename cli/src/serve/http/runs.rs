//! The routes for runs and conversations. Their bodies are those of the JSON-RPC protocol.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{self, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use rolecast::journal::{Journal, Record, RunSummary};
use rolecast::{Caller, ErrorKind, Faults, Message, Run, RunLink, RunResult, random_id};
use serde::Deserialize;
use serde_json::{Value, json};

use super::log::Log;
use super::problem::read;
use super::{Problem, Service, Shared};
use crate::serve::messages::{Finished, ResumeOptions, RunOptions};
use crate::serve::records::{ForgetParams, RunsParams};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    prompt: String,
    #[serde(default)]
    options: RunOptions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Send {
    message: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiting {
    /// Whether the response comes when the run has ended, and holds its result.
    #[serde(default)]
    wait: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Owner {
    caller: Option<String>,
}

pub async fn start(State(service): Shared, Query(query): Query<Waiting>, body: String) -> Result<Response, Problem> {
    let Start { prompt, mut options } = read(&body)?;
    check_options(options.events.is_some(), options.messages, &query)?;
    let id = options.run_id.get_or_insert_with(random_id).clone();
    let with_messages = options.messages;
    let run = service.session.run(prompt, options).await?;
    launch(&service, id, run, query, with_messages).await
}

pub async fn list(State(service): Shared, Query(query): Query<RunsParams>) -> Result<Json<Vec<RunSummary>>, Problem> {
    Ok(Json(service.session.runs(query).await?))
}

pub async fn forget(State(service): Shared, Query(query): Query<ForgetParams>) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({ "removed": service.session.forget(query).await? })))
}

pub async fn resume(
    State(service): Shared,
    Path(id): Path<String>,
    Query(query): Query<Waiting>,
    body: String,
) -> Result<Response, Problem> {
    let options: ResumeOptions = read(&body)?;
    check_options(options.events.is_some(), options.messages, &query)?;
    let with_messages = options.messages;
    let run = service.session.resume(id.clone(), options).await?;
    launch(&service, id, run, query, with_messages).await
}

fn check_options(chooses_events: bool, with_messages: bool, query: &Waiting) -> Result<(), Problem> {
    if chooses_events {
        return Err(Problem::invalid("the stream has every event: leave out `events`"));
    }
    if with_messages && !query.wait {
        return Err(Problem::invalid("`messages` come with the result: add ?wait=true"));
    }
    Ok(())
}

async fn launch(
    service: &Service,
    id: String,
    run: Run,
    query: Waiting,
    with_messages: bool,
) -> Result<Response, Problem> {
    let log = service.logs.start(id.clone(), run).await?;
    if !query.wait {
        return Ok((StatusCode::ACCEPTED, Json(json!({ "runId": id, "status": "running" }))).into_response());
    }
    let result = log.result().await?;
    let messages = with_messages.then(|| result.messages.clone());
    Ok(Json(Finished { result, messages }).into_response())
}

/// Where a run's latest start or resume is known.
enum Found {
    Here(Arc<Log>),
    Stored(Box<RunSummary>),
}

/// With a caller, another's run is refused.
async fn find(service: &Service, id: &str, asking: Owner) -> Result<Found, Problem> {
    let found = find_any(service, id).await?;
    let owner = match &found {
        Found::Here(log) => &log.caller,
        Found::Stored(run) => &run.caller,
    };
    if asking.caller.is_some() && asking.caller != *owner {
        return Err(Problem::new(ErrorKind::Forbidden, format!("run {id} belongs to another caller")));
    }
    Ok(found)
}

async fn find_any(service: &Service, id: &str) -> Result<Found, Problem> {
    let log = service.logs.get(id);
    let Some(journal) = service.session.host().journal() else {
        let unknown = || Problem::new(ErrorKind::NotFound, format!("there is no run {id} in this process"));
        return log.map(Found::Here).ok_or_else(unknown);
    };
    if let Some(log) = log {
        if !log.events.has_ended() {
            return Ok(Found::Here(log));
        }
        // Another process may have resumed or erased the run since.
        let result = log.result().await?;
        let last = journal.read_last(id).await.map_err(Faults::from)?;
        if last.as_ref().and_then(Record::end) == Some((&result.ending, result.usage)) {
            return Ok(Found::Here(log));
        }
    }
    Ok(Found::Stored(RunSummary::of(journal, id).await.map_err(Faults::from)?.into()))
}

/// Whoever has the token can act as any caller.
fn link(service: &Service, id: &str, owner: Option<&str>) -> RunLink {
    service.session.host().runtime().link(id).caller(owner.map(Caller::new).unwrap_or_default())
}

pub async fn result(
    State(service): Shared,
    Path(id): Path<String>,
    Query(asking): Query<Owner>,
) -> Result<Response, Problem> {
    let unfinished = |status: &str| Json(json!({ "runId": id, "status": status })).into_response();
    Ok(match find(&service, &id, asking).await? {
        Found::Here(log) if log.events.has_ended() => Json(log.result().await?).into_response(),
        Found::Here(_) => unfinished("running"),
        Found::Stored(run) if run.has_ended() => {
            Json(link(&service, &id, run.caller.as_deref()).result().await?).into_response()
        }
        Found::Stored(run) => unfinished(&run.status),
    })
}

pub async fn events(
    State(service): Shared,
    Path(id): Path<String>,
    Query(asking): Query<Owner>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let last_id = headers.get("last-event-id").and_then(|value| value.to_str().ok());
    let events = match find(&service, &id, asking).await? {
        Found::Here(log) => log.events.follow(last_id).map(Ok).boxed(),
        Found::Stored(run) => link(&service, &id, run.caller.as_deref()).follow(last_id).await?,
    };
    let events = events.map(|next| match next {
        Ok(next) => sse::Event::default().id(&next.id).json_data(&*next.event),
        Err(faults) => sse::Event::default().event("error").json_data(Problem::from(faults).to_json()),
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}

pub async fn send(
    State(service): Shared,
    Path(id): Path<String>,
    Query(asking): Query<Owner>,
    body: String,
) -> Result<StatusCode, Problem> {
    let Send { message } = read(&body)?;
    match find(&service, &id, asking).await? {
        Found::Here(log) => log.handle.send(message).await?,
        Found::Stored(run) => link(&service, &id, run.caller.as_deref()).send(message).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn cancel(
    State(service): Shared,
    Path(id): Path<String>,
    Query(asking): Query<Owner>,
) -> Result<Json<RunResult>, Problem> {
    match find(&service, &id, asking).await? {
        Found::Here(log) => {
            log.cancel.cancel();
            let result = log.result().await?;
            if result.ending.is_waiting() {
                return Ok(Json(link(&service, &id, log.caller.as_deref()).cancel().await?));
            }
            Ok(Json(result))
        }
        Found::Stored(run) => Ok(Json(link(&service, &id, run.caller.as_deref()).cancel().await?)),
    }
}

pub async fn conversation(
    State(service): Shared,
    Path(id): Path<String>,
    Query(owner): Query<Owner>,
) -> Result<Json<Vec<Message>>, Problem> {
    let host = service.session.host();
    let caller = owner.caller.map_or_else(|| host.caller(), Caller::new);
    Ok(Json(service.session.messages_of(&id, caller).await?))
}
