//! What takes several requests: caches, continuations, and refusals that must not come again.

use rolecast_core::model::{Message, ToolCall};
use serde_json::json;

use super::mock::{Answer, Server};
use super::{FORMATS, Talk, exchange, with_image};

fn picture(data: &str) -> Message {
    let mut message = with_image(Message::user("See."));
    message.images[0].data = data.into();
    message
}

#[tokio::test]
async fn a_refused_image_costs_one_refusal_and_no_other_image() {
    for preset in FORMATS {
        let server = Server::start(move |seen, _| match seen.body.contains("HUGE") {
            true => Answer::error(400, "the image is too wide"),
            false => Answer::say(preset, "ok"),
        });
        let server = server.await;
        let mut talk = Talk::new();
        for data in ["EARLY", "HUGE", "LATE"] {
            talk = talk.then([picture(data)]);
            // A new model each time, as after a resume.
            let reply = talk.ask(&server.model(preset)).await.unwrap();
            talk = talk.then([reply.message]);
        }
        let body = server.last().body;
        assert!(body.contains("EARLY") && body.contains("LATE") && body.contains("is left out"), "{body}");
        assert_eq!(server.seen().len(), 4, "{preset}");
    }
}

#[tokio::test]
async fn refused_reasoning_stays_out_and_later_reasoning_goes_back() {
    let thinking = |signature| json!({"type": "thinking", "thinking": "", "signature": signature});
    let server = Server::start(move |seen, _| match seen.body.contains("STALE") {
        true => Answer::error(400, "Invalid `signature` in `thinking` block"),
        false => Answer::events([
            json!({"type": "content_block_start", "index": 0, "content_block": thinking("FRESH")}),
            json!({"type": "message_stop"}),
        ]),
    });
    let server = server.await;
    let mut earlier = Message::assistant("Yes.", Vec::new());
    earlier.native = Some(Box::new(json!({"anthropic": [thinking("STALE")]})));
    let mut talk = Talk::new().then([earlier, Message::user("And?")]);
    for _ in 0..3 {
        let reply = talk.ask(&server.model("anthropic")).await.unwrap();
        talk = talk.then([reply.message, Message::user("And?")]);
    }
    assert_eq!((server.seen().len(), server.last().body.matches("FRESH").count()), (4, 2));
}

#[tokio::test]
async fn the_last_request_is_marked_when_many_calls_follow_it() {
    for (count, is_marked) in [(9, false), (10, true)] {
        let ids = (0..count).map(|n| format!("k{n}"));
        let calls = ids.clone().map(|id| ToolCall { id, name: "look".into(), arguments: "{}".into() });
        let talk = Talk::new().then([Message::assistant("", calls.collect())]);
        let server = Server::in_turn([Answer::say("anthropic", "ok")]).await;
        talk.then(ids.map(|id| Message::tool(id, "a cat"))).ask(&server.model("anthropic")).await.unwrap();
        assert_eq!(server.last().json()["messages"][0]["content"][0]["cache_control"].is_object(), is_marked);
    }
}

#[tokio::test]
async fn a_conversation_keeps_one_cache_key() {
    for (preset, field) in
        [("openai-responses", "prompt_cache_key"), ("mistral", "prompt_cache_key"), ("openrouter", "session_id")]
    {
        let server = Server::in_turn([Answer::say(preset, "ok")]).await;
        let key = async |talk: Talk| {
            talk.ask(&server.model(preset)).await.unwrap();
            server.last().json()[field].as_str().unwrap().to_owned()
        };
        let first = key(Talk::new()).await;
        assert_eq!(key(Talk::new().then(exchange("k", "look", json!({}), "a cat"))).await, first);
        assert_ne!(key(Talk { messages: Vec::new(), ..Talk::new() }.then([Message::user("Stop.")])).await, first);
    }
}

#[tokio::test]
async fn claude_is_asked_to_cache_through_openrouter() {
    let server = Server::in_turn([Answer::say("openrouter", "ok")]).await;
    for (spec, is_marked) in [("openrouter:anthropic/claude", true), ("openrouter:acme/m", false)] {
        Talk::new().ask(&server.named(spec).connect().unwrap()).await.unwrap();
        assert_eq!(server.last().json()["cache_control"].is_object(), is_marked);
    }
}

#[tokio::test]
async fn gemini_is_continued_a_bounded_number_of_times() {
    let part =
        json!({"content": {"parts": [{"text": "on "}]}, "finishReason": "CONTINUATION", "continuationToken": "T"});
    let unfinished = Answer::events([json!({"candidates": [part]})]);
    let server = Server::in_turn([unfinished.clone(), Answer::say("gemini", "end"), unfinished]).await;
    let reply = Talk::new().ask(&server.model("gemini")).await.unwrap();
    assert_eq!((reply.message.content.as_str(), reply.truncated), ("on end", false));
    assert_eq!(server.last().json()["continuationToken"], "T");
    assert!(Talk::new().ask(&server.model("gemini")).await.unwrap().truncated);
}
