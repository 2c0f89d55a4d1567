use rolecast_local::{DEFAULT_EMBEDDER, Embedder};

use crate::options;

fn embed(texts: &[&str]) -> Vec<Vec<f32>> {
    Embedder::open(DEFAULT_EMBEDDER, &options()).unwrap().embed(texts).unwrap()
}

fn similarity(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The figures are what the Python library sentence-transformers gives for these texts.
#[test]
fn matches_the_published_similarities() {
    let vectors = embed(&["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]);
    for (a, b, expected) in [(0, 0, 1.0), (0, 1, 0.6660), (0, 2, 0.1046), (1, 2, 0.1411)] {
        let found = similarity(&vectors[a], &vectors[b]);
        assert!((found - expected).abs() < 1e-3, "{a} and {b}: {found}");
    }
}

#[test]
fn a_vector_does_not_depend_on_its_batch() {
    let texts = [900, 0, 7, 3, 30, 1, 12, 5, 2, 20].map(|words| "review code ".repeat(words));
    let texts = texts.each_ref().map(String::as_str);
    for (text, vector) in texts.iter().zip(embed(&texts)) {
        assert!((similarity(&vector, &embed(&[text])[0]) - 1.0).abs() < 1e-4);
    }
    assert!(embed(&[]).is_empty());
}
