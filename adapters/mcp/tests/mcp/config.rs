use rolecast_core::ToolServers;
use rolecast_mcp::McpServers;
use serde_json::json;

use crate::kit::*;

fn from_text(text: &str) -> Result<McpServers, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("mcp.json"), text).unwrap();
    McpServers::from_file(folder.path().join("mcp.json")).map_err(|error| error.to_string())
}

#[test]
fn reads_the_files_of_other_clients() {
    let text = r#"{"theme": "dark", "mcpServers": {
        "Brave Search": {"command": "npx", "args": ["-p", 80], "env": {"DEBUG": true}, "autoApprove": []},
        "a__b_": {"type": "streamableHttp", "url": "https://example.com/mcp", "timeout": "60000", "startTimeout": 5000.0},
        "off": {"command": "x", "disabled": true}}}"#;
    assert_eq!(from_text(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap().names(), ["Brave_Search", "a_b"]);
    assert_eq!(from_text(r#"{"servers": {"a": {"command": "x"}}, "inputs": []}"#).unwrap().names(), ["a"]);
    assert_eq!(from_text(r#"{"servers": {"command": "x"}}"#).unwrap().names(), ["servers"]);
}

#[tokio::test]
async fn faults_name_the_file_and_the_place() {
    for (server, place, problem) in [
        (r#"{"command": "x", "args": "a b"}"#, "a.args:", "expected a sequence"),
        (r#"{"command": "x", "env": {"K": []}}"#, "a.env.K:", "expected a string"),
        (r#"{"command": "x", "timeout": 60}"#, "a.timeout:", "milliseconds"),
        (r#"{"comand": "x"}"#, "a:", "give a 'command' or a 'url'"),
        (r#"{"command": "x", "url": "y"}"#, "a:", "not both"),
        (r#"{"command": "x", "type": "http"}"#, "a:", "'stdio' for a command"),
        (r#"{"url": "y", "oauth": {"isuer": "z"}}"#, "a.oauth.isuer:", "Did you mean 'issuer'?"),
        (r#"{"url": "y", "oauth": {"grant": {"tpye": "z"}}}"#, "a.oauth.grant.tpye:", "no such key"),
        (r#"{"url": "y", "oauth": {"clientId": "y", "client_id": "z"}}"#, "a.oauth.client_id:", "given twice"),
        (r#"{"url": "y", "issuer": "z"}"#, "a:", "move it into 'oauth'"),
        (r#"["x"]"#, "a:", "is an object"),
        (r#"{"type": "ws", "url": "x"}"#, "a:", "WebSockets are not supported"),
    ] {
        let servers = from_text(&format!(r#"{{"mcpServers": {{"a": {server}, "b": {{"command": "x"}}}}}}"#)).unwrap();
        assert_eq!(servers.names(), ["a", "b"]);
        let error = servers.shared("a").await.unwrap_err().to_string();
        holds(&error, &[&format!("mcp.json: mcpServers.{place}"), problem]);
    }
    holds(&from_text(r#"{"a": {"command": "x"}, "a!": {"command": "y"}}"#).unwrap_err(), &["rename one"]);
    holds(&from_text(r#"{"name": "a package"}"#).unwrap_err(), &["is an object"]);
    holds(&from_text("{\n\"a\": }").unwrap_err(), &["mcp.json: is not JSON", "line 2"]);
    holds(&McpServers::from_file("no-such.json").unwrap_err().to_string(), &["no-such.json: cannot be read"]);
}

#[test]
fn a_later_source_replaces_and_disables() {
    let first = from_text(r#"{"a": {"command": "x"}, "b": {"command": "x"}}"#).unwrap();
    let later = from_text(r#"{"a": {"disabled": true}, "c": {"command": "x"}}"#).unwrap();
    assert_eq!(McpServers::default().merge(first).merge(later).names(), ["b", "c"]);
}

#[tokio::test]
async fn what_cannot_be_filled_fails_only_that_servers_start() {
    for (config, fault) in [
        (
            json!({"command": "x", "env": {"K": "${NO_SUCH_VARIABLE}"}}),
            "it.env.K: the variable NO_SUCH_VARIABLE is not",
        ),
        (json!({"command": "x", "args": ["a", "${caller}"]}), "it.args[1]: only a hook's servers"),
        (json!({"command": "${input:key}"}), "does not prompt for ${input:key}"),
        (json!({"url": "localhost:1"}), "it.url: expected a URL"),
        (json!({"command": "no such program"}), "cannot run 'no such program'"),
    ] {
        holds(&start_error(&server(config)).await, &[fault]);
    }
}

#[test]
fn comments_nulls_and_other_spellings_are_read() {
    let text = r#"{"servers": { // ours
        "a": {"type": "local", "command": "x", "env": null,}, /* off for now */ "b": {"command": "x", "enabled": false},
    }}"#;
    assert_eq!(from_text(text).unwrap().names(), ["a"]);
}

#[tokio::test]
async fn the_workspace_folder_is_filled_in() {
    let fake = Fake::new("").with("env", json!({"WHO": "${workspaceFolder}${/}${workspaceFolderBasename}"}));
    let runtime = allowing(fake.servers().workspace("/srv/shop"));
    assert_eq!(call(&runtime, "token", json!({})).await.unwrap(), " for /srv/shop/shop");
}

#[tokio::test]
async fn lists_of_tools_in_the_config_hold() {
    let fake = Fake::new("").with("includeTools", json!(["env", "die"])).with("disabledTools", json!(["die"]));
    let tools = fake.servers().shared("it").await.unwrap();
    assert_eq!(tools.iter().map(|tool| tool.name()).collect::<Vec<_>>(), ["mcp__it__env"]);
}

#[tokio::test]
async fn a_key_that_the_config_spells_out_is_blanked() {
    let fake = Fake::new("").with("env", json!({"TOKEN": "written-out", "WHO": "production"}));
    assert_eq!(call(&fake.runtime(), "token", json!({})).await.unwrap(), "[redacted] for production");
}
