use std::cmp::Reverse;
use std::path::Path;
use std::sync::{Arc, Mutex};

use percent_encoding::percent_decode_str;
use rolecast_core::lock;
use rolecast_core::permission::is_secret_name;
use serde_json::Value;
use url::Url;

/// Blanking a value such as `1`, `true` or `8080` would garble every result.
pub(super) const SHORTEST_SECRET: usize = 6;
const SHORTEST_RANDOM: usize = 20;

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

    /// For a value that a config spells out, as an editor's does. Only its name or its shape tells that it is a secret.
    pub fn add_if_secret(&self, name: &str, value: &str) {
        if let Some(url) = Url::parse(value).ok().filter(Url::has_host) {
            self.add_those_in(&url);
        }
        let is_named = is_secret_name(name) || name.eq_ignore_ascii_case("cookie");
        // A variable such as `GOOGLE_APPLICATION_CREDENTIALS` says where a secret is.
        let is_path = || Path::new(value).is_absolute() && Path::new(value).exists();
        if value.len() >= SHORTEST_SECRET && (is_named || looks_random(value)) && !is_path() {
            self.add(value);
        }
    }

    /// An address's password, and the keys in its query.
    pub fn add_those_in(&self, url: &Url) {
        if let Some(password) = url.password().filter(|password| password.len() >= SHORTEST_SECRET) {
            self.add(password);
            self.add(&percent_decode_str(password).decode_utf8_lossy());
        }
        for (name, value) in url.query_pairs() {
            self.add_if_secret(&name, &value);
        }
    }

    /// A program's arguments, among which a key is `--token KEY`, `--token=KEY` or `TOKEN=KEY`.
    pub fn add_those_among(&self, arguments: &[String]) {
        let mut option = "";
        for argument in arguments {
            match argument.split_once('=').filter(|(name, _)| !name.contains(':')) {
                Some((name, value)) => self.add_if_secret(name, value),
                None if argument.starts_with('-') => {}
                None => self.add_if_secret(option, argument),
            }
            let takes_next = argument.starts_with('-') && !argument.contains('=');
            option = if takes_next { argument } else { "" };
        }
    }

    pub fn blank(&self, text: String) -> String {
        lock(&self.0).iter().fold(text, |text, secret| text.replace(secret, "[redacted]"))
    }
}

/// Whether it is one word with a long run of mixed letters and digits, as most keys are and few settings.
pub(super) fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| run.contains(|c: char| c.is_ascii_digit()) && run.contains(char::is_alphabetic);
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric());
    !value.contains(['/', ' ']) && runs.any(|run| run.len() >= SHORTEST_RANDOM && is_mixed(run))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_among_arguments_are_found_and_settings_are_not() {
        let secret = "--api-key first-one --token=second-one -e DB_PASSWORD=third-one postgres://ada:fourth%21@db/shop \
            https://a.test/?key=fifth-one ghp_a1B2c3D4e5F6g7H8i9J0k1";
        let plain = "--no-auth --verbose --mode production --key-file shop.pem --token=/bin/sh @shop/server-2025";
        let secrets = Secrets::default();
        secrets.add_those_among(&format!("{secret} {plain}").split(' ').map(String::from).collect::<Vec<_>>());
        let said = "first-one second-one third-one fourth! fifth-one ghp_a1B2c3D4e5F6g7H8i9J0k1";
        assert_eq!(secrets.blank(said.into()), ["[redacted]"; 6].join(" "));
        assert_eq!(secrets.blank(plain.into()), plain);
    }
}
