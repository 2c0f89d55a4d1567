//! The journal on a real server, which `.ci/postgres` starts.

#[path = "../../../conformance/mod.rs"]
mod conformance;
mod replicas;

use std::time::Duration;

use deadpool_postgres::tokio_postgres::{self, Client, NoTls};
use rolecast_core::journal::Journal;
use rolecast_core::model::Reply;
use rolecast_core::{ErrorKind, Runtime, ScriptedModel, Tool};
use rolecast_postgres::PostgresJournal;
use serde_json::{Value, json};

/// A database of its own for each test.
struct Place {
    url: String,
}

impl Place {
    async fn new() -> Self {
        let server = std::env::var("POSTGRES_URL").expect("run these tests with .ci/postgres");
        let name = format!("test_{}", fastrand::u64(..));
        connect(&format!("{server}/postgres")).await.batch_execute(&format!("CREATE DATABASE {name}")).await.unwrap();
        Self { url: format!("{server}/{name}") }
    }

    fn open(&self) -> PostgresJournal {
        PostgresJournal::new(&self.url).unwrap()
    }
}

async fn connect(url: &str) -> Client {
    let (client, traffic) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(traffic);
    client
}

/// Ends the connections through which processes hold runs, if they also meet the `condition`.
async fn cut_holders(place: &Place, condition: &str) {
    let cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory' \
        AND mode = 'ExclusiveLock' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())";
    connect(&place.url).await.batch_execute(&format!("{cut} {condition}")).await.unwrap();
}

#[tokio::test]
async fn a_replica_that_lost_its_connection_cannot_repeat_what_its_successor_does() {
    let place = Place::new().await;
    let (payments, paid) = std::sync::mpsc::channel();
    let (is_thinking, may_answer) = (rolecast_core::CancellationToken::new(), rolecast_core::CancellationToken::new());
    let replica = |is_slow: bool| {
        let (is_thinking, may_answer, payments) = (is_thinking.clone(), may_answer.clone(), payments.clone());
        let model = ScriptedModel::from_async(move |request| {
            let reply = if request.step() == 0 { Reply::call("pay", json!({})) } else { Reply::say("paid") };
            is_thinking.cancel();
            let may_answer = may_answer.clone();
            async move {
                if is_slow {
                    may_answer.cancelled().await;
                }
                Ok(reply)
            }
        });
        let pay =
            Tool::with_schema("pay", "", json!({}), move |_: Value| std::future::ready(Ok(payments.send(()).is_ok())));
        Runtime::builder(model).tool(pay).journal(place.open()).build().unwrap()
    };
    let (first, second) = (replica(true), replica(false));
    let take_over = async {
        is_thinking.cancelled().await;
        cut_holders(&place, "").await;
        let result = second.resume("r").await;
        may_answer.cancel();
        result
    };
    let (lost, taken) = tokio::join!(first.run("Pay.").id("r").into_future(), take_over);
    assert_eq!((lost.unwrap_err().kind(), taken.unwrap().content), (ErrorKind::Conflict, "paid".into()));
    assert_eq!(paid.try_iter().count(), 1);
    assert_eq!(first.run("Pay again.").await.unwrap().content, "paid");
}

#[tokio::test]
async fn errors_name_the_database_and_never_its_password() {
    let place = Place::new().await;
    place.open().prune(Duration::ZERO).await.unwrap();
    connect(&place.url).await.batch_execute("UPDATE rolecast_version SET version = 99").await.unwrap();
    assert!(place.open().find("r").await.unwrap_err().to_string().contains("newer Rolecast"));

    let stranger = PostgresJournal::new(&place.url.replace("postgres@", "stranger:hush@")).unwrap();
    let error = stranger.find("r").await.unwrap_err();
    assert!(error.kind() == ErrorKind::Auth && error.to_string().contains("/test_"), "{error}");
    let malformed = PostgresJournal::new("postgres://user:hush@host:port/db").err().unwrap();
    assert!(!format!("{error} {malformed}").contains("hush"));
}
