//! Plays `fixtures/replies.txt`.

use rolecast_core::model::{Message, Reply};
use serde_json::{Value, json};

use super::Talk;
use super::mock::{Answer, Server};

#[derive(Default)]
pub struct Case {
    pub preset: &'static str,
    name: &'static str,
    pub stream: String,
    outcome: Value,
    reasoning: Option<&'static str>,
    sent_back: Vec<&'static str>,
}

pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for line in
        include_str!("../../fixtures/replies.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let (word, rest) = line.split_once(' ').unwrap_or_default();
        if let ("==", Some((preset, name))) = (word, rest.split_once(' ')) {
            cases.push(Case { preset, name, ..Case::default() });
            continue;
        }
        let case = cases.last_mut().unwrap();
        let choice = |fields: String| format!("data: {{\"choices\":[{{{fields}}}]}}\n\n");
        match word {
            "=>" => case.outcome = serde_json::from_str(rest).unwrap(),
            "~>" => case.reasoning = Some(rest),
            "<=" => case.sent_back.push(rest),
            "delta" => case.stream += &choice(format!(r#""delta":{rest}"#)),
            "call" => case.stream += &choice(format!(r#""delta":{{"tool_calls":[{rest}]}}"#)),
            "stop" => case.stream += &(choice(format!(r#""finish_reason":"{rest}""#)) + "data: [DONE]\n\n"),
            "raw" => case.stream += &format!("{rest}\n\n"),
            _ => case.stream += &format!("data: {line}\n\n"),
        }
    }
    cases
}

fn summary(Reply { message, usage, truncated }: &Reply) -> Value {
    let calls: Vec<_> = message.calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect();
    let usage = [usage.input_tokens, usage.output_tokens, usage.cached_tokens];
    let mut all = json!({"text": message.content, "calls": calls, "usage": usage, "truncated": truncated});
    let unremarkable = [json!(""), json!([]), json!([0, 0, 0]), json!(false)];
    all.as_object_mut().unwrap().retain(|_, value| !unremarkable.contains(value));
    all
}

async fn play(answer: impl Fn(&str) -> Answer) {
    for Case { preset, name, stream, outcome, reasoning, sent_back } in cases() {
        let server = Server::in_turn([answer(&stream)]).await;
        let (model, talk) = (server.model(preset), Talk::new());
        let mut reply = match talk.ask(&model).await {
            Ok(reply) => reply,
            Err(error) => {
                let (tries, said) = outcome.get("again").map_or((1, &outcome["final"]), |said| (3, said));
                assert!(said.as_str().is_some_and(|said| error.to_string().contains(said)), "{name}: {error}");
                assert_eq!(server.seen().len(), tries, "{name}");
                continue;
            }
        };
        assert_eq!(summary(&reply), outcome, "{name}");
        if let Some(reasoning) = reasoning {
            assert_eq!(*talk.reasoning.lock().unwrap(), reasoning, "{name}");
            assert_eq!(*talk.shown.lock().unwrap(), reply.message.content, "{name}");
        }
        // The runtime gives an id to each call that has none.
        reply.message.calls.iter_mut().filter(|call| call.id.is_empty()).for_each(|call| call.id = "given".into());
        let results: Vec<_> = reply.message.calls.iter().map(|call| Message::tool(&call.id, "ok")).collect();
        talk.then([reply.message]).then(results).ask(&model).await.unwrap();
        let body = server.last().body;
        assert!(sent_back.iter().all(|part| body.contains(part)), "{name}: {body}");
    }
}

#[tokio::test]
async fn each_case_as_it_is() {
    play(|stream| Answer::stream([stream.as_bytes()])).await;
}

#[tokio::test]
async fn each_case_a_byte_at_a_time_with_crlf() {
    play(|stream| Answer::stream(stream.replace('\n', "\r\n").as_bytes().chunks(1))).await;
}

#[tokio::test]
async fn each_case_without_spaces_or_a_last_line_end() {
    play(|stream| Answer::stream([stream.replace("data: ", "data:").trim_end().as_bytes()])).await;
}
