//! Skills that are activated while a frame works.

use crate::durable::Memory;
use crate::kit::CallStatus::{Denied, Error, Ok as Ran};
use crate::kit::*;
use crate::remote::engine::Engine;

fn activate(name: &str) -> Reply {
    Reply::call("activate_skill", json!({ "name": name }))
}

fn lead(grant: &str) -> SkillDefinition {
    skill("lead").allowed_tools(grant.split(", "))
}

fn pinger() -> SkillDefinition {
    skill("pinger").allowed_tools(["ping"])
}

/// The statuses of the lead's calls, when it activates `pinger` and then pings.
async fn tries(lead: SkillDefinition, set_up: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Vec<CallStatus> {
    let (model, _) = script([("lead", vec![activate("pinger"), call("ping")])]);
    let builder = Runtime::builder(model).tool(tool("ping", &Log::default())).skills([lead, pinger()]);
    statuses(&set_up(builder).build().unwrap().run("go").skill("lead").await.unwrap())
}

#[tokio::test]
async fn the_grant_the_delegates_and_the_hook_join_from_the_next_reply_on() {
    let mut mail = skill("mail").allowed_tools(["ping"]).delegates(["helper"]);
    mail.on_activate = Some("login".into());
    let mut lead = lead("activate_skill");
    lead.on_activate = Some("start".into());
    let replies = vec![
        activate("mail").and_call("ping", json!({})),
        call("ping").and_call("send", json!({})).and_call("own", json!({})),
        activate("mail").and_call("delegate_helper", json!({ "task": "go" })),
    ];
    let (model, seen) = script([("lead", replies)]);
    let ran = Log::default();
    let hook = |name: &'static str| {
        let ran = ran.clone();
        move |_| {
            ran.push(format!("hook for {name}"));
            std::future::ready(Ok(vec![tool(name, &ran)]))
        }
    };
    let builder = Runtime::builder(model).tool(tool("ping", &ran));
    let builder = builder.hook("login", [mail.clone()], hook("send")).hook("start", [lead.clone()], hook("own"));
    let runtime = builder.skills([lead, mail, skill("helper")]).build().unwrap();
    let result = runtime.run("go").skill("lead").await.unwrap();

    assert_eq!(statuses(&result), [Ran, Denied, Ran, Ran, Ran, Ran, Ran]);
    assert_eq!(ran.all(), ["hook for own", "hook for send", "ping", "send", "own"]);
    let asked = seen.of("lead");
    assert_eq!(asked[0].tools, ["own", "activate_skill"]);
    assert_eq!(asked[1].tools, ["own", "send", "ping", "activate_skill", "delegate_helper"]);
    assert_eq!(asked[1].results[0], "ROLE:mail ");
    assert!(!asked[1].system.contains("ROLE:mail"));
    assert!(seen.last("helper").tools.contains(&"ping".to_owned()));
    assert!(!seen.last("helper").tools.contains(&"send".to_owned()));
}

#[tokio::test]
async fn only_a_rule_for_the_tool_itself_grants_it() {
    for grant in ["activate_skill", "activate_skill(pinger)", "activate_*"] {
        assert_eq!(tries(lead(grant), |it| it).await, [Ran, Ran], "{grant}");
    }
    for grant in ["Skill(*)", "load_skill", "activate_skill(other), Skill(pinger)"] {
        assert_eq!(tries(lead(grant), |it| it).await, [Denied, Denied], "{grant}");
    }
}

#[tokio::test]
async fn every_restriction_on_skills_holds_for_it() {
    for rule in ["Skill", "Skill(pinger)", "load_skill", "load_skill(pinger)", "activate_skill(ping*)"] {
        let policy = Policy::default().deny(rule).unwrap();
        assert_eq!(tries(lead("activate_skill"), |it| it.policy(policy)).await, [Denied, Denied], "{rule}");
        assert_eq!(tries(lead("activate_skill").disallowed_tools([rule]), |it| it).await, [Denied, Denied], "{rule}");
    }
    let listed = Policy::default().allow("Skill(pinger), ping").unwrap().otherwise(Decision::Deny);
    assert_eq!(tries(lead("activate_skill"), |it| it.policy(listed)).await, [Ran, Ran]);
}

#[tokio::test]
async fn it_lifts_no_policy_no_direct_rule_and_no_exclusion() {
    let denied = Policy::default().deny("ping").unwrap();
    assert_eq!(tries(lead("activate_skill"), |it| it.policy(denied)).await, [Ran, Denied]);
    assert_eq!(tries(lead("activate_skill"), |it| it.direct(rules("activate_skill"))).await, [Ran, Denied]);
    assert_eq!(tries(lead("activate_skill").disallowed_tools(["ping"]), |it| it).await, [Ran, Denied]);

    let replies = [
        ("root", vec![Reply::call("Skill", json!({ "name": "plain" }))]),
        ("plain", vec![activate("pinger"), call("ping")]),
    ];
    let builder = Runtime::builder(script(replies).0).tool(tool("ping", &Log::default()));
    let runtime = builder.skills([skill("plain"), pinger()]).direct(rules("Skill, activate_skill")).build().unwrap();
    assert_eq!(statuses(&runtime.run("go").await.unwrap()), [Ran, Ran, Denied]);
}

