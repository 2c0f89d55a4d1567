use std::cmp::Reverse;
use std::sync::{Arc, Mutex};

use rolecast_core::lock;
use serde_json::Value;

/// Values that a server was given, and that we blank out of all it says. Text is blanked before it is cut, so that no
/// part of a secret survives at the cut. Clones share the values, since tokens come later.
#[derive(Clone, Default)]
pub(super) struct Secrets(Arc<Mutex<Vec<String>>>);

impl Secrets {
    pub fn add(&self, secret: &str) {
        let mut all = lock(&self.0);
        // Servers trim what they are given, and often answer in JSON.
        let (secret, quoted) = (secret.trim(), Value::from(secret.trim()).to_string());
        for form in [secret, &quoted[1..quoted.len() - 1]] {
            if !form.is_empty() && all.iter().all(|known| known != form) {
                all.push(form.into());
            }
        }
        all.sort_by_key(|secret| Reverse(secret.len()));
    }

    pub fn blank(&self, text: String) -> String {
        lock(&self.0).iter().fold(text, |text, secret| text.replace(secret, "[redacted]"))
    }
}
