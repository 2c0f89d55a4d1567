use crate::kit::*;

#[test]
fn standard_output_carries_the_answer_alone() {
    let case = Case::scripted(|asked| match asked.step {
        0 => {
            json!({ "content": "Let me look.", "tool_calls": call("read", json!({ "file_path": "a" }))["tool_calls"] })
        }
        _ => say(asked.texts("tool")[0]),
    });
    case.file("a", "alpha");
    assert_eq!(case.pipe("\u{FEFF}piped", "run MODEL two words").exits(0).says("read a").stdout, "1\talpha\n");
    assert_eq!(case.asked()[0].texts("user"), ["two words\n\npiped"]);

    let mut result = case.run("run MODEL --json Go").exits(0).json();
    (result["runId"], result["durationMs"]) = Default::default();
    let call =
        json!({ "frame": "0", "skill": "root", "name": "read", "arguments": { "file_path": "a" }, "status": "ok" });
    let usage = json!({ "inputTokens": 20, "outputTokens": 4, "cachedTokens": 0 });
    let wanted = json!({ "runId": null, "status": "done", "content": "1\talpha\n", "output": null, "steps": 2, "durationMs": null, "usage": usage, "toolCalls": [call] });
    assert_eq!(result, wanted);

    let events: Vec<Value> =
        case.run("run MODEL --events Go").stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        (&events[0]["type"], &events.last().unwrap()["result"]["status"]),
        (&json!("frameStarted"), &json!("done"))
    );
}

