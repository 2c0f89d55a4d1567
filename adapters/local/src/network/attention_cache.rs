/// The tokens that a decoder has read, with each layer's keys and values for them.
#[derive(Default)]
pub(crate) struct AttentionCache {
    pub tokens: Vec<u32>,
    /// Each holds a row for each token: its keys, and then its values. Rows past the tokens are scratch space.
    pub layers: Vec<Vec<f32>>,
    /// The length of a row.
    pub width: usize,
}

impl AttentionCache {
    /// An independent cache of the first `length` tokens.
    pub fn fork(&self, length: usize) -> Self {
        let layers = self.layers.iter().map(|rows| rows[..length * self.width].to_vec()).collect();
        Self { tokens: self.tokens[..length].to_vec(), layers, width: self.width }
    }

    /// How many tokens at the start of `prompt` it has read.
    pub fn shared_with(&self, prompt: &[u32]) -> usize {
        self.tokens.iter().zip(prompt).take_while(|(a, b)| a == b).count()
    }

    /// Writes a layer's keys and values after those of the tokens read, and returns all of its rows.
    pub(super) fn extend(&mut self, layer: usize, keys: &[f32], values: &[f32], key_width: usize) -> &[f32] {
        self.width = 2 * key_width;
        if layer == self.layers.len() {
            self.layers.push(Vec::new());
        }
        let rows = &mut self.layers[layer];
        rows.truncate(self.tokens.len() * self.width);
        for (keys, values) in keys.chunks(key_width).zip(values.chunks(key_width)) {
            rows.extend(keys);
            rows.extend(values);
        }
        rows
    }
}
