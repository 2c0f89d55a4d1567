//! A model for one run, such as one that a tenant chooses and pays for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rolecast_core::{Effort, Model, Run, lock};
use rolecast_providers::Provider;
use serde::{Deserialize, Serialize};

use super::Models;
use crate::Host;
use crate::error::{Result, blocking};
use crate::note::{Note, may_hold_secret};

/// How many a host keeps open, with their connections.
const MAX_OPEN: usize = 1024;

/// What one run changes about the host's model.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ModelChoice {
    /// `PROVIDER:NAME`, or an alias under `[models]`.
    pub model: Option<String>,
    /// Another server. It never gets a key of the host's.
    pub base_url: Option<String>,
    /// The key. It is never stored.
    #[serde(skip)]
    pub api_key: Option<String>,
    /// How hard the model thinks.
    pub effort: Option<Effort>,
}

#[derive(Default)]
pub(crate) struct OpenModels(Mutex<HashMap<ModelChoice, Arc<dyn Model>>>);

impl Host {
    /// Gives a run its own model. Runs with different keys share no connection and no pause after a rate limit.
    ///
    /// [`Host::resume`] takes up the choice, unless it had a secret. Then give it to the resumed run again.
    pub async fn choose_model(&self, run: Run, choice: ModelChoice) -> Result<Run> {
        if choice == ModelChoice::default() {
            return Ok(run);
        }
        let has_secret = choice.api_key.is_some() || choice.base_url.as_deref().is_some_and(may_hold_secret);
        let mut note = Note::deserialize(run.get_note()).unwrap_or_else(|_| Note::of(&self.setup));
        note.own_model = Some(choice.clone()).filter(|_| !has_secret);
        Ok(run.model(self.open_model(choice).await?).note(note.to_json()?))
    }

    /// Fails unless the cost of this model, or else of the host's, is known. A limit on cost would not hold otherwise.
    pub fn check_has_prices(&self, model: Option<&str>) -> Result<()> {
        let models = Models::new(&self.setup);
        if models.root.is_some() && model.is_none() {
            return Ok(());
        }
        let mut models = Models { name: model.map_or(models.name.clone(), Into::into), ..models };
        models.name = models.root_spec().into();
        if super::provider_of(&models.name) == super::LOCAL {
            return Ok(());
        }
        super::check_prices(&Provider::named(&models.name)?.price_list(models.settings.prices.clone()))
    }

    /// The model of a choice, such as one for [`Delegate::model`](rolecast_core::Delegate::model).
    pub async fn open_model(&self, choice: ModelChoice) -> Result<Arc<dyn Model>> {
        if let Some(model) = lock(&self.open_models.0).get(&choice) {
            return Ok(model.clone());
        }
        let (models, wanted) = (Models::new(&self.setup), choice.clone());
        let model = blocking(move || models.chosen(wanted)).await?;
        let mut open = lock(&self.open_models.0);
        if open.len() >= MAX_OPEN {
            open.clear();
        }
        Ok(open.entry(choice).or_insert(model).clone())
    }
}

impl Models {
    fn chosen(mut self, choice: ModelChoice) -> Result<Arc<dyn Model>> {
        if self.root.is_some() && choice.model.is_none() {
            return Err("the host has the application's own model, which a run cannot change: name a model".into());
        }
        let name = choice.model.clone().unwrap_or_else(|| self.name.clone());
        let is_remote = !self.settings.models.contains_key(&name) && super::provider_of(&name) != super::LOCAL;
        if !is_remote && (choice.base_url.is_some() || choice.api_key.is_some()) {
            return Err(format!("a run's own key or server needs a model as PROVIDER:NAME, and not '{name}'").into());
        }
        self.explicit_effort = choice.effort.or(self.explicit_effort);
        self.choice = choice;
        self.by_name(&name, 0)
    }
}
