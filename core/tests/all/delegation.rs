//! Follow-ups, forks, background children, hand-offs, steering and plans.

use std::time::Duration;

use rolecast_core::model::ModelError;

use crate::durable::Memory;
use crate::kit::CallStatus::{Denied, Error, Ok as Ran};
use crate::kit::*;
use crate::remote::engine::Engine;

fn task(arguments: Value) -> Reply {
    Reply::call("task", arguments)
}

fn background(name: &str) -> Value {
    json!({ "agent": "scout", "prompt": name, "name": name, "run_in_background": true })
}

fn send(to: &str, message: &str) -> Reply {
    Reply::call("send_message", json!({ "to": to, "message": message }))
}

fn text(seen: &Seen) -> String {
    seen.messages.iter().map(|message| message.content.as_str()).collect::<Vec<_>>().join("\n")
}

/// A tool that takes a minute.
fn nap() -> Tool {
    Tool::with_schema("nap", "", json!({}), async |_: Value| {
        tokio::time::sleep(Duration::from_secs(60)).await;
        Ok("rested")
    })
}

fn team(model: ScriptedModel) -> RuntimeBuilder {
    Runtime::builder(model).tool(nap()).skill(skill("scout")).journal(Memory::default())
}

#[tokio::test]
async fn a_follow_up_continues_a_child_also_in_a_later_turn_of_another_process() {
    let (model, seen) =
        watched(|request| match (role(&request).as_str(), &*request.messages.last().unwrap().content) {
            ("root", "first") => task(json!({ "agent": "scout", "name": "s", "prompt": "wells?" })),
            ("root", "second") => send("s", "mills?"),
            ("root", "third") => send("scout", "barns?"),
            (_, last) => Reply::say(format!("<{last}>")),
        });
    let runtime = team(model).build().unwrap();
    let mut last = runtime.session().turn("first").await.unwrap();
    for prompt in ["second", "third"] {
        let restarted = runtime.session().after(&last.run_id).await.unwrap();
        last = restarted.turn(prompt).await.unwrap();
    }
    assert_eq!(text(&seen.last("scout")), "wells?\n<wells?>\nmills?\n<mills?>\nbarns?");
    assert_eq!(last.content, "<<barns?>>");
}

#[tokio::test]
async fn a_follow_up_is_checked_and_counted_as_the_first_call_was() {
    let first = || task(json!({ "agent": "scout", "prompt": "go" }));
    let (model, _) = script([("root", vec![first(), send("scout", "more"), send("nobody", "hm")])]);
    let runtime = team(model).build().unwrap();
    let result = runtime.run("go").limits(Limits { max_spawns: 1, ..Limits::default() }).await.unwrap();
    assert_eq!(statuses(&result), [Ran, Error, Error]);

    runtime.run("go").id("r").limits(Limits { max_steps: 1, ..Limits::default() }).await.unwrap_err();
    let stricter =
        runtime.resume("r").limits(Limits::default()).policy(Policy::default().deny("Skill(scout)").unwrap());
    assert_eq!(statuses(&stricter.await.unwrap())[1], Denied);
}

#[tokio::test]
async fn a_fork_extends_its_callers_request() {
    let (model, seen) = watched(|request| match &*request.messages.last().unwrap().content {
        "go" => task(json!({ "prompt": "branch", "fork": true })),
        _ => Reply::say("ok"),
    });
    team(model).build().unwrap().run("go").skill(skill("lead")).await.unwrap();
    let [caller, fork, _] = &seen.all()[..] else { panic!("{:?}", seen.all()) };
    assert_eq!((&fork.system, &fork.tools, text(fork)), (&caller.system, &caller.tools, "go\nbranch".into()));
}

#[tokio::test]
async fn attachments_go_to_a_child_only_when_asked_for() {
    let calls = [true, false]
        .map(|attachments| task(json!({ "agent": "scout", "prompt": "look", "attachments": attachments })));
    let (model, seen) = script([("root", calls.into())]);
    let image = Image { media_type: "image/png".into(), data: "AAAA".into() };
    team(model).build().unwrap().run("go").image(image).await.unwrap();
    assert_eq!(seen.of("scout").iter().map(|seen| seen.messages[0].images.len()).collect::<Vec<_>>(), [1, 0]);
}

