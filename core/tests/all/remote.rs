//! Runs whose effects are done by workers.

mod bounds;
pub mod engine;

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use engine::{Engine, text};
use rolecast_core::remote::{Driver, Progress, Report};

use crate::kit::*;

/// A client has no model and no tools.
fn submitter() -> RuntimeBuilder {
    Runtime::builder(ScriptedModel::new([]))
}

fn place(root: &Path) -> Tool {
    let shown = root.display().to_string();
    let tool = Tool::with_schema("place", "", json!({}), move |_: Value| std::future::ready(Ok(shown.clone())));
    tool.in_workspace(root, |root| Ok(place(root)))
}

fn maker() -> Tool {
    Tool::guarded("make", "", |_: Value| {
        Ok(Action::new(Vec::new(), async |context| {
            context.add_skill(Skill::from(context.confine(skill("made"))?).in_scope(Scope::Run)).await;
            Ok(String::new())
        }))
    })
}

/// A run that takes each way of using a skill, as one runtime and as a client of that runtime.
fn varied() -> (Runtime, Runtime, Log<Seen>) {
    let (mut boss, mut coder) = (skill("boss"), skill("coder"));
    boss.delegates = vec!["coder".into()];
    coder.system_prompt += "in ${CLAUDE_PROJECT_DIR}, !`date`";
    let tasks = vec![json!({ "prompt": "p", "agent": "coder", "worktree": true }); 40];
    let deep = (0..125).fold(json!({}), |inner, _| json!({ "a": inner }));
    let boss_replies = vec![
        delegate("coder").and_call("place", deep).and_call("nonesuch", json!({})),
        Reply::call("parallel_task", json!({ "tasks": tasks })),
        Reply::call("batch", json!({ "invocations": [{ "tool": "place" }, { "tool": "make" }] })),
        Reply::call("Skill", json!({ "skill_name": "made" })).and_call("load_skill", json!({ "name": "coder" })),
    ];
    let coder_replies = vec![call("place"), Reply::call("task", json!({ "prompt": "deeper" }))];
    let (model, seen) = script([("boss", boss_replies), ("coder", coder_replies), ("made", vec![call("place")])]);
    let tools = [place(Path::new("/w")), maker(), tool("bash", &Log::default()), tool("git_worktree", &Log::default())];
    let worker = Runtime::builder(model).tools(tools).skills([boss.clone(), coder.clone()]).build().unwrap();
    (worker, submitter().skills([boss, coder]).build().unwrap(), seen)
}

#[tokio::test]
async fn a_run_on_workers_asks_and_ends_as_one_on_the_spot() {
    let requests = |seen: &Log<Seen>| {
        let mut all: Vec<_> = seen.all().iter().map(|seen| format!("{seen:?}")).collect();
        all.sort();
        all
    };
    let (runtime, _, seen_here) = varied();
    let mut here = runtime.run("go").skill("boss").id("r").await.unwrap();
    here.duration_ms = 0;
    assert!(seen_here.of("coder").iter().any(|seen| seen.results == ["/w/.worktrees/r-0-4.7"]));
    assert_eq!(seen_here.last("made").results, ["/w"]);
    for seed in 1..=3 {
        let (worker, client, seen) = varied();
        let mut engine = Engine::new(client.run("go").skill("boss").id("r"), &vec![&worker; seed * seed]);
        engine.rng.seed(seed as u64);
        assert_eq!(engine.finish().await, here);
        assert_eq!(requests(&seen), requests(&seen_here));
    }
}

#[tokio::test]
async fn a_client_gets_the_events_of_a_local_run_however_often_it_asks() {
    let watched = |run: Run| {
        let events = Log::default();
        let kept = events.clone();
        let run = run
            .skill("boss")
            .id("r")
            .observer(move |event| kept.push(format!("{} {}", event.frame, json!(event)["type"])));
        (run, events)
    };
    let sorted = |mut events: Vec<String>| {
        events.sort();
        events
    };
    let (run, here) = watched(varied().0.run("go"));
    run.await.unwrap();
    for steps_between in [1, 7] {
        let (worker, client, _) = varied();
        let (run, there) = watched(client.run("go"));
        let mut engine = Engine::new(run, &[&worker, &worker]);
        while engine.step().await.is_none() {
            if engine.history.len().is_multiple_of(steps_between) {
                engine.ask_for_events();
            }
        }
        assert_eq!(sorted(there.all()), sorted(here.all()));
    }
}

