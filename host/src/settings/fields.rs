//! Every setting, once: as a flag, a `ROLECAST_*` variable and a config key.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use rolecast_core::{Decision, Effort, Limits};
use rolecast_packages::Signer;
use rolecast_providers::Prices;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Rules, Time};
use headings::{LIMITS, MODEL, PERMISSIONS, SKILLS, TEMPORAL};

/// The headings under which a command's help lists the settings.
#[allow(missing_docs, reason = "each value says what it is")]
pub mod headings {
    pub const MODEL: &str = "Model";
    pub const SKILLS: &str = "Skills and tools";
    pub const PERMISSIONS: &str = "Permissions";
    pub const TEMPORAL: &str = "Temporal";
    pub const LIMITS: &str = "Limits and records";
}

/// The command's flags and the config's tables.
#[derive(Args, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", default, deny_unknown_fields)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub struct Settings {
    /// PROVIDER:NAME, such as anthropic:NAME, ollama:NAME or local:NAME, or a name from [models]
    #[arg(long, global = true, help_heading = MODEL)]
    pub model: Option<String>,
    /// The model's server, as that provider's own SDK takes it
    #[arg(long, global = true, value_name = "URL", help_heading = MODEL)]
    pub base_url: Option<String>,
    /// How hard models think, where a skill does not say [default: the model's own]
    #[arg(long, global = true, value_name = "LEVEL", value_parser = effort(), ignore_case = true, help_heading = MODEL)]
    pub effort: Option<Effort>,

    /// A skill to activate; several compose
    #[arg(long, global = true, value_name = "NAME|PATH", help_heading = SKILLS)]
    pub skill: Vec<String>,
    /// One more folder of skills
    #[arg(long, global = true, value_name = "DIR", help_heading = SKILLS)]
    pub skills_dir: Vec<PathBuf>,
    /// Leave out the built-in skills
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true, help_heading = SKILLS)]
    pub no_builtins: Option<bool>,
    /// A file of MCP servers, in the usual mcpServers JSON
    #[arg(long, global = true, value_name = "FILE", help_heading = SKILLS)]
    pub mcp_config: Vec<PathBuf>,

    /// Run matching calls unasked, as in 'bash(cargo *)' or 'edit(src/**)'
    #[arg(long, global = true, value_name = "RULE", help_heading = PERMISSIONS)]
    pub allow: Vec<String>,
    /// Like --allow, for one skill's frames alone
    #[arg(long, global = true, value_name = "SKILL=RULE", help_heading = PERMISSIONS)]
    pub allow_for: Vec<String>,
    /// Ask before matching calls; beats --allow
    #[arg(long, global = true, value_name = "RULE", help_heading = PERMISSIONS)]
    pub ask: Vec<String>,
    /// Refuse matching calls; beats --ask and --allow
    #[arg(long, global = true, value_name = "RULE", help_heading = PERMISSIONS)]
    pub deny: Vec<String>,
    /// For calls that no rule matches [default: reading and skills are allowed, the rest asks]
    #[arg(long, global = true, value_name = "DECISION", value_parser = decision(), ignore_case = true, help_heading = PERMISSIONS)]
    pub default: Option<Decision>,
    /// Narrow the root frame alone; 'Skill(*)' lets it act only through skills
    #[arg(long, global = true, value_name = "RULE", help_heading = PERMISSIONS)]
    pub direct: Vec<String>,
    /// Add to what a skill declares
    #[arg(long, global = true, value_name = "SKILL=RULE", help_heading = PERMISSIONS)]
    pub grant: Vec<String>,
    /// Also check the policy of this name from [roles]
    #[arg(long, global = true, value_name = "NAME", help_heading = PERMISSIONS)]
    pub role: Option<String>,
    /// What a call that asks does [default: prompt at a terminal, else refuse]
    #[arg(long, global = true, value_name = "WHAT", help_heading = PERMISSIONS)]
    pub on_ask: Option<OnAsk>,
    /// Let tools read and write one more folder
    #[arg(long, global = true, value_name = "DIR", help_heading = PERMISSIONS)]
    pub add_dir: Vec<PathBuf>,
    /// Pass an environment variable to commands
    #[arg(long, global = true, value_name = "NAME", value_parser = variable, help_heading = PERMISSIONS)]
    pub env: Vec<String>,
    /// Give commands the whole network; --allow 'net(HOST)' opens one host
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true, help_heading = PERMISSIONS)]
    pub net: Option<bool>,
    /// Run commands with all of your own access
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true, help_heading = PERMISSIONS)]
    pub no_sandbox: Option<bool>,
    /// Who the run is for, as hooks and owned skills see it
    #[arg(long, global = true, value_name = "ID", help_heading = PERMISSIONS)]
    pub caller: Option<String>,
    /// Give hooks a credential, from an environment variable
    #[arg(long, global = true, value_name = "NAME=VARIABLE", help_heading = PERMISSIONS)]
    pub credential: Vec<String>,

    /// Model calls of one frame [default: 50]
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_steps: Option<u32>,
    /// How deep delegates nest [default: 3]
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_depth: Option<u32>,
    /// Child frames of the run [default: 100]
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_spawns: Option<u32>,
    /// Model calls of the run [default: 500]
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_calls: Option<u32>,
    /// Model and tool calls at once [default: 16]
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_parallel: Option<std::num::NonZeroU32>,
    /// Tokens of the run
    #[arg(long, global = true, value_name = "N", help_heading = LIMITS)]
    pub max_tokens: Option<u64>,
    /// Cost of the run, in US dollars or by the config's [prices]
    #[arg(long, global = true, value_name = "AMOUNT", value_parser = amount, help_heading = LIMITS)]
    pub max_cost: Option<f64>,
    /// Time of the run: seconds, or as in 90s, 10m, 2h
    #[arg(long, global = true, value_name = "TIME", help_heading = LIMITS)]
    #[schemars(with = "Option<f64>")]
    pub timeout: Option<Time>,

    /// Run on the workers of this Temporal server
    #[arg(long, global = true, value_name = "ADDRESS", help_heading = TEMPORAL)]
    pub temporal: Option<String>,
    /// The folder that clients and workers share [default: $ROLECAST_HOME/temporal]
    #[arg(long, global = true, value_name = "DIR", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_folder: Option<PathBuf>,
    /// [default: default]
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_namespace: Option<String>,
    /// [default: rolecast]
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_queue: Option<String>,
    /// A client certificate, in PEM form
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_cert: Option<PathBuf>,
    /// The private key of that certificate
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_key: Option<PathBuf>,
    /// The certificate of the authority that signed the server's
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true, help_heading = TEMPORAL)]
    pub temporal_ca: Option<PathBuf>,

    /// The journal: a file's path, or a postgres:// URL [default: journal/runs.db in ROLECAST_HOME]
    #[arg(long, global = true, value_name = "URL", hide_short_help = true)]
    pub journal: Option<String>,
    /// Keep no record of the run, which then cannot be resumed
    #[arg(long, global = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", hide_possible_values = true, help_heading = LIMITS)]
    pub no_journal: Option<bool>,
    /// For web_search: duckduckgo, brave, tavily, or the URL of a SearXNG server
    #[arg(long, global = true, value_name = "ENGINE", hide_short_help = true, help_heading = SKILLS)]
    pub search_engine: Option<String>,

    /// Policies that can only narrow: those of configs that are not trusted, and of Claude Code's settings.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) narrowing: Vec<Rules>,
    /// Why no run may start, if a config that chose where prompts go has lost its trust.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) lapsed_trust: Option<String>,
    /// Whether a config that is not trusted lists publishers. Installing is then refused, as ignoring them would let unsigned
    /// packages in.
    #[arg(skip)]
    #[serde(skip)]
    pub(crate) has_untrusted_publishers: bool,
    /// Names for models: each is another name, a list of fallbacks, or a table
    #[arg(skip)]
    pub models: BTreeMap<String, Value>,
    /// The price of a million tokens, by PROVIDER:NAME
    #[arg(skip)]
    #[schemars(with = "BTreeMap<String, BTreeMap<String, f64>>")]
    pub prices: BTreeMap<String, Prices>,
    /// Policies that hold for the callers who have that role
    #[arg(skip)]
    pub roles: BTreeMap<String, Rules>,
    /// Other names for tools
    #[arg(skip)]
    pub tool_aliases: BTreeMap<String, String>,
    /// MCP servers, by name
    #[arg(skip)]
    pub mcp_servers: Map<String, Value>,
    /// Hooks that start MCP servers with the caller's credentials
    #[arg(skip)]
    pub hooks: BTreeMap<String, ConfigHook>,
    /// The folders or URLs of package registries, by name
    #[arg(skip)]
    pub registries: BTreeMap<String, String>,
    /// The public keys that packages must be signed with, by name
    #[arg(skip)]
    #[schemars(with = "BTreeMap<String, String>")]
    pub publishers: BTreeMap<String, Signer>,
}

