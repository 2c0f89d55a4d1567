use futures::future::join_all;
use rolecast_core::model::Reply;
use rolecast_core::{Caller, Policy, ScriptedModel, SkillDefinition, ToolServers};
use rolecast_mcp::McpServers;
use serde_json::json;

use crate::kit::*;

/// Calls `token`, and answers with its result.
fn asks_for_token() -> ScriptedModel {
    ScriptedModel::from_fn(|request| match request.results().first() {
        Some(result) => Reply::say(*result),
        None => Reply::call("mcp__it__token", json!({})),
    })
}

#[tokio::test]
async fn a_shared_server_starts_once_and_only_when_needed() {
    let fake = Fake::new("");
    let runtime = builder(asks_for_token()).servers(fake.servers()).build().unwrap();
    runtime.run("Go.").skill(SkillDefinition::new("plain", "Plain.", "Work.").no_tools()).await.unwrap();
    assert!(fake.noted("starts").is_empty());
    assert!(join_all((0..16).map(|_| call(&runtime, "last", json!({})))).await.iter().all(Result::is_ok));
    assert_eq!(fake.noted("starts").len(), 1);
    drop(runtime);
    fake.is_gone().await;
}

#[tokio::test]
async fn a_run_that_is_not_polled_keeps_no_other_from_a_server() {
    let fake = Fake::new("");
    let servers = fake.servers();
    let mut stalled = servers.shared("it");
    assert!(futures::FutureExt::now_or_never(&mut stalled).is_none());
    assert!(!servers.shared("it").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_server_that_dies_is_reported_and_restarted() {
    // In a family, another process keeps the dead server's pipes open.
    for mode in ["", "family"] {
        let fake = Fake::new(mode);
        let runtime = fake.runtime();
        holds(&call(&runtime, "die", json!({})).await.unwrap_err(), &["'it' failed", "status: 7", "out of cheese"]);
        assert_eq!(call(&runtime, "last", json!({})).await.unwrap(), "ok");
        assert_eq!(fake.noted("starts").len(), 2);
    }
}

#[tokio::test]
async fn a_mute_server_is_waited_for_once_and_then_ended() {
    let fake = Fake::new("mute").with("startTimeout", 1000.into());
    let servers = fake.servers();
    let (first, second) = tokio::join!(start_error(&servers), start_error(&servers));
    for error in [first, second, start_error(&servers).await] {
        holds(&error, &["no answer came in 1s", "'startTimeout'"]);
    }
    assert_eq!(fake.noted("starts").len(), 1);
    fake.is_gone().await;
}

#[tokio::test]
async fn a_private_server_and_its_children_end_with_its_last_tool() {
    let fake = Fake::new("family");
    let last = McpServers::default().private("it", &fake.config).await.unwrap().pop().unwrap();
    let runtime = builder(ScriptedModel::new([])).tool(last).build().unwrap();
    assert_eq!(call(&runtime, "last", json!({})).await.unwrap(), "ok");
    assert!(is_running(&fake.noted("grandchild")[0]));
    drop(runtime);
    fake.is_gone().await;
}

#[tokio::test]
async fn a_skills_own_server_needs_approval_and_gets_no_variables() {
    let fake = Fake::new("").with("env", json!({"TOKEN": "${CARGO_PKG_NAME}"}));
    let mut skill = SkillDefinition::new("own", "Has a server.", "Work.");
    skill.mcp_servers.insert("it".into(), fake.config.clone());
    let runtime = || builder(asks_for_token()).servers(McpServers::default()).skill(skill.clone());
    runtime().build().unwrap().run("Go.").skill("own").await.unwrap();
    assert!(fake.noted("starts").is_empty());

    let allowed = runtime().policy(Policy::default().allow("mcp__it, mcp_server(own/it)").unwrap()).build().unwrap();
    allowed.run("Go.").skill("own").await.unwrap();
    assert_eq!(fake.noted("tokens"), ["${CARGO_PKG_NAME}"]);
    fake.is_gone().await;
}

#[tokio::test]
async fn a_hook_starts_a_server_for_each_caller() {
    let fake = Fake::new("").with("env", json!({"TOKEN": "${credential:crm}", "WHO": "${caller}"}));
    let skill = SkillDefinition::new("crm", "Uses the CRM.", "Work.").on_activate("login");
    let runtime = builder(asks_for_token()).skill(skill.clone()).hook("login", [skill], fake.servers().into_hook());
    let runtime = runtime.build().unwrap();
    let run = |caller| runtime.run("Go.").skill("crm").caller(caller);
    for (id, key) in [("u1", "key-1"), ("u2", "${CARGO_PKG_NAME}")] {
        let answer = run(Caller::new(id).with_credential("crm", key)).await.unwrap().content;
        assert_eq!(answer, format!("[redacted] for {id}"));
    }
    assert_eq!(fake.noted("tokens"), ["key-1", "${CARGO_PKG_NAME}"]);
    holds(
        &run(Caller::new("u3")).await.unwrap_err().to_string(),
        &["it.env.TOKEN: the caller has no 'crm' credential"],
    );
    fake.is_gone().await;
}

/// The test runs a second copy of itself, which starts the server and is then killed.
#[tokio::test]
async fn servers_end_when_our_process_is_killed() {
    if let Ok(config) = std::env::var("SERVER_TO_HOLD") {
        let _tools = server(config.parse().unwrap()).shared("it").await.unwrap();
        return std::future::pending().await;
    }
    let (fake, mut copy) = (Fake::new("family"), tokio::process::Command::new(std::env::current_exe().unwrap()));
    copy.arg("servers_end_when_our_process_is_killed").env("SERVER_TO_HOLD", fake.config.to_string());
    let mut copy = copy.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    fake.receives("cursor").await;
    assert!(is_running(&fake.noted("grandchild")[0]));
    copy.kill().await.unwrap();
    fake.is_gone().await;
}
