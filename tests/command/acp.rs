//! `rolecast acp`. tests/node/acp.mjs drives it with real clients.

use crate::client::Client;
use crate::kit::*;
use crate::mcp_client::FAKE;

struct Editor {
    client: Client,
    session: Value,
    updates: Vec<Value>,
    /// The agent's requests, and the result that each gets.
    asked: Vec<Value>,
    answer: Value,
}

impl Editor {
    fn start(case: &Case, flags: &str, capabilities: Value) -> Self {
        // The editor's own folder is not the project.
        let mut client = Client::of(case.command(&format!("acp MODEL {flags}")).current_dir(&case.home));
        client.ask("initialize", json!({ "protocolVersion": 1, "clientCapabilities": capabilities }));
        Self { client, session: Value::Null, updates: Vec::new(), asked: Vec::new(), answer: Value::Null }
    }

    fn open(case: &Case, flags: &str, capabilities: Value) -> Self {
        let mut editor = Self::start(case, flags, capabilities);
        editor.session = editor.ask("session/new", place(case))["result"]["sessionId"].take();
        editor
    }

    fn ask(&mut self, method: &str, mut params: Value) -> Value {
        if !self.session.is_null() {
            params["sessionId"] = self.session.clone();
        }
        self.client.send(json!({ "id": "mine", "method": method, "params": params }));
        loop {
            let mut message = self.client.next();
            match message["method"].as_str() {
                None => return message,
                Some("session/update") => self.updates.push(message["params"]["update"].take()),
                Some(_) => {
                    self.client.send(json!({ "id": message["id"], "result": self.answer }));
                    self.asked.push(message["params"].take());
                }
            }
        }
    }

    fn prompt(&mut self, text: &str) -> Value {
        self.ask("session/prompt", json!({ "prompt": [{ "type": "text", "text": text }] }))
    }

    fn choose(&mut self, option: &str) {
        self.answer = json!({ "outcome": { "outcome": "selected", "optionId": option } });
    }

    fn shown(&self, kind: &str) -> Vec<&Value> {
        self.updates.iter().filter(|update| update["sessionUpdate"] == kind).collect()
    }

    fn text(&self, kind: &str) -> String {
        self.shown(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }
}

fn place(case: &Case) -> Value {
    json!({ "cwd": case.workspace, "mcpServers": [] })
}

/// A model that makes this call in each turn.
fn always(tool: &'static str, arguments: Value) -> Case {
    Case::scripted(move |asked| if asked.step % 2 == 0 { call(tool, arguments.clone()) } else { say("ok") })
}

#[test]
fn a_turn_shows_reasoning_a_plan_and_calls_with_their_places_and_diffs() {
    let case = Case::scripted(|asked| match asked.step {
        0 => calls(&[
            ("todo_write", json!({ "todos": [{ "content": "Mend it", "status": "in_progress" }] })),
            ("read", json!({ "file_path": "a.txt", "offset": 2 })),
        ]),
        1 => call("edit", json!({ "file_path": "a.txt", "old_string": "two", "new_string": "2" })),
        _ => json!({ "reasoning_content": "It is mended.", "content": "Done." }),
    });
    let mut editor = Editor::open(case.file("a.txt", "one\ntwo\n```\n"), "", json!({}));
    editor.choose("once");
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "end_turn");
    assert_eq!(editor.text("agent_thought_chunk") + &editor.text("agent_message_chunk"), "It is mended.Done.");
    assert_eq!(editor.shown("plan")[0]["entries"][0]["status"], "in_progress");

    let path = case.workspace.join("a.txt");
    let [_, read, edit] = editor.shown("tool_call")[..] else { panic!("{:?}", editor.updates) };
    assert_eq!((&read["kind"], &read["locations"]), (&json!("read"), &json!([{ "path": path, "line": 2 }])));
    assert_eq!(edit["content"], json!([{ "type": "diff", "path": path, "oldText": "two", "newText": "2" }]));
    assert_eq!(editor.asked[0]["toolCall"]["content"][0]["newText"], "one\n2\n```\n");
    let ending = |call: &Value| editor.updates.iter().rfind(|it| it["toolCallId"] == call["toolCallId"]).unwrap();
    assert_eq!(ending(edit)["status"], "completed");
    assert!(ending(read)["content"][0]["content"]["text"].as_str().unwrap().starts_with("````\n"));
}

