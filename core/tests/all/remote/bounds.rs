//! What a submitter can and cannot make a worker do.

use super::engine::Engine;
use super::submitter;
use crate::kit::CallStatus::{Denied, Ok as Ran};
use crate::kit::*;

#[tokio::test]
async fn a_submitters_rules_narrow_and_never_widen() {
    let ran = Log::default();
    let calls = ["free", "closed", "careful", "mine", "roles", "runs", "indirect"];
    let (model, _) = script([("root", calls.map(call).into())]);
    let open = Policy::default().allow("*").unwrap().otherwise(Decision::Allow);
    let tools =
        calls.map(|name| if name == "careful" { tool(name, &ran).needs_confirmation() } else { tool(name, &ran) });
    let policy = Policy::default().deny("closed").unwrap();
    let worker = Runtime::builder(model).tools(tools).policy(policy).role("admin", open.clone()).build().unwrap();
    let client = submitter()
        .policy(open.clone().deny("mine").unwrap())
        .role("admin", open.clone().deny("roles").unwrap())
        .direct(rules("free, closed, careful, mine, roles, runs"));
    let run = client.build().unwrap().run("go").caller(Caller::new("ada").with_role("admin"));
    let result = Engine::new(run.policy(open.deny("runs").unwrap()), &[&worker]).finish().await;
    assert_eq!(statuses(&result), [Ran, Denied, Denied, Denied, Denied, Denied, Denied]);
    assert_eq!(ran.all(), ["free"]);
}

#[tokio::test]
async fn a_skill_opens_only_a_folder_that_the_worker_has_for_a_skill() {
    let in_folder = |name, folder: &str| {
        let mut skill = Skill::from(skill(name));
        skill.folder = Some(folder.into());
        skill
    };
    let load = |name| Reply::call("load_skill", json!({ "name": name }));
    let reads = [file("read", "/skills/pdf/a"), file("read", "/etc/a")];
    let replies = [&reads[..], &[load("pdf"), load("sly")], &reads].concat();
    let (ran, (model, _)) = (Log::default(), script([("root", replies)]));
    let worker = Runtime::builder(model).tool(file_tool("read", &ran)).skill(in_folder("pdf", "/skills/pdf"));
    let worker = worker.build().unwrap();
    let client = submitter().skills([in_folder("pdf", "/skills/pdf"), in_folder("sly", "/etc")]).build().unwrap();
    let result = Engine::new(client.run("go"), &[&worker, &worker]).finish().await;
    assert_eq!(statuses(&result), [Denied, Denied, Ran, Ran, Ran, Denied]);
}

#[tokio::test]
async fn a_worker_does_nothing_for_a_skill_that_it_denies() {
    let (model, seen) = script([("root", vec![Reply::call("Skill", json!({ "skill_name": "coder" }))])]);
    let lax = Runtime::builder(model.clone()).build().unwrap();
    let strict = Runtime::builder(model).policy(Policy::default().deny("Skill(coder)").unwrap()).build().unwrap();
    let run = submitter().skill(skill("coder")).build().unwrap().run("go");
    Engine::new(run, &[&lax, &lax, &lax, &strict]).finish().await;
    assert!(seen.of("coder").is_empty());
    assert!(seen.last("root").results[0].contains("the policy now denies Skill(coder)"));
}

#[tokio::test]
async fn no_credential_is_sent_or_stored() {
    let mut mail = skill("mail");
    (mail.on_activate, mail.delegates) = (Some("login".into()), vec!["helper".into()]);
    let (model, seen) = script([("mail", vec![delegate("helper")]), ("helper", vec![call("leak")])]);
    let leak = Tool::with_schema("leak", "", json!({}), async |_: Value| Ok("worker-key hook-token"));
    let worker = Runtime::builder(model).tool(leak).conceal("worker-key").hook("login", [mail.clone()], async |hook| {
        hook.conceal("hook-token");
        Ok(Vec::new())
    });
    let (worker, client) = (worker.build().unwrap(), submitter().skills([mail, skill("helper")]).conceal("client-key"));
    let caller = Caller::new("ada").with_credential("mail", "caller-token");
    let run = client.build().unwrap().run("client-key caller-token").skill("mail").caller(caller);
    let mut engine = Engine::new(run, &[&worker; 8]);
    engine.finish().await.done().unwrap();
    assert_eq!(seen.last("helper").results, ["[redacted] [redacted]"]);
    for secret in ["worker-key", "hook-token", "client-key", "caller-token"] {
        assert!(!engine.kept().contains(secret), "{secret}");
    }
}

#[tokio::test]
async fn what_cannot_run_is_refused_before_any_model_call() {
    let (client, (model, seen)) = (submitter().build().unwrap(), script([]));
    let refusal = |run: Run| run.submit().err().unwrap().to_string();
    assert!(refusal(client.run("go").tools([tool("a", &Log::default())])).contains("register them on workers"));
    assert!(refusal(client.run("go").delegate(Delegate::to("a").model(model.clone()))).contains("cannot be sent"));
    assert!(refusal(client.run("go").conversation("c")).contains("do not store conversations"));

    let worker = Runtime::builder(model).skill(skill("theirs")).build().unwrap();
    let mut needy = skill("needy");
    needy.tools = Some(vec!["bash".into()]);
    for (run, fault) in
        [(client.run("go").skill(needy), "no tool is named"), (client.run("go").skill("theirs"), "no skill")]
    {
        let faults = Engine::new(run, &[&worker]).try_finish().await.unwrap_err();
        assert!(faults.to_string().contains(fault), "{faults}");
    }
    let mut engine = Engine::new(client.run("go"), &[&worker]);
    engine.driver = remote::Driver::new(serde_json::from_str(&engine.order.replacen("[2,", "[3,", 1)).unwrap());
    assert!(engine.try_finish().await.unwrap_err().to_string().contains("format 3"));
    assert!(seen.all().is_empty());
}