#[test]
fn the_report_of_the_first_release_still_gives_its_result() {
    let usage = json!(rolecast_core::Usage::default());
    let result = json!({ "runId": "r", "status": "done", "content": "Hi.", "steps": 1, "durationMs": 5, "usage": usage, "toolCalls": [] });
    let report: Report = serde_json::from_str(&json!([1, { "Ok": [[], result] }]).to_string()).unwrap();
    assert_eq!(report.result().unwrap().content, "Hi.");
    assert!(report.records().err().unwrap().to_string().contains("`resume` gives that"));
}

#[tokio::test]
async fn the_same_outcomes_give_the_same_jobs_with_no_runtime() {
    let (worker, client, _) = varied();
    let mut engine = Engine::new(client.run("go").skill("boss"), &[&worker]);
    let result = engine.finish().await;
    let replay = move || {
        let (mut driver, mut out) = (Driver::new(serde_json::from_str(&engine.order).unwrap()), HashMap::new());
        for (ticket, job, outcome) in engine.history {
            let Progress::Working(jobs) = driver.advance(Duration::ZERO) else { panic!("it ended early") };
            out.extend(jobs);
            assert_eq!(text(&out.remove(&ticket)), job);
            driver.settle(ticket, Ok(serde_json::from_str(&outcome).unwrap()));
        }
        let Progress::Ended(report) = driver.advance(Duration::ZERO) else { panic!("it goes on") };
        report.result().unwrap()
    };
    assert_eq!(std::thread::spawn(replay).join().unwrap(), result);
}

#[tokio::test]
async fn independent_calls_go_out_together_and_ordered_ones_alone() {
    let (ran, mut hooked) = (Log::default(), skill("hooked"));
    hooked.on_activate = Some("hook".into());
    let reply = ["own", "write", "look"].iter().fold(call("look"), |reply, name| reply.and_call(name, json!({})));
    let (model, _) = script([("hooked", vec![reply])]);
    let (own, activations) = (tool("own", &ran), ran.clone());
    let worker = Runtime::builder(model).tools([tool("look", &ran), tool("write", &ran).ordered()]);
    let worker = worker.hook("hook", [hooked.clone()], move |_| {
        activations.push("hook".into());
        std::future::ready(Ok(vec![own.clone()]))
    });
    let mut engine = Engine::new(submitter().build().unwrap().run("go").skill(hooked), &[&worker.build().unwrap()]);
    let mut still_out = Vec::new();
    while engine.step().await.is_none() {
        still_out.push(engine.out.len());
    }
    assert_eq!(still_out, [0, 0, 1, 0, 0, 0, 0]);
    assert_eq!(ran.all().iter().filter(|name| *name == "hook").count(), 1);
}

#[tokio::test]
async fn a_second_attempt_repeats_only_what_is_safe() {
    let (ran, (model, seen)) = (Log::default(), script([("root", vec![call("look"), call("pay")])]));
    let worker = Runtime::builder(model).tools([tool("look", &ran).idempotent(), tool("pay", &ran)]).build().unwrap();
    let mut engine = Engine::new(submitter().build().unwrap().run("go"), &[&worker, &worker]);
    engine.twice = true;
    engine.finish().await.done().unwrap();
    assert_eq!(ran.all(), ["look", "look", "pay"]);
    assert!(seen.last("root").results[1].starts_with("The outcome of this call is unknown"));
}

