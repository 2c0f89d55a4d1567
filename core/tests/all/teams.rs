//! `task`, `parallel_task` and `run_team`.

use std::time::Duration;

use rolecast_core::CallStatus::{Error, Ok as Fine};

use crate::kit::*;

#[tokio::test(start_paused = true)]
async fn parallel_tasks_overlap_up_to_the_swarm_limit() {
    let tasks: Vec<_> = (0..6).map(|n| json!({ "prompt": format!("part {n}"), "agent": "ant" })).collect();
    let model = ScriptedModel::from_async(|request| {
        let reply = Reply::say(format!("did {}", request.messages[0].content));
        async {
            tokio::time::sleep(Duration::from_secs(1)).await;
            Ok(reply)
        }
    });
    let runtime =
        Runtime::builder(model).skill(skill("ant").swarm(Swarm { default: None, max: Some(2) })).build().unwrap();
    let started = tokio::time::Instant::now();
    let result = runtime.call("parallel_task", json!({ "tasks": tasks })).await.unwrap();
    assert_eq!(started.elapsed().as_secs(), 3);
    assert!(result.content.starts_with("## Task 1\n\ndid part 0\n\n## Task 2\n\ndid part 1"));
}

async fn team(objections: usize) -> (RunResult, Log<Seen>) {
    let reviews = std::sync::atomic::AtomicUsize::new(0);
    let (model, seen) = watched(move |request| {
        Reply::say(match role(&request).as_str() {
            "lead" if request.step() == 0 => r#"{"parts": ["a", "b", "c"]}"#,
            "lead" => r#"{"parts": ["a", "b"]}"#,
            "judge" if reviews.fetch_add(1, std::sync::atomic::Ordering::SeqCst) < objections => {
                r#"{"revisions": [{"part": 2, "feedback": "more"}]}"#
            }
            "judge" => r#"{"revisions": []}"#,
            _ if request.messages[0].content.ends_with("more") => "second try",
            _ => "first try",
        })
    });
    let skills = [skill("lead"), skill("judge"), skill("ant").swarm(Swarm { default: Some(2), max: None })];
    let goal = json!({ "goal": "g", "lead": "lead", "worker": "ant", "reviewer": "judge" });
    (Runtime::builder(model).skills(skills).build().unwrap().call("run_team", goal).finish().await.unwrap(), seen)
}

#[tokio::test]
async fn a_team_splits_to_its_size_and_redoes_only_what_is_sent_back() {
    let (result, seen) = team(1).await;
    assert_eq!(
        result.content,
        "## Part 1: a\n\nfirst try\n\n## Part 2: b\n\nsecond try\n\nThe reviewer approved this work."
    );
    assert_eq!((statuses(&result), seen.of("ant").len(), seen.of("judge").len()), (vec![Fine], 3, 2));
}

#[tokio::test]
async fn a_reviewer_who_is_never_content_ends_the_team() {
    let (result, seen) = team(usize::MAX).await;
    assert!(result.content.contains("second try") && result.content.ends_with("still objects:\n- Part 2: more"));
    assert_eq!((statuses(&result), seen.of("judge").len()), (vec![Error], 3));
}

#[tokio::test]
async fn a_task_without_a_general_skill_inherits() {
    let (model, seen) = script([("lead", vec![Reply::call("task", json!({ "prompt": "go" }))])]);
    let runtime = Runtime::builder(model).tools(["a", "b"].map(|name| tool(name, &Log::default()))).build().unwrap();
    runtime.run("Go.").skill(skill("lead").allowed_tools(["task", "a"])).await.unwrap();
    assert!(seen.last("lead").tools.contains(&"task".into()));
    assert_eq!(seen.last("root").tools, ["a", "task"]);
}
