//! Stored conversations.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use rolecast_core::journal::{Journal, JournalFuture, Record, RunLog, RunQuery, RunSummary};
use rolecast_core::model::{BoxFuture, ModelError, Progress, Reply, Request};
use rolecast_core::*;
use serde_json::{Value, json};

use super::until_free;
use crate::Place;

/// Says what it has been told. It hangs or fails when told to, and each reply counts 100 tokens a message.
#[derive(Clone, Default)]
struct Echo {
    window: Option<u64>,
    last_request: Arc<Mutex<Vec<String>>>,
}

impl Model for Echo {
    fn name(&self) -> &str {
        "echo"
    }

    fn context_window(&self) -> Option<u64> {
        self.window
    }

    fn complete<'a>(&'a self, request: Request<'a>, _: Progress<'a>) -> BoxFuture<'a, Result<Reply, ModelError>> {
        let texts: Vec<_> = request.messages.iter().map(|message| message.content.clone()).collect();
        self.last_request.lock().unwrap().clone_from(&texts);
        Box::pin(async move {
            let reply = match texts.last().unwrap().as_str() {
                _ if request.system.contains("condense") => Reply::say("a summary"),
                "hang" => std::future::pending().await,
                "fail" => return Err(ModelError::new("refused")),
                "load" => Reply::call("load_skill", json!({ "name": "style" })),
                _ => Reply::say("ok"),
            };
            Ok(Reply { usage: Usage::new(100 * texts.len() as u64, 0), ..reply })
        })
    }
}

impl Echo {
    fn on(&self, journal: impl Journal) -> Runtime {
        let style = SkillDefinition::new("style", "How to write.", "WRITE PLAINLY");
        Runtime::builder(self.clone()).skill(style).journal(journal).build().unwrap()
    }

    fn heard(&self) -> Vec<String> {
        self.last_request.lock().unwrap().clone()
    }
}

/// Counts the records that are read.
#[derive(Clone)]
struct Counted(Arc<dyn Journal>, Arc<AtomicUsize>);

impl Journal for Counted {
    fn create<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.0.create(id)
    }

    fn reopen<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Box<dyn RunLog>> {
        self.0.reopen(id)
    }

    fn read<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Vec<Record>> {
        Box::pin(async { self.0.read(id).await.inspect(|records| _ = self.1.fetch_add(records.len(), SeqCst)) })
    }

    fn read_last<'a>(&'a self, id: &'a str) -> JournalFuture<'a, Option<Record>> {
        self.1.fetch_add(1, SeqCst);
        self.0.read_last(id)
    }

    fn list(&self, query: RunQuery) -> JournalFuture<'_, Vec<journal::RunSummary>> {
        self.0.list(query)
    }
}

#[tokio::test]
async fn a_late_turn_reads_and_stores_no_more_than_an_early_one() {
    let place = Place::new().await;
    let journal = Counted(Arc::new(place.open()), Arc::default());
    let runtime = Echo::default().on(journal.clone());
    let mut costs = Vec::new();
    for _ in 0..100 {
        let result = runtime.run("hello").conversation("c").await.unwrap();
        let stored = serde_json::to_string(&journal.0.read(&result.run_id).await.unwrap()).unwrap();
        costs.push((journal.1.swap(0, SeqCst), stored.len()));
    }
    assert_eq!(costs[99].0, costs[3].0);
    assert!(costs[99].1 < costs[3].1 + 20, "{costs:?}");

    // Another process reads one record for each turn, and replays none.
    let session = Echo::default().on(journal.clone()).session().open("c").await.unwrap();
    assert_eq!((session.messages().len(), journal.1.load(SeqCst)), (200, 100));
}

