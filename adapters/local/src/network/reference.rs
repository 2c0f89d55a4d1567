//! Compares each family's scores with those of transformers, from `fixtures/reference.py`.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use serde::Deserialize;
use serde_json::Value;

use super::{AttentionCache, CHUNK, Config, Decoder};
use crate::Options;
use crate::files::Source;

/// Rounding the weights and the vectors explains this much.
const TOLERANCE: f32 = 0.1;

#[derive(Deserialize)]
struct Reference {
    config: Value,
    shapes: HashMap<String, Vec<usize>>,
    tokens: Vec<u32>,
    scores: Vec<f32>,
}

fn references() -> Vec<Reference> {
    serde_json::from_str(include_str!("../../fixtures/reference.json")).unwrap()
}

fn tensor(name: &str, shape: &[usize]) -> Tensor {
    let middle = if name.contains("norm") { 1.0 } else { 0.0 };
    let level = |index: usize| (crc32fast::hash(format!("{name} {}", index * 7919).as_bytes()) % 127) as f32 - 63.0;
    let values: Vec<_> = (0..shape.iter().product()).map(|index| middle + level(index) / 256.0).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

/// How far our scores are from the reference, as a share of its size.
fn error(reference: &Reference, chunk: usize) -> f32 {
    let folder = tempfile::tempdir().unwrap();
    let tensors: HashMap<_, _> = reference.shapes.iter().map(|(name, shape)| (name, tensor(name, shape))).collect();
    candle_core::safetensors::save(&tensors, folder.path().join("model.safetensors")).unwrap();
    std::fs::write(folder.path().join("config.json"), reference.config.to_string()).unwrap();
    let options = Options::new(folder.path());
    let source = Source::new(folder.path().to_str().unwrap(), "", &options).unwrap();
    let decoder = Decoder::new(Config::read(&source).unwrap(), &source.weights(&options).unwrap()).unwrap();

    let mut cache = AttentionCache::default();
    let mut scores = Vec::new();
    for tokens in reference.tokens.chunks(chunk) {
        scores = decoder.read(tokens, 1, &mut cache, &|| false).unwrap().unwrap();
    }
    let differences: f32 = scores.iter().zip(&reference.scores).map(|(ours, theirs)| (ours - theirs).powi(2)).sum();
    (differences / reference.scores.iter().map(|score| score * score).sum::<f32>()).sqrt()
}

#[test]
fn each_family_scores_as_in_transformers() {
    for reference in references() {
        for chunk in [1, 7, CHUNK] {
            let error = error(&reference, chunk);
            assert!(error < TOLERANCE, "{}, by {chunk}: {error}", reference.config["model_type"]);
        }
    }
}

#[test]
fn the_comparison_notices_a_missing_stretch() {
    let mut llama = references().remove(0);
    llama.config["rope_scaling"].take();
    assert!(error(&llama, CHUNK) > 2.0 * TOLERANCE);
}
