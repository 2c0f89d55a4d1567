//! `rolecast mcp`: the skills extension, and who may approve.

use crate::client::Client;
use crate::kit::*;

fn connect(case: &Case, flags: &str) -> Client {
    let mut client = Client::spawn(case, &format!("mcp MODEL --no-builtins {flags}"));
    let (capabilities, info) = (json!({ "elicitation": {} }), json!({ "name": "test", "version": "1" }));
    client.ask(
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": info }),
    );
    client.send(json!({ "method": "notifications/initialized" }));
    client
}

#[test]
fn a_skill_is_served_with_the_files_that_may_be_read() {
    let case = Case::new();
    case.skill("tidy", "allowed-tools: read").skill("denied", "").skill("Old_Style", "");
    for file in ["refs/a b.md", ".env", "id_rsa", "private/notes.md"] {
        case.file(&format!(".agents/skills/tidy/{file}"), "text");
    }
    case.file(".agents/skills/tidy/logo.png", [0x89, 0xff]).file("outside.txt", "text");
    case.file(".env", "TOKEN=Zq8vN3kLp0Xw7RtY2mBc").file(".agents/skills/tidy/run.log", "used Zq8vN3kLp0Xw7RtY2mBc");
    #[cfg(unix)]
    std::os::unix::fs::symlink("../../../outside.txt", case.workspace.join(".agents/skills/tidy/link.txt")).unwrap();
    let mut client = connect(&case, "--deny 'Skill(denied)' --deny 'read(**/private/**)'");

    let skills = client.ask("skills/list", json!({}))["result"]["skills"].clone();
    let [old, tidy] = &skills.as_array().unwrap()[..] else { panic!("{skills}") };
    assert_eq!(old["frontmatter"]["name"], "old-style");
    assert_eq!(client.ask("skills/get", json!({ "uri": old["uri"] }))["result"]["skill"], *old);
    let files = tidy["resources"].as_array().unwrap();
    let uris: Vec<_> = files.iter().map(|file| file["uri"].as_str().unwrap()).collect();
    assert_eq!(uris, ["skill://tidy/SKILL.md", "skill://tidy/logo.png", "skill://tidy/refs/a%20b.md"]);

    let mut read = |uri: &str| client.ask("resources/read", json!({ "uri": uri }))["result"]["contents"][0].clone();
    let text = read(uris[0])["text"].as_str().unwrap().to_owned();
    assert!(text.contains("ROLE:tidy") && files[0]["size"] == text.len(), "{text}");
    assert_eq!((read(uris[1])["blob"].clone(), read(uris[2])["text"].clone()), (json!("if8="), json!("text")));
    for closed in
        [".env", "id_rsa", "run.log", "private/notes.md", "link.txt", "../denied/SKILL.md", "%2E%2E/denied/SKILL.md"]
    {
        assert_eq!(read(&format!("skill://tidy/{closed}")), Value::Null, "{closed}");
    }
    assert_eq!(read("skill://denied/SKILL.md"), Value::Null);
}

#[test]
fn the_client_approves_unless_on_ask_is_set() {
    let case = Case::calling(call("write", json!({ "file_path": "out.txt", "content": "x" })));
    case.skill("writer", "allowed-tools: write");
    let call = json!({ "name": "writer" });
    assert!(connect(&case, "--on-ask refuse").ask("tools/call", call.clone())["result"].is_object());
    assert_eq!(case.read("out.txt"), "");

    let mut client = connect(&case, "");
    let form = client.ask("tools/call", call);
    assert!(form["params"]["message"].as_str().unwrap().contains("+x"), "{form}");
    client.send(json!({ "id": form["id"], "result": { "action": "accept", "content": { "allow": "once" } } }));
    assert_eq!(client.next()["result"]["content"][0]["text"], "ok");
    assert_eq!(case.read("out.txt"), "x");
}

#[test]
fn an_approval_for_the_run_covers_all_edits_and_no_later_run() {
    let case = Case::scripted(|asked| match asked.step {
        step @ 0..3 => call("write", json!({ "file_path": format!("{step}.txt"), "content": "x" })),
        _ => say("ok"),
    });
    let mut client = connect(case.skill("writer", "allowed-tools: write"), "");
    for _ in 0..2 {
        let form = client.ask("tools/call", json!({ "name": "writer" }));
        assert!(form["params"]["requestedSchema"].to_string().contains("run: all edits"), "{form}");
        client.send(json!({ "id": form["id"], "result": { "action": "accept", "content": { "allow": "run" } } }));
        assert_eq!(client.next()["result"]["content"][0]["text"], "ok");
        assert_eq!(case.read("2.txt"), "x");
    }
}
