//! `/mcp`: the server of `rolecast mcp`, over streamable HTTP.

use std::sync::Arc;

use axum::extract::Request;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, any};
use rolecast::mcp::SkillServer;
use rolecast::mcp::rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rolecast::mcp::rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::{MAX_BODY_BYTES, Problem, Service};

/// The protocol has a server refuse the pages of other sites. Programs send no `Origin`.
const ORIGINS: [&str; 3] = ["http://localhost:*", "http://127.0.0.1:*", "http://[::1]:*"];

pub fn route(server: SkillServer) -> MethodRouter<Arc<Service>> {
    // The token keeps strangers out, and a proxy may pass on any `Host`.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_allowed_origins(ORIGINS)
        .with_max_request_body_bytes(MAX_BODY_BYTES);
    let http = StreamableHttpService::new(move || Ok(server.clone()), Arc::new(LocalSessionManager::default()), config);
    any(async move |request: Request| {
        if request.uri().query().is_some() {
            return Problem::invalid("/mcp takes no query: it acts for the server's own caller").into_response();
        }
        http.handle(request).await.into_response()
    })
}
