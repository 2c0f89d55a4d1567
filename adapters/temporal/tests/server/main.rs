//! Runs on a real Temporal server, which `.ci/temporal` starts.

mod kit;

use std::collections::HashSet;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::future::join_all;
use kit::{Site, delegate};
use rolecast_core::journal::{Journal, RunSummary};
use rolecast_core::{Approval, CallStatus, CancellationToken, Ending, EventKind, Limit, Limits, Policy, RunResult};
use rolecast_temporal::{Error, Options, Temporal};
use serde_json::json;

const IN_DOUBT: &str = "The outcome of this call is unknown";

fn says<T>(result: Result<T, Error>, words: &str) {
    let error = result.err().unwrap_or_else(|| panic!("no error says '{words}'")).to_string();
    assert!(error.contains(words), "{error}");
}

/// Each has 14 jobs: 8 model calls, 3 tool calls, 2 spawns and its opening.
async fn delegating_runs(site: &Site, ids: std::ops::Range<usize>) -> Vec<RunResult> {
    let run = async |id| {
        let (look, pay) = (json!(["look", { "id": id }]), json!(["pay", { "id": id }]));
        let calls = json!([delegate(json!([look, pay])), delegate(json!([look]))]);
        site.temporal.finish(site.run(calls)).await.unwrap().done().unwrap()
    };
    join_all(ids.map(run)).await
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_hundred_delegating_runs_outlive_one_of_two_workers() {
    let site = Site::new().await;
    let (doomed, _survivor) = (site.worker().await, site.worker().await);
    let kill = async {
        site.until("pay", 30).await;
        drop(doomed);
        assert!(site.noted("look").len() < 200, "the kill came too late");
    };
    let (results, ()) = tokio::join!(delegating_runs(&site, 0..100), kill);
    let paid = site.noted("pay");
    assert_eq!(paid.iter().collect::<HashSet<_>>().len(), paid.len(), "a side effect was repeated");
    for (id, result) in results.iter().enumerate() {
        let [first, pay, last] = result.content.split('|').collect::<Vec<_>>()[..] else { panic!("{result:?}") };
        assert!(first == format!("look {id}") && last == first, "{result:?}");
        assert!(pay == format!("pay {id}") || pay.starts_with(IN_DOUBT), "{pay}");
    }
    println!("in doubt: {}", results.iter().filter(|result| result.content.contains(IN_DOUBT)).count());
}

#[tokio::test]
#[ignore = "a benchmark, which needs a Temporal server"]
async fn throughput() {
    let site = Site::new().await;
    let mut workers = Vec::new();
    for count in [1, 2, 1, 2] {
        workers.truncate(count);
        if workers.len() < count {
            workers.push(site.worker().await);
        }
        delegating_runs(&site, 0..5).await;
        let began = Instant::now();
        let runs = delegating_runs(&site, 0..100).await.len() as f64 / began.elapsed().as_secs_f64();
        println!("{count} worker(s): {runs:.1} runs and {:.0} jobs a second", runs * 14.0);
    }
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn after_a_death_only_safe_work_is_repeated() {
    let site = Site::new().await;
    let doomed = site.worker().await;
    let run = |step| site.temporal.finish(site.run(json!([delegate(json!([[step, { "id": 1, "hang": true }]]))])));
    let steps = ["think", "look", "pay"];
    let replace = async {
        join_all(steps.map(|step| site.until(step, 1))).await;
        drop(doomed);
        site.worker().await
    };
    let (results, _worker) = tokio::join!(join_all(steps.map(run)), replace);
    let answers: Vec<_> = results.into_iter().map(|result| result.unwrap().done().unwrap().content).collect();
    assert_eq!(steps.map(|step| site.noted(step).len()), [2, 2, 1]);
    assert!(answers[1] == "look 1" && answers[2].starts_with(IN_DOUBT), "{answers:?}");
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_later_client_answers_the_call_that_waits() {
    let site = Site::new().await;
    let first = site.worker().await;
    let calls = json!([delegate(json!([["risky", { "id": 1 }], ["risky", { "id": 2 }], ["closed", {}]]))]);
    let limits = Limits { timeout: Some(Duration::from_secs(8)), ..Limits::default() };
    let run = site.run(calls).policy(Policy::default().allow("*").unwrap()).limits(limits).wait_for_approval(true);
    let asked = |result: RunResult| match result.ending {
        Ending::Waiting { approval } => (result.run_id, approval.arguments["id"].clone()),
        other => panic!("it {other}"),
    };
    let (id, call) = asked(site.temporal.finish(run).await.unwrap());
    assert_eq!(call, 1);

    // With no worker the answer is not taken. This also outlasts the time limit, which waiting does not use up.
    assert!(first.stop());
    let later = Temporal::connect(kit::options(site.home.path())).await.unwrap();
    let answer = |approval| later.finish(site.client.resume(&id).answer(approval));
    says(answer(Approval::Once).await, "no worker polls");
    let _second = site.worker().await;
    assert_eq!(asked(later.finish(site.client.resume(&id)).await.unwrap()).1, 1);
    assert_eq!(asked(answer(Approval::No).await.unwrap()).1, 2);
    says(answer(Approval::Once).await, "has had an answer already");
    let call = match later.finish(site.client.resume(&id)).await.unwrap().ending {
        Ending::Waiting { approval } => approval.call,
        other => panic!("it {other}"),
    };
    let named = site.client.resume(&id).answer(rolecast_core::Answer::to(call, Approval::Once));
    let result = later.finish(named).await.unwrap().done().unwrap();
    let statuses: Vec<_> = result.tool_calls.iter().map(|call| call.status).collect();
    assert_eq!(statuses, [CallStatus::Ok, CallStatus::Denied, CallStatus::Ok, CallStatus::Denied]);
    assert_eq!(site.noted("risky"), ["risky 2"]);
    says(answer(Approval::Once).await, "is not waiting");
    assert_eq!(later.finish(site.client.resume(&id)).await.unwrap(), result);
    says(later.finish(site.run(json!([])).id(&id)).await, "exists");
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn cancel_and_limits_stop_the_tree() {
    let site = Site::new().await;
    let _worker = site.worker().await;
    let hang = |id| site.run(json!([delegate(json!([["pay", { "id": id, "hang": true }]]))]));
    let ending = async |run| site.temporal.finish(run).await.unwrap().ending;
    let token = CancellationToken::new();
    let cancel = async {
        site.until("pay 1", 1).await;
        token.cancel();
    };
    assert_eq!(tokio::join!(ending(hang(1).cancel_on(token.clone())), cancel).0, Ending::Cancelled);
    let limits = Limits { timeout: Some(Duration::from_secs(5)), ..Limits::default() };
    assert_eq!(ending(hang(2).limits(limits)).await, Limit::Timeout.into());
    site.until("stopped", 2).await;
    let busy = vec![json!(["batch", { "invocations": vec![json!({ "tool": "look" }); 100] }]); 49];
    assert_eq!(ending(site.run(busy.into()).limits(limits)).await, Limit::Timeout.into());
    assert_eq!(ending(hang(3).limits(Limits { max_calls: 1, ..Limits::default() })).await, Limit::Calls.into());

    let waiting = site.temporal.finish(site.run(json!([["risky", {}]])).wait_for_approval(true)).await.unwrap();
    assert_eq!(ending(site.client.resume(waiting.run_id).cancel_on(token)).await, Ending::Cancelled);
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_conversation_may_pass_the_payload_limit() {
    let site = Site::new().await;
    let _workers = (site.worker().await, site.worker().await);
    let mut calls = vec![json!(["look", { "bytes": 5_000_000, "padding": "p".repeat(2_500_000) }])];
    calls.extend(vec![json!(["look", { "bytes": 1000 }]); 3]);
    let result = site.temporal.finish(site.run(calls.into())).await.unwrap().done().unwrap();
    assert_eq!((result.content.len(), result.messages.len()), (5_003_003, 10));
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn what_is_missing_is_named() {
    let site = Site::new().await;
    let with = |change: &dyn Fn(&mut Options)| {
        let mut options = kit::options(site.home.path());
        change(&mut options);
        Temporal::connect(options)
    };
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    says(with(&|options| options.address.clone_from(&address)).await, "no Temporal server answers");
    drop(silent);
    says(with(&|options| options.address.clone_from(&address)).await, "no Temporal server answers");
    says(with(&|options| options.address = "a b".into()).await, "write HOST:PORT");
    says(with(&|options| options.namespace = "nonesuch".into()).await, "the namespace 'nonesuch'");
    says(site.temporal.finish(site.client.resume("nonesuch")).await, "there is no run nonesuch");

    drop(site.worker().await);
    let id = kit::options(site.home.path()).task_queue;
    says(site.temporal.finish(site.run(json!([["pay", {}]])).id(&id)).await, "no worker polls");
    let _worker = site.worker().await;
    site.temporal.finish(site.run(json!([["nonesuch", {}]])).id(&id)).await.unwrap().done().unwrap();
    assert!(site.noted("pay").is_empty());
    assert!(matches!(site.temporal.finish(site.client.run("").skill("nonesuch")).await, Err(Error::Invalid(_))));

    let apart = with(&|options| options.folder.push("apart")).await.unwrap();
    says(apart.finish(site.client.run("x".repeat(9000))).await, "cannot read the shared folder");
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_message_wakes_a_parent_whose_background_child_then_asks() {
    let site = Site::new().await;
    let _worker = site.worker().await;
    let child =
        json!([["look", { "id": 1, "until": "pay 2" }], ["ask_user", { "questions": [{ "question": "Where?" }] }]]);
    let task = json!(["task", { "agent": "clerk", "prompt": child.to_string(), "run_in_background": true }]);
    // The root answers in its second step, so only a message brings it to the third.
    let mut run = site.run(json!([task, ["think", { "id": 0 }], ["pay", { "id": 2 }]])).wait_for_approval(true);
    let handle = run.handle();
    let steer = async {
        site.until("think 0", 1).await;
        handle.send("go on").await.unwrap();
    };
    let waiting = tokio::join!(site.temporal.finish(run), steer).0.unwrap();
    says(site.temporal.send(&waiting.run_id, "late").await.map(|()| waiting.clone()), "waits on a person");

    let answer = rolecast_core::Answer::to_question(waiting.waiting[0].call().clone(), "East.");
    let result =
        site.temporal.finish(site.client.resume(&waiting.run_id).answer(answer)).await.unwrap().done().unwrap();
    let count = |words| result.messages.iter().filter(|message| message.content.ends_with(words)).count();
    assert_eq!((count("go on"), count("look 1|East."), site.noted("look").len()), (1, 1, 1));
}

#[tokio::test]
#[ignore = "needs a Temporal server"]
async fn a_run_at_work_shows_its_events_and_its_records() {
    let site = Site::new().await;
    let _worker = site.worker().await;
    let (sender, mut events) = futures::channel::mpsc::unbounded();
    let cancel = CancellationToken::new();
    let id = kit::options(site.home.path()).task_queue;
    let run = site.run(json!([delegate(json!([["pay", { "id": 1, "hang": true }]]))])).id(&id);
    let run = run.cancel_on(cancel.clone()).observer(move |event| sender.unbounded_send(event.clone()).unwrap());
    let look = async {
        while !matches!(events.next().await.unwrap().kind, EventKind::CallStarted { name, .. } if name == "pay") {}
        let seen = (RunSummary::of(&site.temporal, &id).await.unwrap(), site.temporal.read(&id).await.unwrap());
        cancel.cancel();
        seen
    };
    let (result, (summary, records)) = tokio::join!(site.temporal.finish(run), look);
    assert!(summary.is_running() && records.last().unwrap().end().is_none());
    let last = events.collect::<Vec<_>>().await.pop().unwrap();
    assert_eq!(last.kind, EventKind::RunEnded { result: Box::new(result.unwrap()) });
    assert_eq!(RunSummary::of(&site.temporal, &id).await.unwrap().status, "cancelled");
    // The times are the server's, so they do not change when a worker replays the run.
    let whole = site.temporal.read(&id).await.unwrap();
    assert!(records.iter().zip(&whole).all(|(early, late)| early.span() == late.span()));
    assert!(whole.iter().any(|record| record.span().from < record.span().to));
}
