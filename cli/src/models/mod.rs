//! Which model a name means. Each is opened at its first request, so one that is not used costs nothing.

#[cfg_attr(not(feature = "local"), path = "no_embedded.rs")]
pub mod embedded;
mod lazy;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rolecast::providers::{Fallback, PRESETS};
use rolecast::skills::Search;
use rolecast::{Model, Provider, Runtime, RuntimeBuilder, did_you_mean};
use serde::Deserialize;
use serde_json::Value;

use crate::app::App;
use crate::settings::{Settings, Time};
use crate::terminal;
pub use lazy::Lazy;

const LOCAL: &str = "local";
const MAX_ALIAS_DEPTH: usize = 8;

/// A table under `[models]`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Entry {
    model: String,
    base_url: Option<String>,
    api_key_env: Option<String>,
    context_window: Option<u64>,
    max_output_tokens: Option<u32>,
    stall_timeout: Option<Time>,
}

#[derive(Clone)]
pub struct Models {
    /// The root's model.
    pub name: String,
    /// Why that one, if the user named none.
    reason: Option<&'static str>,
    settings: Arc<Settings>,
    cache: PathBuf,
    opened: Option<Arc<dyn Model>>,
}

impl Models {
    pub fn new(app: &App) -> Self {
        let (name, reason) = match (&app.given.model, &app.settings.model) {
            (Some(name), _) => (name.clone(), None),
            (None, Some(name)) => (name.clone(), Some("from the config")),
            (None, None) => match Provider::from_env() {
                Some(provider) => (provider.name(), Some("as its key is set")),
                None => (
                    embedded::default_name(),
                    Some("as no model is configured and no key is set. It is small, so check what it says"),
                ),
            },
        };
        Self { name, reason, settings: Arc::new(app.settings.clone()), cache: app.home.join("models"), opened: None }
    }

    /// Checks the root's model now, so that a missing key is found before the run starts, and says which it is.
    pub fn checked(mut self) -> Result<Self> {
        ensure!(
            self.settings.model.is_some() || self.settings.base_url.is_none(),
            "--base-url needs --model too, as in --model openai:NAME"
        );
        self.opened = Some(self.by_name(&self.name, 0)?);
        if let Some(reason) = self.reason {
            terminal::note(&format!("Using {}, {reason}. --model picks another.", self.name));
        }
        Ok(self)
    }

    pub fn builder(&self) -> RuntimeBuilder {
        let root = self.shared(&self.name);
        let tier = |builder: RuntimeBuilder, alias: &String| {
            builder.model(alias, if *alias == self.name { root.clone() } else { self.shared(alias) })
        };
        self.settings.models.keys().fold(Runtime::builder(root.clone()), tier)
    }

    /// The root's model if it is open and has this name, or else one that opens at its first request.
    pub fn shared(&self, name: &str) -> Arc<dyn Model> {
        let (models, own) = (self.clone(), name.to_owned());
        let later = || Arc::new(Lazy::new(name, move || models.by_name(&own, 0))) as _;
        self.opened.clone().filter(|_| name == self.name).unwrap_or_else(later)
    }

    /// Another model, checked now.
    pub fn checked_by_name(&self, name: &str) -> Result<Arc<dyn Model>> {
        if name == self.name { Ok(self.shared(name)) } else { self.by_name(name, 0) }
    }

    pub fn with_root(self, model: Arc<dyn Model>) -> Self {
        Self { opened: Some(model), ..self }
    }

    /// Every API key in the environment that Rolecast knows of.
    pub fn keys(&self) -> Vec<String> {
        let tables = self
            .settings
            .models
            .values()
            .flat_map(|entry| entry.as_array().map_or(std::slice::from_ref(entry), Vec::as_slice));
        let variables = PRESETS.iter().flat_map(|preset| preset.key_variables).copied();
        let variables = variables.chain(tables.filter_map(|table| table["api-key-env"].as_str())).chain(["HF_TOKEN"]);
        variables.filter_map(|name| Some(std::env::var(name).ok()?.trim().to_owned())).collect()
    }

    fn by_name(&self, name: &str, depth: usize) -> Result<Arc<dyn Model>> {
        ensure!(depth < MAX_ALIAS_DEPTH, "it leads back to itself");
        match self.settings.models.get(name) {
            Some(entry) => self.by_value(entry, depth + 1).with_context(|| format!("[models] {name}")),
            None => {
                // The base URL is that of the root's server, which may serve tiers from the same provider too.
                let provider = provider_of(name);
                let same_provider = provider_of(self.root_spec()) == provider;
                let hint = did_you_mean(name, self.settings.models.keys().map(String::as_str));
                ensure!(
                    hint.is_empty()
                        || name.contains(':')
                        || PRESETS.iter().any(|p| p.name == provider)
                        || provider == LOCAL,
                    "[models] has no '{name}'.{hint}"
                );
                self.open(Entry {
                    model: name.into(),
                    base_url: self.settings.base_url.clone().filter(|_| same_provider),
                    ..Entry::default()
                })
            }
        }
    }

    /// The `PROVIDER:NAME` that the root's name leads to first.
    fn root_spec(&self) -> &str {
        let next = |name: &&str| {
            let entry = self.settings.models.get(*name)?;
            let first = entry.get(0).unwrap_or(entry);
            first.get("model").unwrap_or(first).as_str()
        };
        std::iter::successors(Some(self.name.as_str()), next).take(MAX_ALIAS_DEPTH).last().unwrap_or_default()
    }

    fn by_value(&self, entry: &Value, depth: usize) -> Result<Arc<dyn Model>> {
        match entry {
            Value::String(name) => self.by_name(name, depth),
            Value::Array(list) => {
                let mut models = list.iter().map(|entry| self.by_value(entry, depth));
                let first = Fallback::new(models.next().context("the list is empty")??);
                Ok(Arc::new(models.try_fold(first, |list, next| next.map(|next| list.or(next)))?))
            }
            table => {
                let mut entry = Entry::deserialize(table)?;
                let of_root = self.settings.base_url.clone().filter(|_| entry.model == self.root_spec());
                entry.base_url = entry.base_url.or(of_root);
                self.open(entry)
            }
        }
    }

    fn open(&self, entry: Entry) -> Result<Arc<dyn Model>> {
        let (provider, name) = entry.model.split_once(':').unwrap_or((&entry.model, ""));
        if provider.eq_ignore_ascii_case(LOCAL) {
            return embedded::open(name, &entry, &self.cache);
        }
        let mut provider = Provider::named(&entry.model)?;
        match self.settings.prices.get(&provider.name()) {
            Some(prices) => provider = provider.prices(*prices),
            None if self.settings.max_cost.is_some() => {
                bail!("--max-cost needs prices: add [prices.\"{}\"] to rolecast.toml", provider.name())
            }
            None => {}
        }
        if let Some(variable) = entry.api_key_env {
            provider = provider.api_key(
                std::env::var(&variable)
                    .ok()
                    .with_context(|| format!("{} needs a key: set {variable}", entry.model))?,
            );
        }
        provider = entry.base_url.into_iter().fold(provider, Provider::base_url);
        provider = entry.context_window.into_iter().fold(provider, Provider::context_window);
        provider = entry.max_output_tokens.into_iter().fold(provider, Provider::max_output_tokens);
        provider = entry.stall_timeout.map(Time::duration).into_iter().fold(provider, Provider::stall_timeout);
        Ok(Arc::new(provider.connect()?))
    }
}

/// The `PROVIDER` of `PROVIDER:NAME`.
pub fn provider_of(spec: &str) -> String {
    spec.split(':').next().unwrap_or_default().trim().to_lowercase()
}