#[tokio::test]
async fn a_call_that_asks_waits_for_its_own_answer() {
    let both = call("pay").and_call("pay", json!({})).and_call("pay", json!({}));
    let (ran, (model, _)) =
        (Log::default(), script([("boss", vec![delegate("clerk")]), ("clerk", vec![both, call("pay")])]));
    let worker = Runtime::builder(model).tool(tool("pay", &ran).needs_confirmation()).build().unwrap();
    let run = submitter().build().unwrap().run("go").skill(skill("boss")).delegate(Delegate::to(skill("clerk")));
    let (mut engine, mut asked) = (Engine::new(run.wait_for_approval(true), &[&worker, &worker]), Vec::new());
    for (approval, paid_before) in [(Approval::No, 0), (Approval::Once, 0), (Approval::ForRun, 1)] {
        let result = engine.finish().await;
        let Ending::Waiting { approval: request } = result.ending else { panic!("{result:?}") };
        assert_eq!((ran.all().len(), result.steps, result.usage.total()), (paid_before, 1, 24));
        assert!(!asked.contains(&request.call));
        asked.push(request.call);
        engine.answer(approval);
    }
    let result = engine.finish().await.done().unwrap();
    assert_eq!(statuses(&result).iter().filter(|status| **status == CallStatus::Denied).count(), 1);
    assert_eq!((ran.all().len(), result.tool_calls.len()), (3, 5));
}

#[tokio::test]
async fn a_tool_that_asks_midway_is_not_run_again() {
    let (ran, (model, seen)) = (Log::default(), script([("root", vec![call("post")])]));
    let log = ran.clone();
    let post = Tool::guarded("post", "", move |_: Value| {
        let log = log.clone();
        Ok(Action::new(
            vec![permission::Need::required(permission::Access::Text("first".into()))],
            async move |context| {
                log.push("sent");
                context.require(permission::Access::Text("more".into())).await.map(|()| String::new())
            },
        ))
    });
    let worker = Runtime::builder(model).tool(post).policy(Policy::default().ask("post(more)").unwrap());
    let run = submitter().build().unwrap().run("go").wait_for_approval(true);
    let mut engine = Engine::new(run, &[&worker.build().unwrap()]);
    assert_eq!(engine.finish().await.ending.status(), "waiting");
    engine.answer(Approval::Once);
    engine.finish().await.done().unwrap();
    assert_eq!(ran.all(), ["sent"]);
    assert!(seen.last("root").results[0].contains("unknown"));
}

#[tokio::test]
async fn limits_hold_over_the_tree_and_a_stop_ends_it_at_any_point() {
    let (worker, client, seen) = varied();
    let run = || client.run("go").skill("boss");
    let result = Engine::new(run().limits(Limits { max_calls: 9, ..Limits::default() }), &[&worker]).finish().await;
    assert_eq!((result.ending, seen.all().len()), (Limit::Calls.into(), 9));
    for jobs in [0, 1, 2, 5, 30, 150] {
        let mut engine = Engine::new(run(), &[&worker]);
        for _ in 0..jobs {
            assert!(engine.step().await.is_none());
        }
        engine.driver.stop(Ending::Cancelled);
        assert_eq!((engine.finish().await.ending, engine.history.len()), (Ending::Cancelled, jobs));
    }
}

#[tokio::test]
async fn what_is_kept_grows_with_the_conversation_and_not_its_square() {
    let kept = async |steps: usize| {
        let (model, seen) = script([("root", vec![call("big"); steps])]);
        let big = Tool::with_schema("big", "", json!({}), async |_: Value| Ok("x".repeat(2000)));
        let worker = Runtime::builder(model).tool(big).build().unwrap();
        let mut engine = Engine::new(submitter().build().unwrap().run("go"), &[&worker, &worker, &worker]);
        engine.finish().await.done().unwrap();
        assert_eq!(seen.last("root").results.len(), steps);
        engine.kept().len()
    };
    assert!(kept(40).await < 4 * kept(10).await + 1000);
}

