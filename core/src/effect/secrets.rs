use std::cmp::Reverse;

use serde_json::Value;

/// The texts to blank out of all that a model, an observer or the journal gets.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        if secret.is_empty() {
            return;
        }
        self.0.push(secret.into());
        // A key of several lines looks different inside a JSON string.
        let quoted = Value::from(secret).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        if escaped != secret {
            self.0.push(escaped.into());
        }
        // The longest goes first. Otherwise blanking a short secret inside a long one would leave the rest showing.
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub fn redacted(&self, mut text: String) -> String {
        for secret in &self.0 {
            if text.contains(secret) {
                text = text.replace(secret, "[redacted]");
            }
        }
        text
    }
}
