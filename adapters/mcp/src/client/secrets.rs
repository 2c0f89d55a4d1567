use std::cmp::Reverse;

use serde_json::Value;

/// Values that a server was given, and that we blank out of all it says. Text is blanked before it is cut, so that no
/// part of a secret survives at the cut.
#[derive(Default)]
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        // Servers trim what they are given, and often answer in JSON.
        let (secret, quoted) = (secret.trim(), Value::from(secret.trim()).to_string());
        for form in [secret, &quoted[1..quoted.len() - 1]] {
            if !form.is_empty() && self.0.iter().all(|known| known != form) {
                self.0.push(form.into());
            }
        }
        self.0.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub fn blank(&self, text: String) -> String {
        self.0.iter().fold(text, |text, secret| text.replace(secret, "[redacted]"))
    }
}
