//! Runs against a real llama-server, which `.ci/llama` starts.

use rolecast_core::model::Message;
use rolecast_core::{Ending, Limit, Runtime, SkillDefinition, Tool};
use serde_json::{Value, json};

use super::{FORMATS, Talk, exchange, with_image};
use crate::Provider;

fn providers(key: &str) -> impl Iterator<Item = (&'static str, Provider)> {
    let url = std::env::var("LLAMA_URL").expect("run .ci/llama, which sets LLAMA_URL");
    FORMATS.into_iter().filter(|preset| *preset != "gemini").map(move |preset| {
        let provider = Provider::named(&format!("{preset}:smol")).unwrap();
        (preset, provider.base_url(format!("{url}/v1")).api_key(key))
    })
}

const KEY: &str = "llama-test-key";

#[tokio::test]
#[ignore = "needs llama-server: run .ci/llama"]
async fn a_run_calls_a_tool_and_answers_from_its_result() {
    // A model this small calls a tool only by following examples.
    let examples = [("plums", "3"), ("pears", "8")].map(|(fruit, count)| {
        let [call, result] = exchange(fruit, "stock", json!({"fruit": fruit}), count);
        [
            Message::user(format!("How many {fruit}?")),
            call,
            result,
            Message::assistant(format!("There are {count} {fruit}."), Vec::new()),
        ]
    });
    let schema = json!({"type": "object", "properties": {"fruit": {"type": "string"}}, "required": ["fruit"]});
    let stock = Tool::with_schema("stock", "Counts a fruit.", schema, async |_: Value| Ok("47"));
    let skill = SkillDefinition::new("grocer", "Sells.", "Look up the stock of a fruit, then say it.").tools(["stock"]);
    for (preset, provider) in providers(KEY) {
        let model = provider.connect().unwrap();
        let runtime = Runtime::builder(model).tool(stock.clone()).skill(skill.clone()).build().unwrap();
        let result = runtime.run("How many apples?").skill("grocer").history(examples.concat()).await.unwrap();
        assert_eq!(Vec::from_iter(result.tool_calls.iter().map(|call| &call.arguments)), [&json!({"fruit": "apples"})]);
        assert!(result.content.contains("47") && result.usage.cached_tokens > 0, "{preset}: {result:?}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: run .ci/llama"]
async fn an_overflow_and_a_bad_key_are_recognised() {
    for (preset, provider) in providers(KEY) {
        let model = provider.connect().unwrap();
        let result = Runtime::builder(model).build().unwrap().run("word ".repeat(2000)).finish().await.unwrap();
        assert_eq!(result.ending, Ending::from(Limit::Context), "{preset}");
    }
    for (preset, provider) in providers("another-key") {
        let model = provider.connect().unwrap();
        assert!(Talk::new().ask(&model).await.unwrap_err().to_string().contains("refused the key"), "{preset}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: run .ci/llama"]
async fn a_model_without_sight_answers_without_the_image() {
    for (preset, provider) in providers(KEY) {
        let model = provider.connect().unwrap();
        let talk = Talk::new().then([Message::assistant("Yes?", Vec::new()), with_image(Message::user("Say hello."))]);
        let reply = talk.ask(&model).await.unwrap();
        assert!(!reply.message.content.is_empty(), "{preset}: {reply:?}");
        let notice = &talk.notices.lock().unwrap()[0];
        assert!(notice.contains("refused") && notice.contains("image"), "{preset}: {notice}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: run .ci/llama"]
async fn a_reply_cut_by_length_is_not_done() {
    for (preset, provider) in providers(KEY) {
        let runtime = Runtime::builder(provider.max_output_tokens(3).connect().unwrap()).build().unwrap();
        let result = runtime.run("Tell a long story.").finish().await.unwrap();
        assert_eq!(result.ending, Ending::from(Limit::Output), "{preset}");
    }
}

#[tokio::test]
#[ignore = "needs llama-server: run .ci/llama"]
async fn chat_completions_enforces_an_output_schema() {
    let schema = json!({"type": "object", "properties": {"ripe": {"type": "boolean"}}, "required": ["ripe"], "additionalProperties": false});
    let (_, provider) = providers(KEY).next().unwrap();
    let reply = Talk { schema: Some(schema), ..Talk::new() }.ask(&provider.connect().unwrap()).await.unwrap();
    assert!(serde_json::from_str::<Value>(&reply.message.content).unwrap()["ripe"].is_boolean());
}
