use super::*;

const NAMED: &str = "web_fetch(domain:127.0.0.1)";

fn hello() -> Server {
    Server::new([typed("text/plain", "hello")])
}

fn redirect(to: &str) -> Vec<u8> {
    response(302, &format!("location: {to}"), "")
}

#[tokio::test]
async fn fetching_asks_first() {
    let server = hello();
    assert_fails(&fetch(&server.url, Policy::default()).await, "blocked by permission policy");
    assert!(server.requests().is_empty());
}

#[tokio::test]
async fn loopback_opens_only_to_a_rule_that_names_it() {
    for (spelling, host) in [("127.0.0.1", "127.0.0.1"), ("0x7f.1", "127.0.0.1"), ("LocalHost", "localhost")] {
        let server = hello();
        let (url, rule) = (format!("http://{spelling}:{}", server.port), format!("web_fetch(domain:{host})"));
        for broad in [
            "*",
            "web_fetch",
            "web_fetch(domain:127.*), web_fetch(domain:local*)",
            &format!("web_fetch, web_fetch({host}:1)"),
        ] {
            assert_fails(&fetch(&url, allow(broad)).await, &format!("--allow '{rule}'"));
        }
        assert!(server.requests().is_empty());
        assert_eq!(fetch(&url, allow(&rule)).await.content, "hello");
    }
}

#[tokio::test]
async fn every_redirect_is_checked() {
    let inner = hello();
    let outer = Server::new([redirect(&format!("http://localhost:{}/x", inner.port))]);
    let both = allow(NAMED).allow("web_fetch(domain:localhost)").unwrap();
    assert_fails(&fetch(&outer.url, allow(NAMED)).await, "blocked by permission policy");
    assert_fails(&fetch(&outer.url, allow(NAMED).allow("web_fetch").unwrap()).await, "not a public address");
    assert_fails(&fetch(&outer.url, both.clone().deny("web_fetch(localhost)").unwrap()).await, "the deny rule");
    let by_port = Server::new([redirect(&inner.url)]);
    let one_port = allow(&format!("web_fetch(127.0.0.1:{})", by_port.port));
    assert_fails(&fetch(&by_port.url, one_port).await, "blocked by permission policy");
    assert!(inner.requests().is_empty());
    let expected = format!("[Redirected to http://localhost:{}/x]\n\nhello", inner.port);
    assert_eq!(fetch(&outer.url, both).await.content, expected);
}

#[tokio::test]
async fn redirects_end() {
    let endless = Server::new([redirect("/again")]);
    assert_fails(&fetch(&endless.url, allow(NAMED)).await, "after 10 redirects");
    let with_password = Server::new([redirect(&format!("http://me:secret@127.0.0.1:{}", endless.port))]);
    assert_fails(&fetch(&with_password.url, allow(NAMED)).await, "user name or password");
    assert_eq!(endless.requests().len(), 11);
}

#[test]
fn a_proxy_does_not_lift_the_check() {
    let proxy = hello();
    let mut tests = std::process::Command::new(std::env::current_exe().unwrap());
    tests.arg("loopback_opens_only").env("HTTP_PROXY", &proxy.url).env_remove("NO_PROXY").env_remove("no_proxy");
    let report = String::from_utf8(tests.output().unwrap().stdout).unwrap();
    assert!(report.contains("ok. 1 passed"), "{report}");
    assert!(proxy.requests().is_empty());
}

#[tokio::test]
async fn offsets_lead_through_the_whole_text() {
    let text = "é€x".repeat(9000);
    let server = Server::new([typed("text/plain", &text)]);
    let from = async |offset: usize| {
        call(crate::web_fetch(), allow(NAMED), json!({"url": server.url, "offset": offset})).await
    };
    let mut whole = String::new();
    while whole.len() < text.len() {
        let content = from(whole.len()).await.content;
        let part = content.split("\n\n").next().unwrap();
        whole += part;
        assert!(part.len() <= 20_000);
        assert_eq!(content.ends_with(&format!("offset={}.]", whole.len())), whole != text);
    }
    assert_eq!(whole, text);
    assert!(from(1).await.content.starts_with('é'));
    assert_fails(&from(usize::MAX).await, "past the end");
}

#[tokio::test]
async fn a_long_download_stops_and_says_so() {
    let server = Server::new([typed("text/plain", "x".repeat(6 << 20))]);
    let end = call(crate::web_fetch(), allow(NAMED), json!({"url": server.url, "offset": (5 << 20) - 1})).await;
    assert_eq!(end.content, "x\n\n[The download stopped here, at the limit of 5 MiB.]");
}

#[tokio::test]
async fn failures_are_errors() {
    for (answer, error) in [
        (response(404, "content-type: text/html", "<p>No such crate"), "404 Not Found. No such crate"),
        (response(200, "content-length: 100", "half"), "Could not read"),
        (response(200, "content-encoding: gzip", "x"), "compressed"),
        (Vec::new(), "Could not reach 127.0.0.1"),
    ] {
        assert_fails(&fetch(&Server::new([answer]).url, allow(NAMED)).await, error);
    }
}

#[tokio::test]
async fn the_parts_of_a_page_come_from_one_download() {
    let server = Server::new([typed("text/plain", "a".repeat(20_000) + "first"), typed("text/plain", "second")]);
    let reply = |offset| rolecast_core::model::Reply::call("web_fetch", json!({"url": server.url, "offset": offset}));
    let model = rolecast_core::ScriptedModel::new([reply(0), reply(20_000), rolecast_core::model::Reply::say("done")]);
    let builder = rolecast_core::Runtime::builder(model).tool(crate::web_fetch()).policy(allow(NAMED));
    let result = builder.build().unwrap().run("go").await.unwrap();
    assert_eq!((&*result.messages[4].content, server.requests().len()), ("first", 1));
}
