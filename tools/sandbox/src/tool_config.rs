//! Config files that mix settings with tokens.
//!
//! A tool that cannot read its config goes on with its defaults, so npm would run the install scripts that the user
//! turned off. Commands get a copy without the secrets instead.

use std::fs;
use std::iter::Peekable;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use crate::environment::{Environment, is_harmless};
use crate::home;

/// Relative to the home folder.
const IN_HOME: &[&str] = &[
    ".bunfig.toml",
    ".config/mise/config.local.toml",
    ".config/mise/config.toml",
    ".config/pnpm/rc",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
];

/// Folders in the home folder that hold one installation of Node.js for each version.
const NODE_VERSIONS: &[&str] = &[
    ".asdf/installs/nodejs",
    ".fnm/node-versions",
    ".local/share/fnm/node-versions",
    ".local/share/mise/installs/node",
    ".nvm/versions/node",
    ".volta/tools/image/node",
];

/// Shorter values under `[env]` are switches and numbers.
const SHORTEST_SECRET: usize = 8;

struct Patterns {
    secret_setting: Regex,
    /// As in `{ url = "…", token = "…" }`, where the rest of the line must stay.
    inline_secret: Regex,
    url_user: Regex,
    long_word: Regex,
    npm_setting: Regex,
    variable: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let secret_name = r"token|secret|password|_auth|authident|(?:^|[\s_-]|api)key|^otp";
    Some(Patterns {
        secret_setting: Regex::new(&format!(r#"(?i)(?:{secret_name})["']?(?:\s*[=:]|\s+")"#)).ok()?,
        inline_secret: Regex::new(r#",\s*(?:token|password)\s*=\s*"(?:[^"\\]|\\.)*""#).ok()?,
        url_user: Regex::new(r#"://[^\s/"'$]+@"#).ok()?,
        long_word: Regex::new(r"[A-Za-z0-9]{20,}").ok()?,
        npm_setting: Regex::new(r"^(?:$|[#;]|//\S+\s*=|[a-z@][\w@:.\[\]-]*\s*(?:=|$))").ok()?,
        variable: Regex::new(r#"^[^=,{]+[=:]\s*["']?\$\{\w+(?::?-|\?)?\}["']?$"#).ok()?,
    })
});

/// Whether a project's file is one that [`Sandbox::redacted`](crate::Sandbox::redacted) can take the secrets out of.
pub fn is_tool_config(file: &Path) -> bool {
    file.ends_with(".npmrc") || file.ends_with(".yarnrc.yml")
}

/// Where the user's own may be.
pub(crate) fn locate(host: &Environment) -> Vec<PathBuf> {
    let mut files = Vec::new();
    if let Some(cargo) = host.cargo_home() {
        files.extend([cargo.join("config"), cargo.join("config.toml")]);
    }
    let mut installations: Vec<_> = host.search_path().filter_map(|bin| Some(bin.parent()?.to_owned())).collect();
    if let Some(home) = host.home() {
        files.extend(IN_HOME.iter().map(|name| home.join(name)));
        files.extend(home::toolchain_folders(&home).map(|folder| folder.join(".npmrc")));
        for version in NODE_VERSIONS.iter().flat_map(|all| fs::read_dir(home.join(all))).flatten().flatten() {
            installations.extend([version.path(), version.path().join("installation")]);
        }
    }
    files.extend(installations.iter().map(|folder| folder.join("etc/npmrc")));
    files
}

/// The `text` of the config file `name`, without its secrets.
pub(crate) fn redact(name: &Path, text: &str) -> String {
    let Some(patterns) = &*PATTERNS else { return String::new() };
    let is_npm = [".npmrc", "npmrc", "rc"].iter().any(|end| name.ends_with(end));
    let mut kept = String::new();
    let mut in_env = false;
    let mut lines = text.split_inclusive('\n').peekable();
    while let Some(line) = lines.next() {
        let line = patterns.inline_secret.replace_all(line, "");
        let setting = line.trim().trim_start_matches('\u{feff}');
        if setting.starts_with('[') {
            in_env = setting.trim_matches('[').split([']', '.']).next() == Some("env");
        }
        let is_secret = patterns.secret_setting.is_match(setting) && !patterns.variable.is_match(setting);
        let is_unknown = is_npm && !patterns.npm_setting.is_match(setting);
        let is_variable = in_env || setting.starts_with("env.");
        if is_secret || is_unknown || (is_variable && may_be_secret(setting)) {
            skip_rest_of_value(&line, &mut lines);
            continue;
        }
        let line = patterns.url_user.replace_all(
            &line,
            |user: &regex::Captures| {
                if &user[0] == "://git@" { "://git@" } else { "://" }
            },
        );
        // Some registries take the token as a part of the address, and people keep old tokens in comments.
        if is_npm || setting.starts_with('#') {
            kept += &patterns.long_word.replace_all(&line, |word: &regex::Captures| {
                if word[0].contains(|letter: char| letter.is_ascii_digit()) { "redacted" } else { &word[0] }.to_owned()
            });
        } else {
            kept += &line;
        }
    }
    kept
}

/// Any variable may hold a secret, except a toolchain's own, a path and a short value.
fn may_be_secret(setting: &str) -> bool {
    let Some((name, value)) = setting.split_once('=') else { return false };
    let text = value.split(['"', '\'']).nth(1).unwrap_or(value.trim());
    let is_path = text.starts_with(['/', '.', '~']) || value.contains("relative");
    let is_long = text.len() >= SHORTEST_SECRET || value.contains("\"\"\"") || value.contains("'''");
    is_long && !is_path && !is_harmless(name.trim())
}

/// A value may go on for more lines: indented ones in YAML, and up to three quotes in TOML.
fn skip_rest_of_value<'a>(first: &str, lines: &mut Peekable<impl Iterator<Item = &'a str>>) {
    let indent = |line: &str| line.len() - line.trim_start().len();
    if first.trim_end().ends_with([':', '>', '|', '-']) {
        while lines.next_if(|line| indent(line) > indent(first)).is_some() {}
    }
    for quotes in ["\"\"\"", "'''"] {
        if first.matches(quotes).count() == 1 {
            lines.find(|line| line.contains(quotes));
        }
    }
}
