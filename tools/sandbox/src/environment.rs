//! The variables that a command gets.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

/// Exact names, because families such as `CARGO_*` and `NPM_*` include tokens.
const PASSED: &[&str] = &[
    // Identity and locale; `LC_*` passes too.
    "HOME PATH USER LOGNAME LANG LANGUAGE TZ XDG_CONFIG_HOME",
    "GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL GIT_CONFIG_GLOBAL",
    // Toolchains.
    "CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN RUSTFLAGS RUSTDOCFLAGS RUST_BACKTRACE",
    "CC CXX AR CFLAGS CXXFLAGS CPPFLAGS LDFLAGS LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT DEVELOPER_DIR",
    "GOROOT GOPATH JAVA_HOME DOTNET_ROOT NVM_DIR NODE_PATH VOLTA_HOME RBENV_ROOT GEM_HOME ASDF_DATA_DIR",
    "PYENV_ROOT PYENV_VERSION PYTHONPATH VIRTUAL_ENV CONDA_PREFIX PLAYWRIGHT_BROWSERS_PATH",
    // Certificate authorities.
    "SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE",
    // Windows programs do not start without these.
    "Path PATHEXT ComSpec SystemRoot USERPROFILE",
];

/// Nobody can answer an editor, a pager or a prompt. Git then keeps the message that it proposes.
const UNATTENDED: &[(&str, &str)] = &[
    ("GIT_EDITOR", "true"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_PAGER", "cat"),
    ("PAGER", "cat"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// Skills look at these before they use a feature that Claude Code has only behind a switch, and Rolecast always.
const FEATURES: &[(&str, &str)] = &[("CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS", "1")];

const PROXIES: &[&str] =
    &["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"];

/// This process's proxy variables that hold credentials, and that a command therefore gets only if they are named.
pub fn proxies_with_passwords() -> impl Iterator<Item = String> {
    let is_secret = |name: &&&str| std::env::var_os(name).is_some_and(|address| has_credentials(&address));
    PROXIES.iter().filter(is_secret).map(|name| name.to_string())
}

fn has_credentials(address: &OsStr) -> bool {
    address.as_encoded_bytes().contains(&b'@')
}

/// Git's settings inside the sandbox, as key and value.
const GIT_SETTINGS: &[(&str, &str)] = &[
    // Git cannot see the other worktrees, so it would take them for deleted. It cannot write their reflogs either.
    ("gc.worktreePruneExpire", "never"),
    ("gc.reflogExpire", "never"),
    ("gc.reflogExpireUnreachable", "never"),
    // Work in the background would be killed with the command, and leave its locks behind.
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
    // A redacted copy, known by its sticky bit, must not be committed in place of the real file.
    ("filter.rolecast-redacted.clean", "test ! -k %f && cat"),
    ("filter.rolecast-redacted.smudge", "cat"),
    ("filter.rolecast-redacted.required", "true"),
];

/// Whether a variable reaches commands without being named.
pub(crate) fn is_harmless(name: &str) -> bool {
    name.starts_with("LC_") || PASSED.iter().flat_map(|group| group.split(' ')).any(|passed| passed == name)
}

/// A set of environment variables. It has no `Debug`, since the user's own set holds secrets.
#[derive(Clone)]
pub(crate) struct Environment(pub BTreeMap<OsString, OsString>);

impl Environment {
    /// The variable's value, if it is an absolute path.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(OsStr::new(name)).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    /// Every absolute path in any value, lists such as `PATH` included.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.values().flat_map(std::env::split_paths).filter(|path| path.is_absolute())
    }

    /// The absolute folders of `PATH`.
    pub fn search_path(&self) -> impl Iterator<Item = PathBuf> {
        let value = self.0.get(OsStr::new("PATH"));
        value.into_iter().flat_map(std::env::split_paths).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.path("HOME").or_else(std::env::home_dir)
    }

    /// Cargo's folder, if the user has one.
    pub fn cargo_home(&self) -> Option<PathBuf> {
        self.path("CARGO_HOME").or_else(|| Some(self.path("HOME")?.join(".cargo")))?.canonicalize().ok()
    }

    /// The harmless variables, and those named in `extra`.
    pub fn filtered(&self, extra: &[OsString]) -> Self {
        let kept = self.0.iter().filter(|(name, _)| extra.contains(name) || name.to_str().is_some_and(is_harmless));
        Self(kept.map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    /// Sets a variable, unless the user's value was passed.
    pub fn set_default(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.entry(name.into()).or_insert_with(|| value.into());
    }

    pub fn set_defaults(&mut self) {
        for (name, value) in UNATTENDED.iter().chain(FEATURES) {
            self.set_default(name, value);
        }
    }

    /// Takes over the proxies of `host` that hold no credentials.
    pub fn use_proxies_of(&mut self, host: &Self) {
        for name in PROXIES {
            if let Some(address) = host.0.get(OsStr::new(name)).filter(|address| !has_credentials(address)) {
                self.set_default(name, address);
            }
        }
    }

    pub fn configure_git(&mut self) {
        self.add_git_settings(GIT_SETTINGS);
    }

    /// Adds keys and values after any that the user passed.
    pub fn add_git_settings(&mut self, settings: &[(&str, &str)]) {
        let passed = self.0.get(OsStr::new("GIT_CONFIG_COUNT")).and_then(|count| count.to_str()?.parse().ok());
        let mut count: usize = passed.unwrap_or(0);
        for (key, value) in settings {
            self.0.insert(format!("GIT_CONFIG_KEY_{count}").into(), key.into());
            self.0.insert(format!("GIT_CONFIG_VALUE_{count}").into(), value.into());
            count = count.saturating_add(1);
        }
        self.0.insert("GIT_CONFIG_COUNT".into(), count.to_string().into());
    }
}
