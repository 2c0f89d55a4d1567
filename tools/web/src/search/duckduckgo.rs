//! DuckDuckGo's page for browsers without JavaScript.

use reqwest::header::{CONTENT_TYPE, REFERER};
use reqwest::{Client, RequestBuilder, StatusCode};
use scraper::ElementRef;
use url::{Url, form_urlencoded};

use super::Hit;
use crate::html::{self, first, selector};

const REMEDY: &str = "Try later, or choose another engine: set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL";

pub(super) fn request(client: &Client, url: Url, query: &str) -> RequestBuilder {
    // A word such as `!w` would redirect to another site.
    let words = query.split(' ').map(|word| if word.starts_with('!') { format!("'{word}'") } else { word.into() });
    let query = words.collect::<Vec<_>>().join(" ");
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs([("q", &*query), ("b", "")]).finish();
    let referer = url.to_string();
    client.post(url).header(REFERER, referer).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
}

pub(super) fn hits(status: StatusCode, body: &str) -> Result<Vec<Hit>, String> {
    let page = html::parse(body)?;
    let root = page.root_element();
    if matches!(status.as_u16(), 202 | 403 | 418 | 429) || first(root, "#challenge-form").is_some() {
        return Err(format!("it answered with a bot challenge or rate limit. {REMEDY}"));
    }
    let hits: Vec<_> = root.select(&selector(".result:not(.result--ad)")).filter_map(hit).collect();
    if status != StatusCode::OK || (hits.is_empty() && first(root, ".no-results, .result--no-result").is_none()) {
        return Err(format!("its answer ({status}) is not a page of results. {REMEDY}"));
    }
    Ok(hits)
}

fn hit(result: ElementRef) -> Option<Hit> {
    let link = first(result, "a.result__a")?;
    let url = Url::parse("https://duckduckgo.com").ok()?.join(link.attr("href")?).ok()?;
    let url = match (url.domain(), url.path()) {
        (Some("duckduckgo.com"), "/y.js") => return None,
        (Some("duckduckgo.com"), "/l/") => url.query_pairs().find(|(name, _)| name == "uddg")?.1.into_owned(),
        _ => url.into(),
    };
    let snippet = first(result, ".result__snippet").map(|snippet| snippet.text().collect());
    Some(Hit { title: link.text().collect(), url, snippet: snippet.unwrap_or_default() })
}
