//! Waits are held only to a lower bound, which no load on the machine can break.

use std::time::{Duration, SystemTime};

use futures::StreamExt;
use rolecast_core::{Caller, CancellationToken, Ending, EventKind, Runtime};

use super::Talk;
use super::mock::{Answer, End, KEY, Server};
use crate::{Fallback, Provider};

const WAIT: Duration = Duration::from_millis(60);

fn good() -> Answer {
    Answer::say("openai", "whole")
}

fn half(end: End) -> Answer {
    Answer { end, ..Answer::events([r#"{"choices":[{"delta":{"content":"half"}}]}"#]) }
}

#[tokio::test]
async fn errors_are_told_apart_and_never_show_the_key() {
    for line in include_str!("../../fixtures/errors.txt").lines().skip(1) {
        let [status, tries, said, body] = line.split(" | ").collect::<Vec<_>>()[..] else { panic!("{line}") };
        let server = Server::in_turn([Answer::error(status.parse().unwrap(), body).header("location: /other")]).await;
        let talk = Talk::new();
        let error = talk.ask(&server.model("openai")).await.unwrap_err();
        assert_eq!(error.is_overflow(), said == "overflow", "{line}");
        assert!(error.is_overflow() || error.to_string().contains(said), "{line}: {error}");
        assert_eq!(server.seen().len().to_string(), tries, "{line}");
        assert!(!format!("{error:?} {:?}", talk.notices).contains(KEY), "{line}");
    }
}

#[tokio::test]
async fn a_delay_in_a_header_or_a_body_is_honoured() {
    for refusal in [
        Answer::error(429, "").header("retry-after: 0.06"),
        Answer::error(500, "").header("retry-after: 0").header("retry-after-ms: 60"),
        Answer::error(429, r#"{"error":{"message":"Please try again in 60ms."}}"#),
        Answer::error(429, r#"{"error":{"details":[{"retryDelay": "0.06s"}]}}"#),
        Answer::events([r#"{"error":{"code":"rate_limit_exceeded","message":"Retry after 0.06 seconds."}}"#]),
    ] {
        let server = Server::in_turn([refusal, good()]).await;
        Talk::new().ask(&server.model("openai")).await.unwrap();
        assert!(server.last().at - server.seen()[0].at >= WAIT);
    }
}

#[tokio::test]
async fn a_far_date_is_final() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3590));
    let server = Server::in_turn([Answer::error(503, "closed").header(&format!("retry-after: {date}"))]).await;
    assert!(Talk::new().ask(&server.model("openai")).await.unwrap_err().to_string().contains("in 60 minutes"));
}

#[tokio::test]
async fn waits_double_even_if_the_server_asks_for_none() {
    let server = Server::in_turn([Answer::error(429, "").header("retry-after: 0")]).await;
    Talk::new().ask(&server.provider("openai").retries(3, WAIT).connect().unwrap()).await.unwrap_err();
    let seen = server.seen();
    assert!(seen[1].at - seen[0].at >= WAIT / 2 && seen[2].at - seen[1].at >= WAIT);
}

#[tokio::test]
async fn a_busy_server_quiets_every_frame() {
    let server = Server::in_turn([Answer::error(429, "").header("retry-after-ms: 60"), good()]).await;
    let (model, told, other) = (server.model("openai"), Talk::new(), Talk::new());
    let afterwards = async {
        while told.notices.lock().unwrap().is_empty() {
            tokio::task::yield_now().await;
        }
        other.ask(&model).await
    };
    tokio::try_join!(told.ask(&model), afterwards).unwrap();
    let seen = server.seen();
    assert!(seen.len() == 3 && seen[1].at - seen[0].at >= WAIT);
}

#[tokio::test]
async fn one_callers_rate_limit_does_not_stall_another() {
    let server = Server::in_turn([Answer::error(429, "").header("retry-after: 170"), good()]).await;
    let runtime = Runtime::builder(server.model("openai")).build().unwrap();
    let run = |caller: &str| runtime.run("Go.").caller(Caller::new(caller));
    let mut told = run("ann").stream().await.unwrap();
    while !matches!(told.next().await.unwrap().kind, EventKind::TextWithdrawn { .. }) {}
    tokio::select! {
        other = run("bob").into_future() => drop(other.unwrap()),
        _ = told.next() => panic!("the limited caller went on"),
        () = tokio::time::sleep(Duration::from_secs(60)) => panic!("the other caller waits too"),
    }
}

#[tokio::test]
async fn a_wait_can_be_cancelled() {
    let server = Server::in_turn([Answer::error(429, "").header("retry-after: 170")]).await;
    let (runtime, token) = (Runtime::builder(server.model("openai")).build().unwrap(), CancellationToken::new());
    let run = runtime.run("Go.").cancel_on(token.clone()).observer(move |event| {
        if matches!(event.kind, EventKind::TextWithdrawn { .. }) {
            token.cancel();
        }
    });
    let result = tokio::time::timeout(Duration::from_secs(100), run.finish()).await.unwrap().unwrap();
    assert_eq!((result.ending, server.seen().len()), (Ending::Cancelled, 1));
}

#[tokio::test]
async fn the_text_of_a_cut_or_stalled_stream_is_withdrawn() {
    let silent = Answer { delay: Duration::from_secs(600), ..good() };
    for failure in [half(End::Clean), half(End::Dropped), half(End::Stalled), silent] {
        let server = Server::in_turn([failure, good()]).await;
        let (provider, talk) = (server.provider("openai").retries(9, Duration::ZERO), Talk::new());
        let reply = talk.ask(&provider.stall_timeout(WAIT * 5).connect().unwrap()).await.unwrap();
        assert_eq!([&reply.message.content, &*talk.shown.lock().unwrap()], ["whole"; 2]);
        assert!(talk.notices.lock().unwrap()[0].contains("Trying again"));
    }
}

#[tokio::test]
async fn a_dead_server_is_named() {
    // A socket that is bound but does not listen keeps its port from other tests.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    let (provider, talk) =
        (Provider::named("ollama:m").unwrap().base_url(&url).retries(8, Duration::ZERO), Talk::new());
    let error = talk.ask(&provider.connect().unwrap()).await.unwrap_err().to_string();
    assert!(error.contains(&format!("cannot be reached at {url}")) && error.contains("Start the server"), "{error}");
    assert_eq!(talk.notices.lock().unwrap().len(), 2);
}

#[tokio::test]
async fn a_fallback_takes_over_except_on_overflow() {
    let first = Server::in_turn([Answer::error(400, "prompt is too long"), half(End::Clean)]).await;
    let second = Server::in_turn([Answer::say("gemini", "whole"), Answer::error(401, "who?")]).await;
    let (model, talk) = (Fallback::new(first.model("openai")).or(second.model("gemini")), Talk::new());
    assert!(talk.ask(&model).await.unwrap_err().is_overflow() && second.seen().is_empty());
    let reply = talk.ask(&model).await.unwrap();
    assert_eq!([&reply.message.content, &*talk.shown.lock().unwrap()], ["whole"; 2]);
    let error = talk.ask(&model).await.unwrap_err().to_string();
    assert!(error.contains("openai:m gave no reply") && error.contains("gemini:m refused the key"), "{error}");
}

#[tokio::test]
async fn pings_and_comments_keep_a_stream_alive_but_not_for_ever() {
    let pinging = |ping: &str, pings| {
        let chunks = [vec![ping.into(); pings], good().chunks].concat();
        Answer { chunks, pause: Duration::from_millis(20), ..good() }
    };
    let ask = async |answer, stall| {
        let server = Server::in_turn([answer]).await;
        let provider = server.provider("openai").retries(1, Duration::ZERO).stall_timeout(stall);
        Talk::new().ask(&provider.connect().unwrap()).await
    };
    let stall = Duration::from_secs(1);
    let (ping, comment) = (pinging("event: ping\ndata: {}\n\n", 60), pinging(": working\n\n", 60));
    tokio::try_join!(ask(ping, stall), ask(comment, stall)).unwrap();
    let error = ask(pinging(": working\n\n", 100), WAIT).await.unwrap_err();
    assert!(error.to_string().contains("stopped sending"), "{error}");
}
