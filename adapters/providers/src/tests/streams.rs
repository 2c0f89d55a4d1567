//! Properties of stream assembly. The Gemini stream follows its SDK's types; the others were recorded from llama-server.

use serde_json::{Value, json};

use super::mock::{Answer, End, Server};
use super::replies::cases;
use super::{FORMATS, Talk};
use crate::wire::{Anthropic, Chat, Format, Gemini, Responses};

const STREAMS: [&str; 4] = [
    include_str!("../../fixtures/streams/chat.sse"),
    include_str!("../../fixtures/streams/responses.sse"),
    include_str!("../../fixtures/streams/anthropic.sse"),
    include_str!("../../fixtures/streams/gemini.sse"),
];

#[tokio::test]
async fn a_split_at_any_byte_gives_the_same_reply() {
    for (preset, stream) in FORMATS.into_iter().zip(STREAMS.map(str::as_bytes)) {
        let server = Server::start(|_, n| Answer::stream([&stream[..n], &stream[n..]])).await;
        let (model, talk) = (server.model_without_retries(preset), Talk::new());
        let whole = talk.ask(&model).await.unwrap();
        let [call] = &whole.message.calls[..] else { panic!("{preset}: {whole:?}") };
        assert_eq!(
            (&*call.name, serde_json::from_str(&call.arguments).unwrap()),
            ("stock", json!({"fruit": "apples"}))
        );
        assert!(whole.usage.input_tokens > 0 && whole.usage.output_tokens > 0, "{preset}");
        for at in 1..stream.len() {
            assert_eq!(talk.ask(&model).await.as_ref(), Ok(&whole), "{preset} at {at}");
            assert_eq!(*talk.shown.lock().unwrap(), whole.message.content, "{preset} at {at}");
        }
    }
}

#[tokio::test]
async fn no_prefix_gives_another_message() {
    for (preset, stream) in FORMATS.into_iter().zip(STREAMS.map(str::as_bytes)) {
        let end = |n| if n % 16 == 15 { End::Dropped } else { End::Clean };
        let server =
            Server::start(move |_, n| Answer { end: end(n), ..Answer::stream([&stream[..stream.len() - n]]) }).await;
        let (model, talk) = (server.model_without_retries(preset), Talk::new());
        let whole = talk.ask(&model).await.unwrap();
        for missing in 1..=stream.len() {
            if let Ok(reply) = talk.ask(&model).await {
                assert_eq!(reply.message, whole.message, "{preset} without its last {missing} bytes");
            }
        }
    }
}

/// Replaces one value, at any depth, with one of the wrong shape.
fn spoil(value: &mut Value, rng: &mut fastrand::Rng) {
    let inner = match value {
        _ if rng.u8(..5) == 0 => None,
        Value::Object(fields) => rng.choice(fields.values_mut()),
        Value::Array(items) => rng.choice(items.iter_mut()),
        _ => None,
    };
    let odd = [json!(null), json!(""), json!("{é"), json!(-1), json!(u64::MAX), json!([[]]), json!({}), json!(true)];
    match inner {
        Some(inner) => spoil(inner, rng),
        None => *value = rng.choice(odd).unwrap(),
    }
}

/// Assembles shuffled and spoiled events, and sends what comes of them back.
async fn fuzz<F: Format>(preset: &str, recorded: &str) {
    let streams = cases()
        .into_iter()
        .filter(|case| FORMATS.iter().find(|name| **name == case.preset).unwrap_or(&"openai") == &preset);
    let text: String = streams.map(|case| case.stream).chain([recorded.into()]).collect();
    let events: Vec<Value> =
        text.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect();
    let server = Server::in_turn([Answer::say(preset, "ok")]).await;
    let (model, mut rng, mut replies) = (server.model(preset), fastrand::Rng::with_seed(5), 0);
    for _ in 0..3000 {
        let mut format = F::default();
        for _ in 0..rng.usize(..16) {
            let mut event = rng.choice(&events).unwrap().clone();
            (0..rng.u8(..3)).for_each(|_| spoil(&mut event, &mut rng));
            drop(serde_json::from_value(event).map(|event| format.absorb(event, &|_| {})));
        }
        if let Ok(reply) = format.finish(rng.bool(), &|_| {}) {
            replies += 1;
            if reply.message.native.is_some() && replies % 4 == 0 {
                Talk::new().then([reply.message]).ask(&model).await.unwrap();
                assert!(server.last().json().is_object());
            }
        }
    }
    assert!(replies > 100, "{preset}: only {replies} streams were whole");
}

#[tokio::test]
async fn spoiled_events_cause_no_panic() {
    fuzz::<Chat>(FORMATS[0], STREAMS[0]).await;
    fuzz::<Responses>(FORMATS[1], STREAMS[1]).await;
    fuzz::<Anthropic>(FORMATS[2], STREAMS[2]).await;
    fuzz::<Gemini>(FORMATS[3], STREAMS[3]).await;
}

#[tokio::test]
async fn a_mark_other_line_ends_and_pings_change_nothing() {
    for (preset, stream) in FORMATS.into_iter().zip(STREAMS) {
        let forms = [
            stream.into(),
            format!("\u{FEFF}{stream}"),
            stream.replace('\n', "\r\n"),
            format!("event: ping\ndata: hello\n\n{}", stream.trim_end()),
        ];
        let server = Server::start(move |_, n| Answer::stream([forms[n].as_bytes()])).await;
        let (model, talk) = (server.model_without_retries(preset), Talk::new());
        let plain = talk.ask(&model).await.unwrap();
        for _ in 1..4 {
            assert_eq!(talk.ask(&model).await.as_ref(), Ok(&plain), "{preset}");
        }
    }
}

#[tokio::test]
async fn a_body_that_is_sent_in_parts_arrives_whole() {
    let server = Server::start(|_, _| Answer::stream([STREAMS[0].as_bytes()])).await;
    let texts: Vec<_> = (0..40).map(|n| format!("é\"{n}").repeat(5000 + n)).collect();
    Talk::new()
        .then(texts.iter().map(rolecast_core::Message::user))
        .ask(&server.model_without_retries("openai"))
        .await
        .unwrap();
    let body: Value = serde_json::from_str(&server.seen()[0].body).unwrap();
    assert!(body["messages"].as_array().unwrap()[2..].iter().map(|message| &message["content"]).eq(&texts));
}