#[tokio::test]
async fn what_was_approved_for_the_skills_own_frames_stays_with_them() {
    let task = Reply::call("task", json!({ "prompt": "p" }));
    let (model, _) = script([("lead", vec![activate("pinger"), call("ping"), task]), ("root", vec![call("ping")])]);
    let builder = Runtime::builder(model).tool(tool("ping", &Log::default()).needs_confirmation());
    let runtime = builder.skills([lead("activate_skill, task"), pinger()]).approve(pinger()).build().unwrap();
    assert_eq!(statuses(&runtime.run("go").skill("lead").await.unwrap()), [Ran, Denied, Ran, Denied]);
}

#[tokio::test]
async fn its_exclusions_join_too_and_a_skill_that_must_work_apart_is_refused() {
    let mut isolated = skill("isolated");
    isolated.isolation = Some(Isolation::Worktree);
    let mut hidden = skill("hidden");
    hidden.model_invocable = false;
    let names = ["isolated", "held", "hidden", "nonesuch", "careful"];
    let (model, seen) = script([("lead", [&names.map(activate)[..], &[call("ping")]].concat())]);
    let skills = [lead("activate_skill, ping"), isolated, hidden, skill("careful").disallowed_tools(["ping"])];
    let runtime = Runtime::builder(model).tool(tool("ping", &Log::default())).skills(skills).build().unwrap();
    let held = Delegate::to(skill("held")).policy(Policy::default().deny("ping").unwrap());
    let result = runtime.run("go").skill("lead").delegate(held).await.unwrap();
    assert_eq!(statuses(&result), [Error, Error, Denied, Error, Ran, Denied]);
    assert!(seen.of("lead")[1].results[0].contains("call it with Skill"));
}

#[tokio::test]
async fn it_lasts_for_later_turns_under_their_rules_and_ends_with_a_hand_off() {
    let (model, _) = watched(|request| match request.messages.last().unwrap().content.as_str() {
        "activate" => activate("pinger"),
        "ping" => call("ping"),
        "leave" => call("handoff_next"),
        _ => Reply::say("ok"),
    });
    let mut lead = lead("activate_skill");
    lead.handoffs = vec!["next".into()];
    let skills = [lead, pinger(), skill("next").allowed_tools(["activate_skill"])];
    let runtime = Runtime::builder(model).tool(tool("ping", &Log::default())).skills(skills).build().unwrap();
    let mut session = runtime.session();
    let turns = [
        ("activate", Ran),
        ("ping", Ran),
        ("ping", Ran),
        ("leave", Ran),
        ("ping", Denied),
        ("activate", Ran),
        ("ping", Ran),
    ];
    for (prompt, status) in turns {
        let result = session.turn(prompt).skill("lead").await.unwrap();
        assert_eq!(statuses(&result), [status], "{prompt}");
        session.keep(&result);
    }
    let (observer, events) = events();
    let strict = Policy::default().deny("Skill(pinger)").unwrap();
    let result = session.turn("ping").skill("lead").policy(strict).observer(observer).await.unwrap();
    assert_eq!(statuses(&result), [Denied]);
    assert!(events.all().iter().any(|event| format!("{event:?}").contains("only its text remains")));
}

fn two_pings(ran: &Log<String>) -> RuntimeBuilder {
    let (model, _) = script([("lead", vec![call("ping"), activate("pinger"), call("ping"), call("ping")])]);
    Runtime::builder(model).tool(tool("ping", ran).idempotent()).skills([lead("activate_skill"), pinger()])
}

#[tokio::test]
async fn it_holds_after_a_resume_from_any_point_with_the_skill_as_it_was() {
    for writes in 1..=9 {
        let journal = Memory::default();
        let ran = Log::default();
        let first = two_pings(&ran).journal(journal.stopping_after(writes, false)).build().unwrap();
        assert_ne!(first.run("go").skill("lead").id("r").finish().await.unwrap().ending, Ending::Done);
        let mut later = two_pings(&ran).journal(journal.clone());
        if journal.lines().iter().any(|line| line.contains("admitted")) {
            later = later.skill(skill("pinger").no_tools());
        }
        let later = later.build().unwrap();
        assert_eq!(statuses(&later.resume("r").await.unwrap()), [Denied, Ran, Ran, Ran], "{writes}");
        assert_eq!(statuses(&later.replay("r").await.unwrap()), [Denied, Ran, Ran, Ran], "{writes}");
    }
}

