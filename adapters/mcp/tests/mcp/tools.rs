use rolecast_core::model::{Reply, Role};
use rolecast_core::{CallStatus, CancellationToken, Ending, Message, Runtime, ScriptedModel, ToolServers};
use serde_json::{Value, json};

use crate::kit::*;

/// What the model gets when the server gives this result.
async fn seen(result: Value) -> Message {
    let fake = Fake::new("").with("env", json!({"TOKEN": "${CARGO_PKG_NAME}"}));
    std::fs::write(fake.folder.path().join("result"), result.to_string()).unwrap();
    let model = ScriptedModel::new([Reply::call("mcp__it__result", json!({})), Reply::say("Done.")]);
    let run = builder(model).servers(fake.servers()).build().unwrap().run("Go.").await.unwrap();
    run.messages.into_iter().find(|message| message.role == Role::Tool).unwrap()
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn tools_come_from_every_page_under_distinct_names() {
    let fake = Fake::new("");
    let tools = fake.servers().shared("it").await.unwrap();
    let names: Vec<_> = tools.iter().map(|tool| tool.name().strip_prefix("mcp__it__").unwrap()).collect();
    assert_eq!(names[7..], ["pair", "odd_name", "odd_name_9", "last"]);
    assert_eq!(call(&fake.runtime(), "odd_name", json!({})).await.unwrap(), "odd");
}

#[tokio::test]
async fn a_changed_list_is_read_again() {
    let fake = Fake::new("");
    let runtime = fake.runtime();
    holds(&call(&runtime, "new", json!({})).await.unwrap_err(), &["no tool named"]);
    call(&runtime, "grow", json!({})).await.unwrap();
    call(&runtime, "last", json!({})).await.unwrap();
    assert_eq!(call(&runtime, "new", json!({})).await.unwrap(), "ok");
}

#[tokio::test]
async fn calls_ask_unless_allowed() {
    let fake = Fake::new("");
    let runtime = Runtime::builder(ScriptedModel::new([])).servers(fake.servers()).build().unwrap();
    let result = runtime.call("mcp__it__last", json!({})).finish().await.unwrap();
    assert_eq!(result.tool_calls[0].status, CallStatus::Denied);
    assert!(!fake.noted("requests").concat().contains("tools/call"));
}

#[tokio::test]
async fn only_read_only_tools_run_together() {
    let fake = Fake::new("").with("timeout", 1000.into()).with("startTimeout", 60_000.into());
    let both = |first, second| Reply::call(first, json!({})).and_call(second, json!({}));
    let script = [both("mcp__it__pair", "mcp__it__pair"), both("mcp__it__hang", "mcp__it__last"), Reply::say("Done.")];
    let runtime = builder(ScriptedModel::new(script)).servers(fake.servers()).build().unwrap();
    let run = runtime.run("Go.").await.unwrap();
    assert_eq!([&run.messages[2].content, &run.messages[3].content], ["first", "second"]);
    holds(&run.messages[5].content, &["no answer came in 1s", "'timeout'"]);
    let at = |text| fake.noted("requests").iter().position(|line| line.contains(text)).unwrap();
    assert!(at("notifications/cancelled") < at("\"last\""));
}

#[tokio::test]
async fn cancelling_a_run_tells_the_server() {
    let (fake, token) = (Fake::new(""), CancellationToken::new());
    let runtime = fake.runtime();
    let run = runtime.call("mcp__it__hang", json!({})).cancel_on(token.clone()).finish();
    let (result, ()) = tokio::join!(run, async {
        fake.receives("hang").await;
        token.cancel();
    });
    assert_eq!(result.unwrap().ending, Ending::Cancelled);
    fake.receives("notifications/cancelled").await;
}

#[tokio::test]
async fn every_kind_of_content_reaches_the_model_or_is_named() {
    let message = seen(json!({"content": [
        text("Look:"),
        {"type": "image", "mimeType": "image/jpeg", "data": "iVBORw0KGgo="},
        {"type": "image", "mimeType": "image/svg+xml", "data": "BBBB"},
        {"type": "audio", "mimeType": "audio/wav", "data": "CCCC"},
        {"type": "resource", "resource": {"uri": "x:a", "text": "held"}},
        {"type": "resource", "resource": {"uri": "x:b", "mimeType": "image/gif", "blob": "R0lGODlh"}},
        {"type": "resource_link", "uri": "x:c", "name": "c"},
    ]}))
    .await;
    let expected = "Look:\n[Image 1]\n[image/svg+xml, left out]\n[audio/wav, left out]\n[x:a]\nheld\n[x:b: Image 2]\n";
    assert_eq!(message.content, format!("{expected}[Link to c: x:c]"));
    assert_eq!(message.images.iter().map(|image| &*image.media_type).collect::<Vec<_>>(), ["image/png", "image/gif"]);
}

#[tokio::test]
async fn structured_content_is_shown_once() {
    for (content, data, shown) in [
        (json!([]), json!({"n": 1}), r#"{"n":1}"#),
        (json!([text(r#"{ "n": 1 }"#)]), json!({"n": 1}), r#"{ "n": 1 }"#),
        (json!([text("hi")]), json!({"content": "hi"}), "hi"),
        (json!([text("Found one.")]), json!({"n": 1}), "Found one.\n{\"n\":1}"),
    ] {
        assert_eq!(seen(json!({"content": content, "structuredContent": data})).await.content, shown);
    }
}

#[tokio::test]
async fn an_error_result_is_an_error() {
    let message = seen(json!({"content": [text("No such row.")], "isError": true})).await;
    assert_eq!((message.is_error, &*message.content), (true, "No such row."));
}

#[tokio::test]
async fn long_text_is_cut_after_it_is_blanked() {
    let long = format!("{}{VARIABLE_VALUE}{}", "é".repeat(49_997), "x".repeat(500));
    let content = seen(json!({"content": [text(&long)]})).await.content;
    assert!(content.ends_with("é[redac\n[Cut after 100000 of 100504 bytes.]"), "{}", &content[99_990..]);
}

#[tokio::test]
async fn noise_is_ignored_and_never_answered() {
    let fake = Fake::new("noisy");
    assert_eq!(call(&fake.runtime(), "last", json!({})).await.unwrap(), "ok");
    assert!(fake.noted("requests").iter().all(|line| line.contains("\"method\"")));
}

#[tokio::test]
async fn a_server_without_the_handshake_is_reached_too() {
    let fake = Fake::new("modern");
    assert_eq!(call(&fake.runtime(), "last", json!({})).await.unwrap(), "ok");
    holds(fake.noted("requests").last().unwrap(), &["2026-07-28"]);
}

#[tokio::test]
async fn a_server_gets_a_minimal_environment() {
    let fake = Fake::new("").with("env", json!({"MINE": 1})).with("cwd", "${CARGO_MANIFEST_DIR}/tests".into());
    let names = call(&fake.runtime(), "env", json!({})).await.unwrap();
    holds(&names, &["MINE ", "PATH ", concat!(env!("CARGO_MANIFEST_DIR"), "/tests")]);
    assert!(!names.contains("CARGO"));
}

#[tokio::test]
async fn variables_reach_the_server_and_never_come_back() {
    let env = json!({"TOKEN": "${CARGO_PKG_NAME}", "WHO": "${NO_SUCH_VARIABLE:-nobody}"});
    let fake = Fake::new("").with("env", env.clone());
    let runtime = fake.runtime();
    assert_eq!(call(&runtime, "token", json!({})).await.unwrap(), "[redacted] for nobody");
    assert_eq!(fake.noted("tokens"), [VARIABLE_VALUE]);
    holds(&call(&runtime, "refuse", json!({})).await.unwrap_err(), &["not with [redacted]"]);
    holds(&call(&runtime, "die", json!({})).await.unwrap_err(), &["cheese, with [redacted]"]);
    assert_eq!(fake.servers().shared("it").await.unwrap()[0].spec().description, "Uses [redacted]");
    let broken = Fake::new("broken").with("env", env);
    holds(&start_error(&broken.servers()).await, &["exit status: 3", "bad token [redacted]"]);
}

#[tokio::test]
async fn an_answer_that_is_not_quite_json_does_not_wait_for_the_time_out() {
    let fake = Fake::new("");
    let runtime = fake.runtime();
    let answer = async |text: &[u8]| {
        let result = [br#"{"content":[{"type":"text","text":"#, text, b"}]}"].concat();
        std::fs::write(fake.folder.path().join("result"), result).unwrap();
        call(&runtime, "result", json!({})).await
    };
    assert_eq!(answer(br#""half \ud83e""#).await.unwrap(), "half \u{fffd}");
    assert_eq!(answer(b"\"na\xefve\"").await.unwrap(), "na\u{fffd}ve");
    holds(&answer(b"NaN").await.unwrap_err(), &["its answer cannot be read"]);
    assert_eq!(fake.noted("starts").len(), 1);
}
