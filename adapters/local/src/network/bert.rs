use std::num::NonZeroUsize;

use candle_core::{DType, Device, Module, Result, Tensor};
use candle_nn::ops::softmax_last_dim;
use candle_nn::{Activation, Embedding, LayerNorm, Linear, VarBuilder, embedding, layer_norm, linear};
use serde::Deserialize;

/// The shape of an encoder, from its `config.json`.
#[derive(Deserialize)]
pub(crate) struct BertConfig {
    pub max_position_embeddings: usize,
    vocab_size: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: NonZeroUsize,
    hidden_act: Activation,
    layer_norm_eps: f64,
}

pub(crate) struct Bert {
    config: BertConfig,
    words: Embedding,
    /// Each position's embedding, plus that of the first segment, in which every token lies.
    positions: Tensor,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    mix: Linear,
    attention_norm: LayerNorm,
    up: Linear,
    down: Linear,
    feed_norm: LayerNorm,
}

impl Bert {
    pub fn new(config: BertConfig, weights: &VarBuilder<'_>) -> Result<Self> {
        let table = |name, rows| embedding(rows, config.hidden_size, weights.pp("embeddings").pp(name));
        let segment = table("token_type_embeddings", config.type_vocab_size)?.embeddings().get(0)?;
        let positions = table("position_embeddings", config.max_position_embeddings)?;
        let layer = |index| Layer::new(&config, &weights.pp("encoder.layer").pp(index));
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            positions: positions.embeddings().broadcast_add(&segment)?,
            norm: layer_norm(config.hidden_size, config.layer_norm_eps, weights.pp("embeddings.LayerNorm"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
            config,
        })
    }

    /// For each text, the mean of its tokens' states, scaled to length 1.
    pub fn embed(&self, texts: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let length = texts.iter().map(|text| text.len()).max().unwrap_or(0);
        let padded = || texts.iter().flat_map(|text| (0..length).map(|position| text.get(position)));
        let shape = (texts.len(), length);
        let tokens = Tensor::from_vec(padded().map(|id| *id.unwrap_or(&0)).collect(), shape, &Device::Cpu)?;
        let real = Tensor::from_vec(padded().map(|id| u8::from(id.is_some())).collect(), shape, &Device::Cpu)?;
        let real = real.to_dtype(DType::F32)?.unsqueeze(1)?;
        // The logarithm is 0 for a token and minus infinity for padding.
        let mask = real.log()?.unsqueeze(1)?;

        let state = self.words.forward(&tokens)?.broadcast_add(&self.positions.narrow(0, 0, length)?)?;
        let mut state = self.norm.forward(&state)?;
        for layer in &self.layers {
            state = layer.forward(&state, &mask, &self.config)?;
        }
        let sums = real.matmul(&state)?.squeeze(1)?;
        sums.broadcast_div(&sums.sqr()?.sum_keepdim(1)?.sqrt()?)?.to_vec2()
    }
}

impl Layer {
    fn new(config: &BertConfig, weights: &VarBuilder<'_>) -> Result<Self> {
        let (hidden, inner) = (config.hidden_size, config.intermediate_size);
        let square = |name| linear(hidden, hidden, weights.pp(name));
        let norm = |name| layer_norm(hidden, config.layer_norm_eps, weights.pp(name));
        Ok(Self {
            query: square("attention.self.query")?,
            key: square("attention.self.key")?,
            value: square("attention.self.value")?,
            mix: square("attention.output.dense")?,
            attention_norm: norm("attention.output.LayerNorm")?,
            up: linear(hidden, inner, weights.pp("intermediate.dense"))?,
            down: linear(inner, hidden, weights.pp("output.dense"))?,
            feed_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, state: &Tensor, mask: &Tensor, config: &BertConfig) -> Result<Tensor> {
        let (texts, length, hidden) = state.dims3()?;
        let size = hidden / config.num_attention_heads;
        let shape = (texts, length, config.num_attention_heads.get(), size);
        let heads = |linear: &Linear| linear.forward(state)?.reshape(shape)?.transpose(1, 2)?.contiguous();
        let scores = (heads(&self.query)? / (size as f64).sqrt())?.matmul(&heads(&self.key)?.t()?)?;
        let attended = softmax_last_dim(&scores.broadcast_add(mask)?)?.matmul(&heads(&self.value)?)?;
        let mixed = self.mix.forward(&attended.transpose(1, 2)?.reshape(state.shape())?)?;
        let state = self.attention_norm.forward(&(mixed + state)?)?;
        let fed = self.down.forward(&config.hidden_act.forward(&self.up.forward(&state)?)?)?;
        self.feed_norm.forward(&(fed + state)?)
    }
}
