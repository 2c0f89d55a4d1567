//! The wire of `rolecast serve`. What a client can do is tested through the clients, in sdk/scenarios.

use std::io::Write;

use crate::client::Client;
use crate::kit::*;

#[test]
fn bad_messages_are_answered_and_the_server_goes_on() {
    let case = Case::new();
    let mut client = Client::start(&case);
    for (line, code) in [("{", -32700), ("[]", -32600), ("7", -32600), ("{}", -32600)] {
        client.write(line);
        assert_eq!(client.next()["error"]["code"], code, "{line}");
    }
    client.refuses("fly", json!({}), "no method named 'fly'");
    client.refuses("run", json!({ "prompt": "hi" }), "call `open` first");
    client.refuses("open", json!({ "protocol": 2, "new": true }), "speaks protocol 1, not 2");
    client.refuses("open", json!({ "protocol": 1, "settings": { "maxStep": 1 } }), "Did you mean 'maxSteps'?");
    client.refuses("open", json!({ "protocol": 1, "settings": { "deny": "bash" } }), "the setting deny");
    client.write("\u{feff}{\"id\": 1, \"method\": \"open\", \"params\": {\"protocol\": 1}}\r\n\r");
    assert_eq!(client.next()["result"]["protocol"], 1);
    client.refuses("open", json!({ "protocol": 1 }), "open already");
    client.refuses("run", json!({ "prompt": "hi", "options": { "polcy": {} } }), "unknown field `polcy`");
    assert_eq!(client.ask("run", json!({ "prompt": "hi" }))["result"]["content"], "ok");
}

#[test]
fn mangled_lines_never_stop_the_server() {
    let case = Case::new();
    let (mut client, mut random) = (Client::open(&case, json!({})), fastrand::Rng::with_seed(8));
    let samples = [
        r#"{"id":1,"method":"search","params":{"query":"a\u00e9","limit":2}}"#,
        r#"{"method":"credit","params":{"id":1,"events":65535}}"#,
        r#"{"id":1,"error":{"code":1,"message":"x"}}"#,
    ];
    for round in 0..500 {
        let mut line = samples[round % samples.len()].as_bytes().to_vec();
        let at = random.usize(..line.len());
        line.splice(at..=at, (0..random.usize(..3)).map(|_| random.u8(..)).collect::<Vec<_>>());
        client.write(line);
        client.send(json!({ "id": "alive", "method": "tools" }));
        while client.next()["id"] != "alive" {}
    }
}

