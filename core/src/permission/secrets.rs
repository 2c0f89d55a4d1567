//! The names under which people usually keep secrets.

/// Folders in which every file counts as a secret.
pub const SECRET_FOLDERS: [&str; 3] = [".ssh", ".aws", ".gnupg"];
const SECRET_FILES: [&str; 8] =
    [".envrc", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".git-credentials", "credentials.json", ".dev.vars"];
const SSH_KEYS: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];
const KEY_ENDINGS: [&str; 7] = [".key", ".p12", ".pfx", ".p8", ".ppk", ".jks", ".keystore"];
const SAMPLES: [&str; 5] = ["example", "sample", "template", "dist", "defaults"];
const PUBLIC_PEM: [&str; 5] = ["cert", "chain", "pub", "bundle", "roots"];

/// Whether a file of this name usually holds secrets, as `.env` does and `.env.example` does not.
pub fn holds_secrets(file: &str) -> bool {
    let file = file.to_ascii_lowercase();
    let is_env = file.starts_with(".env.") || file.ends_with(".env");
    (is_env && !file.split(['.', '-', '_']).any(|part| SAMPLES.contains(&part)))
        || SECRET_FILES.contains(&file.as_str())
        || (SSH_KEYS.iter().any(|key| file.starts_with(key)) && !file.ends_with(".pub"))
        || KEY_ENDINGS.iter().any(|ending| file.ends_with(ending))
        || (file.ends_with(".pem") && (file.contains("priv") || !PUBLIC_PEM.iter().any(|word| file.contains(word))))
}
