//! Llama and its close relatives. SmolLM3 skips the rotation in some layers, Qwen2 adds biases, Qwen3 norms each head.

use rayon::prelude::*;

use super::math::{View, add, gate, normalize, softmax};
use super::{AttentionCache, Config};
use crate::Result;
use crate::files::Weights;
use crate::matrix::{Matrix, Vectors};

/// The most tokens in one pass. Their sums then fit the processor's fastest cache.
pub(crate) const CHUNK: usize = 64;

pub(crate) struct Decoder {
    config: Config,
    /// The angle by which each pair of a head turns from one position to the next.
    frequencies: Vec<f64>,
    embedding: Matrix,
    layers: Vec<Layer>,
    norm: Vec<f32>,
    output: Matrix,
}

struct Layer {
    index: usize,
    attention_norm: Vec<f32>,
    query: Linear,
    key: Linear,
    value: Linear,
    query_norm: Option<Vec<f32>>,
    key_norm: Option<Vec<f32>>,
    mix: Linear,
    feed_norm: Vec<f32>,
    gate: Linear,
    up: Linear,
    down: Linear,
}

struct Linear {
    weight: Matrix,
    bias: Option<Vec<f32>>,
}

/// The sine and cosine of each pair's angle, for each token of a chunk.
type Rotations = [Vec<(f32, f32)>];

impl Decoder {
    pub fn new(config: Config, weights: &Weights) -> Result<Self> {
        let table = |name| weights.matrix(name, config.vocab_size, config.hidden_size);
        let embedding = table("model.embed_tokens.weight")?;
        Ok(Self {
            output: if weights.has("lm_head.weight") { table("lm_head.weight")? } else { embedding.clone() },
            embedding,
            layers: (0..config.num_hidden_layers).map(|i| Layer::new(i, &config, weights)).collect::<Result<_>>()?,
            norm: weights.vector("model.norm.weight", config.hidden_size)?,
            frequencies: config.frequencies(weights.optional_vector("rope_freqs.weight", config.head_size() / 2)?),
            config,
        })
    }

    /// How many tokens it scores.
    pub fn vocabulary_size(&self) -> usize {
        self.config.vocab_size
    }

    /// Reads a chunk of tokens into `cache`. After each of the last `scored`, it scores every token that could follow.
    /// `None` if `stop` said so first.
    pub fn read(
        &self,
        tokens: &[u32],
        scored: usize,
        cache: &mut AttentionCache,
        stop: &dyn Fn() -> bool,
    ) -> Result<Option<Vec<f32>>> {
        let positions = (cache.tokens.len()..).take(tokens.len());
        let rotations: Vec<_> = positions.map(|position| self.rotation_at(position)).collect();
        let mut state = self.embedding.rows(tokens)?;
        for layer in &self.layers {
            if stop() {
                return Ok(None);
            }
            let attended = layer.attend(&state, &rotations, cache, &self.config)?;
            add(&mut state, &attended);
            let fed = layer.feed_forward(&state, &self.config)?;
            add(&mut state, &fed);
        }
        cache.tokens.extend(tokens);
        if scored == 0 {
            return Ok(Some(Vec::new()));
        }
        let last = &state[(tokens.len() - scored) * self.config.hidden_size..];
        self.output.multiply(&normalized(last, &self.norm, &self.config)).map(Some)
    }

