use super::*;
use crate::{SearchEngine, web_search, web_search_at};

const KEY: &str = "key-0123456789";
const FOUND: &str = "1. Tom & Jerry\nhttps://a.example/?x=1\nA Vec<T> here";

fn brave() -> SearchEngine {
    SearchEngine::Brave { key: KEY.into() }
}

fn tavily() -> SearchEngine {
    SearchEngine::Tavily { key: KEY.into() }
}

fn searxng() -> SearchEngine {
    SearchEngine::SearXng { url: String::new() }
}

/// The result, and the request that the engine got.
async fn search(engine: SearchEngine, status: u16, body: impl ToString) -> (Message, String) {
    let server = Server::new([response(status, "server: mock", body.to_string())]);
    let arguments = json!({"query": "!a &\nb", "limit": 1});
    (call(web_search_at(engine, &server.url), allow("web_search"), arguments).await, server.requests().concat())
}

fn results() -> Value {
    let first = json!({"title": "Tom & Jerry", "url": "https://a.example/?x=1", "content": "A Vec<T>\nhere"});
    json!({"results": [{"url": null}, first, {"url": "https://b.example"}], "unresponsive_engines": [["bing", "timeout"]]})
}

#[tokio::test]
async fn duckduckgo_results_come_without_ads_or_redirects() {
    let page = "<div class='result result--ad'><a class=result__a href=https://ad.example>Ad</a></div>\
        <div class='result web-result'><h2><a class=result__a \
        href='//duckduckgo.com/l/?uddg=https%3A%2F%2Fa.example%2F%3Fx%3D1&amp;rut=f'>Tom &amp; <b>Jerry</b></a></h2>\
        <a class=result__snippet>A <b>Vec</b>&lt;T&gt; here</a></div>";
    let (message, request) = search(SearchEngine::DuckDuckGo, 200, page).await;
    assert_eq!(message.content, FOUND);
    assert!(request.starts_with("POST /html/ ") && request.ends_with("q=%27%21a%27+%26+b&b="), "{request}");
}

#[tokio::test]
async fn searxng_may_live_under_a_path() {
    let server = Server::new([typed("application/json", results().to_string())]);
    for path in ["/sx", "/sx/", "/sx/search"] {
        let tool = web_search(SearchEngine::named(&format!("{}{path}", server.url)).unwrap());
        assert_eq!(call(tool, allow("web_search"), json!({"query": "a b", "limit": 1})).await.content, FOUND);
    }
    assert!(server.requests().iter().all(|request| request.starts_with("GET /sx/search?q=a+b&format=json ")));
}

#[tokio::test]
async fn brave_gets_its_token_in_a_header() {
    let hit = json!({"title": "Tom &amp; Jerry", "url": "https://a.example/?x=1", "description": "A Vec<T> here"});
    let (message, request) = search(brave(), 200, json!({"type": "search", "web": {"results": [hit]}})).await;
    assert_eq!(message.content, FOUND);
    assert!(request.starts_with("GET /res/v1/web/search?q=%21a+%26+b&count=1&text_decorations=false "), "{request}");
    assert!(request.contains(&format!("x-subscription-token: {KEY}\r\n")));
}

