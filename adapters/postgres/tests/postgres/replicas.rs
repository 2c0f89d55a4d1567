//! One replica steers, cancels and follows the run of another.

use futures::{StreamExt, TryStreamExt};
use rolecast_core::model::Reply;
use rolecast_core::{
    Caller, CancellationToken, Ending, ErrorKind, EventKind, NumberedEvent, RunLink, Runtime, ScriptedModel, Tool,
};
use serde_json::{Value, json};

use crate::{Place, connect, cut_holders};

/// Two replicas. The run `r` of ann's calls `wait` on the first, and then repeats the last message.
struct Replicas {
    place: Place,
    holder: Runtime,
    other: Runtime,
    is_waiting: CancellationToken,
    may_go_on: CancellationToken,
}

impl Replicas {
    async fn new() -> Self {
        let place = Place::new().await;
        let (is_waiting, may_go_on) = (CancellationToken::new(), CancellationToken::new());
        let replica = || {
            let model = ScriptedModel::from_fn(|request| match request.step() {
                0 => Reply::call("wait", json!({})),
                _ => Reply::say(&request.messages.last().unwrap().content),
            });
            let (is_waiting, may_go_on) = (is_waiting.clone(), may_go_on.clone());
            let wait = Tool::with_schema("wait", "", json!({}), move |_: Value| {
                is_waiting.cancel();
                let may_go_on = may_go_on.clone();
                async move {
                    may_go_on.cancelled().await;
                    Ok("waited")
                }
            });
            Runtime::builder(model).tool(wait).journal(place.open()).build().unwrap()
        };
        let (holder, other) = (replica(), replica());
        Self { place, holder, other, is_waiting, may_go_on }
    }

    async fn start(&self, cancel: CancellationToken) -> tokio::task::JoinHandle<Vec<NumberedEvent>> {
        let mut run = self.holder.run("Go.").id("r").caller(Caller::new("ann")).cancel_on(cancel);
        let events = run.event_log().follow(None).collect();
        tokio::spawn(run.finish());
        self.is_waiting.cancelled().await;
        tokio::spawn(events)
    }

    fn link(&self) -> RunLink {
        self.other.link("r").caller(Caller::new("ann"))
    }
}

fn as_json(events: &[NumberedEvent]) -> Value {
    json!(events)
}

fn answer(events: &[NumberedEvent]) -> &str {
    let EventKind::RunEnded { result } = &events.last().unwrap().event.kind else { panic!("{events:?}") };
    &result.content
}

#[tokio::test]
async fn a_reader_on_another_replica_gets_the_holders_events_and_ids_and_can_reconnect() {
    let replicas = Replicas::new().await;
    let at_holder = replicas.start(CancellationToken::new()).await;
    let first: Vec<_> = replicas.link().follow(None).await.unwrap().take(2).try_collect().await.unwrap();
    let rest = replicas.link().follow(Some(&first[1].id)).await.unwrap();
    // It is far longer than a notification can be.
    let message = "é\0".repeat(100_000);
    replicas.link().send(&message).await.unwrap();
    replicas.may_go_on.cancel();
    let followed = [first, rest.try_collect().await.unwrap()].concat();
    assert_eq!(as_json(&followed), as_json(&at_holder.await.unwrap()));
    assert_eq!(answer(&followed), message);

    assert_eq!(replicas.link().send("Too late.").await.unwrap_err().kind(), ErrorKind::Conflict);
    let stored: Vec<_> = replicas.link().follow(Some(&followed[1].id)).await.unwrap().try_collect().await.unwrap();
    assert!(matches!(stored[0].event.kind, EventKind::FrameStarted { .. }) && answer(&stored) == message);
}

#[tokio::test]
async fn a_cancel_from_another_replica_stops_that_run_alone_and_a_resume_can_be_reached_too() {
    let replicas = Replicas::new().await;
    let shutdown = CancellationToken::new();
    replicas.start(shutdown.clone()).await;
    assert_eq!(replicas.link().cancel().await.unwrap().ending, Ending::Cancelled);
    assert!(!shutdown.is_cancelled());

    let resumed = replicas.other.resume("r").caller(Caller::new("ann")).stream().await.unwrap();
    let from_first = replicas.holder.link("r").caller(Caller::new("ann"));
    let followed = from_first.follow(None).await.unwrap().map_ok(|next| (*next.event).clone()).try_collect::<Vec<_>>();
    let (own, followed) = tokio::join!(resumed.collect::<Vec<_>>(), followed);
    assert_eq!(json!(followed.unwrap()), json!(own));
}

#[tokio::test]
async fn another_caller_reaches_nothing() {
    let replicas = Replicas::new().await;
    replicas.start(CancellationToken::new()).await;
    for stranger in [replicas.other.link("r"), replicas.other.link("r").caller(Caller::new("bob"))] {
        let errors =
            [stranger.send("Hi.").await.err(), stranger.cancel().await.err(), stranger.follow(None).await.err()];
        assert_eq!(errors.map(|error| error.unwrap().kind()), [ErrorKind::Forbidden; 3]);
    }
    assert_eq!(replicas.other.link("s").cancel().await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_reader_is_told_when_the_holder_dies() {
    let replicas = Replicas::new().await;
    replicas.start(CancellationToken::new()).await;
    let events = replicas.link().follow(None).await.unwrap();
    cut_holders(&replicas.place, "AND (classid::bigint << 32 | objid::bigint) = (SELECT holder FROM rolecast_runs)")
        .await;
    let error = events.try_collect::<Vec<_>>().await.err().unwrap();
    assert!(error.to_string().contains("resume the run"), "{error}");
    assert_eq!(replicas.link().cancel().await.unwrap().ending, Ending::Cancelled);
    let left = connect(&replicas.place.url).await.query("SELECT FROM rolecast_mail", &[]).await.unwrap();
    assert!(left.is_empty());
}
