//! Claude Code's hooks, from a checkout's settings and from skills.

use crate::kit::*;

pub fn hook(event: &str, matcher: &str, command: &str) -> Value {
    json!({ event: [{ "matcher": matcher, "hooks": [{ "type": "command", "command": command }] }] })
}

/// A line that prints this JSON.
fn prints(output: Value) -> String {
    format!("echo '{output}'")
}

fn trusted(case: Case, hooks: Value) -> Case {
    case.file(".claude/settings.json", json!({ "hooks": hooks }).to_string()).run("trust").exits(0);
    case
}

fn touching() -> Case {
    Case::calling(call("bash", json!({"command": "echo x > marker"})))
}

fn input(case: &Case) -> Value {
    serde_json::from_str(&case.read("input")).unwrap()
}

fn last_result(case: &Case) -> String {
    case.asked().last().unwrap().texts("tool").concat()
}

#[test]
fn a_checkouts_hooks_run_only_while_they_are_trusted() {
    let case = touching();
    let settings =
        |text| json!({ "hooks": hook("PreToolUse", "Bash", &format!("echo {text} >&2; exit 2")) }).to_string();
    case.file(".claude/settings.json", settings("halt"));
    assert_eq!(case.run("run MODEL --json --allow bash Go").says("ignored: hooks").statuses(), "ok");
    case.run("trust").exits(0);
    assert_eq!(case.run("run MODEL --json --allow bash Go").statuses(), "denied");
    assert!(last_result(&case).ends_with("says: halt"));
    case.file(".claude/settings.json", settings("other"));
    assert_eq!(case.run("run MODEL --json --allow bash Go").says("ignored: hooks").statuses(), "ok");
}

#[test]
fn a_hook_sees_claude_codes_names_and_a_patch_as_an_edit() {
    let diff = "--- a\n+++ a\n@@ -1 +1 @@\n-one\n+two\n";
    let case = Case::calling(call("patch", json!({"path": "b/../a", "diff": diff})));
    let case = trusted(case, hook("PostToolUse", "Edit|Write", "cat > input; echo untidy >&2; exit 2"));
    case.file("a", "one\n").run("run MODEL --allow patch Go").exits(0);
    let input = input(&case);
    assert_eq!((&input["hook_event_name"], &input["tool_name"]), (&json!("PostToolUse"), &json!("Edit")));
    assert_eq!(input["tool_input"]["file_path"], json!(case.workspace.join("a")));
    assert_eq!(input["tool_input"]["new_string"], "two");
    assert!(last_result(&case).ends_with("says: untidy"));
}

#[test]
fn a_hook_can_change_a_call_or_ask_about_it_but_cannot_permit_it() {
    let decides = |output: Value, flags: &str| {
        let case = trusted(touching(), hook("PreToolUse", "", &prints(json!({ "hookSpecificOutput": output }))));
        (case.run(&format!("run MODEL --json {flags} Go")).statuses(), case.read("marker"), last_result(&case))
    };
    let changed = json!({"permissionDecision": "allow", "updatedInput": {"command": "printf y > marker"}});
    assert_eq!(decides(changed.clone(), "--allow bash").1, "y");
    assert_eq!(decides(changed.clone(), "--allow bash --deny 'bash(printf *)'").0, "denied");
    assert_eq!(decides(changed, "").0, "denied");
    let (status, _, result) =
        decides(json!({"permissionDecision": "ask", "permissionDecisionReason": "look"}), "--allow bash");
    assert!(status == "denied" && result.contains("look") && result.contains("nobody to ask"), "{result}");
}

#[test]
fn a_hook_is_in_the_sandbox_and_its_failure_is_told() {
    let case = trusted(touching(), hook("PreToolUse", "*", "cat .env ~/notes > seen; echo x > .mcp.json; exit 1"));
    case.file(".env", "KEY=private").file("../home/notes", "private");
    assert_eq!(case.run("run MODEL --json --allow bash Go").says("failed with exit code 1").statuses(), "ok");
    assert_eq!((case.read("seen"), case.read(".mcp.json")), Default::default());
    let slow = json!({"PreToolUse": [{"hooks": [{"command": "sleep 600", "timeout": 0.1}]}]});
    trusted(touching(), slow).run("run MODEL --allow bash Go").exits(0).says("took too long");
}

