//! Effort, headers and body fields.

use rolecast_core::{Effort, Model};
use serde_json::{Value, json};

use super::mock::{Answer, KEY, Server};
use super::{FORMATS, Talk};
use crate::Provider;

#[tokio::test]
async fn each_format_has_its_effort_and_the_request_beats_the_model() {
    for (preset, place, low, max) in [
        ("openai", "/reasoning_effort", "low", "max"),
        ("openrouter", "/reasoning/effort", "low", "max"),
        ("openai-responses", "/reasoning/effort", "low", "max"),
        ("anthropic", "/output_config/effort", "low", "max"),
        ("gemini", "/generationConfig/thinkingConfig/thinkingLevel", "LOW", "HIGH"),
    ] {
        let server = Server::in_turn([Answer::say(preset, "ok")]).await;
        let model = server.provider(preset).effort(Effort::Low).connect().unwrap();
        for (effort, sent) in [(None, low), (Some(Effort::Max), max)] {
            Talk { effort, ..Talk::new() }.ask(&model).await.unwrap();
            assert_eq!(server.last().json().pointer(place), Some(&json!(sent)), "{preset}");
        }
    }
}

#[tokio::test]
async fn only_the_refused_effort_is_given_up() {
    let server = Server::start(|seen, _| match seen.json()["reasoning_effort"].as_str() {
        None | Some("high") => Answer::say("openai", "ok"),
        _ => Answer::error(400, "reasoning_effort must be 'high'"),
    });
    let server = server.await;
    let model = server.model("openai");
    for (effort, sent) in [(Effort::Low, Value::Null), (Effort::Max, json!("high")), (Effort::Low, Value::Null)] {
        Talk { effort: Some(effort), ..Talk::new() }.ask(&model).await.unwrap();
        assert_eq!(server.last().json()["reasoning_effort"], sent);
    }
    assert_eq!(server.seen().len(), 5);
}

#[tokio::test]
async fn headers_and_body_fields_are_added() {
    for preset in FORMATS {
        let server = Server::in_turn([Answer::say(preset, "ok")]).await;
        let provider = server.provider(preset).header("X-Team", "tides").body_field("temperature", 1);
        let model = provider.body_field("generationConfig", json!({"seed": 7})).connect().unwrap();
        Talk { temperature: Some(0.5), ..Talk::new() }.ask(&model).await.unwrap();
        let seen = server.last();
        assert!(seen.head.contains("x-team: tides") && seen.head.contains("user-agent: rolecast/"), "{}", seen.head);
        let is_gemini = preset == "gemini";
        let config = if is_gemini { json!({"temperature": 0.5, "seed": 7}) } else { json!({"seed": 7}) };
        assert_eq!((&seen.json()["temperature"], &seen.json()["generationConfig"]), (&json!(1), &config));
        assert_eq!(seen.body.matches("temperature").count(), if is_gemini { 2 } else { 1 });
    }
}

#[tokio::test]
async fn a_credential_in_a_header_is_a_secret() {
    let server = Server::in_turn([Answer::error(401, "who is gate-0123456789?")]).await;
    let model = server.provider("openai").header("X-Gate-Key", "gate-0123456789").connect().unwrap();
    assert_eq!(model.secrets(), [KEY, "gate-0123456789"]);
    assert!(Talk::new().ask(&model).await.unwrap_err().to_string().contains("who is [redacted]?"));
}

#[tokio::test]
async fn an_auth_token_is_a_bearer_token() {
    let server = Server::in_turn([Answer::say("anthropic", "ok")]).await;
    let provider = Provider { key_variable: Some("ANTHROPIC_AUTH_TOKEN"), ..server.provider("anthropic") };
    Talk::new().ask(&provider.connect().unwrap()).await.unwrap();
    let head = server.last().head;
    assert!(head.contains(&format!("authorization: Bearer {KEY}")) && !head.contains("x-api-key"), "{head}");
}

#[test]
fn a_bad_header_or_a_reserved_field_is_named() {
    let vllm = || Provider::named("vllm:m").unwrap();
    let fault = |provider: Provider| provider.connect().err().unwrap().to_string();
    assert!(fault(vllm().header("X Team", "a")).contains("'X Team'"));
    assert!(fault(vllm().body_field("stream", false)).contains("'stream'"));
}