#[test]
fn a_result_that_cannot_be_read_is_a_tool_error() {
    let case = Case::new();
    let mut client = Client::open(&case, json!({}));
    for result in [r#""\ud800""#.to_owned(), "[".repeat(500) + &"]".repeat(500)] {
        let callback = client.ask("call", json!({ "name": "host" }));
        client.write(format!(r#"{{"id": {}, "result": {result}}}"#, callback["id"]));
        assert!(client.next()["result"]["error"].as_str().unwrap().contains("cannot be read"));
    }
}

#[test]
fn a_run_without_credit_stands_still_while_others_go_on() {
    let case = Case::scripted(|asked| if asked.texts("user") == ["slow"] { call("ls", json!({})) } else { say("ok") });
    // The slow run is out of credit just as it opens the model that the others need too.
    case.skill("tiered", "model: fast");
    let settings = json!({ "skill": ["tiered"], "models": { "fast": "openai:f" } });
    let mut client = Client::open(&case, json!({ "settings": settings }));
    client.send(json!({ "id": 1, "method": "run", "params": { "prompt": "slow", "window": 1 } }));
    assert_eq!(client.next()["params"]["event"]["type"], "frameStarted");
    for _ in 0..5 {
        assert_eq!(client.ask("run", json!({ "prompt": "quick" }))["result"]["content"], "ok");
    }
    assert!(case.asked().iter().filter(|asked| asked.texts("user") == ["slow"]).count() <= 2);
    client.send(json!({ "id": 1, "method": "run", "params": { "prompt": "again" } }));
    assert_eq!(client.next()["error"]["code"], -32600);
    client.send(json!({ "method": "credit", "params": { "id": 1, "events": 1 } }));
    assert_eq!(client.next()["params"]["event"]["type"], "modelAsked");
    client.send(json!({ "method": "cancel", "params": { "id": 1 } }));
    let answer = std::iter::repeat_with(|| client.next()).find(|message| message["id"] == 1).unwrap();
    assert_eq!(answer["result"]["status"], "cancelled");
}

#[test]
fn the_end_of_input_cancels_runs_and_their_callbacks() {
    let case = Case::calling(call("host", json!({})));
    let mut client = Client::open(&case, json!({}));
    let callback = client.ask("run", json!({ "prompt": "hi" }));
    drop(client.child.stdin.take());
    assert_eq!(client.next(), json!({ "jsonrpc": "2.0", "method": "cancel", "params": { "id": callback["id"] } }));
    assert_eq!(client.next()["result"]["status"], "cancelled");
    Outcome::of(client.child).exits(0);
    assert_eq!(case.run("runs --json").json()[0]["status"], "cancelled");
}

#[test]
fn a_hooks_tools_are_released_with_its_frame() {
    let case = Case::new();
    let skill = json!({ "name": "crm", "description": "d", "systemPrompt": "p", "onActivate": "login" });
    let mut client = Client::open(&case, json!({ "skills": [skill], "hooks": [{ "name": "login" }] }));
    let callback = client.ask("run", json!({ "prompt": "hi", "options": { "skills": ["crm"] } }));
    let tools = json!([{ "name": "whoami", "description": "d", "parameters": {} }]);
    client.send(json!({ "id": callback["id"], "result": { "tools": tools } }));
    let release = client.next();
    assert_eq!(release["method"], "release");
    assert_eq!(release["params"]["activation"], callback["params"]["activation"]);
}

#[test]
fn a_session_keeps_to_the_commands_trust_and_journal() {
    let case = Case::new();
    case.file("rolecast.toml", "allow = ['write']\ndeny = ['host']");
    let servers = json!({ "crm": { "command": "true", "env": { "TOKEN": "inline-secret" }, "disabled": true } });
    let mut client = Client::open(&case, json!({ "settings": { "mcpServers": servers } }));
    for params in
        [json!({ "name": "host" }), json!({ "name": "write", "arguments": { "file_path": "a", "content": "" } })]
    {
        assert_eq!(client.ask("call", params)["result"]["toolCalls"][0]["status"], "denied");
    }
    client.ask("run", json!({ "prompt": "hi", "options": { "runId": "first" } }));
    case.run("replay first").exits(0).prints("ok");
    for file in std::fs::read_dir(case.home.join(".rolecast/journal")).unwrap().flatten() {
        let stored = std::fs::read(file.path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&stored).contains("inline-secret"));
    }
    let mut elsewhere = Client::open(&case, json!({ "workspace": case.home }));
    elsewhere.refuses("resume", json!({ "runId": "first" }), "resume it in that workspace");
}

#[test]
fn an_endless_line_ends_the_server() {
    let case = Case::new();
    let mut client = Client::start(&case);
    let _ = client.child.stdin.as_mut().unwrap().write_all(&vec![b' '; 65 << 20]);
    Outcome::of(client.child).exits(2).says("over 64 MiB");
}

#[test]
fn a_runs_rules_are_checked_and_outlast_the_session() {
    let case = Case::scripted(|asked| {
        if asked.step < 2 { calls(&[("ls", json!({})), ("glob", json!({ "pattern": "*" }))]) } else { say("ok") }
    });
    let mut first = Client::open(
        &case,
        json!({ "settings": { "deny": ["ls"], "allow": ["ls"], "default": "deny", "maxSteps": 1 } }),
    );
    first.refuses(
        "run",
        json!({ "prompt": "hi", "options": { "policy": { "deny": ["hots"] } } }),
        "Did you mean 'host'?",
    );
    first.ask("run", json!({ "prompt": "hi", "options": { "runId": "r" } }));
    case.run("resume r").exits(2).says("from that application");
    let mut second = Client::open(&case, json!({ "settings": { "maxSteps": 9 } }));
    second.refuses("resume", json!({ "runId": "r", "options": { "answer": true } }), "options.answer");
    let calls = second.ask("resume", json!({ "runId": "r" }))["result"]["toolCalls"].clone();
    assert_eq!([0, 1, 2, 3].map(|at| &calls[at]["status"]), ["denied"; 4]);
}

#[test]
fn a_callback_names_the_request_whose_run_makes_it() {
    let case = Case::scripted(|asked| match (asked.role.as_str(), asked.step) {
        ("child", 0) => call("host", json!({})),
        (_, 0) => call("Skill", json!({ "skill_name": "child", "prompt": "hi" })),
        _ => say("ok"),
    });
    case.skill("child", "");
    let mut client = Client::open(&case, json!({}));
    for id in [json!(7), json!("eight")] {
        client.send(json!({ "id": id, "method": "run", "params": { "prompt": "hi" } }));
        assert_eq!(client.next()["params"]["requestId"], id);
    }
}

#[test]
fn a_rule_may_name_a_tool_that_a_hook_brings() {
    let case = Case::new();
    let skill = json!({ "name": "crm", "description": "d", "systemPrompt": "p", "onActivate": "login" });
    let params = json!({ "skills": [skill], "hooks": [{ "name": "login" }], "settings": { "deny": ["refund"] } });
    let misspelled = json!({ "protocol": 1, "hooks": params["hooks"], "settings": { "deny": ["bsah"] } });
    Client::start(&case).refuses("open", misspelled, "Did you mean 'bash'?");
    let mut client = Client::open(&case, params);
    let callback = client.ask("call", json!({ "name": "refund", "options": { "skills": ["crm"] } }));
    let tools = json!([{ "name": "refund", "description": "d", "parameters": {} }]);
    client.send(json!({ "id": callback["id"], "result": { "tools": tools } }));
    let answer = std::iter::repeat_with(|| client.next()).find(|message| message["method"] != "release").unwrap();
    assert_eq!(answer["result"]["toolCalls"][0]["status"], "denied");
}

#[test]
fn an_approval_for_the_run_covers_only_that_shell_line() {
    for (first, second) in [
        ("sh <<'E'\necho\nE", "sh <<'E'\nrm keep\nE"),
        ("cd build && rm -f *", "rm -f *"),
        ("echo true | sh", "echo 'rm keep' | sh"),
        ("cd build; rm -f keep", "rm -f keep; cd build"),
    ] {
        let bash = |line| ("bash", json!({ "command": line }));
        let case = Case::calling(calls(&[bash(first), bash(first), bash(second)]));
        case.file("keep", "work").file("build/a.o", "");
        let mut client = Client::open(&case, json!({ "workspace": ".", "approver": true }));
        let mut message = client.ask("run", json!({ "prompt": "Go" }));
        for (line, answer) in [(first, "forRun"), (second, "no")] {
            assert_eq!(message["params"]["arguments"]["command"], line);
            client.send(json!({ "id": message["id"], "result": answer }));
            message = client.next();
        }
        assert_eq!(case.read("keep"), "work");
    }
}

#[test]
fn a_run_is_stopped_and_followed_by_its_id_for_its_own_caller() {
    let case = Case::calling(call("host", json!({})));
    let mut client = Client::open(&case, json!({}));
    let (ann, bob) = (json!({ "id": "ann" }), json!({ "id": "bob" }));
    assert_eq!(
        client.ask("run", json!({ "prompt": "Go.", "options": { "runId": "r", "caller": ann } }))["method"],
        "tool"
    );
    client.refuses("stop", json!({ "runId": "r", "caller": bob }), "another caller");
    client.refuses("send", json!({ "runId": "r", "message": "Hi.", "caller": bob }), "another caller");
    client.refuses("follow", json!({ "runId": "r", "window": 9, "options": { "caller": ann } }), "use PostgreSQL");
    client.refuses("stop", json!({ "runId": "s" }), "there is no run s");
    client.send(json!({ "id": "stop", "method": "stop", "params": { "runId": "r", "caller": ann } }));
    let answers: Vec<_> =
        std::iter::repeat_with(|| client.next()).filter(|line| line["id"].is_string()).take(2).collect();
    assert!(answers.iter().any(|answer| answer["result"]["status"] == "cancelled"), "{answers:?}");

    client.refuses("follow", json!({ "runId": "r", "window": 9 }), "another caller");
    let options = json!({ "caller": ann, "events": ["callStarted"] });
    let first = client.ask("follow", json!({ "runId": "r", "window": 9, "options": options }));
    assert_eq!(
        (&first["params"]["event"]["name"], &client.next()["result"]["status"]),
        (&json!("host"), &json!("cancelled"))
    );
}