#[tokio::test]
async fn a_compacted_conversation_reaches_the_model_as_on_the_spot() {
    let runtime = |seen: &Log<Seen>| {
        let seen = seen.clone();
        let model = ScriptedModel::from_async(move |request| {
            seen.note(&request);
            std::future::ready(match request.messages.len() {
                _ if request.tools.is_empty() || seen.all().len() > 20 => Ok(Reply::say("so far")),
                9.. => Err(model::ModelError::overflow("too long")),
                _ => Ok(call("look")),
            })
        });
        Runtime::builder(model).tool(tool("look", &Log::default())).build().unwrap()
    };
    let (here, there) = (Log::default(), Log::default());
    runtime(&here).run("go").await.unwrap();
    Engine::new(submitter().build().unwrap().run("go"), &[&runtime(&there), &runtime(&there)]).finish().await;
    assert!(here.last("root").messages[0].content.contains("Summary"));
    assert_eq!(format!("{:?}", there.all()), format!("{:?}", here.all()));
}

#[tokio::test]
async fn an_approval_for_the_run_reaches_every_worker() {
    let (ran, (model, _)) = (Log::default(), script([("root", vec![call("pay"); 4])]));
    let worker = Runtime::builder(model).tool(tool("pay", &ran).needs_confirmation()).build().unwrap();
    let mut engine = Engine::new(submitter().build().unwrap().run("go").wait_for_approval(true), &[&worker; 3]);
    assert!(matches!(engine.finish().await.ending, Ending::Waiting { .. }));
    engine.answer(Approval::ForRun);
    assert_eq!((engine.finish().await.ending, ran.all().len()), (Ending::Done, 4));
}

#[tokio::test]
async fn a_tools_notes_reach_every_worker_and_no_other_frame() {
    let count = Tool::guarded("count", "", |_: Value| {
        Ok(Action::new(Vec::new(), async |context| {
            context.add_note("calls", ());
            Ok(context.notes::<()>("calls").len().to_string())
        }))
    });
    let replies = vec![call("count"), call("count"), delegate("clerk"), call("count")];
    let (model, seen) = script([("root", replies), ("clerk", vec![call("count")])]);
    let worker = Runtime::builder(model).tool(count).build().unwrap();
    let run = submitter().build().unwrap().run("go").delegate(Delegate::to(skill("clerk")));
    Engine::new(run, &[&worker; 5]).finish().await;
    assert_eq!(seen.last("root").results, ["0", "1", "ok", "2"]);
    assert_eq!(seen.last("clerk").results, ["0"]);
}

#[tokio::test]
async fn workers_survey_expand_and_show_tasks_and_answers_to_middleware() {
    struct Again;
    impl Middleware for Again {
        async fn before_task(&self, step: &mut middleware::TaskStep<'_>) -> Result<(), ToolError> {
            step.add_context(format!("before {}", step.task));
            Ok(())
        }

        async fn before_answer(&self, step: &mut middleware::AnswerStep<'_>) -> Result<(), ToolError> {
            if !step.was_sent_back {
                step.send_back("again");
            }
            Ok(())
        }
    }
    let surveys = Log::default();
    let counted = surveys.clone();
    let surveyed = place(Path::new("/w")).surveys(move |_, _| {
        counted.push(());
        let surroundings = model::Surroundings { environment: "on the worker".into(), ..Default::default() };
        Findings { surroundings: Some(surroundings), ..Findings::default() }
    });
    let (model, seen) = watched(|_| Reply::say("ok"));
    let worker = Runtime::builder(model).tool(surveyed).middleware(Again).build().unwrap();
    let client = submitter().skill(SkillDefinition::new("plan", "Plans.", "Plan $ARGUMENTS")).build().unwrap();
    let run = client.run("/plan a bridge").slash_commands(SlashCommands::Granted);
    assert_eq!(Engine::new(run, &[&worker, &worker]).finish().await.ending, Ending::Done);
    let [first, second] = &seen.all()[..] else { panic!("{:?}", seen.all()) };
    assert!(first.system.ends_with("on the worker") && first.system == second.system);
    let texts: Vec<_> = second.messages.iter().map(|message| message.content.as_str()).collect();
    assert_eq!(texts, ["before /plan a bridge", "Plan a bridge", "ok", "again"]);
    assert_eq!(surveys.all().len(), 1);
}
