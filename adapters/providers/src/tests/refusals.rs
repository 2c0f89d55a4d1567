//! What a server refuses is given up, and nothing else is.

use rolecast_core::model::Message;
use serde_json::json;

use super::mock::{Answer, Server};
use super::{Talk, exchange, with_image};

/// A conversation that holds every extra.
fn rich_talk() -> Talk {
    let [mut call, result] = exchange("toolu_from_elsewhere", "look", json!({}), "a cat");
    let thinking = json!([{"type": "thinking", "thinking": "", "signature": "U0lH"}, {"type": "tool_use"}]);
    call.native = Some(Box::new(json!({"chat": {"message": {"reasoning": "hm"}}, "anthropic": thinking})));
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    Talk { temperature: Some(0.3), schema: Some(schema), ..Talk::new() }.then([call, with_image(result)])
}

#[tokio::test]
async fn a_refused_extra_is_given_up() {
    // The preset, the text that the server minds, its status and message, and whether the next request remembers.
    for (preset, minded, status, message, lasts) in [
        ("openai", "temperature", 400, "Unsupported value: 'temperature'", true),
        ("anthropic", "temperature", 400, "`temperature` is deprecated for this model.", true),
        ("vllm", "stream_options", 422, "extra_forbidden: stream_options", true),
        ("mistral", "toolu_", 400, "Tool call id was toolu_from_elsewhere but must have a length of 9.", true),
        ("mistral", r#"cat"},{"role":"user""#, 400, "Unexpected role 'user' after role 'tool'", true),
        ("deepseek", r#""reasoning":"#, 400, "The `reasoning_content` in the thinking mode must be passed back", true),
        ("anthropic", "cache_control", 400, "cache_control: Extra inputs are not permitted", true),
        ("anthropic", "32000", 400, "max_tokens: 32000 > 8192", true),
        ("openai-responses", "include", 400, "Encrypted content is not supported with this model.", true),
        ("anthropic", "U0lH", 400, "Invalid `signature` in `thinking` block", false),
        ("groq", "reasoning", 400, "property 'reasoning' is unsupported", false),
        ("groq", "UE5H", 400, "messages[4].content must be a string", false),
        ("openai", "UE5H", 400, "You uploaded an image in an unsupported format.", false),
        ("openrouter", "UE5H", 404, "No endpoints found that support image input", false),
        ("deepseek", "response_format", 400, "This response_format type is unavailable now", false),
        ("gemini", "responseJsonSchema", 400, "Function calling with a response mime type is unsupported", false),
    ] {
        let server = Server::start(move |seen, _| match seen.body.contains(minded) {
            true => Answer::error(status, &json!({"error": {"message": message}}).to_string()),
            false => Answer::say(preset, "ok"),
        });
        let (server, talk) = (server.await, rich_talk());
        let model = server.model_without_retries(preset);
        talk.ask(&model).await.unwrap();
        assert_eq!(server.seen().len(), 2, "{message}");
        talk.ask(&model).await.unwrap();
        assert_eq!(server.seen().len(), if lasts { 3 } else { 4 }, "{message}");
    }
}

#[tokio::test]
async fn the_output_limit_takes_the_name_that_the_server_wants() {
    let refusal = Answer::error(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.");
    let server = Server::in_turn([refusal, Answer::say("openai", "ok")]).await;
    Talk::new().ask(&server.provider("openai").max_output_tokens(70).connect().unwrap()).await.unwrap();
    let limits =
        server.seen().into_iter().map(|seen| json!([seen.json()["max_tokens"], seen.json()["max_completion_tokens"]]));
    assert_eq!(Vec::from_iter(limits), [json!([70, null]), json!([null, 70])]);
}

#[tokio::test]
async fn an_outage_that_mentions_vision_keeps_the_images() {
    for status in [429, 500] {
        let server =
            Server::in_turn([Answer::error(status, "m-vision is busy: ask support"), Answer::say("openai", "ok")])
                .await;
        Talk::new().then([with_image(Message::user("See."))]).ask(&server.model("openai")).await.unwrap();
        assert!(server.last().body.contains("UE5H"));
    }
}

#[tokio::test]
async fn a_refusal_that_only_mentions_an_extra_is_not_remembered() {
    let refusal = Answer::error(400, "tool 'get_temperature' is declared twice");
    let server = Server::in_turn([refusal.clone(), refusal, Answer::say("openai", "ok")]).await;
    let (model, talk) = (server.model("openai"), Talk { temperature: Some(0.3), ..Talk::new() });
    assert!(talk.ask(&model).await.unwrap_err().to_string().contains("declared twice"));
    talk.ask(&model).await.unwrap();
    assert_eq!(server.last().json()["temperature"], 0.3);
}

#[tokio::test]
async fn an_error_has_the_kind_of_its_cause() {
    use rolecast_core::ErrorKind::{Auth, Invalid, RateLimit, Unavailable};
    for (status, kind) in [(401, Auth), (429, RateLimit), (500, Unavailable), (404, Invalid)] {
        let server = Server::start(move |_, _| Answer::error(status, "{}")).await;
        let error = Talk::new().ask(&server.model_without_retries("openai")).await.unwrap_err();
        assert_eq!(error.kind(), kind, "{status}");
    }
}