#[test]
fn an_approval_lasts_as_long_as_its_option_says() {
    let case = always("write", json!({ "file_path": "out.txt", "content": "x", "append": true }));
    let mut editor = Editor::open(&case, "", json!({}));
    for (option, asked, written) in
        [("no", 1, ""), ("odd", 2, ""), ("once", 3, "x"), ("session", 4, "xx"), ("no", 4, "xxx")]
    {
        editor.choose(option);
        editor.prompt("Go.");
        assert_eq!((editor.asked.len(), &*case.read("out.txt")), (asked, written), "{option}");
    }
    for (option, asked) in [("always", 1), ("no", 0)] {
        std::fs::remove_file(case.workspace.join("out.txt")).unwrap();
        let mut other = Editor::open(&case, "", json!({}));
        other.choose(option);
        other.prompt("Go.");
        assert_eq!((other.asked.len(), &*case.read("out.txt")), (asked, "x"));
    }
}

#[test]
fn a_question_is_a_form_or_else_the_models_next_message() {
    let case = always("ask_user", json!({ "questions": [{ "question": "Which?", "options": [{ "label": "red" }] }] }));
    let mut editor = Editor::open(&case, "", json!({ "elicitation": { "form": {} } }));
    editor.answer = json!({ "action": "accept", "content": { "answer1": "red" } });
    editor.prompt("Go.");
    assert_eq!(editor.asked[0]["requestedSchema"]["properties"]["answer1"]["enum"], json!(["red"]));
    assert_eq!(case.asked()[1].texts("tool"), ["red"]);
    Editor::open(&case, "", json!({})).prompt("Go.");
    assert!(case.asked()[3].texts("tool")[0].contains("End your turn with the question"));
}

#[test]
fn a_prompt_takes_skills_files_and_images() {
    let case = Case::new();
    case.skill("tidy", "argument-hint: FILE").file("linked.txt", "linked words").file(".env", "KEY=hidden-words");
    let mut editor = Editor::open(&case, "", json!({}));
    editor.choose("no");
    let link = |name: &str| json!({ "type": "resource_link", "name": name, "uri": format!("file://{}/{name}", case.workspace.display()) });
    let prompt = json!([
        { "type": "text", "text": "/tidy" },
        link("linked.txt"),
        link(".env"),
        { "type": "resource", "resource": { "uri": "untitled:1", "text": "unsaved words" } },
        { "type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg==" },
    ]);
    assert_eq!(editor.ask("session/prompt", json!({ "prompt": prompt }))["result"]["stopReason"], "end_turn");
    let sent = case.asked()[0].body["messages"].to_string();
    for words in ["ROLE:tidy", "linked words", "unsaved words", "data:image/png"] {
        assert!(sent.contains(words) && !sent.contains("hidden-words"), "{words} in {sent}");
    }
    let commands = editor.shown("available_commands_update")[0]["availableCommands"].as_array().unwrap();
    assert!(commands.iter().any(|command| command["name"] == "tidy" && command["input"]["hint"] == "FILE"));
    for wrong in [json!([]), json!([{ "type": "audio", "mimeType": "audio/wav", "data": "" }])] {
        assert_eq!(editor.ask("session/prompt", json!({ "prompt": wrong }))["error"]["code"], -32602);
    }
}

#[test]
fn a_link_may_have_spaces_and_lines_and_what_the_model_misses_is_said() {
    let case = Case::new();
    case.file("my file.txt", "spaced words").file("a.txt", "first\nsecond\nthird\n");
    let mut editor = Editor::open(&case, "", json!({}));
    let uri = |name: &str| format!("file://{}/{name}", case.workspace.display());
    let link = |name: &str| json!({ "type": "resource_link", "name": "x", "uri": uri(name) });
    let long = json!({ "type": "resource", "resource": { "uri": uri("big.log"), "text": "line\n".repeat(200_000) } });
    let prompt = json!([link("my%20file.txt"), link("a.txt#L2:2"), link("gone.txt"), long]);
    editor.ask("session/prompt", json!({ "prompt": prompt }));
    let sent = case.asked()[0].texts("user").concat();
    for words in ["spaced words", "2\tsecond", "[Cut after line 2000"] {
        assert!(sent.contains(words), "{words}");
    }
    assert!(sent.len() < 12_000 && !sent.contains("first") && !sent.contains("third"));
    let told = editor.text("agent_message_chunk");
    assert!(told.contains("only the name of gone.txt") && told.contains("big.log is long"), "{told}");
}

#[test]
fn text_that_the_editor_sends_keeps_to_the_rules_and_has_its_secrets_blanked() {
    let case = Case::new();
    let token = "Zq8vN3kLp0Xw7RtY2mBc";
    let files = [
        (".env", format!("hidden=1\nTOKEN={token}")),
        ("private/a", "hidden".into()),
        ("log", format!("used {token}")),
    ];
    let blocks = files.map(|(name, text)| {
        case.file(name, &text);
        let uri = format!("file://{}/{name}", case.workspace.display());
        json!({ "type": "resource", "resource": { "uri": uri, "text": text } })
    });
    let mut editor = Editor::open(&case, "--deny 'read(private/**)'", json!({}));
    editor.ask("session/prompt", json!({ "prompt": blocks }));
    let sent = case.asked()[0].texts("user").concat();
    assert!(sent.contains("used [redacted]") && !sent.contains("hidden") && !sent.contains(token), "{sent}");
}