#[tokio::test]
async fn a_task_can_choose_a_tier_and_an_unknown_one_is_reported() {
    let calls = ["fast", "huge"].map(|model| task(json!({ "agent": "scout", "prompt": "go", "model": model })));
    let (model, seen) = script([("root", calls.into())]);
    let (observer, events) = events();
    let runtime = team(model).model("fast", ScriptedModel::new([Reply::say("quickly")])).build().unwrap();
    runtime.run("go").observer(observer).await.unwrap();
    assert_eq!(seen.last("root").results, ["quickly", "ok"]);
    assert_eq!(events.all().iter().filter(|event| matches!(event.kind, EventKind::Notice { .. })).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_parent_works_on_and_gets_each_report_once_by_message_or_by_asking() {
    let output = |wait| Reply::call("task_output", json!({ "name": "a", "wait": wait }));
    let start = task(background("a")).and_call("task", background("b"));
    let (model, seen) = watched(move |request| match (role(&request).as_str(), request.step()) {
        ("root", step) => {
            [start.clone(), output(false), output(true), output(true)].get(step).cloned().unwrap_or(Reply::say("in"))
        }
        (_, 0) => call("nap"),
        _ => Reply::say(format!("found-{}", request.messages[0].content)),
    });
    team(model).build().unwrap().run("go").await.unwrap();
    let last = seen.last("root");
    assert_eq!(last.results[2..], ["It is still at work.", "found-a", "It has ended, and you have had its report."]);
    assert_eq!(["found-a", "found-b"].map(|report| text(&last).matches(report).count()), [1, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_report_that_comes_after_a_newer_answer_says_so_also_in_a_replay() {
    let model = ScriptedModel::from_async(|request| {
        let is_root = role(&request) == "root";
        let (seconds, reply) = match request.step() {
            0 if is_root => (0, task(background("a"))),
            1 if is_root => (5, send("a", "go on")),
            _ if is_root => {
                (0, Reply::say(request.results()[1].to_owned() + &request.messages.last().unwrap().content))
            }
            0 => (1, Reply::say("blocked")),
            _ => (0, Reply::say("done")),
        };
        async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(reply)
        }
    });
    let runtime = team(model).build().unwrap();
    let result = runtime.run("go").id("r").await.unwrap();
    assert!(result.content.starts_with("done[An earlier report of your child 'a'"), "{}", result.content);
    assert!(result.content.ends_with("blocked"));
    assert_eq!(runtime.resume("r").await.unwrap().messages, result.messages);
}

#[tokio::test(start_paused = true)]
async fn waking_for_reports_takes_no_steps() {
    let model = ScriptedModel::from_async(|request| {
        let seconds = request.messages[0].content.parse().unwrap_or(0);
        let tasks: Vec<_> = (1..=20).map(|n| background(&n.to_string())).collect();
        let is_start = role(&request) == "root" && request.messages.len() == 1;
        async move {
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(if is_start { Reply::call("parallel_task", json!({ "tasks": tasks })) } else { Reply::say("ok") })
        }
    });
    let limits = Limits { max_steps: 3, max_parallel: 32, ..Limits::default() };
    assert_eq!(team(model).build().unwrap().run("go").limits(limits).await.unwrap().steps, 22);
}

#[tokio::test(start_paused = true)]
async fn parent_and_child_talk_while_both_work() {
    let root = vec![
        task(background("a")),
        Reply::call("task_output", json!({ "name": "a", "wait": true })),
        send("a", "east"),
    ];
    let (model, seen) =
        script([("root", root), ("scout", vec![call("nap"), send("parent", "which way?"), call("nap")])]);
    team(model).build().unwrap().run("go").await.unwrap();
    assert!(
        text(&seen.of("root")[2]).ends_with("[A message from your child 'a', and not from the user.]\n\nwhich way?")
    );
    assert!(text(&seen.last("scout")).contains("your task.]\n\neast"));
}

#[tokio::test(start_paused = true)]
async fn a_stop_ends_a_child_and_its_children_at_once_and_for_good() {
    let inner = task(json!({ "agent": "sleeper", "prompt": "p", "run_in_background": true }));
    let root = vec![task(background("a")), call("blink"), Reply::call("task_stop", json!({ "name": "a" }))];
    let (model, seen) = script([("root", root), ("scout", vec![inner]), ("sleeper", vec![call("nap")])]);
    let blink = Tool::with_schema("blink", "", json!({}), async |_: Value| {
        tokio::time::sleep(Duration::from_secs(1)).await;
        Ok("")
    });
    let runtime = team(model).tool(blink).skill(skill("sleeper")).build().unwrap();
    let began = tokio::time::Instant::now();
    runtime.run("go").id("r").await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 1);
    assert!(seen.last("root").results[2].starts_with("Skill 'scout' was cancelled."));
    let requests = seen.all().len();
    runtime.resume("r").await.unwrap();
    assert_eq!(seen.all().len(), requests);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_background_children_and_a_resume_takes_them_up() {
    let (model, seen) = script([("root", vec![task(background("a"))]), ("scout", vec![call("nap")])]);
    let runtime = team(model).build().unwrap();
    let limits = Limits { timeout: Some(Duration::from_secs(5)), ..Limits::default() };
    assert_eq!(runtime.run("go").id("r").limits(limits).finish().await.unwrap().ending, Limit::Timeout.into());
    runtime.resume("r").limits(Limits::default()).await.unwrap();
    assert!(seen.last("scout").results[0].contains("unknown"));
    assert!(text(&seen.last("root")).ends_with("It is not from the user.]\n\nok"));
}

#[tokio::test(start_paused = true)]
async fn a_childs_outage_is_tried_again_unless_its_parent_has_read_of_it() {
    let requests = Log::default();
    let log = requests.clone();
    let model = ScriptedModel::from_async(move |request| {
        log.push(role(&request));
        // The third and fourth requests are the child's, and the one that tells the parent.
        let reply = match log.all().len() {
            1 => Ok(task(background("a"))),
            3 | 4 => Err(ModelError::new("outage")),
            _ => Ok(Reply::say(request.messages.last().unwrap().content.clone())),
        };
        std::future::ready(reply)
    });
    let runtime = team(model).build().unwrap();
    runtime.run("go").id("r").await.unwrap_err();
    assert_eq!(requests.all(), ["root", "root", "scout", "root"]);
    assert!(runtime.resume("r").await.unwrap().content.ends_with("\n\na"));
}

fn desk(model: ScriptedModel, ran: &Log<String>) -> RuntimeBuilder {
    let desk = skill("desk").allowed_tools(["look"]).handoffs(["billing"]);
    let billing = skill("billing").allowed_tools(["refund"]).handoffs(["desk"]);
    team(model).skills([desk, billing]).tools([tool("look", ran), tool("refund", ran)])
}

fn triage() -> (ScriptedModel, Log<Seen>) {
    watched(|request| match (role(&request).as_str(), request.messages.last().unwrap().content.as_str()) {
        ("desk", "broken") => call("handoff_billing"),
        ("billing", "back") => call("handoff_desk"),
        ("billing", last) if last.contains("taken over") => call("refund").and_call("look", json!({})),
        (role, _) => Reply::say(role),
    })
}

#[tokio::test]
async fn a_hand_off_changes_prompt_and_grant_and_holds_in_later_turns() {
    let (ran, (model, seen)) = (Log::default(), triage());
    let runtime = desk(model, &ran).build().unwrap();
    let mut session = runtime.session();
    let mut answers = Vec::new();
    for (prompt, skill) in [
        ("broken", "desk"),
        ("and?", "desk"),
        ("back", "desk"),
        ("and?", "desk"),
        ("broken", "desk"),
        ("hi", "scout"),
        ("and?", "desk"),
    ] {
        let result =
            session.turn(prompt).skill(skill).limits(Limits { max_depth: 0, ..Limits::default() }).await.unwrap();
        session = runtime.session().after(&result.run_id).await.unwrap();
        answers.push(result.content);
    }
    assert_eq!(answers, ["billing", "billing", "desk", "desk", "billing", "scout", "desk"]);
    assert_eq!(
        (ran.all(), seen.last("billing").tools),
        (vec!["refund".to_owned(); 2], vec!["refund".into(), "handoff_desk".to_owned()])
    );
}

#[tokio::test]
async fn a_hand_off_lifts_no_rule_and_shows_in_the_audit() {
    let ran = Log::default();
    let runtime = desk(triage().0, &ran).direct(rules("Skill(*)")).build().unwrap();
    let mut session = runtime.session();
    let first = session.turn("broken").skill("desk").await.unwrap();
    assert_eq!(statuses(&first), [Ran, Denied, Denied]);
    session.keep(&first);
    let denied = session.turn("and?").skill("desk").policy(Policy::default().deny("Skill(billing)").unwrap());
    assert_eq!(denied.await.unwrap().content, "desk");

    let reach = desk(triage().0, &ran).build().unwrap().run("").skill("desk").audit().unwrap();
    let billing = &reach.children[0];
    assert_eq!((&*billing.via[0], &*billing.tools[0].name), ("handoff_billing", "refund"));
}

#[tokio::test]
async fn hand_offs_in_a_circle_end_at_the_spawn_limit() {
    let (model, seen) =
        watched(|request| call(if role(&request) == "desk" { "handoff_billing" } else { "handoff_desk" }));
    let run = desk(model, &Log::default()).build().unwrap().run("go").skill("desk");
    let result = run.limits(Limits { max_spawns: 5, ..Limits::default() }).finish().await.unwrap();
    assert_eq!((result.ending, seen.of("desk").len()), (Limit::Repeats.into(), 3));
}

#[tokio::test]
async fn a_hand_off_works_on_workers_and_holds_through_history() {
    let (model, seen) = triage();
    let runtime = desk(model, &Log::default()).build().unwrap();
    let first = Engine::new(runtime.run("broken").skill("desk"), &[&runtime, &runtime]).finish().await;
    assert_eq!((&*first.content, seen.last("billing").results[1].as_str()), ("billing", "refund ran"));
    let second = runtime.run("and?").skill("desk").history(first.messages);
    assert_eq!(Engine::new(second, &[&runtime]).finish().await.content, "billing");
}

#[tokio::test(start_paused = true)]
async fn steering_extends_the_request_and_outlasts_a_stop() {
    let (model, seen) = script([("root", vec![call("nap")])]);
    let runtime = team(model).conceal("hush").build().unwrap();
    let mut run = runtime.run("go").id("r").limits(Limits { max_steps: 1, ..Limits::default() });
    let handle = run.handle();
    let steer = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        handle.send("metric, hush").await
    };
    let (sent, stopped) = tokio::join!(steer, run.finish());
    sent.unwrap();
    assert_eq!(stopped.unwrap().messages.last().unwrap().content, "metric, [redacted]");
    assert_eq!(handle.send("late").await.unwrap_err().kind(), ErrorKind::Conflict);
    runtime.resume("r").limits(Limits::default()).await.unwrap();
    assert_eq!(text(&seen.last("root")), "go\n\nrested\nmetric, [redacted]");
}

#[tokio::test]
async fn a_message_that_comes_during_the_last_request_is_still_read_on_workers() {
    let (model, seen) = script([]);
    let runtime = team(model).build().unwrap();
    let mut engine = Engine::new(runtime.run("go"), &[&runtime]);
    while seen.all().is_empty() {
        engine.step().await;
    }
    engine.driver.send("one more thing".into());
    engine.finish().await;
    assert_eq!(text(&seen.last("root")), "go\nok\none more thing");
}

#[tokio::test]
async fn a_plan_and_a_hand_off_survive_compaction() {
    let plan = json!({ "todos": [{ "content": "Count wells", "status": "in_progress", "activeForm": "Counting" }] });
    let mut replies = vec![
        Ok(call("handoff_billing")),
        Ok(Reply::say("taken")),
        Ok(Reply::call("TodoWrite", plan)),
        Ok(call("refund")),
    ];
    replies.extend([
        Err(ModelError::overflow("long")),
        Ok(Reply::say("a summary")),
        Ok(Reply::say("done")),
        Ok(Reply::say("again")),
    ]);
    let (replies, seen) = (std::sync::Mutex::new(replies.into_iter()), Log::<Seen>::default());
    let log = seen.clone();
    let model = ScriptedModel::from_async(move |request| {
        log.note(&request);
        std::future::ready(replies.lock().unwrap().next().unwrap())
    });
    let runtime = desk(model, &Log::default()).grant("billing", rules("todo_write")).build().unwrap();
    let mut session = runtime.session();
    for prompt in ["broken", "plan it", "and?"] {
        session.keep(&session.turn(prompt).skill("desk").await.unwrap());
    }
    let last = seen.all().pop().unwrap();
    assert_eq!(last.role, "billing");
    assert!(last.messages[0].content.contains("# Your plan\n\n- [>] Count wells"), "{}", text(&last));
}

#[tokio::test(start_paused = true)]
async fn a_skills_name_means_one_child_whatever_the_timing() {
    let first = task(json!({ "agent": "scout", "name": "b", "prompt": "b" }));
    let both = send("scout", "for a").and_call("send_message", json!({ "to": "b", "message": "for b" }));
    let (model, seen) = watched(move |request| match (role(&request).as_str(), request.step()) {
        ("root", step @ 0..3) => [&first, &task(background("a")), &both][step].clone(),
        (_, 0) if request.messages[0].content == "a" => call("nap"),
        _ => Reply::say("ok"),
    });
    team(model).build().unwrap().run("go").await.unwrap();
    let readers = seen.of("scout").into_iter().filter(|seen| text(seen).contains("for a"));
    assert_eq!(readers.map(|seen| seen.messages[0].content.clone()).max().unwrap(), "a");
}

#[tokio::test(start_paused = true)]
async fn an_early_answer_need_not_meet_the_schema_and_a_long_report_is_cut_to_fit() {
    let model = ScriptedModel::from_async(|request| {
        let last = &request.messages.last().unwrap().content;
        std::future::ready(match (role(&request).as_str(), request.step()) {
            ("scout", 0) => Ok(call("nap")),
            ("scout", _) => Ok(Reply::say("wells ".repeat(10_000))),
            _ if last.len() > 10_000 => Err(ModelError::overflow("too long")),
            (_, 0) => Ok(task(background("a"))),
            _ => Ok(Reply::say(if last.ends_with("[Cut to fit your context.]") { "7" } else { "I wait." })),
        })
    });
    let result = team(model).build().unwrap().run("go").output_schema(json!({ "type": "integer" })).await.unwrap();
    assert_eq!((result.output, result.steps), (Some(json!(7)), 3));
}

#[tokio::test]
async fn a_turn_that_is_stopped_at_once_keeps_the_hand_off() {
    let runtime = desk(triage().0, &Log::default()).build().unwrap();
    let mut session = runtime.session();
    session.keep(&session.turn("broken").skill("desk").await.unwrap());
    let no_spawns = Limits { max_spawns: 0, ..Limits::default() };
    session.keep(&session.turn("and?").skill("desk").limits(no_spawns).finish().await.unwrap());
    assert_eq!(session.turn("well?").skill("desk").await.unwrap().content, "billing");
}

#[tokio::test]
async fn a_worker_keeps_a_frame_that_answered_early() {
    let hooked = Log::default();
    let (log, lead) = (hooked.clone(), skill("lead").on_activate("login"));
    let (model, _) = script([("lead", vec![task(background("a"))]), ("scout", vec![call("todo_write"); 4])]);
    let hook = move |_| {
        log.push(());
        std::future::ready(Ok(Vec::new()))
    };
    let runtime = team(model).skill(lead.clone()).hook("login", [lead], hook).build().unwrap();
    let result = Engine::new(runtime.run("go").skill("lead"), &[&runtime]).finish().await;
    assert_eq!((result.steps, hooked.all().len()), (3, 1));
}