#[tokio::test]
async fn tavily_gets_json_and_a_bearer_token() {
    let (message, request) = search(tavily(), 200, results()).await;
    assert_eq!(message.content, FOUND);
    assert!(request.starts_with("POST /search ") && request.ends_with(r#"{"query":"!a & b","max_results":1}"#));
    assert!(request.contains(&format!("authorization: Bearer {KEY}\r\n")));
}

#[tokio::test]
async fn finding_nothing_is_no_error() {
    for (engine, body) in [
        (SearchEngine::DuckDuckGo, "<div class='result result--no-result'><span class=no-results></span></div>"),
        (searxng(), r#"{"results": [], "unresponsive_engines": []}"#),
        (brave(), r#"{"type": "search"}"#),
        (tavily(), r#"{"results": []}"#),
    ] {
        assert_eq!(search(engine, 200, body).await.0.content, "No results.");
    }
}

#[tokio::test]
async fn refusals_name_a_remedy_and_never_the_key() {
    let echo = json!({"detail": {"error": format!("{KEY} is wrong")}}).to_string();
    for (engine, status, body, remedy) in [
        (SearchEngine::DuckDuckGo, 202, "", "BRAVE_API_KEY"),
        (SearchEngine::DuckDuckGo, 200, "<form id=challenge-form>", "bot challenge"),
        (SearchEngine::DuckDuckGo, 200, "<p>A new design", "not a page of results"),
        (searxng(), 403, "", "search.formats"),
        (searxng(), 200, "<p>Are you human?", "bot challenge"),
        (searxng(), 200, r#"{"results": [], "unresponsive_engines": [["bing", "CAPTCHA"]]}"#, "bing: CAPTCHA"),
        (brave(), 422, r#"{"error": {"code": "SUBSCRIPTION_TOKEN_INVALID"}}"#, "BRAVE_API_KEY"),
        (brave(), 429, "", "rate limit"),
        (tavily(), 401, &echo, "([key] is wrong). Check the key in TAVILY_API_KEY"),
        (tavily(), 432, "", "quota"),
    ] {
        assert!(!format!("{engine:?}").contains(KEY));
        assert_fails(&search(engine, status, body).await.0, remedy);
    }
}

#[tokio::test]
async fn a_key_follows_no_redirect_and_a_refused_query_is_not_sent() {
    let other = Server::new([typed("application/json", "{}")]);
    let server = Server::new([response(307, &format!("location: {}", other.url), "")]);
    let ask =
        async |policy, query: &str| call(web_search_at(brave(), &server.url), policy, json!({"query": query})).await;
    assert_fails(&ask(Policy::default(), "a").await, "blocked by permission policy");
    assert_fails(&ask(allow("web_search(rust *)"), "go maps").await, "blocked by permission policy");
    assert_fails(&ask(allow("web_search"), " ").await, "1 to 400 characters");
    assert_fails(&ask(allow("web_search(rust *)"), "rust maps").await, "redirects are not followed");
    assert_eq!((server.requests().len(), other.requests().len()), (1, 0));
}

#[test]
fn the_engine_comes_from_its_name_or_the_environment() {
    let set = |names: &'static str| {
        move |name: &str| Some(if names.contains(name) { format!("{KEY}\n") } else { String::new() })
    };
    assert_eq!(SearchEngine::from_variables(&set("")), SearchEngine::DuckDuckGo);
    assert_eq!(SearchEngine::from_variables(&set("TAVILY_API_KEY")), tavily());
    assert_eq!(SearchEngine::from_variables(&set("TAVILY_API_KEY BRAVE_SEARCH_API_KEY")), brave());
    assert_eq!(SearchEngine::from_variables(&set("BRAVE_API_KEY SEARXNG_URL")).to_string(), "SearXNG");
    assert_eq!(SearchEngine::named_with("Tavily", &set("BRAVE_API_KEY TAVILY_API_KEY")), Ok(tavily()));
    assert!(SearchEngine::named_with("brave", &set("")).unwrap_err().to_string().contains("set BRAVE_API_KEY"));
    assert!(SearchEngine::named("bing").unwrap_err().to_string().contains("duckduckgo, brave, tavily"));
}

#[tokio::test]
async fn results_keep_to_the_domains_that_the_call_names() {
    for (list, domain, asks_for_site) in
        [("allowed_domains", "A.example", true), ("blocked_domains", "b.example", false)]
    {
        let server = Server::new([typed("application/json", results().to_string())]);
        let arguments = json!({"query": "cats", list: [domain]});
        let message = call(web_search_at(searxng(), &server.url), allow("web_search"), arguments).await;
        assert_eq!(message.content, format!("{FOUND}\n\n[Left out: 1 from other domains.]"));
        assert_eq!(server.requests().concat().contains("site%3Aa.example"), asks_for_site);
    }
}
