use candle_core::{Result, Tensor};

/// Tokens of room added at a time, so that writing a token seldom copies the rest.
const GROWTH: usize = 256;

/// The tokens that a decoder has read, with each layer's keys and values for them.
#[derive(Default)]
pub(crate) struct AttentionCache {
    pub(super) tokens: Vec<u32>,
    /// Each is `(head, position, head size)`. Positions past the tokens are scratch space.
    layers: Vec<[Tensor; 2]>,
}

impl AttentionCache {
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    pub fn truncate(&mut self, length: usize) {
        self.tokens.truncate(length);
    }

    /// An independent cache of the first `length` tokens.
    pub fn fork(&self, length: usize) -> Result<Self> {
        if length == 0 {
            return Ok(Self::default());
        }
        let copy = |tensor: &Tensor| tensor.narrow(1, 0, length)?.force_contiguous();
        let layers = self.layers.iter().map(|[keys, values]| Ok([copy(keys)?, copy(values)?]));
        Ok(Self { tokens: self.tokens[..length].to_vec(), layers: layers.collect::<Result<_>>()? })
    }

    /// Writes a layer's keys and values after those of the tokens read, and returns all of them.
    pub(super) fn extend(&mut self, layer: usize, new: [Tensor; 2]) -> Result<[Tensor; 2]> {
        let start = self.tokens.len();
        let end = start + new[0].dim(1)?;
        if layer == self.layers.len() {
            self.layers.push([new[0].zeros_like()?, new[1].zeros_like()?]);
        }
        let write = |kept: &mut Tensor, new: &Tensor| {
            let room = kept.dim(1)?;
            if room < end {
                *kept = kept.pad_with_zeros(1, 0, end + GROWTH - room)?.contiguous()?;
            }
            kept.slice_set(new, 1, start)?;
            kept.narrow(1, 0, end)
        };
        let [keys, values] = &mut self.layers[layer];
        Ok([write(keys, &new[0])?, write(values, &new[1])?])
    }
}
