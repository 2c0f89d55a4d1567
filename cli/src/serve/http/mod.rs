//! `rolecast serve --http`: runs, conversations and OpenAI's chat routes. docs/http.md describes them.

mod chat;
mod chat_request;
mod gate;
mod log;
mod mcp;
mod openapi;
mod problem;
mod runs;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use rolecast::ErrorKind;
use tokio::net::TcpListener;

use super::GRACE;
use super::session::Session;
use crate::globals::Globals;
use crate::signals::Signals;
use crate::terminal;
use gate::Gate;
use log::Logs;
use problem::Problem;

/// Room for the largest attachment, in base64.
const MAX_BODY_BYTES: usize = 48 << 20;

struct Service {
    session: Session,
    logs: Logs,
    mcp: rolecast::mcp::SkillServer,
}

type Shared = axum::extract::State<Arc<Service>>;

/// Serves until a signal comes. The runs under way are then cancelled, and can be resumed.
pub async fn serve(address: &str, globals: &Globals) -> Result<()> {
    let gate = Arc::new(Gate::from_environment()?);
    let setup = globals.host()?.load().await?;
    ensure!(setup.given().temporal.is_none(), "--http runs skills in its own process: leave out --temporal");
    let session = Session::on(setup).await?;
    let service = Arc::new(Service { mcp: session.host().mcp_server(), session, logs: Logs::default() });
    let mut signals = Signals::new()?;
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("--http {address}: write a free HOST:PORT"))?;
    terminal::note(&format!("Listening on http://{}", listener.local_addr()?));
    tokio::select! {
        stopped = axum::serve(listener, routes(service.clone(), gate)) => stopped?,
        () = signals.next() => {}
    }
    let _ = tokio::join!(tokio::time::timeout(GRACE, service.logs.cancel_all()), service.mcp.shut_down());
    Ok(())
}

fn routes(service: Arc<Service>, gate: Arc<Gate>) -> Router {
    Router::new()
        .route("/openapi.json", get(openapi::document))
        .route("/v1/models", get(chat::models))
        .route("/v1/models/{id}", get(chat::model))
        .route("/v1/chat/completions", post(chat::complete))
        .route("/v1/runs", post(runs::start).get(runs::list).delete(runs::forget))
        .route("/v1/runs/{id}", get(runs::result))
        .route("/v1/runs/{id}/events", get(runs::events))
        .route("/v1/runs/{id}/messages", post(runs::send))
        .route("/v1/runs/{id}/cancel", post(runs::cancel))
        .route("/v1/runs/{id}/resume", post(runs::resume))
        .route("/v1/conversations/{id}", get(runs::conversation))
        .layer(axum::middleware::map_response(problem::reword))
        // MCP has errors of its own.
        .route("/mcp", mcp::route(service.mcp.clone()))
        .fallback(async || Problem::new(ErrorKind::NotFound, "there is no such route: see /openapi.json"))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(axum::middleware::from_fn_with_state(gate, gate::admit))
        .with_state(service)
}
