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
        let in_address = percent_encoded(secret);
        if in_address != secret {
            self.0.extend([in_address.replace("%20", "+"), in_address.replace("%2F", "/"), in_address]);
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

fn percent_encoded(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte);
    text.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_blanked_in_an_address() {
        let mut secrets = Secrets::default();
        secrets.add("made up/+");
        assert_eq!(secrets.redacted("made%20up%2F%2B made+up%2F%2B made%20up/%2B".into()), ["[redacted]"; 3].join(" "));
    }
}
