//! Questions, hand-offs and plans, as the command shows and answers them.

use crate::kit::*;

fn ask(question: &str) -> (&'static str, Value) {
    ("ask_user", json!({ "questions": [{ "question": question, "options": [{ "label": "north" }] }] }))
}

#[test]
fn all_that_waits_is_shown_and_can_be_answered_in_one_resume() {
    let write = ("write", json!({ "file_path": "a", "content": "x" }));
    let case = Case::scripted(move |asked| match (asked.role.as_str(), asked.step) {
        ("root", 0) => calls(&[("task", json!({ "agent": "clerk", "prompt": "Go." })), ask("Where?"), ask("When?")]),
        ("clerk", 0) => calls(std::slice::from_ref(&write)),
        _ => say(&asked.texts("tool").join("|")),
    });
    case.skill("clerk", "allowed-tools: write");
    let waiting =
        case.run("run MODEL --on-ask wait --json Go").exits(4).says("1. north").says("--call 0/3 --answer TEXT");
    assert_eq!(waiting.json()["waiting"].as_array().unwrap().len(), 3);
    let resume = |flags: &str| case.run(&format!("resume {} {flags}", waiting.json()["runId"]));
    resume("--answer Here").exits(2).says("several questions are open");
    resume("--approve=0/2").exits(2).says("it is a question");

    let changed = r#"--approve=0/1/1 --arguments '{"file_path": "b", "content": "y"}'"#;
    resume(&format!("{changed} --call 0/2 --answer Here --refuse=0/3 --reason Later"))
        .exits(0)
        .prints("|Here|The user declined to answer. The reason: Later");
    assert_eq!((case.workspace.join("a").exists(), case.read("b")), (false, "y".into()));
}

#[test]
fn a_hand_off_and_a_plan_show_in_the_progress_and_in_the_audit() {
    let case = Case::scripted(|asked| match asked.step {
        0 => call("handoff_billing", json!({ "reason": "a refund" })),
        1 => call("TodoWrite", json!({ "todos": [{ "content": "Refund it", "status": "in_progress" }] })),
        _ => say(&asked.role),
    });
    case.skill("desk", "allowed-tools: ls\nhandoffs: billing").skill("billing", "allowed-tools: TodoWrite");
    let run = case.run("run MODEL --skill desk Go").exits(0).prints("billing");
    run.says("billing takes over from desk: a refund").says("[>] Refund it");
    case.run("audit desk").exits(0).prints("handoff_billing");

    case.skill("buttons", "handoffs:\n  - label: Next\n    agent: elsewhere").skill("lost", "handoffs: [biling]");
    case.run("show buttons --prompt").exits(0);
    case.run("run MODEL --skill lost Go").exits(2).says("Did you mean 'billing'?");
}

#[test]
fn a_skill_that_checks_for_claude_codes_teams_finds_them() {
    let line = r#"tool bash '{"command": "echo teams=$CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS"}' --allow bash"#;
    Case::new().run(line).exits(0).prints("teams=1");
}
