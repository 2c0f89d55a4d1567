//! Every attempt counts.

use rolecast_core::{Ending, Limit, Limits, RunResult, Runtime};
use serde_json::{Value, json};

use super::mock::{Answer, Server};
use super::{FORMATS, Talk};
use crate::{Fallback, Prices};

/// A stream that reports 700 tokens and then fails.
fn failed(preset: &str) -> Answer {
    let usage = json!({"input_tokens": 700});
    Answer::events([match preset {
        "anthropic" => json!({"type": "message_start", "message": {"usage": usage}}),
        "gemini" => json!({"usageMetadata": {"promptTokenCount": 700}, "candidates": [{"finishReason": "OTHER"}]}),
        "openai-responses" => json!({"type": "response.failed", "response": {"usage": usage, "error": {}}}),
        _ => json!({"usage": {"prompt_tokens": 700}, "choices": [{"finish_reason": "error"}]}),
    }])
}

async fn run(model: impl rolecast_core::Model, limits: Limits) -> RunResult {
    Runtime::builder(model).limits(limits).build().unwrap().run("Go.").finish().await.unwrap()
}

#[tokio::test]
async fn failed_attempts_count_whether_or_not_a_reply_follows() {
    for preset in FORMATS {
        let server = Server::in_turn([failed(preset), Answer::say(preset, "ok"), failed(preset)]).await;
        let result = run(server.model(preset), Limits::default()).await;
        assert_eq!((result.ending, result.usage.total()), (Ending::Done, 700), "{preset}");
        assert_eq!(run(server.model(preset), Limits::default()).await.usage.total(), 2100, "{preset}");
    }
}

#[tokio::test]
async fn no_retry_or_fallback_follows_once_a_limit_is_spent() {
    for (limits, limit) in [
        (Limits { max_tokens: Some(1000), ..Limits::default() }, Limit::Tokens),
        (Limits { max_cost: Some(1000.0), ..Limits::default() }, Limit::Cost),
    ] {
        let server = Server::in_turn([failed("openai")]).await;
        let prices = Prices { input: 1e6, output: 1e6, cached: None };
        let model = || server.provider("openai").prices(prices).retries(2, Default::default()).connect().unwrap();
        let result = run(Fallback::new(model()).or(model()), limits).await;
        assert_eq!((result.ending, result.usage.total(), server.seen().len()), (limit.into(), 1400, 2));
    }
}

#[tokio::test]
async fn a_cost_from_the_server_is_used() {
    let cost = async |usage: Value| {
        let answer = Answer::events([json!({"usage": usage, "choices": [{"finish_reason": "stop"}]})]);
        Talk::new().ask(&Server::in_turn([answer]).await.model("openrouter")).await.unwrap().usage.cost
    };
    let details = json!({"upstream_inference_cost": 2.0});
    assert_eq!(cost(json!({"cost": 0.5, "cost_details": details})).await, Some(0.5));
    assert_eq!(cost(json!({"cost": 0.5, "cost_details": details, "is_byok": true})).await, Some(2.5));
    assert_eq!(cost(json!({"cost": {"total_cost": 1}})).await, None);
}