#[test]
fn bad_input_gets_one_message_with_the_remedy_and_no_request() {
    let case = Case::new();
    case.skill("lead", "required-tools: [raed]").file("bad.json", r#"{"name": "bad"}"#);
    let cases = [
        ("run MODEL --skill lead Go", "mean 'read'"),
        ("run MODEL --skill sumarizer Go", "mean 'summarizer'"),
        ("run MODEL --skill bad.json Go", "bad.json"),
        ("run MODEL --skill ./gone Go", "no such file"),
        ("run MODEL", "give a prompt"),
        ("run --model anthropic:m Go", "set ANTHROPIC_API_KEY"),
        ("run --model opnai:m Go", "mean 'openai'"),
        ("run MODEL --deny 'bash(git' Go", "end it with ')'"),
        ("run MODEL --deny wirte Go", "mean 'write'"),
        ("run MODEL --max-cost 1 Go", "needs prices"),
        ("run MODEL --add-dir gone Go", "gone"),
        ("run MODEL --role x Go", "no role"),
    ];
    for (line, wanted) in cases {
        let outcome = case.run(&format!("{line} --json")).exits(2).says(wanted);
        assert_eq!((outcome.stderr.lines().count(), &outcome.json()["status"]), (1, &json!("invalid")), "{outcome:#?}");
    }
    assert!(case.asked().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn an_answer_that_cannot_be_written_is_a_failure() {
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    Outcome::of(Case::new().command("run MODEL Go").stdout(full).spawn().unwrap()).exits(1).says("cannot be written");
}

#[test]
fn a_dead_server_and_a_refused_key_fail_with_the_remedy() {
    let case = Case::scripted(|_| json!({ "status": 401, "error": { "message": format!("{KEY} is wrong") } }));
    assert!(!format!("{:?}", case.run("run MODEL --json Go").exits(1).says("Check OPENAI_API_KEY")).contains(KEY));
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    case.run(&format!("run --model ollama:m --base-url http://{closed}/v1 Go")).exits(1).says("Start the server");
}

#[test]
fn a_refusal_shows_the_flag_that_permits_the_call() {
    let refused = [
        ("write", json!({ "file_path": "it's [a].txt", "content": "x" })),
        ("read", json!({ "file_path": ".env" })),
        ("bash", json!({ "command": "echo 'a b' > c" })),
    ];
    for (tool, arguments) in refused {
        let case = Case::calling(call(tool, arguments));
        let stderr = case.file(".env", "A=1").run("run MODEL Go").exits(0).stderr;
        let flags: Vec<_> = stderr
            .split("can pass ")
            .skip(1)
            .map(|rest| rest.split_once("); ").or(rest.split_once("). ")).unwrap().0)
            .collect();
        assert_eq!(case.run(&format!("run MODEL --json {} Go", flags.join(" "))).statuses(), "ok", "{stderr}");
    }
}

#[test]
fn keys_reach_no_tool_result_and_text_cannot_steer_the_terminal() {
    let case = Case::calling(calls(&[
        ("read", json!({ "file_path": "notes" })),
        ("read", json!({ "file_path": "\u{1b}[2Jx" })),
    ]));
    let outcome = case.file("notes", format!("key: {KEY}")).run("run MODEL Go").exits(0);
    assert!(!outcome.stderr.contains('\u{1b}') && case.asked()[1].texts("tool")[0] == "1\tkey: [redacted]\n");
}

#[test]
fn tool_makes_one_call_under_the_policy() {
    let case = Case::new();
    case.file("a", "alpha").skill("helper", "");
    case.run(r#"tool Read '{"file_path": "a"}'"#).exits(0).prints("alpha");
    case.run(r#"tool read '{"file_path": "a"}' --direct 'Skill(*)'"#)
        .exits(1)
        .says("Tool 'read' is blocked by permission policy");
    case.run(r#"tool Skill '{"skill_name": "nope"}'"#).exits(1).says("Skill 'nope' not found");
    case.run(r#"tool Skill '{"skill_name": "helper"}' MODEL"#).exits(0).prints("ok");
}

#[test]
fn a_created_skill_is_ready_at_once_and_holds_no_more_than_its_maker() {
    let new =
        json!({ "name": "made", "description": "d", "systemPrompt": "ROLE:made p", "allowedTools": ["read", "write"] });
    let case = Case::scripted(move |asked| match (asked.role.as_str(), asked.step) {
        ("maker", 0) => call("create_skill", json!({ "skill": new, "scope": "workspace" })),
        ("maker", 1) => call("Skill", json!({ "skill_name": "made" })),
        ("made", 0) => calls(&[
            ("read", json!({ "file_path": "a.md" })),
            ("read", json!({ "file_path": "b" })),
            ("write", json!({ "file_path": "c", "content": "" })),
        ]),
        _ => say("ok"),
    });
    case.file("a.md", "").file("b", "").skill("maker", "allowed-tools: create_skill, Skill(*), read(*.md)");
    assert_eq!(
        case.run("run MODEL --json --skill maker --allow '*' --caller ann Go").statuses(),
        "ok ok ok denied denied"
    );
    assert!(case.asked()[1].texts("tool")[0].ends_with("It is active, so follow it:\n\nROLE:made p"));
    assert_eq!(case.run("show made --json --caller ann").json()["allowedTools"], json!(["read(*.md)"]));
    case.run("show made --caller bob").exits(2);
    case.run("show made").exits(2);
}

#[test]
fn a_coder_builds_tests_and_commits_a_cargo_project_in_the_sandbox() {
    let files = [
        ("Cargo.toml", "[package]\nname = 'demo'\nedition = '2024'\n"),
        ("src/lib.rs", "#[test]\nfn adds() { assert_eq!(1 + 1, 2); }\n"),
        (".gitignore", "target\n"),
    ];
    let mut work: Vec<_> =
        files.map(|(path, content)| ("write", json!({ "file_path": path, "content": content }))).into();
    work.extend(
        ["cargo test", "git add . && git -c user.name=t -c user.email=t@example.com commit -m 'Add demo'"]
            .map(|line| ("bash", json!({ "command": line }))),
    );
    let case = Case::calling(calls(&work));
    let git = |args: &[&str]| {
        std::process::Command::new("git").args(args).current_dir(&case.workspace).output().unwrap().stdout
    };
    git(&["init"]);
    let mut command = case.command("run MODEL --json --skill coder --allow 'write, bash(cargo *), bash(git *)' Go");
    command.envs(
        ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN", "CARGO_HOME"]
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    assert_eq!(
        Outcome::of(command.spawn().unwrap()).statuses(),
        "ok ok ok ok ok",
        "{:?}",
        case.asked()[1].texts("tool")
    );
    assert!(case.asked()[1].texts("tool")[3].contains("1 passed"));
    assert_eq!(
        git(&["show", "--format=%s", "--name-only"]),
        b"Add demo\n\n.gitignore\nCargo.lock\nCargo.toml\nsrc/lib.rs\n"
    );
}

#[test]
fn chat_switches_skills_and_is_kept() {
    let case = Case::new();
    case.skill("poet", "")
        .pipe("one\n/skill pote\n/skill poet\ntwo \\\nlines\n", "chat MODEL")
        .exits(0)
        .says("mean 'poet'");
    case.run("run MODEL unrelated").exits(0);
    case.pipe("three\n", "chat --continue").exits(0);
    let last = case.asked().pop().unwrap();
    assert_eq!((last.texts("user"), last.role.as_str()), (vec!["one", "two \nlines", "three"], "poet"));
}
