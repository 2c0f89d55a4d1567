//! Each engine's request and answer.

use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{Client, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::engine::web_url;
use super::{Hit, SearchEngine, duckduckgo};
use crate::{html, one_line};

impl SearchEngine {
    pub(super) fn endpoint(&self, base: Option<&str>) -> Result<Url, String> {
        let (usual, path) = match self {
            Self::DuckDuckGo => ("https://html.duckduckgo.com", "/html/"),
            Self::SearXng { url } => (url.as_str(), "/search"),
            Self::Brave { .. } => ("https://api.search.brave.com", "/res/v1/web/search"),
            Self::Tavily { .. } => ("https://api.tavily.com", "/search"),
        };
        let mut url = web_url(base.unwrap_or(usual)).ok_or("its address must be an http:// or https:// URL")?;
        let path = format!("{}{path}", url.path().trim_end_matches('/').trim_end_matches(path));
        url.set_path(&path);
        Ok(url)
    }

    pub(super) fn request(&self, client: &Client, mut url: Url, query: &str, limit: usize) -> RequestBuilder {
        match self {
            Self::DuckDuckGo => duckduckgo::request(client, url, query),
            Self::SearXng { .. } => {
                url.query_pairs_mut().extend_pairs([("q", query), ("format", "json")]);
                client.get(url)
            }
            Self::Brave { key } => {
                let count = limit.to_string();
                url.query_pairs_mut().extend_pairs([("q", query), ("count", &count), ("text_decorations", "false")]);
                client.get(url).header(ACCEPT, "application/json").header("X-Subscription-Token", key)
            }
            Self::Tavily { key } => {
                let body = json!({"query": query, "max_results": limit}).to_string();
                client.post(url).bearer_auth(key).header(CONTENT_TYPE, "application/json").body(body)
            }
        }
    }

    pub(super) fn hits(&self, status: StatusCode, body: &str) -> Result<Vec<Hit>, String> {
        if *self == Self::DuckDuckGo {
            return duckduckgo::hits(status, body);
        }
        let answer: Value = serde_json::from_str(body).unwrap_or_default();
        if status != StatusCode::OK {
            return Err(self.refusal(status, &answer));
        }
        let is_brave = matches!(self, Self::Brave { .. });
        let results = match if is_brave { &answer["web"]["results"] } else { &answer["results"] } {
            Value::Array(results) => results.as_slice(),
            // Brave leaves out `web` when it finds nothing.
            _ if is_brave && answer["type"] == "search" => &[],
            _ => {
                return Err(
                    "its answer is not a list of results. Check its address, and any bot challenge before it".into()
                );
            }
        };
        let failed = answer["unresponsive_engines"].as_array().filter(|failed| !failed.is_empty());
        if let (Some(failed), []) = (failed, results) {
            let failed: Vec<_> = failed.iter().map(|pair| format!("{}: {}", text(&pair[0]), text(&pair[1]))).collect();
            return Err(format!(
                "it found nothing, and engines failed ({}). Try later",
                one_line(&failed.join(", "), 300)
            ));
        }
        let hit = |result: &Value| {
            let url = result["url"].as_str()?.into();
            let (title, snippet) = if is_brave {
                (unescaped(text(&result["title"])), unescaped(text(&result["description"])))
            } else {
                (text(&result["title"]).into(), text(&result["content"]).into())
            };
            Some(Hit { title, url, snippet })
        };
        Ok(results.iter().filter_map(hit).take(super::MAX_RESULTS).collect())
    }

    fn refusal(&self, status: StatusCode, answer: &Value) -> String {
        let bad_token = answer["error"]["code"] == "SUBSCRIPTION_TOKEN_INVALID";
        let remedy = match (self, status.as_u16()) {
            (Self::SearXng { .. }, 403) => "Add json to search.formats in the instance's settings.yml",
            (Self::SearXng { .. }, 429) => {
                "Its limiter refused the request: try later, or add this address to its pass list"
            }
            (_, 429) => "The rate limit is reached: try later",
            (Self::Brave { .. }, code) if bad_token || matches!(code, 401 | 403) => "Check the key in BRAVE_API_KEY",
            (Self::Tavily { .. }, 401 | 403) => "Check the key in TAVILY_API_KEY",
            (_, 402 | 432 | 433) => "The plan's quota is used up: raise it, or choose another engine",
            (_, 300..=399 | 404) => "Check its address; redirects are not followed",
            (_, 400 | 422) => "Try a simpler query",
            _ => "Try later",
        };
        let said = [&answer["error"]["detail"], &answer["detail"]["error"], &answer["error"]];
        let said = said.into_iter().find_map(Value::as_str).map(|said| format!(" ({})", one_line(said, 300)));
        format!("it answered {}{}. {remedy}", status.as_u16(), said.unwrap_or_default())
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Brave's text holds HTML entities.
fn unescaped(text: &str) -> String {
    html::parse(&text.replace('<', "&lt;")).map_or_else(|_| text.into(), |page| page.root_element().text().collect())
}
