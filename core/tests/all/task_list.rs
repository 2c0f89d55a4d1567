//! The task list that frames share.

use crate::durable::Memory;
use crate::kit::*;
use crate::remote::engine::Engine;

fn create(subject: &str) -> Reply {
    Reply::call("TaskCreate", json!({ "subject": subject, "description": "In full.", "activeForm": "Working" }))
}

fn update(arguments: Value) -> Reply {
    Reply::call("TaskUpdate", arguments)
}

fn member() -> SkillDefinition {
    skill("member").allowed_tools(["TaskList", "TaskGet", "TaskUpdate", "SendMessage"])
}

fn results(result: &RunResult) -> Vec<&str> {
    result.messages.iter().filter(|message| message.call_id.is_some()).map(|message| &*message.content).collect()
}

fn team() -> ScriptedModel {
    let start =
        Reply::call("Agent", json!({ "subagent_type": "member", "team_name": "t", "name": "ann", "prompt": "Go" }));
    let lead = vec![
        Reply::call("TeamCreate", json!({ "team_name": "t" })),
        create("Dig"),
        create("Plant"),
        update(json!({ "taskId": "2", "addBlockedBy": ["1"] })),
        call("TaskList"),
        start,
        Reply::call("task_output", json!({ "name": "ann", "wait": true })),
        call("TaskList"),
        call("TeamDelete"),
        call("TaskList"),
    ];
    let work = ["in_progress", "completed"].map(|status| update(json!({ "taskId": 1, "status": status })));
    script([("root", lead), ("member", work.into())]).0
}

#[tokio::test]
async fn a_lead_sees_what_a_member_has_done_also_in_a_replay_and_on_workers() {
    let runtime = Runtime::builder(team()).skill(member()).journal(Memory::default()).build().unwrap();
    let result = runtime.run("Go.").await.unwrap();
    let seen = results(&result);
    assert!(seen[4].ends_with("#1 [pending] Dig\n#2 [pending] Plant, blocked by #1"), "{seen:?}");
    assert!(seen[7].ends_with("#1 [completed] Dig (ann)\n#2 [pending] Plant"), "{seen:?}");
    assert_eq!(seen[9], "There are no tasks.");
    assert_eq!(results(&runtime.replay(&result.run_id).await.unwrap()), seen);
    let runtime = Runtime::builder(team()).skill(member()).build().unwrap();
    assert_eq!(results(&Engine::new(runtime.run("Go."), &[&runtime]).finish().await), seen);
}

#[tokio::test]
async fn the_list_lasts_through_a_resume_and_into_a_later_turn() {
    let (model, _) = watched(|request| match &*request.messages.last().unwrap().content {
        "first" => create("Dig"),
        last if last.starts_with("Created #1") => create("Plant"),
        "second" => Reply::call("task_get", json!({ "taskId": "#2" })),
        last => Reply::say(last),
    });
    let runtime = Runtime::builder(model).skill(member()).journal(Memory::default()).build().unwrap();
    let one_call = Limits { max_calls: 1, ..Limits::default() };
    let stopped = runtime.session().turn("first").limits(one_call).finish().await.unwrap();
    let resumed = runtime.resume(&stopped.run_id).limits(Limits::default()).await.unwrap();
    assert_eq!(resumed.content, "Created #2 [pending] Plant");
    let restarted = runtime.session().after(&resumed.run_id).await.unwrap();
    assert_eq!(restarted.turn("second").await.unwrap().content, "#2 [pending] Plant\n\nIn full.");
}

#[tokio::test]
async fn tasks_cannot_wait_for_each_other_or_for_one_that_is_missing() {
    let wrong = [("addBlocks", "1"), ("addBlocks", "2"), ("addBlockedBy", "2"), ("addBlockedBy", "9")];
    let mut calls = vec![create("Dig"), create("Plant"), update(json!({ "taskId": "1", "addBlocks": ["2"] }))];
    calls.extend(wrong.map(|(key, id)| update(json!({ "taskId": "2", key: [id] }))));
    let result = Runtime::builder(script([("root", calls)]).0).build().unwrap().run("Go.").await.unwrap();
    assert_eq!(
        statuses(&result)[2..],
        [CallStatus::Ok, CallStatus::Error, CallStatus::Error, CallStatus::Error, CallStatus::Error]
    );
}

#[test]
fn its_tools_are_offered_only_where_a_skill_names_one() {
    for (skill, is_offered) in [(skill("plain"), false), (member(), true)] {
        let runtime = Runtime::builder(ScriptedModel::new([])).skill(skill).build().unwrap();
        assert_eq!(runtime.run("").preview().unwrap().1.iter().any(|tool| tool.name == "task_create"), is_offered);
    }
}