    fn rotation_at(&self, position: usize) -> Vec<(f32, f32)> {
        let angles = self.frequencies.iter().map(|frequency| (frequency * position as f64).sin_cos());
        angles.map(|(sin, cos)| (sin as f32, cos as f32)).collect()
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
            index,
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
        state: &[f32],
        rotations: &Rotations,
        cache: &mut AttentionCache,
        config: &Config,
    ) -> Result<Vec<f32>> {
        let state = normalized(state, &self.attention_norm, config);
        let heads = |linear: &Linear, norm: &Option<Vec<f32>>| -> Result<_> {
            let mut heads = linear.forward(&state)?;
            if let Some(norm) = norm {
                normalize(&mut heads, norm, config.rms_norm_eps);
            }
            if config.rotates(self.index) {
                rotate(&mut heads, rotations, config);
            }
            Ok(heads)
        };
        let queries = heads(&self.query, &self.query_norm)?;
        let keys = heads(&self.key, &self.key_norm)?;
        let values = self.value.forward(&state)?;
        let rows = cache.extend(self.index, &keys, &values, config.key_heads() * config.head_size());
        self.mix.forward(&attention(&queries, rows, config))
    }

    fn feed_forward(&self, state: &[f32], config: &Config) -> Result<Vec<f32>> {
        let state = normalized(state, &self.feed_norm, config);
        let (gates, mut values) = (self.gate.forward(&state)?, self.up.forward(&state)?);
        let width = config.intermediate_size;
        values.par_chunks_mut(width).zip(gates.par_chunks(width)).for_each(|(values, gates)| gate(values, gates));
        self.down.forward(&Vectors::new(values, width))
    }
}

impl Linear {
    fn forward(&self, input: &Vectors) -> Result<Vec<f32>> {
        let mut output = self.weight.multiply(input)?;
        if let Some(bias) = &self.bias {
            output.chunks_mut(bias.len()).for_each(|output| add(output, bias));
        }
        Ok(output)
    }
}

fn normalized(state: &[f32], weights: &[f32], config: &Config) -> Vectors {
    let mut state = state.to_vec();
    normalize(&mut state, weights, config.rms_norm_eps);
    Vectors::new(state, weights.len())
}

fn rotate(heads: &mut [f32], rotations: &Rotations, config: &Config) {
    let (size, width) = (config.head_size(), heads.len() / rotations.len());
    let (stride, distance) = if config.rotates_neighbours { (2, 1) } else { (1, size / 2) };
    for (heads, rotation) in heads.chunks_mut(width).zip(rotations) {
        for head in heads.chunks_mut(size) {
            for (pair, &(sin, cos)) in rotation.iter().enumerate() {
                let (first, second) = (pair * stride, pair * stride + distance);
                let (x, y) = (head[first], head[second]);
                (head[first], head[second]) = (x * cos - y * sin, x * sin + y * cos);
            }
        }
    }
}

/// The queries are those of the last of the cache's `rows`.
fn attention(queries: &[f32], rows: &[f32], config: &Config) -> Vectors {
    let size = config.head_size();
    let (width, key_width) = (config.heads() * size, config.key_heads() * size);
    let (count, seen) = (queries.len() / width, rows.len() / (2 * key_width));
    // Heads that share keys are stacked as extra rows, so the keys are fetched once for them all.
    let sharing = config.heads() / config.key_heads();
    let attend = |key_head: usize| {
        let own = queries.chunks(sharing * size).skip(key_head).step_by(config.key_heads());
        let stacked = own.collect::<Vec<_>>().concat();
        let cached = |start: usize| View::new(&rows[start + key_head * size..], [seen, size], 2 * key_width);
        let scale = (size as f32).sqrt().recip();
        let mut scores = View::new(&stacked, [count * sharing, size], size).multiply(cached(0).transposed(), scale);
        for (row, scores) in scores.chunks_mut(seen).enumerate() {
            let (earlier, later) = scores.split_at_mut(seen - count + row / sharing + 1);
            softmax(earlier);
            later.fill(0.0);
        }
        View::new(&scores, [count * sharing, seen], seen).multiply(cached(key_width), 1.0)
    };
    let attended: Vec<_> = (0..config.key_heads()).into_par_iter().map(attend).collect();
    let of_token = |token| attended.iter().map(move |heads| &heads[token * sharing * size..][..sharing * size]);
    Vectors::new((0..count).flat_map(of_token).collect::<Vec<_>>().concat(), width)
}
