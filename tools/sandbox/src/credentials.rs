//! Where tools keep a user's secrets.

use std::path::{Path, PathBuf};

use crate::environment::Environment;

/// Files and folders that hold credentials, relative to the home folder. A sandboxed command cannot read them.
pub const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".bash_history",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/chromium",
    ".config/containers/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/glab-cli",
    ".config/google-chrome",
    ".config/hub",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".docker",
    ".gem/credentials",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/fish/fish_history",
    ".local/share/keyrings",
    ".local/share/uv/credentials",
    ".mozilla",
    ".my.cnf",
    ".mysql_history",
    ".netrc",
    ".node_repl_history",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".psql_history",
    ".pypirc",
    ".python_history",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".zsh_history",
    "Library/Keychains",
];

/// Variables that move a part of the home folder elsewhere.
const RELOCATIONS: &[(&str, &str)] = &[
    (".aws/credentials", "AWS_SHARED_CREDENTIALS_FILE"),
    (".bash_history", "HISTFILE"),
    (".cache", "XDG_CACHE_HOME"),
    (".cargo", "CARGO_HOME"),
    (".config", "XDG_CONFIG_HOME"),
    (".config/gh", "GH_CONFIG_DIR"),
    (".docker", "DOCKER_CONFIG"),
    (".gnupg", "GNUPGHOME"),
    (".kube/config", "KUBECONFIG"),
    (".local/share", "XDG_DATA_HOME"),
];

/// Every place where [`CREDENTIALS`] may be, given the user's environment.
pub(crate) fn locate(host: &Environment) -> Vec<PathBuf> {
    let home = host.home();
    let mut paths: Vec<_> = home.iter().flat_map(|home| CREDENTIALS.iter().map(|entry| home.join(entry))).collect();
    paths.extend(home.iter().flat_map(|home| crate::home::toolchain_secrets(home, host)));
    for (usual, variable) in RELOCATIONS {
        let Some(moved) = host.path(variable) else { continue };
        for entry in CREDENTIALS.iter().map(Path::new) {
            if Path::new(usual).starts_with(entry) {
                paths.push(moved.clone());
            } else if let Ok(rest) = entry.strip_prefix(usual) {
                paths.push(moved.join(rest));
            }
        }
    }
    paths
}
