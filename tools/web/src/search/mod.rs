//! The `web_search` tool.

mod duckduckgo;
mod engine;
mod wire;

use std::sync::Arc;

use rolecast_core::permission::{Access, Need, PatternKind};
use rolecast_core::{Action, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::{self, Body, Clients, Route};
use crate::one_line;
pub use engine::{EngineError, SearchEngine};

const DEFAULT_RESULTS: usize = 5;
const MAX_RESULTS: usize = 20;
/// Brave's limit, the lowest of the engines'.
const MAX_QUERY_CHARS: usize = 400;

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    query: String,
    /// Default 5, at most 20.
    limit: Option<usize>,
}

struct Hit {
    title: String,
    url: String,
    snippet: String,
}

struct Searcher {
    engine: SearchEngine,
    base_url: Option<String>,
    clients: Clients,
}

/// The `web_search` tool: titles, URLs and snippets from `engine`.
pub fn web_search(engine: SearchEngine) -> Tool {
    tool(engine, None)
}

/// Like [`web_search`], with the engine at another address, such as a gateway's or a mock's.
pub fn web_search_at(engine: SearchEngine, base_url: &str) -> Tool {
    tool(engine, Some(base_url.into()))
}

fn tool(engine: SearchEngine, base_url: Option<String>) -> Tool {
    let searcher = Arc::new(Searcher { engine, base_url, clients: Clients::default() });
    let prepare = move |Arguments { query, limit }| {
        let (query, searcher) = (one_line(&query, usize::MAX), searcher.clone());
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            return Err(format!("The query must have 1 to {MAX_QUERY_CHARS} characters.").into());
        }
        let limit = limit.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
        Ok(Action::new(vec![Need::required(Access::Text(query.clone()))], async move |_| {
            let failed = |why| format!("The search with {} failed: {why}.", searcher.engine).into();
            searcher.search(&query, limit).await.map_err(failed)
        }))
    };
    Tool::guarded("web_search", "Searches the web.", prepare)
        .patterns(PatternKind::Text)
        .needs_confirmation()
        .idempotent()
}

impl Searcher {
    async fn search(&self, query: &str, limit: usize) -> Result<String, ToolError> {
        let url = self.engine.endpoint(self.base_url.as_deref())?;
        let client = self.clients.get(Route::trusted(&url)).await?;
        let response = self.engine.request(&client, url, query, limit).send().await.map_err(|e| http::cause(&e))?;
        let (status, engine) = (response.status(), self.engine.clone());
        let body = Body::read(response).await?;
        let read = move || {
            let mut text = String::from_utf8_lossy(&body.bytes).into_owned();
            // Before anything is cut, which could leave part of an echoed key.
            if let Some(key) = engine.key() {
                text = text.replace(key, "[key]");
            }
            engine.hits(status, &text).map(|hits| list(&hits[..limit.min(hits.len())]))
        };
        Ok(tokio::task::spawn_blocking(read).await??)
    }
}

fn list(hits: &[Hit]) -> String {
    if hits.is_empty() {
        return "No results.".into();
    }
    let entry = |(hit, number): (&Hit, usize)| {
        let (title, url, snippet) = (one_line(&hit.title, 200), one_line(&hit.url, 2000), one_line(&hit.snippet, 500));
        format!("{number}. {title}\n{url}\n{snippet}").trim_end().to_owned()
    };
    hits.iter().zip(1..).map(entry).collect::<Vec<_>>().join("\n\n")
}