#[test]
fn a_blank_form_is_not_a_declined_one() {
    let case = always("ask_user", json!({ "questions": [{ "question": "Which?" }] }));
    let mut editor = Editor::open(&case, "", json!({ "elicitation": { "form": {} } }));
    editor.answer = json!({ "action": "accept", "content": {} });
    editor.prompt("Go.");
    assert!(case.asked()[1].texts("tool")[0].contains("left the answer blank"));
}

#[test]
fn the_approval_of_a_write_to_tmp_shows_its_text() {
    let case = always("write", json!({ "file_path": "/tmp/harbour-check.py", "content": "print(1)\n" }));
    let mut editor = Editor::open(&case, "", json!({}));
    editor.choose("no");
    editor.prompt("Go.");
    assert_eq!(editor.asked[0]["toolCall"]["content"][0]["newText"], "print(1)\n");
}

#[test]
fn the_editors_servers_give_tools_and_commands() {
    let case = always("mcp__it__read_resource", json!({ "uri": "memo://1" }));
    let mut editor = Editor::start(&case, "--allow mcp__it", json!({}));
    let server = json!({ "name": "it", "command": "sh", "args": [FAKE, ".", "full"], "env": [{ "name": "TOKEN", "value": "ink" }] });
    editor.session =
        editor.ask("session/new", json!({ "cwd": case.workspace, "mcpServers": [server] }))["result"]["sessionId"]
            .take();
    while !editor.client.next().to_string().contains("mcp__it__plan_trip") {}
    editor.prompt("/mcp__it__plan_trip Oslo");
    assert_eq!(case.asked()[1].texts("tool"), ["[memo://1]\nUse ink"]);
    assert_eq!(case.read("starts").lines().count(), 1);
}

#[test]
fn a_chat_is_listed_and_loaded_with_its_rules() {
    let case = always("read", json!({ "file_path": "a.txt" }));
    case.file("a.txt", "words").pipe("First.\nSecond.\n", "chat MODEL --deny 'read(a.txt)'");
    let mut editor = Editor::start(&case, "", json!({}));
    let listed = editor.ask("session/list", json!({ "cwd": case.workspace }))["result"]["sessions"].take();
    assert_eq!((listed.as_array().unwrap().len(), &listed[0]["title"]), (1, &json!("First.")));

    editor.session = "unknown".into();
    assert_eq!(editor.ask("session/load", place(&case))["error"]["code"], -32002);
    editor.session = listed[0]["sessionId"].clone();
    assert!(editor.ask("session/load", place(&case))["result"].is_object());
    assert_eq!(editor.text("user_message_chunk") + &editor.text("agent_message_chunk"), "First.Second.okok");
    assert_eq!(editor.shown("tool_call")[1]["status"], "failed");
    editor.prompt("Third.");
    assert!(case.asked()[5].texts("tool")[2].contains("blocked by permission policy"));
    editor.ask("session/close", json!({}));
    assert_eq!(editor.prompt("Fourth.")["error"]["code"], -32002);
}

#[test]
fn limits_failures_and_notices_reach_the_editor() {
    let case = Case::scripted(|asked| match asked.texts("user").last() {
        Some(&"Fail.") => json!({ "status": 401 }),
        _ => call("ls", json!({})),
    });
    let mut editor = Editor::open(case.file("rolecast.toml", "allow = ['bash']"), "--max-steps 1", json!({}));
    assert_eq!(editor.prompt("Fail.")["error"]["data"]["kind"], "auth");
    assert_eq!(editor.prompt("Go.")["result"]["stopReason"], "max_turn_requests");
    let told = editor.text("agent_message_chunk");
    assert!(told.matches("rolecast trust").count() == 1 && told.contains("stopped at"), "{told}");
}

#[test]
fn an_editor_that_leaves_during_an_approval_approves_nothing() {
    let case = always("write", json!({ "file_path": "out.txt", "content": "x" }));
    let Editor { mut client, session, .. } = Editor::open(&case, "", json!({}));
    let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "Go." }] });
    client.send(json!({ "id": 1, "method": "session/prompt", "params": params }));
    while client.next()["method"] != "session/request_permission" {}
    drop(client.child.stdin.take());
    assert!(client.child.wait().unwrap().success());
    assert_eq!(
        (case.read("out.txt"), &case.run("runs --json").json()[0]["status"]),
        (String::new(), &json!("cancelled"))
    );
}
