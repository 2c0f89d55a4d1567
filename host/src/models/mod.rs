//! Which model a name means. Each is opened at its first request, so one that is not used costs nothing.

#[cfg_attr(not(feature = "local"), path = "no_embedded.rs")]
pub(crate) mod embedded;
mod lazy;
pub(crate) mod own;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use rolecast_core::{Effort, ErrorKind, Faults, Model, Runtime, RuntimeBuilder, did_you_mean};
use rolecast_providers::{Fallback, Guided, PRESETS, Provider};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Result, invalid, prefixed};
use crate::notice::Notifier;
use crate::settings::Time;
use crate::{ModelSource, Notice, Settings, Setup};
use lazy::LazyModel;
use own::ModelChoice;

const LOCAL: &str = "local";
const MAX_ALIAS_DEPTH: usize = 8;

/// A table under `[models]`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct ModelTable {
    model: String,
    base_url: Option<String>,
    api_key_env: Option<String>,
    context_window: Option<u64>,
    max_output_tokens: Option<u32>,
    stall_timeout: Option<Time>,
    effort: Option<Effort>,
    guided: Option<bool>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// Headers, each with the variable that holds its value.
    #[serde(default)]
    headers_env: BTreeMap<String, String>,
    #[serde(default)]
    body: Map<String, Value>,
}

#[derive(Clone)]
pub(crate) struct Models {
    /// The name of the root's model.
    pub name: String,
    /// Where that name came from, if the user gave none.
    source: Option<ModelSource>,
    /// The root's model, once it is open.
    root: Option<Arc<dyn Model>>,
    settings: Arc<Settings>,
    /// From a flag or a variable, so it beats a model's table.
    explicit_effort: Option<Effort>,
    /// What one run changes.
    choice: ModelChoice,
    cache: PathBuf,
    notifier: Notifier,
}

/// The name of the root's model, and where it came from if the user gave none.
pub(crate) fn root_model(setup: &Setup) -> (String, Option<ModelSource>) {
    if let Some(model) = &setup.builder.extensions.model {
        (model.name().into(), None)
    } else if let Some(name) = &setup.explicit.model {
        (name.clone(), None)
    } else if let Some(name) = &setup.settings.model {
        (name.clone(), Some(ModelSource::Config))
    } else if let Some(provider) = Provider::from_env() {
        (provider.name(), Some(ModelSource::ApiKey))
    } else {
        (embedded::default_name(), Some(ModelSource::Embedded))
    }
}

impl Models {
    pub fn new(setup: &Setup) -> Self {
        let (name, source) = root_model(setup);
        Self {
            name,
            source,
            root: setup.builder.extensions.model.clone(),
            settings: Arc::new(setup.settings.clone()),
            explicit_effort: setup.explicit.effort,
            choice: ModelChoice::default(),
            cache: setup.home.join("models"),
            notifier: setup.builder.notifier.clone(),
        }
    }

    /// Opens the root's model now, so that a missing key is found before a run starts.
    pub fn checked(mut self) -> Result<Self> {
        if self.root.is_some() {
            return Ok(self);
        }
        if self.settings.base_url.is_some() && self.settings.model.is_none() {
            return Err("--base-url needs --model too, as in --model openai:NAME".into());
        }
        self.root = Some(self.by_name(&self.name, 0)?);
        if let Some(source) = self.source {
            self.notifier.send(Notice::ModelChosen { name: self.name.clone(), source });
        }
        Ok(self)
    }

    /// A runtime builder with the root's model and every alias under `[models]`.
    pub fn builder(&self) -> RuntimeBuilder {
        let root = self.shared(&self.name);
        let mut builder = Runtime::builder(root.clone());
        for alias in self.settings.models.keys() {
            let model = if *alias == self.name { root.clone() } else { self.shared(alias) };
            builder = builder.model(alias, model);
        }
        builder
    }

    /// The root's model if it is open and has this name, or else one that opens at its first request.
    pub fn shared(&self, name: &str) -> Arc<dyn Model> {
        if let Some(root) = &self.root
            && name == self.name
        {
            return root.clone();
        }
        let models = self.clone();
        let owned_name = name.to_owned();
        Arc::new(LazyModel::new(name, move || models.by_name(&owned_name, 0)))
    }

    /// The model with this name, opened now.
    pub fn checked_by_name(&self, name: &str) -> Result<Arc<dyn Model>> {
        if name == self.name { Ok(self.shared(name)) } else { self.by_name(name, 0) }
    }

    pub fn with_root(self, model: Arc<dyn Model>) -> Self {
        Self { root: Some(model), ..self }
    }

    /// Every API key in the environment that Rolecast knows of.
    pub fn keys(&self) -> Vec<String> {
        let mut variables: Vec<&str> = PRESETS.iter().flat_map(|preset| preset.key_variables).copied().collect();
        for value in self.settings.models.values() {
            let tables = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            variables.extend(tables.iter().filter_map(|table| table["api-key-env"].as_str()));
            let headers = tables.iter().filter_map(|table| table["headers-env"].as_object());
            variables.extend(headers.flat_map(Map::values).filter_map(Value::as_str));
        }
        variables.extend(["HF_TOKEN", "ROLECAST_TOKEN"]);
        variables.into_iter().filter_map(|name| Some(std::env::var(name).ok()?.trim().to_owned())).collect()
    }

