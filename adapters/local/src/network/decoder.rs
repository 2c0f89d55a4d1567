//! Llama and its close relatives. SmolLM3 skips the rotation in some layers, Qwen2 adds biases, Qwen3 norms each head.

use candle_core::quantized::QMatMul;
use candle_core::{Device, Module, Tensor};
use candle_nn::ops::{rms_norm, softmax_last_dim};
use candle_nn::rotary_emb::rope;

use super::{AttentionCache, Config};
use crate::Result;
use crate::files::Weights;

/// Tokens read in one pass. It bounds the memory of attention, and the work between two checks for a stop.
const CHUNK: usize = 64;

pub(crate) struct Decoder {
    config: Config,
    embedding: QMatMul,
    layers: Vec<Layer>,
    norm: Tensor,
    output: QMatMul,
}

struct Layer {
    attention_norm: Tensor,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Tensor>,
    key_norm: Option<Tensor>,
    mix: Linear,
    feed_norm: Tensor,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Linear {
    weight: QMatMul,
    bias: Option<Tensor>,
}

/// What every layer needs to know of a chunk's place in the text.
struct Positions {
    cos: Tensor,
    sin: Tensor,
    /// Hides later tokens from earlier ones.
    mask: Tensor,
}

impl Decoder {
    pub fn new(config: Config, weights: &Weights) -> Result<Self> {
        let table = |name| weights.matrix(name, config.vocab_size, config.hidden_size);
        let embedding = table("model.embed_tokens.weight")?;
        Ok(Self {
            output: if weights.has("lm_head.weight") { table("lm_head.weight")? } else { embedding.clone() },
            embedding,
            layers: (0..config.num_hidden_layers).map(|i| Layer::new(i, &config, weights)).collect::<Result<_>>()?,
            norm: weights.vector("model.norm.weight", config.hidden_size)?,
            config,
        })
    }

    /// Reads `tokens` into `cache` and scores every token that could follow.
    /// `None` if `stop` said so first; the cache then holds the chunks that were finished.
    pub fn read(
        &self,
        tokens: &[u32],
        cache: &mut AttentionCache,
        stop: &dyn Fn() -> bool,
    ) -> Result<Option<Vec<f32>>> {
        let mut last = None;
        for chunk in tokens.chunks(CHUNK) {
            let positions = Positions::new(cache.tokens.len(), chunk.len(), &self.config)?;
            let mut state = self.embedding.embedding(&Tensor::new(chunk, &Device::Cpu)?)?;
            for (index, layer) in self.layers.iter().enumerate() {
                if stop() {
                    return Ok(None);
                }
                state = (layer.attend(&state, index, &positions, cache, &self.config)? + state)?;
                state = (layer.feed_forward(&state, &self.config)? + state)?;
            }
            cache.tokens.extend(chunk);
            last = Some(state.narrow(0, chunk.len() - 1, 1)?);
        }
        let Some(last) = last else { return Ok(None) };
        let scores = self.output.forward(&rms_norm(&last, &self.norm, self.config.rms_norm_eps)?)?;
        Ok(Some(scores.flatten_all()?.to_vec1()?))
    }
}

impl Layer {
    fn new(index: usize, config: &Config, weights: &Weights) -> Result<Self> {
        let name = |part: &str, kind: &str| format!("model.layers.{index}.{part}.{kind}");
        let linear = |part, outputs, inputs| -> Result<_> {
            let weight = weights.matrix(&name(part, "weight"), outputs, inputs)?;
            Ok(Linear { weight, bias: weights.optional_vector(&name(part, "bias"), outputs)? })
        };
        let (hidden, inner, head) = (config.hidden_size, config.intermediate_size, config.head_size());
        let (queries, keys) = (config.heads().saturating_mul(head), config.key_heads().saturating_mul(head));
        Ok(Self {
            attention_norm: weights.vector(&name("input_layernorm", "weight"), hidden)?,
            query: linear("self_attn.q_proj", queries, hidden)?,
            key: linear("self_attn.k_proj", keys, hidden)?,
            value: linear("self_attn.v_proj", keys, hidden)?,
            query_norm: weights.optional_vector(&name("self_attn.q_norm", "weight"), head)?,
            key_norm: weights.optional_vector(&name("self_attn.k_norm", "weight"), head)?,
            mix: linear("self_attn.o_proj", hidden, queries)?,
            feed_norm: weights.vector(&name("post_attention_layernorm", "weight"), hidden)?,
            gate: linear("mlp.gate_proj", inner, hidden)?,
            up: linear("mlp.up_proj", inner, hidden)?,
            down: linear("mlp.down_proj", hidden, inner)?,
        })
    }

    fn attend(
        &self,
        state: &Tensor,
        index: usize,
        positions: &Positions,
        cache: &mut AttentionCache,
        config: &Config,
    ) -> Result<Tensor> {
        let (count, size) = (state.dim(0)?, config.head_size());
        let state = rms_norm(state, &self.attention_norm, config.rms_norm_eps)?;
        let heads = |linear: &Linear, norm: &Option<Tensor>, rotate: bool| -> Result<_> {
            let mut heads = linear.forward(&state)?.reshape((count, (), size))?.transpose(0, 1)?.contiguous()?;
            if let Some(norm) = norm {
                heads = rms_norm(&heads, norm, config.rms_norm_eps)?;
            }
            Ok(if rotate { rope(&heads.unsqueeze(0)?, &positions.cos, &positions.sin)?.squeeze(0)? } else { heads })
        };
        let rotate = config.rotates(index);
        let new = [heads(&self.key, &self.key_norm, rotate)?, heads(&self.value, &None, false)?];
        let [keys, values] = cache.extend(index, new)?;

        // Heads that share keys are stacked as extra rows, so the cache is never copied for them.
        let queries = (heads(&self.query, &self.query_norm, rotate)? / (size as f64).sqrt())?;
        let scores = queries.reshape((config.key_heads(), (), size))?.matmul(&keys.t()?)?;
        let masked = scores.reshape((config.heads(), count, ()))?.broadcast_add(&positions.mask)?;
        let attended = softmax_last_dim(&masked)?.reshape(scores.shape())?.matmul(&values)?;
        self.mix.forward(&attended.reshape(queries.shape())?.transpose(0, 1)?.contiguous()?.reshape((count, ()))?)
    }

    fn feed_forward(&self, state: &Tensor, config: &Config) -> Result<Tensor> {
        let state = rms_norm(state, &self.feed_norm, config.rms_norm_eps)?;
        self.down.forward(&(self.gate.forward(&state)?.silu()? * self.up.forward(&state)?)?)
    }
}

impl Linear {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let output = self.weight.forward(input)?;
        Ok(match &self.bias {
            Some(bias) => output.broadcast_add(bias)?,
            None => output,
        })
    }
}

impl Positions {
    fn new(start: usize, count: usize, config: &Config) -> Result<Self> {
        let (end, pairs, base) = (start + count, config.head_size() / 2, config.rotation_base());
        let table = |width: usize, cell: &dyn Fn(usize, usize) -> f32| {
            let cells = (start..end).flat_map(|position| (0..width).map(move |column| cell(position, column)));
            Tensor::from_vec(cells.collect(), (count, width), &Device::Cpu)
        };
        let angles = table(pairs, &|position, pair| (position as f64 / base.powf(pair as f64 / pairs as f64)) as f32)?;
        let mask = table(end, &|position, other| if other > position { f32::NEG_INFINITY } else { 0.0 })?;
        Ok(Self { cos: angles.cos()?, sin: angles.sin()?, mask })
    }
}
