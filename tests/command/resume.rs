//! A run keeps its rules, workspace and model, whichever front end began it and whichever resumes it.

use crate::client::Client;
use crate::kit::*;

/// A `worker` skill that reads `open` and `private` in each of two steps.
fn reader() -> Case {
    let read = |path: &str| ("read", json!({ "file_path": path }));
    let case = Case::scripted(move |asked| match asked.step {
        0 | 1 => calls(&[read("open"), read("private")]),
        _ => say("done"),
    });
    case.file("open", "PUBLIC").file("private", "HIDDEN").skill("worker", "allowed-tools: read");
    case
}

/// The tool results in the latest request to the model.
fn last_results(case: &Case) -> String {
    case.asked().last().unwrap().texts("tool").join("\n")
}

#[track_caller]
fn assert_kept_its_rule(case: &Case) {
    let results = last_results(case);
    assert_eq!(results.matches("PUBLIC").count(), 2, "{results}");
    assert!(!results.contains("HIDDEN"), "{results}");
    assert!(case.asked().iter().all(|asked| asked.body["model"] == "m"));
}

/// Resumes the latest run from another folder, with no flag but a higher limit.
fn resume_by_command(case: &Case) {
    let id = case.run("runs --json").json()[0]["runId"].clone();
    let mut command = case.command(&format!("resume {id} --max-calls 9"));
    Outcome::of(command.current_dir(&case.home).spawn().unwrap()).exits(0).prints("done");
}

/// A session that names no model.
fn plain_session(case: &Case, settings: Value) -> Client {
    let mut client = Client::spawn(case, "serve");
    assert_eq!(
        client.ask("open", json!({ "protocol": 1, "workspace": ".", "settings": settings }))["result"]["protocol"],
        1
    );
    client
}

#[test]
fn the_command_resumes_a_run_of_mcp() {
    let case = reader();
    let mut client = Client::spawn(&case, "mcp MODEL --deny 'read(private)' --max-calls 1");
    let about = json!({ "name": "test", "version": "1" });
    client.ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about }));
    client.send(json!({ "method": "notifications/initialized" }));
    let answer = client.ask("tools/call", json!({ "name": "worker", "arguments": { "task": "Go." } }));
    assert_eq!(answer["result"]["isError"], true, "{answer}");
    resume_by_command(&case);
    assert_kept_its_rule(&case);
}

#[test]
fn the_command_resumes_a_run_of_serve() {
    let case = reader();
    let settings = json!({ "model": "openai:m", "baseUrl": case.url, "deny": ["read(private)"], "maxCalls": 1 });
    let mut client = plain_session(&case, settings);
    let answer = client.ask("run", json!({ "prompt": "Go.", "options": { "skills": ["worker"] } }));
    assert_eq!(answer["result"]["status"], "limit");
    resume_by_command(&case);
    assert_kept_its_rule(&case);
}

#[test]
fn serve_resumes_a_run_of_the_command() {
    let case = reader();
    let first = case.run("run MODEL --json --skill worker --deny 'read(private)' --max-calls 1 Go").exits(3).json();
    let resume = json!({ "runId": first["runId"] });
    assert_eq!(plain_session(&case, json!({})).ask("resume", resume.clone())["result"]["status"], "limit");
    assert_eq!(plain_session(&case, json!({ "maxCalls": 9 })).ask("resume", resume)["result"]["content"], "done");
    assert_kept_its_rule(&case);
}

#[test]
fn a_rule_that_a_session_adds_holds_when_the_command_resumes() {
    let case = reader();
    let first = case.run("run MODEL --json --skill worker --max-calls 1 Go").exits(3).json();
    let mut client = plain_session(&case, json!({ "deny": ["read(private)"] }));
    assert_eq!(client.ask("resume", json!({ "runId": first["runId"] }))["result"]["status"], "limit");
    resume_by_command(&case);
    assert_eq!(last_results(&case).matches("HIDDEN").count(), 1);
}

#[test]
fn a_refused_resume_says_what_kind_of_error_it_is() {
    let case = reader();
    let id = case.run("run MODEL --json --skill worker --caller ann --max-calls 1 Go").json()["runId"].clone();
    let mut client = plain_session(&case, json!({}));
    let mut kind = |params: Value| client.ask("resume", params)["error"]["data"]["kind"].clone();
    assert_eq!(kind(json!({ "runId": "missing" })), "notFound");
    assert_eq!(kind(json!({ "runId": id })), "forbidden");
    assert_eq!(kind(json!({ "runId": id, "options": { "events": ["txet"] } })), "invalid");
    case.run(&format!("resume {id} --caller bob")).exits(2).says("another caller");
    case.run(&format!("resume {id} --workspace {}", case.home.display())).exits(2).says("in that workspace");
    resume_by_command(&case);
}

#[test]
fn a_resume_on_temporal_leaves_the_local_journal_alone() {
    let case = Case::new();
    case.run("resume r --temporal 127.0.0.1:1 --direct read").exits(2).says("without --direct");
    assert!(!case.home.join(".rolecast/journal").exists());
}
