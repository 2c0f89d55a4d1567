//! Ollama answers a prompt that it has cut, and only the token count tells.

use rolecast_core::model::Message;
use serde_json::json;

use super::mock::{Answer, Server};
use super::{Talk, exchange};

fn counted(tokens: u64) -> Answer {
    let choice = json!({ "delta": { "content": "Done." }, "finish_reason": "stop" });
    Answer::events([json!({ "choices": [choice] }), json!({ "choices": [], "usage": { "prompt_tokens": tokens } })])
}

#[tokio::test]
async fn a_count_that_is_too_low_for_the_text_is_an_overflow() {
    for (text, tokens, is_cut) in [
        ("word ".repeat(6000), 4096, true),
        ("word ".repeat(3000), 2050, true),
        ("日本語の文".repeat(6000), 4096, true),
        ("1234567890".repeat(2000), 4096, true),
        ("word ".repeat(6000), 6020, false),
        ("word ".repeat(6000), 0, false),
        ("प्रत्येक ".repeat(6000), 6020, false),
        // Long runs of one sign take very few tokens.
        (format!("{}{}\n", " ".repeat(80), "-".repeat(80)).repeat(500), 1520, false),
    ] {
        let server = Server::in_turn([counted(tokens)]).await;
        let talk = Talk::new().then([Message::user(text)]);
        let error = talk.ask(&server.model("ollama")).await.err();
        assert_eq!(error.is_some(), is_cut, "{tokens}: {error:?}");
        if let Some(error) = error {
            assert!(error.is_overflow());
            assert_eq!(*talk.shown.lock().unwrap(), "");
            assert!(talk.notices.lock().unwrap()[0].contains("OLLAMA_CONTEXT_LENGTH"));
            assert!(talk.ask(&server.model("vllm")).await.is_ok());
        }
    }
}

#[tokio::test]
async fn a_count_that_falls_within_a_turn_is_an_overflow() {
    let result = || Message::tool("2", "word ".repeat(200));
    for (next, tokens, is_cut) in
        [(result(), 4000, true), (result(), 4300, false), (Message::user("The next turn."), 3000, false)]
    {
        let server = Server::in_turn([counted(4000), counted(tokens)]).await;
        let model = server.model("ollama");
        let talk = Talk::new().then(exchange("1", "ls", json!({}), "a.txt"));
        let reply = talk.ask(&model).await.unwrap();
        assert_eq!(talk.then([reply.message, next]).ask(&model).await.is_err(), is_cut, "{tokens}");
        assert!(!server.last().body.contains("tokens"));
    }
}
