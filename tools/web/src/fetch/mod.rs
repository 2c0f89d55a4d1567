//! The `web_fetch` tool.

mod content;
mod markdown;
mod target;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Response;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_TYPE, LOCATION};
use rolecast_core::permission::Need;
use rolecast_core::permission::PatternKind;
use rolecast_core::{Action, Output, Tool, ToolContext, ToolError, lock, root_cause};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::http::{self, Body, Clients, NotPublic, Route};
use crate::{address, one_line};
use content::{Content, Download};
pub(crate) use target::Target;

const MAX_REDIRECTS: usize = 10;
const KEPT_PAGES: usize = 4;
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    url: String,
    /// Where to go on after a cut.
    #[serde(alias = "start_index")]
    offset: Option<usize>,
    /// Claude Code has a second model answer this from the page. Here the model gets the page, and answers it itself.
    #[schemars(skip)]
    #[serde(rename = "prompt")]
    _prompt: Option<String>,
    #[schemars(skip)]
    #[serde(rename = "format")]
    _format: Option<Format>,
}

/// The values of OpenCode's `format` that the result meets.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Markdown,
    Text,
}

/// A run's latest texts by frame and URL, so that the parts of one come from one download.
#[derive(Default)]
struct Pages(Mutex<VecDeque<(String, String)>>);

/// The `web_fetch` tool: a URL as Markdown, text or an image.
///
/// It reaches only public addresses, unless an `allow` rule names the host.
pub fn web_fetch() -> Tool {
    let clients = Arc::new(Clients::default());
    let prepare = move |Arguments { url, offset, .. }| {
        let (target, clients) = (Target::new(&url, None)?, clients.clone());
        let needs = vec![Need::required(target.access())];
        Ok(Action::new(needs, async move |context| fetch(&clients, &context, target, offset.unwrap_or(0)).await))
    };
    Tool::guarded("web_fetch", "Reads a web page as Markdown.", prepare)
        .patterns(PatternKind::Host)
        .needs_confirmation()
        .idempotent()
}

async fn fetch(clients: &Clients, context: &ToolContext, first: Target, offset: usize) -> Result<Output, ToolError> {
    let (pages, key) = (context.run_state::<Pages>(), format!("{} {}", context.frame(), first.url));
    if let Some((_, text)) = lock(&pages.0).iter().find(|(kept, _)| offset > 0 && *kept == key) {
        return Ok(content::part(text, offset)?.into());
    }
    let (target, response) = follow(clients, context, first.clone()).await?;
    let shown = one_line(target.url.as_str(), 500);
    let failed = |why: String| format!("Could not read {shown}: {why}");
    let kind = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    // A faulty parameter must not hide the type before it.
    let kind = kind.and_then(|kind| kind.parse().ok().or_else(|| kind.split([';', ',']).next()?.trim().parse().ok()));
    let (kind, status) = (kind.unwrap_or(mime::APPLICATION_OCTET_STREAM), response.status());
    let download =
        Download { url: target.url.clone(), status, kind, body: Body::read(response).await.map_err(failed)? };
    let mut output = match tokio::task::spawn_blocking(move || download.content()).await?.map_err(failed)? {
        Content::Whole(output) => output,
        Content::Text(text) => {
            let (part, mut pages) = (content::part(&text, offset).map_err(failed)?, lock(&pages.0));
            pages.push_front((key, text));
            pages.truncate(KEPT_PAGES);
            part.into()
        }
    };
    if target.url != first.url {
        output.text.insert_str(0, &format!("[Redirected to {shown}]\n\n"));
    }
    Ok(output)
}

async fn follow(clients: &Clients, context: &ToolContext, mut target: Target) -> Result<(Target, Response), ToolError> {
    // Time spent waiting for an approval does not count.
    let mut time_left = http::MAX_TIME;
    for _ in 0..=MAX_REDIRECTS {
        let started = Instant::now();
        let response = get(clients, context, &target, time_left).await?;
        time_left = time_left.saturating_sub(started.elapsed());
        let Some(location) = response.headers().get(LOCATION).filter(|_| response.status().is_redirection()) else {
            return Ok((target, response));
        };
        let next = Target::new(&String::from_utf8_lossy(location.as_bytes()), Some(&target.url));
        let next = next.map_err(|why| format!("A redirect from {} was refused. {why}", target.host))?;
        // The same host and port have just been permitted, and would only ask the same question again.
        if (&next.host, next.port) != (&target.host, target.port) {
            context.require(next.access()).await?;
        }
        target = next;
    }
    Err(format!("Stopped at {} after {MAX_REDIRECTS} redirects.", target.host).into())
}

async fn get(clients: &Clients, context: &ToolContext, target: &Target, time: Duration) -> Result<Response, ToolError> {
    let Target { url, host, port } = target;
    let refusal =
        |why: &NotPublic| context.refusal(&format!("{host}: {why} (the operator can pass {})", target.allow()));
    let route = if context.is_named_host(host, *port) { Route::trusted(url) } else { Route::Public };
    // An address in the URL never reaches the client's lookup.
    if let Some(address) = address::literal(url).filter(|at| route == Route::Public && !address::is_public(*at)) {
        return Err(refusal(&NotPublic(address)));
    }
    let request = clients.get(route).await?.get(url.clone()).timeout(time);
    let request =
        request.header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8").header(ACCEPT_ENCODING, "identity");
    request.send().await.map_err(|error| {
        if let Some(why) = root_cause(&error).downcast_ref() {
            return refusal(why);
        }
        let mut message = format!("Could not reach {host}: {}.", http::cause(&error));
        if route == Route::Public && PROXY_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
            message += &format!(" The proxy is used only for a host that a rule names: {}", target.allow());
        }
        message.into()
    })
}
