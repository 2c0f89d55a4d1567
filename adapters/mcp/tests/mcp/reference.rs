//! Against the protocol's reference servers.

use std::process::Stdio;

use rolecast_core::model::Reply;
use rolecast_core::{Runtime, ScriptedModel, SlashCommands};
use rolecast_mcp::McpServers;
use serde_json::json;
use tokio::process::{Child, Command};

use crate::kit::*;

fn program(name: &str) -> String {
    format!("{}/node_modules/.bin/{name}", std::env::var("MCP_PACKAGES").expect("run this through .ci/mcp"))
}

async fn use_everything(servers: McpServers) -> Runtime {
    let model = ScriptedModel::new([
        Reply::call("mcp__it__get-tiny-image", json!({})),
        Reply::say("Seen."),
        Reply::say("Dry."),
    ]);
    let runtime = builder(model).servers(servers).build().unwrap();
    assert_eq!(runtime.run("Look.").await.unwrap().messages[2].images[0].media_type, "image/png");
    for (tool, arguments, expected) in [
        ("echo", json!({"message": "héllo"}), "Echo: héllo"),
        ("get-sum", json!({"a": 2, "b": 3}), "is 5"),
        ("get-resource-links", json!({"count": 1}), "[Link to "),
        ("get-resource-reference", json!({"resourceType": "Text"}), "plaintext resource"),
        ("trigger-long-running-operation", json!({"duration": 0.2, "steps": 2}), "completed"),
    ] {
        holds(&call(&runtime, tool, arguments).await.unwrap(), &[expected]);
    }
    holds(&call(&runtime, "list_resources", json!({})).await.unwrap(), &["demo://resource/static/document/"]);
    holds(
        &call(&runtime, "read_resource", json!({"uri": "demo://resource/dynamic/text/1"})).await.unwrap(),
        &["Resource 1"],
    );
    let asking = runtime.call("mcp__it__trigger-elicitation-request", json!({})).on_question(async |request| {
        let is_optional = request.questions[0].question.contains("it blank");
        Some(if is_optional { "" } else { "Ada" }.into())
    });
    holds(&asking.await.unwrap().content, &["Name: Ada"]);
    let prompt = runtime.run(r#"/mcp__it__args-prompt "New York" NY"#).slash_commands(SlashCommands::Any);
    holds(&prompt.await.unwrap().messages[0].content, &["New York, NY"]);
    let weather = call(&runtime, "get-structured-content", json!({"location": "Chicago"})).await.unwrap();
    assert_eq!(weather.matches("temperature").count(), 1);
    assert!(call(&runtime, "get-sum", json!({"a": "two"})).await.is_err());
    runtime
}

#[tokio::test]
#[ignore = "needs the reference servers: run .ci/mcp"]
async fn everything_over_stdio_through_npx() {
    let (args, packages) = (["--no", "mcp-server-everything"], std::env::var("MCP_PACKAGES").unwrap());
    let config = json!({"command": "npx", "args": args, "cwd": packages, "env": {"KEY": "${CARGO_PKG_NAME}"}});
    let runtime = use_everything(server(config)).await;
    let env = call(&runtime, "get-env", json!({})).await.unwrap();
    assert!(env.contains(r#""KEY": "[redacted]""#) && !env.contains("CARGO"), "{env}");
}

async fn listening(transport: &str, port: u16) -> Child {
    let mut command = Command::new(program("mcp-server-everything"));
    command.arg(transport).env("PORT", port.to_string()).stdout(Stdio::null()).stderr(Stdio::null());
    let child = command.kill_on_drop(true).spawn().unwrap();
    eventually("the server", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()).await;
    child
}

#[tokio::test]
#[ignore = "needs the reference servers, and a private network because one listens on every interface: run .ci/mcp"]
async fn everything_over_http_and_across_a_restart() {
    let mut child = listening("streamableHttp", 3917).await;
    let runtime = use_everything(server(json!({"url": "http://127.0.0.1:3917/mcp", "timeout": 60_000}))).await;
    let slow = call(&runtime, "trigger-long-running-operation", json!({"duration": 50, "steps": 50}));
    let (lost, ()) = tokio::join!(slow, async {
        call(&runtime, "trigger-long-running-operation", json!({"duration": 0.5, "steps": 1})).await.unwrap();
        child.kill().await.unwrap();
    });
    let lost = lost.unwrap_err();
    assert!(lost.contains("'it' failed") && !lost.contains("no answer came"), "{lost}");
    let _child = listening("streamableHttp", 3917).await;
    assert_eq!(call(&runtime, "echo", json!({"message": "again"})).await.unwrap(), "Echo: again");
}

#[tokio::test]
#[ignore = "needs the reference servers, and a private network because one listens on every interface: run .ci/mcp"]
async fn everything_over_the_older_sse_transport() {
    for (port, kind) in [(3918, Some("sse")), (3919, None)] {
        let _child = listening("sse", port).await;
        use_everything(server(json!({"type": kind, "url": format!("http://127.0.0.1:{port}/sse")}))).await;
    }
}

#[tokio::test]
#[ignore = "needs the reference servers: run .ci/mcp"]
async fn filesystem() {
    let folder = tempfile::tempdir().unwrap();
    let (open, outside) = (folder.path().join("open"), folder.path().join("outside.txt"));
    std::fs::create_dir(&open).unwrap();
    let runtime = allowing(server(json!({"command": program("mcp-server-filesystem"), "args": [open]})));
    call(&runtime, "write_file", json!({"path": open.join("a.txt"), "content": "one\ntwo"})).await.unwrap();
    assert_eq!(std::fs::read_to_string(open.join("a.txt")).unwrap(), "one\ntwo");
    assert_eq!(call(&runtime, "read_text_file", json!({"path": open.join("a.txt")})).await.unwrap(), "one\ntwo");
    assert_eq!(call(&runtime, "list_directory", json!({"path": open})).await.unwrap(), "[FILE] a.txt");
    holds(&call(&runtime, "read_text_file", json!({"path": outside})).await.unwrap_err(), &["Access denied"]);
}