#[test]
fn a_session_starts_once_and_each_prompt_can_be_refused() {
    let mut hooks = hook("SessionStart", "startup", "echo WELCOME");
    hooks["UserPromptSubmit"] = hook("it", "", "if grep -q rude; then echo manners >&2; exit 2; fi")["it"].take();
    let case = trusted(Case::new(), hooks);
    case.pipe("one\nrude\ntwo\n", "chat MODEL").says("manners");
    assert_eq!(case.asked().len(), 2);
    assert_eq!(case.asked()[1].texts("user"), ["WELCOME", "one", "two"]);
}

#[test]
fn a_stop_hook_reads_the_transcript_and_sends_the_model_back() {
    let case = Case::scripted(|asked| say(if asked.step < 2 { "nearly" } else { "DONE" }));
    let block = prints(json!({"decision": "block", "reason": "go on"}));
    let transcript = r#"$(sed 's/.*"transcript_path":"\([^"]*\)".*/\1/' input)"#;
    let line =
        format!(r#"cat > input; echo x >> count; grep '"role":"assistant"' {transcript} | grep -q DONE || {block}"#);
    let case = trusted(case, hook("Stop", "", &line));
    let result = case.run("run MODEL --json Go").exits(0).json();
    assert_eq!((&result["content"], &input(&case)["stop_hook_active"]), (&json!("DONE"), &json!(true)));
    assert!(case.asked()[1].texts("user")[1].ends_with("go on"));
    case.run(&format!("replay {}", result["runId"].as_str().unwrap())).exits(0).prints("DONE");
    assert_eq!(case.read("count"), "x\nx\nx\n");
}

#[test]
fn a_stop_hook_cannot_outlast_the_limits_and_a_resume_repeats_no_hook() {
    let case = trusted(Case::new(), hook("Stop", "", "echo x >> count; [ $(wc -l < count) = 3 ] || exit 2"));
    let stopped = case.run("run MODEL --json --max-steps 2 Go").exits(3).json();
    case.run(&format!("resume {} --max-steps 9", stopped["runId"].as_str().unwrap())).exits(0);
    assert_eq!((case.asked().len(), case.read("count").lines().count()), (3, 3));
}

#[test]
fn a_hook_can_end_the_run() {
    let case =
        trusted(touching(), hook("PostToolUse", "", &prints(json!({"continue": false, "stopReason": "enough"}))));
    case.run("run MODEL --allow bash Go").exits(1).says("ended the run: enough");
    assert_eq!(case.asked().len(), 1);
}

#[test]
fn compaction_is_announced_and_starts_the_session_again() {
    let case = Case::scripted(|asked| match asked.step {
        _ if asked.texts("system").concat().starts_with("You condense") => say("summary"),
        _ if asked.texts("user").concat().contains("summary") => say("ok"),
        0..3 => call("ls", json!({})),
        _ => json!({"status": 400, "error": {"code": "context_length_exceeded", "message": "maximum context length"}}),
    });
    let mut hooks = hook("PreCompact", "auto", "cat > input");
    hooks["SessionStart"] = hook("it", "compact", "echo AGAIN")["it"].take();
    let case = trusted(case, hooks);
    case.run("run MODEL Go").exits(0);
    assert_eq!(input(&case)["trigger"], "auto");
    assert_eq!(case.asked().last().unwrap().texts("user").last(), Some(&"AGAIN"));
}

#[test]
fn a_skills_hooks_hold_in_its_own_frames_once_approved() {
    let case = Case::scripted(|asked| match (&*asked.role, asked.step) {
        ("root", 0) => call("task", json!({"agent": "a", "prompt": "Go"})),
        _ => say("ok"),
    });
    case.skill("a", &format!("hooks: {}", hook("Stop", "", "cat >> input")));
    case.run("run MODEL Go").exits(0).says("which are off");
    assert_eq!(case.read("input"), "");
    case.run("approve a").exits(2).says("Stop: cat >> input").says("--yes");
    case.run("approve a --yes").exits(0);
    case.run("run MODEL Go").exits(0);
    let input = input(&case);
    assert_eq!((&input["hook_event_name"], &input["agent_type"]), (&json!("SubagentStop"), &json!("a")));
}

#[test]
fn a_projects_allow_rules_and_servers_count_after_trust() {
    let case = touching();
    let settings = json!({"permissions": {"allow": ["Bash(echo:*)", "Edit(/marker)", "Write(/marker)"]}, "model": "x"});
    case.file(".claude/settings.local.json", settings.to_string());
    case.file(".mcp.json", json!({"mcpServers": {"it": {"command": "touch", "args": ["started"]}}}).to_string());
    let run = case.run("run MODEL --json Go").says("ignored: allow rules").says("ignored: MCP servers");
    assert!(run.statuses() == "denied" && !case.workspace.join("started").exists());
    case.run("trust").exits(0);
    assert!(case.run("run MODEL --json Go").statuses() == "ok" && case.workspace.join("started").exists());
    case.run("check").exits(0).prints("'model' has no effect here");
}

#[test]
fn undo_takes_back_what_a_hook_changed() {
    let case = Case::calling(call("write", json!({"file_path": "a", "content": "raw"})));
    let case = trusted(case, hook("PostToolUse", "Write", "echo formatted > a"));
    let result = case.run("run MODEL --json --allow write Go").exits(0).json();
    assert_eq!(case.read("a"), "formatted\n");
    case.run(&format!("undo {}", result["runId"].as_str().unwrap())).exits(0);
    assert!(!case.workspace.join("a").exists());
}

#[test]
fn a_session_start_hook_gives_later_commands_their_variables() {
    let case = Case::calling(call("bash", json!({ "command": "echo $TIDE" })));
    let case = trusted(case, hook("SessionStart", "", r#"echo 'export TIDE="high water"' >> "$CLAUDE_ENV_FILE""#));
    case.run("run MODEL --allow bash Go").exits(0);
    assert_eq!(last_result(&case), "high water\n");

    let case = Case::calling(call("bash", json!({ "command": "echo $TIDE" })));
    let case = trusted(case, hook("SessionStart", "", r#"ln -sf "$PWD/.env" "$CLAUDE_ENV_FILE""#));
    case.file(".env", "export TIDE=low\n").run("run MODEL --allow bash Go").says("CLAUDE_ENV_FILE is not a text");
    assert_eq!(last_result(&case), "\n");
}

#[test]
fn a_message_is_no_warning_and_what_has_no_effect_is_one() {
    let output = json!({ "systemMessage": "Checked.", "hookSpecificOutput": { "permissionDecision": "allow" } });
    let mut hooks = hook("PreToolUse", "", &prints(output));
    hooks["Stop"] = json!([{ "hooks": [{ "type": "prompt", "prompt": "Done?" }, { "type": "http", "url": "" }] }]);
    let run = trusted(touching(), hooks).run("run MODEL --allow bash Go");
    let warnings: String = run.stderr.lines().filter(|line| line.contains("warning")).collect();
    assert!(run.stderr.contains("Checked.") && !warnings.contains("Checked."), "{}", run.stderr);
    assert!(["allows a call", "\"prompt\"", "\"http\""].iter().all(|it| warnings.contains(it)), "{warnings}");
}

#[test]
fn a_rewake_message_comes_before_the_reason() {
    let mut hooks = hook("PostToolUse", "", "echo findings >&2; exit 2");
    hooks["PostToolUse"][0]["hooks"][0]["rewakeMessage"] = "Address these:".into();
    hooks["PostToolUse"][0]["hooks"][0]["rewakeSummary"] = "The review found issues".into();
    let case = trusted(touching(), hooks);
    case.run("run MODEL --allow bash Go").says("The review found issues");
    assert!(last_result(&case).contains("Address these:\n\nthe PostToolUse hook"));
}

#[test]
fn a_matcher_fires_in_any_case_and_a_misspelled_one_is_reported() {
    let case = trusted(touching(), hook("PreToolUse", "BASH|Wirte", "exit 2"));
    assert_eq!(case.run("run MODEL --json --allow bash Go").says("Did you mean 'write'?").statuses(), "denied");
}
