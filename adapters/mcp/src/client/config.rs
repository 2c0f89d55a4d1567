//! The `mcpServers` format.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::Duration;

use jsonc_parser::ParseOptions;
use rolecast_core::encoding;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::oauth::with_known_keys;

const MAX_FILE_BYTES: usize = 16 << 20;
const START_TIMEOUT: Duration = Duration::from_secs(30);
const CALL_TIMEOUT: Duration = Duration::from_secs(600);

/// A fault in the config of MCP servers. Its message names the source and the place.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct ConfigError {
    place: String,
    problem: String,
}

impl ConfigError {
    fn new(place: impl Display, problem: impl Display) -> Self {
        Self { place: place.to_string(), problem: problem.to_string() }
    }
}

/// One server, as written. Keys that only other clients know are ignored.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Config {
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    place: String,
    /// Why the entry cannot be read. That costs this server alone.
    #[serde(skip)]
    pub unreadable: Option<ConfigError>,
    pub command: Option<String>,
    pub args: Vec<Text>,
    pub env: BTreeMap<String, Text>,
    pub cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub url: Option<String>,
    pub headers: BTreeMap<String, Text>,
    /// It is read once its variables are filled in.
    #[serde(alias = "OAuth", alias = "oAuth")]
    pub oauth: Value,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub disabled: bool,
    enabled: Option<bool>,
    #[serde(alias = "include-tools", alias = "enabled_tools", alias = "tools")]
    include_tools: Option<Vec<String>>,
    #[serde(alias = "exclude-tools", alias = "disabledTools", alias = "disabled_tools")]
    exclude_tools: Vec<String>,
    timeout: Option<Timeout>,
    #[serde(alias = "start-timeout")]
    start_timeout: Option<Timeout>,
}

impl Config {
    pub fn parse(name: &str, value: &Value, place: String) -> Result<Self, ConfigError> {
        let Some(fields) = value.as_object() else {
            return Err(ConfigError::new(place, "a server is an object with a 'command' or a 'url'"));
        };
        // Programs that write configs give null for what is not set.
        let value: Value = fields.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
        let config: Self = serde_path_to_error::deserialize(value)
            .map_err(|error| ConfigError::new(format!("{place}.{}", error.path()), error.inner()))?;
        let disabled = config.disabled || config.enabled == Some(false);
        let config = Self { name: name_in_tools(name), place, disabled, ..config };
        let kind = config.kind.as_deref().map(|kind| kind.replace(['-', '_'], "").to_lowercase());
        let problem = match (kind.as_deref(), &config.command, &config.url) {
            _ if config.name.is_empty() => "a server's name needs a letter or a digit",
            _ if config.disabled => return Ok(config),
            (.., Some(_)) if fields.contains_key("issuer") => "'issuer' restricts nothing here: move it into 'oauth'",
            (None | Some("stdio" | "local"), Some(_), None)
            | (None | Some("http" | "streamablehttp" | "sse"), None, Some(_)) => {
                return Ok(Self { kind, oauth: with_known_keys(&config)?, ..config });
            }
            (Some("ws" | "websocket"), ..) => "WebSockets are not supported: use 'http' and a streamable HTTP URL",
            (_, None, None) => "give a 'command' or a 'url'",
            (_, Some(_), Some(_)) => "give a 'command' or a 'url', not both",
            _ => "'type' is 'stdio' for a command and 'http' or 'sse' for a url, or is left out",
        };
        Err(ConfigError::new(config.place, problem))
    }

    pub fn fault(&self, field: &str, problem: impl Display) -> ConfigError {
        ConfigError::new(format!("{}.{field}", self.place), problem)
    }

    pub fn tool_filter(&self) -> ToolFilter {
        ToolFilter { include: self.include_tools.clone(), exclude: self.exclude_tools.clone() }
    }

    pub fn call_timeout(&self) -> Duration {
        self.timeout.map_or(CALL_TIMEOUT, |timeout| timeout.0)
    }

    pub fn start_timeout(&self) -> Duration {
        self.start_timeout.or(self.timeout).map_or(START_TIMEOUT, |timeout| timeout.0)
    }
}

/// Which of a server's tools the config lets through, by the server's own names.
pub(super) struct ToolFilter {
    include: Option<Vec<String>>,
    exclude: Vec<String>,
}

impl ToolFilter {
    pub fn keeps(&self, tool: &str) -> bool {
        let names_it = |names: &Vec<String>| names.iter().any(|name| name == tool || name == "*");
        self.include.as_ref().is_none_or(names_it) && !names_it(&self.exclude)
    }
}

/// A string, which people also write as a number or a boolean.
pub(super) struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => Ok(Self(text)),
            scalar @ (Value::Number(_) | Value::Bool(_)) => Ok(Self(scalar.to_string())),
            _ => Err(D::Error::custom("expected a string")),
        }
    }
}

#[derive(Clone, Copy)]
struct Timeout(Duration);

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Some clients count this in seconds, so a small number is more likely theirs than meant.
        match Text::deserialize(deserializer).ok().and_then(|text| text.0.parse().ok()) {
            Some(millis @ 1000.0..=86_400_000.0) => Ok(Self(Duration::from_secs_f64(millis / 1000.0))),
            _ => Err(D::Error::custom("expected milliseconds from 1000 to 86400000, such as 60000 for a minute")),
        }
    }
}

/// A name that rules can spell, and in which `mcp__server__tool` splits in only one way.
pub(super) fn name_in_tools(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric() && c != '-').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

pub(super) fn read(path: &Path) -> Result<Value, ConfigError> {
    let fault = |problem: String| ConfigError::new(path.display(), problem);
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| fault(format!("cannot be read: {error}")))? > MAX_FILE_BYTES {
        return Err(fault(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = encoding::decode(&bytes).map_err(|problem| fault(format!("cannot be read, as {problem}")))?;
    // VS Code's files have comments and trailing commas.
    let options = ParseOptions { allow_missing_commas: false, ..ParseOptions::default() };
    jsonc_parser::parse_to_serde_value(&text, &options).map_err(|error| fault(format!("is not JSON: {error}")))
}

pub(super) fn servers(value: &Value, source: &str) -> Result<BTreeMap<String, Config>, ConfigError> {
    let (servers, prefix) = value.get("mcpServers").map_or((value, ""), |servers| (servers, "mcpServers."));
    // VS Code's files have another key, and a server of that name would have a command or a URL.
    let other = value.get("servers").filter(|all| all.get("command").or(all.get("url")).is_none() && prefix.is_empty());
    let (servers, prefix) = other.map_or((servers, prefix), |servers| (servers, "servers."));
    let expected = r#"expected {"mcpServers": {"NAME": {"command": …}}}"#;
    let mut configs = BTreeMap::new();
    for (name, value) in servers.as_object().ok_or_else(|| ConfigError::new(source, expected))? {
        let place = format!("{source}: {prefix}{name}");
        let config = match Config::parse(name, value, place.clone()) {
            Ok(config) => config,
            // This is no server at all, so the file is probably not a config.
            Err(fault) if name_in_tools(name).is_empty() || (prefix.is_empty() && !value.is_object()) => {
                return Err(fault);
            }
            Err(fault) => Config { name: name_in_tools(name), place, unreadable: Some(fault), ..Config::default() },
        };
        if let Some(twin) = configs.insert(config.name.clone(), config) {
            let problem = format!("this server and '{name}' would both be mcp__{}: rename one", twin.name);
            return Err(ConfigError::new(twin.place, problem));
        }
    }
    Ok(configs)
}
