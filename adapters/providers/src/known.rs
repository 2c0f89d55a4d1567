//! Facts about hosted models. `refresh_models.py` writes the table from LiteLLM's list (MIT, by Berri AI).

use serde::Deserialize;

use crate::{Preset, Prices};

/// One model a line, with its name first.
pub(crate) const TABLE: &str = include_str!("../models.jsonl");

#[derive(Clone, Copy, Deserialize)]
pub(crate) struct KnownModel {
    /// The longest prompt, in tokens.
    pub context: u64,
    /// The longest reply, in tokens.
    pub output: u32,
    pub thinking: Thinking,
    /// In US dollars.
    prices: Prices,
    /// The prompt length above which a whole request has other prices.
    long: Option<(u64, Prices)>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Thinking {
    No,
    Yes,
    /// It takes Anthropic's adaptive thinking.
    Adaptive,
    /// The same, and thinks even if it is not asked to.
    Always,
}

impl KnownModel {
    pub fn find(preset: &Preset, model: &str) -> Option<Self> {
        let provider = preset.name.trim_end_matches("-responses");
        let start = format!(r#"{{"name":"{provider}:{}","#, model.trim_start_matches("models/"));
        serde_json::from_str(TABLE.lines().find(|line| line.starts_with(&start))?).ok()
    }

    pub fn prices(&self, input_tokens: u64) -> Prices {
        match self.long {
            Some((threshold, prices)) if input_tokens > threshold => prices,
            _ => self.prices,
        }
    }
}
