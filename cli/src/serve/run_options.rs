//! The options that a run and its resume share, and attachments.

use std::num::NonZeroU32;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rolecast::host::ModelChoice;
use rolecast::host::settings::{Settings, Time};
use rolecast::{Effort, Faults, Host, Run};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelAndLimits {
    /// The run's own model, as `PROVIDER:NAME` or an alias.
    model: Option<String>,
    /// The server of that model. It never gets a key of the session's.
    base_url: Option<String>,
    /// The key for that model. It is never stored, so a resume needs the model and the key again.
    api_key: Option<String>,
    effort: Option<Effort>,
    /// Model calls of one frame.
    max_steps: Option<u32>,
    /// How deep frames nest.
    max_depth: Option<u32>,
    /// Child frames.
    max_spawns: Option<u32>,
    /// Model calls.
    max_calls: Option<u32>,
    /// Model and tool calls under way at once.
    max_parallel: Option<NonZeroU32>,
    /// Input and output tokens together.
    max_tokens: Option<u64>,
    /// Money, for models that have prices.
    max_cost: Option<f64>,
    /// Seconds from the start or the resume.
    #[schemars(with = "Option<f64>")]
    timeout: Option<Time>,
}

impl ModelAndLimits {
    pub fn limits_cost(&self) -> bool {
        self.max_cost.is_some()
    }

    pub async fn apply(self, host: &Host, run: Run) -> Result<Run, Faults> {
        let mut settings = Settings::default();
        settings.max_steps = self.max_steps;
        settings.max_depth = self.max_depth;
        settings.max_spawns = self.max_spawns;
        settings.max_calls = self.max_calls;
        settings.max_parallel = self.max_parallel;
        settings.max_tokens = self.max_tokens;
        settings.max_cost = self.max_cost;
        settings.timeout = self.timeout;
        let limits = settings.limits(run.get_limits());
        let mut choice = ModelChoice::default();
        choice.model = self.model;
        choice.base_url = self.base_url;
        choice.api_key = self.api_key;
        choice.effort = self.effort;
        if self.max_cost.is_some() {
            host.check_has_prices(choice.model.as_deref())?;
        }
        host.choose_model(run.limits(limits), choice).await
    }
}

/// A picture, a PDF or a text that comes with the prompt. Its kind is told from its bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    /// What the model is told that it is called.
    pub name: String,
    /// The file's bytes, in base64.
    pub data: String,
}

impl Attachment {
    /// Reading a PDF takes a while, so it happens on another thread.
    pub async fn read(self) -> Result<rolecast::Attachment, Faults> {
        tokio::task::spawn_blocking(move || self.decode()).await.map_err(|error| error.to_string())?
    }

    /// For a file of an earlier message, which a chat sends again with each turn. One that cannot be used has failed
    /// its own turn, so now the model only reads why it is missing.
    pub async fn read_earlier(file: Result<Self, Faults>) -> rolecast::Attachment {
        let read = async { file?.read().await };
        read.await.unwrap_or_else(|problem| rolecast::Attachment::Text {
            name: "unreadable file".into(),
            text: format!("[It is left out, because it was refused: {problem}]"),
        })
    }

    fn decode(&self) -> Result<rolecast::Attachment, Faults> {
        let invalid = |problem: &dyn std::fmt::Display| format!("the attachment '{}': {problem}", self.name);
        let bytes = BASE64_STANDARD.decode(&self.data).map_err(|_| invalid(&"its data is not base64"))?;
        Ok(rolecast::tools::attachment(&self.name, &bytes[..]).map_err(|error| invalid(&error))?)
    }
}
