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
    #[serde(alias = "count", alias = "max_results", alias = "num_results", alias = "numResults")]
    limit: Option<usize>,
    #[schemars(skip)]
    allowed_domains: Option<Vec<String>>,
    #[schemars(skip)]
    blocked_domains: Option<Vec<String>>,
}

/// The sites that results may come from, as in Claude Code's WebSearch. A domain covers those below it.
struct Domains {
    allowed: Vec<String>,
    blocked: Vec<String>,
}

impl Domains {
    fn hosts(domains: Option<Vec<String>>) -> Result<Vec<String>, String> {
        let host = |domain: String| match url::Host::parse(domain.trim_start_matches("*.")) {
            Ok(host) => Ok(host.to_string()),
            Err(_) => Err(format!("'{domain}' is not a domain: give one such as example.com.")),
        };
        domains.into_iter().flatten().map(host).collect()
    }

    /// Asks the engine for the allowed sites, if the query has room for that.
    fn narrow(&self, query: &str) -> String {
        let sites: Vec<_> = self.allowed.iter().map(|domain| format!("site:{domain}")).collect();
        let narrowed = format!("{query} {}", sites.join(" OR "));
        if sites.is_empty() || narrowed.chars().count() > MAX_QUERY_CHARS { query.into() } else { narrowed }
    }

    fn admit(&self, hit: &Hit) -> bool {
        let url = url::Url::parse(&hit.url).ok();
        let host = format!(".{}", url.as_ref().and_then(url::Url::host_str).unwrap_or_default());
        let covers = |domain: &String| host.ends_with(&format!(".{domain}"));
        (self.allowed.is_empty() || self.allowed.iter().any(covers)) && !self.blocked.iter().any(covers)
    }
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
    let prepare = move |Arguments { query, limit, allowed_domains, blocked_domains }| {
        let (query, searcher) = (one_line(&query, usize::MAX), searcher.clone());
        if !(1..=MAX_QUERY_CHARS).contains(&query.chars().count()) {
            return Err(format!("The query must have 1 to {MAX_QUERY_CHARS} characters.").into());
        }
        let limit = limit.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
        let domains = Domains { allowed: Domains::hosts(allowed_domains)?, blocked: Domains::hosts(blocked_domains)? };
        let query = domains.narrow(&query);
        Ok(Action::new(vec![Need::required(Access::Text(query.clone()))], async move |_| {
            let failed = |why| format!("The search with {} failed: {why}.", searcher.engine).into();
            searcher.search(&query, limit, domains).await.map_err(failed)
        }))
    };
    Tool::guarded("web_search", "Searches the web.", prepare)
        .argument_aliases([("q", "query"), ("search_term", "query")])
        .patterns(PatternKind::Text)
        .needs_confirmation()
        .idempotent()
}

impl Searcher {
    async fn search(&self, query: &str, limit: usize, domains: Domains) -> Result<String, ToolError> {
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
            engine.hits(status, &text).map(|mut hits| {
                let found = hits.len();
                hits.retain(|hit| domains.admit(hit));
                let listed = list(&hits[..limit.min(hits.len())]);
                match found - hits.len() {
                    0 => listed,
                    left_out => format!("{listed}\n\n[Left out: {left_out} from other domains.]"),
                }
            })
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