#[tokio::test]
async fn a_resume_or_a_worker_that_denies_the_skill_does_nothing_with_it() {
    let denied = || Policy::default().deny("Skill(pinger)").unwrap();
    let ran = Log::default();
    let journal = Memory::default();
    let first = two_pings(&ran).journal(journal.stopping_after(6, false)).build().unwrap();
    first.run("go").skill("lead").id("r").finish().await.unwrap();
    let later = two_pings(&ran).journal(journal).policy(denied()).build().unwrap();
    assert!(
        later.resume("r").finish().await.unwrap().ending.to_string().contains("the policy now denies Skill(pinger)")
    );

    let lax = two_pings(&ran).build().unwrap();
    let strict = two_pings(&ran).policy(denied()).build().unwrap();
    // The sixth job is the first request after the activation.
    let workers = [&lax, &lax, &lax, &lax, &lax, &strict];
    let result = Engine::new(lax.run("go").skill("lead"), &workers).finish().await;
    assert!(result.ending.to_string().contains("the policy now denies Skill(pinger)"), "{}", result.ending);
    assert!(ran.all().is_empty());
}

#[tokio::test]
async fn a_created_skill_is_active_at_once_here_and_on_workers() {
    let maker = Tool::guarded("make", "", |_: Value| {
        Ok(Action::new(Vec::new(), async |context| {
            let made = context.confine(skill("made").disallowed_tools(["ping"]))?;
            context.add_active_skill(Skill::from(made).in_scope(Scope::Run)).await;
            Ok("Made.".to_owned())
        }))
    });
    let (model, seen) = script([("lead", vec![call("make"), call("ping")])]);
    let builder = Runtime::builder(model).tools([maker, tool("ping", &Log::default())]);
    let runtime = builder.skill(lead("make, ping")).build().unwrap();
    let run = || runtime.run("go").skill("lead");
    assert_eq!(statuses(&run().await.unwrap()), [Ran, Denied]);
    assert_eq!(statuses(&Engine::new(run(), &[&runtime, &runtime]).finish().await), [Ran, Denied]);
    assert!(seen.of("lead")[1].results[0].ends_with("It is active, so follow it:\n\nROLE:made "));

    let result = run().policy(Policy::default().deny("Skill(made)").unwrap()).await.unwrap();
    assert_eq!(statuses(&result), [Ran, Ran]);
    assert!(result.messages[2].content.contains("It is not active"));
}

#[test]
fn a_frame_with_every_tool_is_shown_it_only_if_a_skill_has_more_to_bring() {
    let is_shown = |other: SkillDefinition| {
        let runtime = Runtime::builder(script([]).0).tool(tool("ping", &Log::default())).skill(other).build().unwrap();
        runtime.run("go").preview().unwrap().1.iter().any(|tool| tool.name == "activate_skill")
    };
    let mut with_secret = pinger();
    with_secret.secrets = vec!["TOKEN".into()];
    assert!(!is_shown(pinger()));
    assert!(is_shown(with_secret));
}

#[test]
fn audit_shows_the_frame_with_all_that_it_could_activate() {
    let skills =
        [lead("activate_skill(key)"), skill("key").allowed_tools(["activate_skill(pinger)"]), pinger(), skill("far")];
    let runtime = Runtime::builder(script([]).0).tool(tool("ping", &Log::default())).skills(skills).build().unwrap();
    let audit = runtime.run("").skill("lead").audit().unwrap();
    let [activated] = &audit.children[..] else { panic!("{audit:?}") };
    assert_eq!(activated.via, ["activate_skill"]);
    assert_eq!(activated.activates, ["key", "pinger"]);
    assert!(activated.tools.iter().any(|tool| tool.name == "ping"));
    assert!(audit.tools.iter().all(|tool| tool.name != "ping"));
}

#[tokio::test]
async fn the_tool_names_of_swarm_manifests_and_agentskit_need_no_alias() {
    let ran = Log::default();
    let mut ant = skill("ant");
    ant.tools = Some(["pm_shell", "pm_write_file", "filesystem_read"].map(String::from).into());
    let replies = vec![call("pm_shell"), file("pm_write_file", "a"), file("filesystem_read", "a"), call("pm_task")];
    let tools = [tool("bash", &ran), tool("mine", &ran), file_tool("read", &ran), file_tool("write", &ran)];
    let builder = || Runtime::builder(script([("ant", replies.clone())]).0).tools(tools.clone()).skill(ant.clone());
    let result = builder().build().unwrap().run("go").skill("ant").await.unwrap();
    assert_eq!(statuses(&result), [Ran, Ran, Ran, Error]);

    let policy = Policy::default().deny("filesystem_write").unwrap();
    builder().tool_alias("pm_shell", "mine").policy(policy).build().unwrap().run("go").skill("ant").await.unwrap();
    assert_eq!(ran.all(), ["bash", "write(a)", "read(a)", "mine", "read(a)"]);
}
