//! Known models and their tiers.

use rolecast_core::Model;
use serde_json::json;

use super::Talk;
use super::mock::{Answer, Server};
use crate::known::{KnownModel, TABLE};
use crate::{Fallback, PRESETS, Prices};

#[test]
fn the_table_can_be_read_and_has_every_default_and_tier() {
    for line in TABLE.lines() {
        assert!(serde_json::from_str::<KnownModel>(line).is_ok(), "{line}");
    }
    for preset in PRESETS.iter().filter(|preset| preset.name != "openrouter") {
        for model in preset.tiers.into_iter().flatten().chain(preset.default_model) {
            assert!(KnownModel::find(preset, model).is_some(), "{}:{model}", preset.name);
        }
    }
}

#[tokio::test]
async fn a_known_model_has_its_limits_and_prices() {
    let usage = json!({"input_tokens": 1000});
    let server = Server::in_turn([Answer::events([json!({"type": "message_stop", "usage": usage})])]).await;
    let provider = server.named("anthropic");
    let known = provider.known.unwrap();
    let model = provider.clone().connect().unwrap();
    assert_eq!(Talk::new().ask(&model).await.unwrap().usage.cost, Some(known.prices(0).input * 1000.0 / 1e6));
    assert_eq!(server.last().json()["max_tokens"], known.output);
    assert_eq!(model.context_window(), Some(known.context));

    let own = provider.context_window(9).prices(Prices { input: 1e6, output: 0.0, cached: None }).connect().unwrap();
    assert_eq!((Talk::new().ask(&own).await.unwrap().usage.cost, own.context_window()), (Some(1000.0), Some(9)));
}

#[test]
fn a_long_prompt_has_its_own_prices() {
    let prices = |input| json!({"input": input, "output": 1});
    let row = json!({"context": 9, "output": 9, "thinking": "no", "prices": prices(1), "long": [5, prices(2)]});
    let known: KnownModel = serde_json::from_value(row).unwrap();
    assert_eq!([known.prices(5).input, known.prices(6).input], [1.0, 2.0]);
}

#[tokio::test]
async fn a_tier_stays_on_its_server() {
    for preset in ["anthropic", "gemini", "mistral", "openai"] {
        let server = Server::in_turn([Answer::say(preset, "ok")]).await;
        let provider = server.named(preset).header("x-team", "tides");
        let [small, usual, _] = provider.preset.tiers.unwrap();
        let model = Fallback::new(provider.connect().unwrap());
        let haiku = model.tier("haiku").unwrap();
        Talk::new().ask(&haiku).await.unwrap();
        let seen = server.last();
        assert!(seen.head.contains("tides") && (seen.head.contains(small) || seen.json()["model"] == small));
        assert_eq!(haiku.tier("sonnet").unwrap().name(), format!("{preset}:{usual}"));
        assert!(model.tier("fast").is_none());
        assert!(server.model(preset).tier("haiku").is_none(), "an unknown model has no tiers");
    }
}

#[tokio::test]
async fn a_server_that_lacks_a_tier_uses_the_chosen_model() {
    let server = Server::start(|seen, _| match seen.body.contains("haiku") {
        true => Answer::error(404, "no such model"),
        false => Answer::say("anthropic", "ok"),
    });
    let server = server.await;
    let haiku = server.named("anthropic").connect().unwrap().tier("haiku").unwrap();
    let talk = Talk::new();
    talk.ask(&haiku).await.unwrap();
    talk.ask(&haiku).await.unwrap();
    assert_eq!((server.seen().len(), talk.notices.lock().unwrap().len()), (3, 1));
}
