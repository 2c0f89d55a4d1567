//! The layers, path patterns and approvals. Shell lines are tested with the shell tool.

use std::time::Duration;

use rolecast_core::CallStatus::{Denied, Ok as Fine};

use crate::kit::*;

fn builder(model: ScriptedModel, ran: &Log<String>) -> RuntimeBuilder {
    Runtime::builder(model).tools([
        file_tool("read", ran),
        file_tool("write", ran).needs_confirmation(),
        file_tool("edit", ran),
    ])
}

fn policy(json: Value) -> Policy {
    serde_json::from_value(json).unwrap()
}

fn decision(policy: Policy, grant: &str, call: &str) -> Decision {
    let runtime = builder(script([]).0, &Log::default()).policy(policy).build().unwrap();
    runtime.run("").skill(skill("s").allowed_tools(split_rules(grant))).explain(call).unwrap()[0].1.decision
}

#[test]
fn path_patterns_follow_gitignore() {
    let cases = [
        ("*.rs", "src/deep/lib.rs", true),
        ("*.rs", "lib.rsx", false),
        ("*.rs", "/added/x.rs", true),
        ("docs/**", "docs/a/b.md", true),
        ("docs/**", "x/docs/a.md", false),
        ("docs/**", "/added/docs/a.md", false),
        ("docs/", "x/docs/a.md", true),
        ("docs", "docs/a.md", true),
        ("/a.md", "x/a.md", false),
        ("./a.md", "a.md", true),
        ("src/*.rs", "src/deep/lib.rs", false),
        ("//added/x/**", "/added/x/y", true),
        ("~/notes/**", "/added/me/notes/a", true),
        ("../added/**", "/added/a", true),
        ("#a", "#a", true),
        ("caf\u{e9}/**", "cafe\u{301}/a", true),
        ("cafe\u{301}/**", "caf\u{e9}/a", true),
        ("**", "a/b", true),
        (".", "a/b", true),
    ];
    for (pattern, path, matches) in cases {
        let (rule, call) = (format!("Read({pattern})"), format!("read({path})"));
        assert_eq!(decision(Policy::default(), &rule, &call) == Decision::Allow, matches, "grant {pattern} on {path}");
        assert_eq!(
            decision(Policy::default().deny(&rule).unwrap(), "*", &call) == Decision::Deny,
            matches,
            "deny {pattern} on {path}"
        );
    }
}

#[test]
fn deny_beats_ask_beats_allow_beats_the_default() {
    use Decision::{Allow, Ask, Deny};
    let cases = [
        (json!({}), "write(a)", Ask),
        (json!({}), "read(a)", Allow),
        (json!({"allow": ["write(a)"]}), "write(a)", Allow),
        (json!({"allow": ["write(a)"]}), "write(b)", Ask),
        (json!({"allow": ["*"], "ask": ["write"]}), "write(a)", Ask),
        (json!({"ask": ["write"], "deny": ["*"]}), "write(a)", Deny),
        (json!({"default": "deny"}), "read(a)", Deny),
        (json!({"default": "deny", "ask": ["read"]}), "read(a)", Ask),
        (json!({"default": "allow"}), "write(a)", Allow),
        (json!({"default": "ask"}), "read(a)", Ask),
        (json!({"allow": ["*"], "deny": ["MultiEdit(a)"]}), "write(a)", Deny),
        (json!({"deny": ["write"]}), "edit(a)", Deny),
        (json!({"allow": ["*"]}), "read(/etc/hosts)", Deny),
        (json!({"allow": ["read(//etc/**)"]}), "read(/etc/hosts)", Deny),
        (json!({"allow": ["*", "read(.e*)"]}), "read(.env)", Ask),
        (json!({"allow": ["read(.env)"]}), "read(x/.env)", Allow),
        (json!({"allow": ["read(y/.env)"]}), "read(x/.env)", Ask),
        (json!({"default": "allow"}), "read(.env)", Ask),
        (json!({"deny": ["mcp__git"]}), "mcp__git__push", Deny),
        (json!({"allow": ["mcp__git"]}), "mcp__github__push", Ask),
        (json!({"allow": ["mcp__git__*"]}), "mcp__git__push", Allow),
        (json!({"deny": ["mcp__git__push(x)"]}), "mcp__git__push", Deny),
    ];
    for (json, call, wanted) in cases {
        assert_eq!(decision(policy(json.clone()), "*", call), wanted, "{json} on {call}");
    }
    assert_eq!(decision(Policy::default(), "read(.env)", "read(.env)"), Ask, "declaring never approves");
}

