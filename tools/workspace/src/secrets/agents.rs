//! Finds the tokens in agents' settings, which pass them to MCP servers among much that the model may need.
//!
//! This is no parser. The files come in several formats, some have comments or are broken, and the values are needed as
//! they are written.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rolecast_core::permission::without_copy_ending;

use super::random::is_token;
use super::{is_secret_name, is_secret_value, password_in};
use crate::Encoding;

/// The best known ones. Others are known by their names and folders, and by speaking of MCP.
pub(super) const AGENT_SETTINGS: [&str; 10] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    "opencode.json",
    "rolecast.toml",
];
const ENDINGS: [&str; 5] = [".json", ".jsonc", ".toml", ".yaml", ".yml"];
const WORDS_IN_NAMES: [&str; 4] = ["mcp", "claude", "opencode", "rolecast"];
const MAX_BYTES: u64 = 4 << 20;
/// A word of this length that looks drawn at random is a token, whatever its name.
const SHORTEST_UNNAMED: usize = 16;

struct Patterns {
    /// The variables and headers of a server.
    variables: Regex,
    /// Each has a name and a value.
    quoted_pair: Regex,
    other_pairs: [Regex; 3],
    /// An address, or a word with what may mark it as a commit or a digest.
    word: Regex,
}

static PATTERNS: LazyLock<Option<Patterns>> = LazyLock::new(|| {
    let object = r#"\b(?:env|environment|headers)"?\s*[:=]\s*\{(?:"(?:[^"\\]|\\.)*"|[^"}])*"#;
    let toml_table = r"[._](?:env|headers)\].*(?:\n(?:[^\[\n].*)?)*";
    let toml_key = r"\b(?:env|headers)\..*";
    let flag = r#"--([\w-]+)(?:["']?\s*,\s*|["']?\s*\n\s*- +| +)["']?([^\s"'\\,\]-][^\s"'\\,\]]*)"#;
    let assignment = r#"([\w-]+)=([^\s"'\\&;]+)"#;
    let header_or_yaml = r#"([\w-]+)(?:\\")?: *(?:\\")?(?:(?:Bearer|Basic|Token) +)?([\w.~+=-][^\s"'\\,]*)"#;
    Some(Patterns {
        variables: Regex::new(&format!("{object}|{toml_table}|{toml_key}")).ok()?,
        quoted_pair: Regex::new(r#"([\w-]+)"?\s*[:=]\s*(?:"((?:[^"\\]|\\.)*)"|'([^'\n]*)')"#).ok()?,
        other_pairs: [Regex::new(flag).ok()?, Regex::new(assignment).ok()?, Regex::new(header_or_yaml).ok()?],
        word: Regex::new(r"(?:sha256:|[#@])?[A-Za-z0-9_-]+").ok()?,
    })
});

/// Whether a file may be an agent's settings, or a copy of them.
pub(crate) fn is_agent_settings(file: &Path) -> bool {
    if !has_settings_ending(file) {
        return false;
    }
    let name = name_of(file).to_ascii_lowercase();
    let mut folders = file.ancestors().skip(1).take(2);
    WORDS_IN_NAMES.iter().any(|word| name.contains(word)) || folders.any(|folder| name_of(folder).starts_with('.'))
}

/// A quick first test, since a search asks of every file in the workspace.
pub(super) fn has_settings_ending(file: &Path) -> bool {
    let name = without_copy_ending(name_of(file));
    ENDINGS.iter().any(|ending| name.ends_with(ending))
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn tokens_in_settings(file: &Path) -> Vec<Vec<u8>> {
    if !file.metadata().is_ok_and(|about| about.is_file() && about.len() <= MAX_BYTES) {
        return Vec::new();
    }
    let bytes = std::fs::read(file).unwrap_or_default();
    let text = Encoding::default().decode(&bytes).text;
    let original = file.with_file_name(without_copy_ending(name_of(file)));
    let is_known = AGENT_SETTINGS.iter().any(|name| original.ends_with(name)) || name_of(file).contains("mcp");
    if !is_known && !["mcpServers", "mcp_servers", "\"mcp\""].iter().any(|key| text.contains(key)) {
        return Vec::new();
    }
    tokens_in(&text).into_iter().map(Vec::from).collect()
}

fn tokens_in(text: &str) -> Vec<&str> {
    let Some(patterns) = &*PATTERNS else { return Vec::new() };
    let mut tokens = Vec::new();
    for object in patterns.variables.find_iter(text) {
        let named = pairs(&patterns.quoted_pair, object.as_str());
        tokens.extend(named.filter(|(name, value)| is_named_secret(name, value)).map(|(_, value)| value));
    }
    // Elsewhere a name such as `key` proves less, so the value must not be plain words.
    let is_plain = |value: &str| value.bytes().all(|byte| byte.is_ascii_lowercase() || b" _-+./".contains(&byte));
    let named = patterns.other_pairs.iter().chain([&patterns.quoted_pair]).flat_map(|pattern| pairs(pattern, text));
    tokens.extend(named.filter(|(name, value)| is_named_secret(name, value) && !is_plain(value)).map(|pair| pair.1));

    tokens.extend(text.split(['"', '\'', ' ', '\n']).filter_map(password_in));
    tokens.extend(patterns.word.find_iter(text).map(|word| word.as_str()).filter(|word| is_unnamed_token(word)));
    tokens.retain(|token| !is_placeholder(token));
    tokens
}

fn pairs<'a>(pattern: &'a Regex, text: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    pattern.captures_iter(text).map(|found| found.extract()).map(|(_, [name, value])| (name, value))
}

fn is_named_secret(name: &str, value: &str) -> bool {
    let is_cookie = name.eq_ignore_ascii_case("cookie");
    (is_cookie || is_secret_name(name)) && is_secret_value(name, value) && value.parse::<u32>().is_err()
}

fn is_unnamed_token(word: &str) -> bool {
    let is_pinned_version = word.starts_with(['#', '@']) || word.starts_with("sha256:");
    let is_uuid = word.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
    let is_random = |part: &str| part.len() >= SHORTEST_UNNAMED && is_token(part.as_bytes());
    !is_pinned_version && (is_uuid || word.split(['-', '_']).any(is_random))
}

fn is_placeholder(value: &str) -> bool {
    let is_variable = value.strip_prefix('$').is_some_and(|name| !name.contains(char::is_lowercase));
    let is_sample = value.get(..5).is_some_and(|start| ["your-", "your_"].contains(&&*start.to_ascii_lowercase()));
    is_variable || is_sample || value.contains("${") || value.starts_with('<') || matches!(value, "Bearer" | "Basic")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_found_wherever_a_server_takes_it() {
        for text in [
            r#""args": ["--api-key", "Hidden1"]"#,
            r#""args": ["--token=Hidden1"]"#,
            r#""args": ["-e", "GITHUB_TOKEN=Hidden1"]"#,
            r#""args": ["--header", "Authorization: Bearer Hidden1"]"#,
            r#""args": ["postgresql://u:Hidden1@db/x"]"#,
            r#""args": ["sk-Hidden1abcdefghijk"]"#,
            r#""command": "server --password Hidden1""#,
            r#""url": "https://a.test/mcp?a=b&api_key=Hidden1&c=d""#,
            r#""env": {"HOOK_URL": "https://a.test/T0/Hidden1abcdefghijk"}"#,
            r#""headers": {"Cookie": "sid=Hidden1"}"#,
            r#""HEADERS": "{\"Authorization\":\"Bearer Hidden1\"}""#,
            r#""clientSecret": "Hidden1""#,
            "env:\n  API_KEY: Hidden1\n",
            "args:\n  - --api-key\n  - Hidden1\n",
        ] {
            assert!(tokens_in(text).iter().any(|token| token.contains("Hidden1")), "{text}");
        }
    }

    #[test]
    fn settings_and_samples_are_no_tokens() {
        let text = r#"{"author": "Ada L", "key": "ctrl+k", "model": "claude-3-5-sonnet-20241022",
            "args": ["--auth", "none", "--token-file", "A.txt", "--no-auth", "--port", "80", "--token", "$TOKEN",
                "git+https://a.test/b@0123456789abcdef0123456789abcdef01234567", "Authorization: Bearer ${T}"],
            "env": {"AUTH_MODE": "authorization_code", "KEY_FILE": "src/index.js", "TOKEN": "your-token-here"}}"#;
        assert_eq!(tokens_in(text), [""; 0]);
    }

    #[test]
    fn other_products_and_copies_count() {
        for file in
            ["mcp.json", "claude_desktop_config.json", ".kiro/settings/mcp.json", ".mcp.json.bak", ".qwen/a.json"]
        {
            assert!(is_agent_settings(Path::new(file)), "{file}");
        }
        assert!(!is_agent_settings(Path::new("web/package.json")) && !is_agent_settings(Path::new("src/mcp.rs")));
    }
}
