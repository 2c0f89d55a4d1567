use std::num::NonZeroUsize;

use serde::Deserialize;
use serde_json::Value;

use crate::Result;
use crate::files::Source;

/// The shape of a decoder, from its `config.json`.
#[derive(Deserialize)]
pub(crate) struct Config {
    pub model_type: String,
    pub max_position_embeddings: usize,
    pub vocab_size: usize,
    pub(super) hidden_size: usize,
    pub(super) intermediate_size: usize,
    pub(super) num_hidden_layers: usize,
    pub(super) rms_norm_eps: f32,
    num_attention_heads: NonZeroUsize,
    num_key_value_heads: Option<NonZeroUsize>,
    head_dim: Option<usize>,
    rope_theta: Option<f64>,
    #[serde(default, alias = "rope_parameters")]
    rope_scaling: Value,
    /// Despite its name, 1 marks a layer that rotates and 0 one that does not.
    #[serde(default)]
    no_rope_layers: Vec<u8>,
    #[serde(default)]
    use_sliding_window: bool,
}

impl Config {
    pub fn read(source: &Source<'_>) -> Result<Self> {
        let config: Self = source.config(&["llama", "smollm3", "qwen2", "qwen3"])?;
        if !config.rope_scaling.is_null() && config.rope_scaling["rope_type"] != "default" {
            return Err(source.unsupported("it uses scaled rotary positions"));
        }
        if config.use_sliding_window {
            return Err(source.unsupported("it uses sliding-window attention"));
        }
        Ok(config)
    }

    pub(super) fn heads(&self) -> usize {
        self.num_attention_heads.get()
    }

    pub(super) fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads).get()
    }

    pub(super) fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    pub(super) fn rotation_base(&self) -> f64 {
        self.rope_theta.or(self.rope_scaling["rope_theta"].as_f64()).unwrap_or(10_000.0)
    }

    pub(super) fn rotates(&self, layer: usize) -> bool {
        self.no_rope_layers.get(layer) != Some(&0)
    }
}