#[test]
fn a_rule_that_cannot_be_read_says_why() {
    for rule in [
        "",
        "read(",
        "read()",
        "(x)",
        "read(a{)",
        "read(!a)",
        "read(a/../b)",
        "bash(echo 'a)",
        "*(x)",
        "web_fetch(https://a.b/c)",
    ] {
        assert!(rule.parse::<Rule>().is_err(), "{rule}");
    }
    assert_eq!(split_rules("Bash(git add *) Read  Agent(a, b)"), ["Bash(git add *)", "Read", "Agent(a, b)"]);
}

#[tokio::test]
async fn direct_narrows_the_root_and_whoever_inherits_from_it() {
    let to = |name: &str| Reply::call("Skill", json!({ "skill_name": name }));
    let read = || vec![file("read", "a")];
    let (model, seen) =
        script([("root", vec![to("reader"), to("plain"), file("read", "a")]), ("reader", read()), ("plain", read())]);
    let skills = [skill("reader").allowed_tools(["read(*)"]), skill("plain")];
    let result = builder(model, &Log::default())
        .skills(skills)
        .direct(rules("Skill(*)"))
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!(statuses(&result), [Fine, Fine, Fine, Denied, Denied]);
    assert!(seen.last("root").results[2].starts_with("Tool 'read' is blocked by permission policy: direct: "));
}

#[tokio::test]
async fn exclusions_are_inherited_and_the_operator_can_add_to_a_grant() {
    let calls = || {
        file("read", "a")
            .and_call("read", json!({ "file_path": "b" }))
            .and_call("old_edit", json!({ "file_path": "a" }))
    };
    let (model, seen) = script([
        ("lead", vec![delegate("plain")]),
        ("plain", vec![calls().and_call("write", json!({ "file_path": "a" }))]),
    ]);
    let skills = [
        skill("lead").allowed_tools(["read", "unknown"]).disallowed_tools(["read(b)"]).delegates(["plain"]),
        skill("plain"),
    ];
    let runtime = builder(model, &Log::default())
        .skills(skills)
        .tool_alias("old_edit", "edit")
        .grant("lead", rules("old_edit(a)"))
        .build()
        .unwrap();
    assert_eq!(statuses(&runtime.run("Go.").skill("lead").await.unwrap()), [Fine, Fine, Denied, Fine, Denied]);
    assert!(seen.last("plain").results[3].contains("--grant 'plain=write'"));
}

#[tokio::test]
async fn a_role_is_checked_too_and_a_delegate_only_narrows() {
    let both = || vec![file("write", "a").and_call("read", json!({ "file_path": "a" }))];
    let (model, _) = script([
        ("root", both()),
        ("lead", vec![Reply::call("task", json!({ "prompt": "go", "agent": "worker" }))]),
        ("worker", both()),
    ]);
    let editor = policy(json!({ "allow": ["write"], "deny": ["read"] }));
    let runtime = builder(model, &Log::default())
        .role("editor", editor)
        .skills([skill("lead"), skill("worker")])
        .build()
        .unwrap();
    let as_role = |role| runtime.run("Go.").caller(Caller::new("a").with_role(role));
    assert_eq!(statuses(&as_role("editor").await.unwrap()), [Fine, Denied]);
    assert!(as_role("editr").await.unwrap_err().to_string().contains("mean 'editor'"));
    let worker = Delegate::to("worker").policy(policy(json!({ "allow": ["*"], "default": "allow", "deny": ["read"] })));
    assert_eq!(statuses(&runtime.run("Go.").skill("lead").delegate(worker).await.unwrap()), [Fine, Denied, Denied]);
}