#[tokio::test]
async fn it_has_one_owner_and_one_turn_at_work() {
    let place = Place::new().await;
    let model = Echo::default();
    let [here, there] = [(); 2].map(|()| model.on(place.open()));
    let turn =
        |runtime: &Runtime, prompt: &str, who: &str| runtime.run(prompt).conversation("c").caller(Caller::new(who));
    let first = turn(&here, "one", "a").await.unwrap();
    assert_eq!(turn(&there, "two", "b").await.unwrap_err().kind(), ErrorKind::Forbidden);
    assert_eq!(there.session().open("c").await.err().unwrap().kind(), ErrorKind::Forbidden);
    assert_eq!(there.session().after(&first.run_id).await.err().unwrap().kind(), ErrorKind::Forbidden);

    let at_work = turn(&here, "hang", "a").stream().await.unwrap();
    assert_eq!(turn(&there, "two", "a").await.unwrap_err().kind(), ErrorKind::Busy);
    assert_eq!(there.resume(&first.run_id).caller(Caller::new("a")).await.unwrap_err().kind(), ErrorKind::Busy);
    drop(at_work);
    until_free(&place.open()).await;
    turn(&there, "two", "a").await.unwrap();
    turn(&here, "three", "a").await.unwrap();
    assert_eq!(model.heard(), ["one", "ok", "hang", "two", "ok", "three"]);
    assert_eq!(here.run("x").conversation(" ").await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn a_cancelled_message_stays_and_a_refused_one_goes() {
    let place = Place::new().await;
    let model = Echo::default();
    let runtime = model.on(place.open());
    let cancel = CancellationToken::new();
    cancel.cancel();
    runtime.run("first").conversation("c").cancel_on(cancel).await.unwrap_err();
    runtime.run("fail").conversation("c").await.unwrap_err();
    let last = runtime.run("last").conversation("c").await.unwrap();
    assert_eq!(model.heard(), ["first", "last"]);
    assert_eq!(runtime.replay(&last.run_id).await.unwrap().messages, last.messages);
}

#[tokio::test]
async fn its_size_and_loaded_skills_outlive_the_process() {
    let place = Place::new().await;
    let model = Echo { window: Some(1000), ..Echo::default() };
    let mut compactions = 0;
    for prompt in ["load"].into_iter().chain(["hello"; 12]) {
        let runtime = model.on(place.open());
        compactions += runtime.run(prompt).conversation("c").await.unwrap().steps - 1;
        assert!(model.heard().len() <= 11);
        assert_eq!(model.heard().concat().matches("WRITE PLAINLY").count(), 1);
    }
    assert!(compactions > 2);
}

#[tokio::test]
async fn going_on_from_an_earlier_turn_branches() {
    let place = Place::new().await;
    let model = Echo::default();
    let runtime = model.on(place.open());
    let first = runtime.run("one").conversation("c").await.unwrap();
    let mut main = runtime.session().after(&first.run_id).await.unwrap();
    let mut branch = main.clone();
    main.keep(&main.turn("two").await.unwrap());
    branch.keep(&branch.turn("other").await.unwrap());
    assert_eq!(main.id(), "c");

    runtime.run("three").conversation("c").await.unwrap();
    assert_eq!(model.heard(), ["one", "ok", "two", "ok", "three"]);
    runtime.run("more").conversation(branch.id()).await.unwrap();
    assert_eq!(model.heard(), ["one", "ok", "other", "ok", "more"]);
}

#[tokio::test]
async fn a_turn_that_was_overtaken_cannot_be_resumed() {
    let place = Place::new().await;
    let runtime = Echo::default().on(place.open());
    let no_calls = Limits { max_calls: 0, ..Limits::default() };
    runtime.run("zero").id("zero").conversation("c").await.unwrap();
    runtime.run("one").id("one").conversation("c").limits(no_calls).await.unwrap_err();
    runtime.run("two").conversation("c").await.unwrap();
    assert_eq!(runtime.resume("one").limits(Limits::default()).await.unwrap_err().kind(), ErrorKind::Conflict);
    assert_eq!(runtime.resume("zero").await.unwrap().content, "ok");
}

/// For `pay`, it calls `pay`, which needs approval, and `look` in one reply. For `hang`, it calls `look` and hangs.
fn shop(journal: impl Journal, paid: &Arc<AtomicUsize>) -> Runtime {
    let model = ScriptedModel::from_async(|request| {
        let hangs = request.messages[0].content == "hang" && request.messages.len() == 3;
        let reply = match request.messages.last().unwrap().content.as_str() {
            "pay" => {
                let mut reply = Reply::call("pay", json!({}));
                reply.message.calls.extend(Reply::call("look", json!({})).message.calls);
                reply
            }
            "hang" => Reply::call("look", json!({})),
            _ => Reply::say("ok"),
        };
        let reply = Reply { usage: Usage::new(100, 10), ..reply };
        async move { if hangs { std::future::pending().await } else { Ok(reply) } }
    });
    let paid = paid.clone();
    let pay =
        Tool::with_schema("pay", "", json!({}), move |_: Value| std::future::ready(Ok(paid.fetch_add(1, SeqCst))));
    let look = Tool::with_schema("look", "", json!({}), async |_: Value| Ok("seen"));
    Runtime::builder(model).tool(pay.needs_confirmation()).tool(look).journal(journal).build().unwrap()
}

fn texts(result: &RunResult) -> Vec<&str> {
    result.messages.iter().map(|message| message.content.as_str()).collect()
}

#[tokio::test]
async fn a_later_turn_cancels_one_that_waits() {
    let place = Place::new().await;
    let (journal, paid) = (place.open(), Arc::default());
    let runtime = shop(journal.clone(), &paid);
    for mut session in [runtime.session(), runtime.session().open("c").await.unwrap()] {
        let waiting = session.turn("pay").wait_for_approval(true).finish().await.unwrap();
        session.keep(&waiting);
        let status = async || RunSummary::of(&journal, &waiting.run_id).await.unwrap().status;
        assert_eq!(session.turn("pay").id(&waiting.run_id).await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(status().await, "waiting");

        let later = session.turn("thanks").await.unwrap();
        assert_eq!(status().await, "cancelled");
        assert!(texts(&later)[2].starts_with("The call never ran"), "{:?}", texts(&later));
        assert_eq!(texts(&later)[3..], ["seen", "thanks", "ok"]);
        assert_eq!(runtime.replay(&later.run_id).await.unwrap().messages, later.messages);
    }
    assert_eq!(paid.load(SeqCst), 0);
}

#[tokio::test]
async fn a_run_that_waits_is_read_and_cancelled_without_its_tools() {
    let place = Place::new().await;
    let paid = Arc::default();
    let runtime = shop(place.open(), &paid);
    let waiting = runtime.run("pay").id("r").wait_for_approval(true).finish().await.unwrap();
    let link = Echo::default().on(place.open()).link("r");
    assert_eq!(link.result().await.unwrap().messages, waiting.messages);
    let cancelled = link.cancel().await.unwrap();
    assert_eq!((&cancelled.ending, cancelled.usage, cancelled.waiting.len()), (&Ending::Cancelled, waiting.usage, 0));
    assert_eq!(link.cancel().await.unwrap().messages, cancelled.messages);

    let approve = async || runtime.resume("r").answer(Answer::to("0/1", Approval::Once)).await;
    assert_eq!(approve().await.unwrap_err().kind(), ErrorKind::Conflict);
    until_resumable(&runtime).await;
    assert_eq!(paid.load(SeqCst), 0);
    approve().await.unwrap();
    assert_eq!((link.cancel().await.unwrap().ending, paid.load(SeqCst)), (Ending::Done, 1));
}

/// Resumes the run `r` plainly, which makes it ask again. A store may take a moment to free it after a refusal.
async fn until_resumable(runtime: &Runtime) {
    loop {
        match runtime.resume("r").finish().await {
            Err(faults) if faults.kind() == ErrorKind::Busy => tokio::task::yield_now().await,
            resumed => return assert!(resumed.unwrap().ending.is_waiting()),
        }
    }
}

#[tokio::test]
async fn the_tokens_of_an_interrupted_turn_count_once_it_is_cancelled_or_overtaken() {
    let place = Place::new().await;
    let journal = place.open();
    let runtime = shop(journal.clone(), &Arc::default());
    for id in ["cancelled", "overtaken"] {
        let mut events = runtime.run("hang").id(id).conversation(id).stream().await.unwrap();
        while !matches!(events.next().await.unwrap().kind, EventKind::ModelAsked { ask: 2 }) {}
        drop(events);
        until_free(&journal).await;
        if id == "cancelled" {
            runtime.link(id).cancel().await.unwrap();
        } else {
            assert_eq!(texts(&runtime.run("hello").conversation(id).await.unwrap())[2..], ["seen", "hello", "ok"]);
        }
        let run = RunSummary::of(&journal, id).await.unwrap();
        assert_eq!((&*run.status, run.usage), ("cancelled", Some(Usage::new(100, 10))));
    }
}

#[tokio::test]
async fn a_session_outlives_the_pruning_of_its_turns() {
    let place = Place::new().await;
    let model = Echo::default();
    let journal = place.open();
    let runtime = model.on(journal.clone());
    for mut session in [runtime.session(), runtime.session().open("c").await.unwrap()] {
        session.keep(&session.turn("one").await.unwrap());
        journal.prune(std::time::Duration::ZERO).await.unwrap();
        session.keep(&session.turn("two").await.unwrap());
        model.on(journal.clone()).run("three").conversation(session.id()).await.unwrap();
        assert_eq!(model.heard(), ["one", "ok", "two", "ok", "three"]);
    }
}

#[tokio::test]
async fn a_message_that_is_refused_after_a_compaction_goes_too() {
    let place = Place::new().await;
    let model = ScriptedModel::from_async(|request| {
        let has = |word: &str| request.messages.iter().any(|message| message.content.contains(word));
        std::future::ready(match () {
            () if request.tools.is_empty() || !has("poison") => Ok(Reply::say("ok")),
            () if request.messages.len() > 1 => Err(ModelError::overflow("too long")),
            () => Err(ModelError::new("refused")),
        })
    });
    let runtime = Runtime::builder(model).journal(place.open()).build().unwrap();
    runtime.run("one").conversation("c").await.unwrap();
    runtime.run("poison").conversation("c").await.unwrap_err();
    assert_eq!(runtime.run("two").conversation("c").await.unwrap().messages.len(), 4);
}
