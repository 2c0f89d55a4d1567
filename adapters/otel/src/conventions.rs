//! Rolecast's values as attributes of the GenAI semantic conventions.

use opentelemetry::KeyValue;
use rolecast_core::Usage;
use serde_json::json;

/// Collectors refuse a whole batch that is too large, so each text is cut to this many bytes.
const MAX_TEXT: usize = 16_384;

/// The provider and the model in a name such as `openai:gpt-5`.
pub fn provider_and_model(name: &str) -> (&str, &str) {
    let (provider, model) = name.split_once(':').unwrap_or((name, name));
    let provider = match provider {
        "azure" => "azure.ai.openai",
        "gemini" => "gcp.gemini",
        "kimi" => "moonshot_ai",
        "mistral" => "mistral_ai",
        "openai-responses" => "openai",
        same => same,
    };
    (provider, model)
}

pub fn usage(usage: Usage) -> impl Iterator<Item = KeyValue> {
    let count = |key, tokens| KeyValue::new(key, i64::try_from(tokens).unwrap_or(i64::MAX));
    let tokens = [
        count("gen_ai.usage.input_tokens", usage.input_tokens),
        count("gen_ai.usage.output_tokens", usage.output_tokens),
        count("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens),
    ];
    tokens.into_iter().chain(usage.cost.map(|cost| KeyValue::new("rolecast.usage.cost", cost)))
}

pub fn input(text: &str) -> KeyValue {
    let messages = json!([{ "role": "user", "parts": [{ "type": "text", "content": clip(text) }] }]);
    KeyValue::new("gen_ai.input.messages", messages.to_string())
}

pub fn output(text: &str, finish_reason: &str) -> KeyValue {
    let parts = json!([{ "type": "text", "content": clip(text) }]);
    let messages = json!([{ "role": "assistant", "parts": parts, "finish_reason": finish_reason }]);
    KeyValue::new("gen_ai.output.messages", messages.to_string())
}

pub fn clip(text: &str) -> String {
    rolecast_core::clip(text, MAX_TEXT).into_owned()
}