#[tokio::test]
async fn agent_rules_offer_task_for_those_skills() {
    let task = |name: &str| Reply::call("task", json!({ "prompt": "go", "agent": name }));
    let (model, seen) =
        script([("lead", vec![task("a"), task("c"), Reply::call("Skill", json!({ "skill_name": "a" }))])]);
    let runtime = Runtime::builder(model).skills(["a", "b", "c"].map(skill)).build().unwrap();
    let result = runtime.run("Go.").skill(skill("lead").allowed_tools(["Agent(a, b)"])).await.unwrap();
    assert_eq!((statuses(&result), seen.last("lead").tools), (vec![Fine, Denied, Denied], vec!["task".to_owned()]));
}

#[tokio::test]
async fn batch_checks_each_call() {
    let invocations = ["a", "b"].map(|path| json!({ "tool": "read", "args": { "file_path": path } }));
    let (ran, (model, _)) =
        (Log::default(), script([("root", vec![Reply::call("batch", json!({ "invocations": invocations }))])]));
    let result = builder(model, &ran)
        .policy(Policy::default().deny("read(b)").unwrap())
        .build()
        .unwrap()
        .run("Go.")
        .await
        .unwrap();
    assert_eq!((statuses(&result), ran.all()), (vec![CallStatus::Error, Fine, Denied], vec!["read(a)".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn approvals_from_any_depth_come_one_at_a_time_and_are_events() {
    let writes = ["run", "once", "no"].map(|path| file("write", path)).to_vec();
    let (model, _) = script([
        ("lead", vec![delegate("worker").and_call("delegate_worker", json!({ "task": "too" }))]),
        ("worker", writes),
    ]);
    let (ran, asked, (observer, events)) = (Log::default(), Log::default(), events());
    let log = asked.clone();
    let approve = move |request: ApprovalRequest| {
        let (log, subject) = (log.clone(), request.subjects().concat());
        async move {
            log.push(format!("{} {subject}", request.skill));
            tokio::time::sleep(Duration::from_secs(1)).await;
            log.push("answered".into());
            match subject.as_str() {
                "write(run)" => Approval::ForRun,
                "write(once)" => Approval::Once,
                _ => Approval::No,
            }
        }
    };
    let runtime = builder(model, &ran)
        .skills([skill("lead").delegates(["worker"]), skill("worker")])
        .approver(approve)
        .observer(observer);
    runtime.build().unwrap().run("Go.").skill("lead").await.unwrap();
    let wanted = ["run", "once", "once", "no", "no"].map(|path| format!("worker write({path}) answered")).join(" ");
    assert_eq!((asked.all().join(" "), ran.all().len()), (wanted, 4));
    assert_eq!(events.all().iter().filter(|event| matches!(event.kind, EventKind::Decided { .. })).count(), 8);
}

#[tokio::test]
async fn a_denied_skill_does_not_come_in_as_a_prerequisite() {
    let builder = Runtime::builder(script([]).0).skills([skill("front").requires(["banned"]), skill("banned")]);
    let runtime = builder.policy(Policy::default().deny("Skill(banned)").unwrap()).build().unwrap();
    for tool in ["Skill", "load_skill"] {
        assert_eq!(
            statuses(&runtime.call(tool, json!({ "skill_name": "front", "name": "front" })).finish().await.unwrap()),
            [Denied]
        );
    }
    let faults = runtime.run("go").skill("front").validate().unwrap_err().to_string();
    assert!(faults.contains("requires 'banned', which the deny rule Skill(banned) refuses"), "{faults}");
    runtime.run("go").skill("banned").validate().unwrap();
}

#[tokio::test]
async fn a_tool_that_has_another_products_name_for_ours_is_a_tool_of_its_own() {
    let (ran, both) = (Log::default(), call("shell").and_call("bash", json!({})));
    let builder = Runtime::builder(script([("s", vec![both])]).0).tools([tool("shell", &ran), tool("bash", &ran)]);
    let result = builder.build().unwrap().run("go").skill(skill("s").tools(["shell"])).await.unwrap();
    assert_eq!((statuses(&result), ran.all()), (vec![Fine, Denied], vec!["shell".into()]));
}

#[tokio::test]
async fn aliases_hold_in_the_policies_of_runs_and_delegates() {
    let (ran, deny) = (Log::default(), || Policy::default().deny("pm_pay").unwrap());
    let model = script([("root", vec![delegate("w")]), ("w", vec![call("pay")])]).0;
    let runtime = Runtime::builder(model).tool(tool("pay", &ran)).tool_alias("pm_pay", "pay").build().unwrap();
    runtime.run("go").policy(deny()).delegate(Delegate::to(skill("w"))).await.unwrap();
    runtime.run("go").delegate(Delegate::to(skill("w")).policy(deny())).await.unwrap();
    assert!(ran.all().is_empty());
}

#[test]
fn a_skills_folder_stands_for_itself_in_a_path_rule() {
    let mut own = Skill::from(skill("s").allowed_tools(["read"]));
    own.definition.disallowed_tools.push("read(${CLAUDE_SKILL_DIR}/answers)".into());
    own.folder = Some("/w/[a]".into());
    let runtime = builder(script([]).0, &Log::default()).skill(own).build().unwrap();
    let verdict = |call| runtime.run("").skill("s").explain(call).unwrap()[0].1.decision;
    assert_eq!(["read([a]/answers)", "read(a/answers)"].map(verdict), [Decision::Deny, Decision::Allow]);
}

#[tokio::test]
async fn a_refusal_says_what_the_grant_has() {
    let runtime = builder(script([]).0, &Log::default()).build().unwrap();
    let run = runtime.call("read", json!({ "file_path": "a" })).skill(skill("s").allowed_tools(["read(NOTES.md)"]));
    assert!(run.finish().await.unwrap().content.contains("does not declare read(a), only read(NOTES.md)"));
}

#[tokio::test]
async fn a_secret_is_blanked_inside_json_too() {
    let key = "line one\n\"line two\"";
    let leak = Tool::with_schema("leak", "Leaks.", json!({}), move |_: Value| async move { Ok(json!({ "key": key })) });
    let runtime = Runtime::builder(script([]).0).tool(leak).conceal(key).build().unwrap();
    assert_eq!(runtime.call("leak", json!({})).await.unwrap().content, r#"{"key":"[redacted]"}"#);
}

#[tokio::test]
async fn a_host_pattern_holds_for_an_applications_own_tool() {
    use permission::{Access, Need, PatternKind};
    let my_fetch = Tool::guarded("my_fetch", "", |arguments: Value| {
        let host = arguments["host"].as_str().unwrap_or_default().into();
        Ok(Action::new(vec![Need::required(Access::Host(host, 443))], async |_| Ok(String::new())))
    });
    let build = |tool: &Tool, rule: &str| {
        let replies = ["example.com", "www.example.com", "docs.rs"].map(|host| json!({ "host": host }));
        let (model, _) = script([("root", replies.map(|arguments| Reply::call("my_fetch", arguments)).into())]);
        Runtime::builder(model).tool(tool.clone()).policy(Policy::default().deny(rule).unwrap()).build()
    };
    let declared = my_fetch.clone().patterns(PatternKind::Host);
    for tool in [&my_fetch, &declared] {
        let result = build(tool, "my_fetch(domain:example.com)").unwrap().run("go").await.unwrap();
        assert_eq!(statuses(&result), [CallStatus::Denied, CallStatus::Denied, CallStatus::Ok]);
    }
    assert!(build(&declared, "my_fetch(https://example.com/a)").is_err());
}

#[tokio::test]
async fn taking_out_write_and_edit_takes_out_all_that_writes() {
    let ran = Log::default();
    let (model, _) = script([("reviewer", vec![file("patch", "a"), file("deploy", "a"), file("read", "a")])]);
    let runtime = Runtime::builder(model).tools(["patch", "deploy", "read"].map(|name| file_tool(name, &ran)));
    let reviewer = skill("reviewer").disallowed_tools(["Write", "Edit"]);
    runtime.build().unwrap().run("go").skill(reviewer).await.unwrap();
    assert_eq!(ran.all(), ["read(a)"]);
}
