//! The names under which people usually keep secrets.

use std::path::Path;

/// Folders in which every file counts as a secret.
pub const SECRET_FOLDERS: [&str; 3] = [".ssh", ".aws", ".gnupg"];
const SECRET_FILES: &[&str] = &[
    ".dev.vars",
    ".env",
    ".env.development",
    ".env.local",
    ".env.production",
    ".envrc",
    ".flaskenv",
    ".git-credentials",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".secrets",
    ".sentryclirc",
    ".yarnrc.yml",
    "auth.json",
    "credentials.json",
    "credentials.toml",
    "credentials.yaml",
    "credentials.yml",
    "env.local",
    "kubeconfig",
    "local.settings.json",
    "secrets.json",
    "secrets.toml",
    "secrets.yaml",
    "secrets.yml",
];
/// Translations and templates have these names too.
const AMBIGUOUS: [&str; 3] = ["auth.json", "secrets.yaml", "secrets.yml"];
const TEXT_FOLDERS: [&str; 7] = ["i18n", "lang", "locale", "locales", "messages", "templates", "translations"];
/// Unlike a key, a file with one of these endings may be a sample.
const SETTINGS_ENDINGS: [&str; 5] = [".env", ".kubeconfig", ".tfstate", ".tfvars", ".tfvars.json"];
/// What editors and people add to the name of a copy.
const COPY_ENDINGS: [&str; 9] = ["~", "#", " copy", ".backup", ".bak", ".old", ".orig", ".save", ".swp"];
const SSH_KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_ENDINGS: [&str; 7] = [".key", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".keystore"];
const SAMPLES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
const PUBLIC_PEM: [&str; 5] = ["cert", "chain", "pub", "bundle", "roots"];
const SECRET_WORDS: [&str; 7] = ["TOKEN", "KEY", "SECRET", "PASS", "PWD", "AUTH", "CREDENTIAL"];
/// A name with such an ending is about a secret and holds none, as `AUTH_MODE` and `KEY_FILE` are.
const PLAIN_ENDINGS: [&str; 12] =
    ["MODE", "TYPE", "METHOD", "PROVIDER", "FILE", "PATH", "DIR", "NAME", "URL", "URI", "ENDPOINT", "AUTHOR"];

/// Whether a variable, key or option of this name usually holds a secret, as `API_KEY` does.
pub fn is_secret_name(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_WORDS.iter().any(|word| name.contains(word)) && !PLAIN_ENDINGS.iter().any(|word| name.ends_with(word))
}

/// Whether a file of this name usually holds secrets, as `.env` does and `.env.example` does not.
pub fn holds_secrets(file: &str) -> bool {
    let file = file.to_ascii_lowercase();
    let original = without_copy_ending(&file);
    // Vim hides its swap file with a dot.
    let is_swap = file.ends_with(".swp");
    is_key(original) || is_settings(original) || (is_swap && original.strip_prefix('.').is_some_and(holds_secrets))
}

/// The name of the file that a backup copy, such as `.env.bak`, was made from.
pub fn without_copy_ending(file: &str) -> &str {
    let mut original = file.trim_start_matches('#');
    while let Some(shorter) = COPY_ENDINGS.iter().find_map(|ending| original.strip_suffix(ending)) {
        original = shorter;
    }
    original
}

/// Whether a file only shares its name with secrets, as `locales/en/auth.json` and a Helm chart's template do.
pub fn is_namesake(file: &Path) -> bool {
    let is_text_folder = |folder: &Path| TEXT_FOLDERS.iter().any(|name| folder.ends_with(name));
    AMBIGUOUS.iter().any(|name| file.ends_with(name)) && file.ancestors().skip(1).take(2).any(is_text_folder)
}

/// Patterns, as in `.gitignore`, for the most common names that [`holds_secrets`].
pub fn secret_patterns() -> impl Iterator<Item = String> {
    let names = SECRET_FILES.iter().chain(&SSH_KEYS).chain(&[".env.*.local", "terraform.tfvars", "*.tfstate"]);
    let names = names.filter(|name| !AMBIGUOUS.contains(name));
    names.map(|name| name.to_string()).chain(KEY_ENDINGS.iter().map(|ending| format!("*{ending}")))
}

fn is_settings(file: &str) -> bool {
    let is_env = file.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_', ' ']));
    let is_oauth_client = file.starts_with("client_secret") && file.ends_with(".json");
    let is_secret = is_env || is_oauth_client || SETTINGS_ENDINGS.iter().any(|ending| file.ends_with(ending));
    SECRET_FILES.contains(&file) || (is_secret && !file.split(['.', '-', '_']).any(|part| SAMPLES.contains(&part)))
}

fn is_key(file: &str) -> bool {
    (SSH_KEYS.iter().any(|key| file.starts_with(key)) && !file.ends_with(".pub"))
        || KEY_ENDINGS.iter().any(|ending| file.ends_with(ending))
        || (file.ends_with(".pem") && (file.contains("priv") || !PUBLIC_PEM.iter().any(|word| file.contains(word))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copies_count_and_samples_do_not() {
        let secret = ".env~,#.env#,.env copy,.env-prod,.env_20270101,.npmrc.bak,.secrets.yaml.swp,prod.tfvars,\
            terraform.tfstate.backup,client_secret_1.json,example.com.key";
        for name in secret.split(',').map(String::from).chain(secret_patterns()) {
            assert!(holds_secrets(&name), "{name}");
        }
        for name in [".env.example", ".env-sample~", ".environment", "example.tfvars", "secrets.rs", "auth.js", "~"] {
            assert!(!holds_secrets(name), "{name}");
        }
    }
}
