use std::f64::consts::TAU;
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
    no_rope_layers: Option<Vec<u8>>,
    #[serde(default)]
    use_sliding_window: bool,
    /// GGUF orders some models' heads so. Elsewhere the two halves of a head make the pairs.
    #[serde(default)]
    pub(super) rotates_neighbours: bool,
}

impl Config {
    pub fn read(source: &Source<'_>) -> Result<Self> {
        let config: Self = source.config(&["llama", "smollm3", "qwen2", "qwen3"])?;
        let scaling = &config.rope_scaling;
        if !scaling.is_null() && scaling["rope_type"] != "default" && scaling["rope_type"] != "llama3" {
            return Err(source.unsupported("it scales rotary positions in another way than Llama 3"));
        }
        if !config.heads().is_multiple_of(config.key_heads()) || config.head_size() == 0 {
            return Err(source.unsupported("its heads do not fit together"));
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

    /// The layers of an attention cache, and the length of its rows.
    pub fn cache_shape(&self) -> (usize, usize) {
        (self.num_hidden_layers, self.key_heads().saturating_mul(self.head_size()).saturating_mul(2))
    }

    /// The angle by which each pair of a head turns from one position to the next. A GGUF file brings `divisors`.
    pub(super) fn frequencies(&self, divisors: Option<Vec<f32>>) -> Vec<f64> {
        let base = self.rope_theta.or(self.rope_scaling["rope_theta"].as_f64()).unwrap_or(10_000.0);
        let pairs = self.head_size() / 2;
        let frequency = |pair: usize| {
            let plain = base.powf(-(pair as f64) / pairs as f64);
            divisors.as_ref().map_or_else(|| self.stretched(plain), |divisors| plain / f64::from(divisors[pair]))
        };
        (0..pairs).map(frequency).collect()
    }

    /// Llama 3.1 slows the pairs that turn only a few times over its original context.
    fn stretched(&self, frequency: f64) -> f64 {
        let keys = ["factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings"];
        let [Some(factor), Some(low), Some(high), Some(context)] = keys.map(|key| self.rope_scaling[key].as_f64())
        else {
            return frequency;
        };
        let turns = context * frequency / TAU;
        let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / factor)
    }

    pub(super) fn rotates(&self, layer: usize) -> bool {
        match &self.no_rope_layers {
            Some(layers) => layers.get(layer) != Some(&0),
            None => self.model_type != "smollm3" || !(layer + 1).is_multiple_of(4),
        }
    }
}