    fn by_name(&self, name: &str, depth: usize) -> Result<Arc<dyn Model>> {
        if depth >= MAX_ALIAS_DEPTH {
            return Err("it leads back to itself".into());
        }
        if let Some(value) = self.settings.models.get(name) {
            return self.by_value(value, depth + 1).map_err(|faults| prefixed(format!("[models] {name}"), &faults));
        }
        let provider = provider_of(name);
        let names_a_provider =
            name.contains(':') || provider == LOCAL || PRESETS.iter().any(|preset| preset.name == provider);
        let hint = did_you_mean(name, self.settings.models.keys().map(String::as_str));
        if !names_a_provider && !hint.is_empty() {
            return Err(format!("[models] has no '{name}'.{hint}").into());
        }
        let mut table = ModelTable { model: name.into(), ..ModelTable::default() };
        // The base URL names the root's server, which also serves the other models of the same provider.
        if provider == provider_of(self.root_spec()) {
            table.base_url = self.settings.base_url.clone();
        }
        self.open(table)
    }

    /// The `PROVIDER:NAME` that the root's name stands for. Of a list of fallbacks, it is the first.
    fn root_spec(&self) -> &str {
        let follow_alias = |name: &&str| {
            let value = self.settings.models.get(*name)?;
            let first = value.get(0).unwrap_or(value);
            first.get("model").unwrap_or(first).as_str()
        };
        std::iter::successors(Some(self.name.as_str()), follow_alias).take(MAX_ALIAS_DEPTH).last().unwrap_or_default()
    }

    /// Opens a value under `[models]`: another name, a list of fallbacks, or a table.
    fn by_value(&self, value: &Value, depth: usize) -> Result<Arc<dyn Model>> {
        match value {
            Value::String(name) => self.by_name(name, depth),
            Value::Array(list) => {
                let (first, rest) = list.split_first().ok_or("the list is empty")?;
                let mut fallback = Fallback::new(self.by_value(first, depth)?);
                for next in rest {
                    fallback = fallback.or(self.by_value(next, depth)?);
                }
                Ok(Arc::new(fallback))
            }
            table => {
                let mut table = ModelTable::deserialize(table).map_err(invalid)?;
                if table.base_url.is_none() && table.model == self.root_spec() {
                    table.base_url = self.settings.base_url.clone();
                }
                self.open(table)
            }
        }
    }

    fn open(&self, table: ModelTable) -> Result<Arc<dyn Model>> {
        let is_guided = table.guided.unwrap_or(provider_of(&table.model) == LOCAL);
        let model = self.open_unguided(table)?;
        Ok(if is_guided { Arc::new(Guided::new(model)) } else { model })
    }

    fn open_unguided(&self, table: ModelTable) -> Result<Arc<dyn Model>> {
        let (provider, name) = table.model.split_once(':').unwrap_or((&table.model, ""));
        if provider.eq_ignore_ascii_case(LOCAL) {
            if !table.headers.is_empty() || !table.headers_env.is_empty() || !table.body.is_empty() {
                return Err("the embedded model has no server: remove headers, headers-env and body".into());
            }
            if self.explicit_effort.or(table.effort).is_some() {
                return Err("the embedded model has no levels of effort: leave out effort".into());
            }
            return embedded::open(name, &table, &self.cache, &self.notifier);
        }
        let mut provider = Provider::named(&table.model)?.price_list(self.settings.prices.clone());
        if self.settings.max_cost.is_some() {
            check_prices(&provider)?;
        }
        if let Some(variable) = &table.api_key_env {
            let Ok(key) = std::env::var(variable) else {
                return Err(Faults::new(ErrorKind::Auth, format!("{} needs a key: set {variable}", table.model)));
            };
            provider = provider.api_key(key);
        }
        if let Some(url) = table.base_url {
            provider = provider.base_url(url);
        }
        if let Some(url) = &self.choice.base_url {
            provider = provider.base_url(url).without_key();
        }
        if let Some(key) = &self.choice.api_key {
            provider = provider.api_key(key);
        }
        if let Some(tokens) = table.context_window {
            provider = provider.context_window(tokens);
        }
        if let Some(tokens) = table.max_output_tokens {
            provider = provider.max_output_tokens(tokens);
        }
        if let Some(time) = table.stall_timeout {
            provider = provider.stall_timeout(time.duration());
        }
        if let Some(effort) = self.explicit_effort.or(table.effort).or(self.settings.effort) {
            provider = provider.effort(effort);
        }
        for (name, value) in table.headers {
            provider = provider.header(name, value);
        }
        for (name, variable) in table.headers_env {
            let Ok(value) = std::env::var(&variable) else {
                let message = format!("{} needs its header {name}: set {variable}", table.model);
                return Err(Faults::new(ErrorKind::Auth, message));
            };
            provider = provider.header(name, value.trim());
        }
        for (name, value) in table.body {
            provider = provider.body_field(name, value);
        }
        Ok(Arc::new(provider.connect()?))
    }
}

fn check_prices(provider: &Provider) -> Result<()> {
    if provider.has_cost() {
        return Ok(());
    }
    Err(format!("--max-cost needs prices: add [prices.\"{}\"] to rolecast.toml", provider.name()).into())
}

/// The `PROVIDER` of `PROVIDER:NAME`.
pub(crate) fn provider_of(spec: &str) -> String {
    spec.split(':').next().unwrap_or_default().trim().to_lowercase()
}