/// What a call that needs approval does, in place of asking the approver.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnAsk {
    /// Refuse it, even at a terminal
    Refuse,
    /// Suspend the run until `rolecast resume ID --approve` or `--refuse`
    Wait,
}

/// A hook that starts MCP servers with the caller's credentials.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfigHook {
    /// The paths of the skills that may use it.
    pub skills: Vec<PathBuf>,
    /// The servers, by name.
    pub servers: Map<String, Value>,
}

fn decision() -> impl TypedValueParser<Value = Decision> {
    PossibleValuesParser::new(["allow", "ask", "deny"]).try_map(|word| word.parse::<Decision>())
}

fn effort() -> impl TypedValueParser<Value = Effort> {
    PossibleValuesParser::new(["low", "medium", "high", "max"]).try_map(|word| word.parse::<Effort>())
}

fn variable(text: &str) -> Result<String, &'static str> {
    if text.contains('=') { Err("give the name alone, and set the variable before rolecast") } else { Ok(text.into()) }
}

fn amount(text: &str) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(amount) if amount.is_finite() && amount >= 0.0 => Ok(amount),
        _ => Err("write a number, as in 0.50".into()),
    }
}

impl Settings {
    /// `base`, with the limits that are set here.
    pub fn limits(&self, base: Limits) -> Limits {
        Limits {
            max_steps: self.max_steps.unwrap_or(base.max_steps),
            max_depth: self.max_depth.unwrap_or(base.max_depth),
            max_spawns: self.max_spawns.unwrap_or(base.max_spawns),
            max_calls: self.max_calls.unwrap_or(base.max_calls),
            max_parallel: self.max_parallel.map_or(base.max_parallel, Into::into),
            max_tokens: self.max_tokens.or(base.max_tokens),
            max_cost: self.max_cost.or(base.max_cost),
            timeout: self.timeout.map(Time::duration).or(base.timeout),
        }
    }

    pub(crate) fn sets_a_limit(&self) -> bool {
        let counts = [self.max_steps, self.max_depth, self.max_spawns, self.max_calls];
        counts.iter().any(Option::is_some)
            || self.max_parallel.is_some()
            || self.max_tokens.is_some()
            || self.max_cost.is_some()
            || self.timeout.is_some()
    }

    pub(crate) fn has_builtins(&self) -> bool {
        self.no_builtins != Some(true)
    }
}
