//! Captured requests, held against the types of SDKs. `.ci/providers` does the same with the official Python ones.

use async_openai::types::chat::CreateChatCompletionRequest;
use async_openai::types::responses::CreateResponse;
use rolecast_core::Effort;
use rolecast_core::model::{Message, ToolCall};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::mock::{Answer, Server};
use super::{Talk, with_image};

/// The bodies of a plain request, and of one that holds all that a request can.
async fn bodies(preset: &str) -> Vec<Value> {
    let ids = (0..10).map(|n| format!("call0000{n}"));
    let calls = ids.clone().map(|id| ToolCall { id, name: "look".into(), arguments: "{}".into() });
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]});
    let full = Talk { temperature: Some(0.5), effort: Some(Effort::High), schema: Some(schema.clone()), ..Talk::new() }
        .tool("look", schema)
        .then([Message::assistant("Where?", Vec::new()), with_image(Message::user("Here."))])
        .then([Message::assistant("Looking.", calls.collect())])
        .then(ids.map(|id| with_image(Message::tool(id, "a cat"))));
    let server = Server::in_turn([Answer::say(preset, "ok")]).await;
    let mut model = server.named(preset).max_output_tokens(900).connect().unwrap();
    model.first_party = true;
    Talk::new().ask(&model).await.unwrap();
    full.ask(&model).await.unwrap();
    server.seen().iter().map(|seen| seen.json()).collect()
}

/// Serde passes over unknown fields, so every value must also come back out.
fn assert_fits<T: Serialize + DeserializeOwned>(body: &Value) {
    let typed = T::deserialize(body).unwrap_or_else(|error| panic!("{error}: {body}"));
    assert_kept(body, &json!(typed), "");
}

fn assert_kept(sent: &Value, kept: &Value, path: &str) {
    match sent {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, &kept[name], &format!("{path}/{name}")))
        }
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(at, item)| assert_kept(item, &kept[at], &format!("{path}/{at}")))
        }
        _ => assert_eq!(sent, kept, "{path}"),
    }
}

#[tokio::test]
async fn requests_fit_the_types_of_async_openai() {
    bodies("openai").await.iter().for_each(assert_fits::<CreateChatCompletionRequest>);
    bodies("openai-responses").await.iter().for_each(assert_fits::<CreateResponse>);
}

#[tokio::test]
#[ignore = "run by .ci/providers"]
async fn print_requests() {
    for preset in ["openai", "openai-responses", "anthropic", "gemini", "mistral"] {
        for body in bodies(preset).await {
            println!("\nrequest {preset} {body}");
        }
    }
}
