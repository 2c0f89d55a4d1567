//! Rounds groups of 32 weights to a few levels, in loops that vectorize.

use std::array::from_fn;

use candle_core::quantized::GgmlDType;
use half::f16;

use crate::matrix::tiles::{Bits, Levels, SIDE};

pub(super) type Group = [f32; SIDE];

/// The values that a group's weights are rounded to: `step * level - drop`, with a level up to `top`.
#[derive(Clone, Copy)]
pub(super) struct Grid {
    pub step: f32,
    pub drop: f32,
    pub top: f32,
}

impl Grid {
    /// Tries grids a little wider and narrower than the weights' range, and keeps the one with the least error.
    #[inline(always)]
    pub fn fit(weights: &Group, bits: Bits) -> Self {
        let (top, tries): (f32, &[f32]) = match bits {
            Bits::Four => (15.0, &[14.6, 15.0, 15.4, 15.8]),
            Bits::Seven => (127.0, &[]),
        };
        let lowest = weights.iter().fold(0.0, |low, &weight| if weight < low { weight } else { low });
        let highest = weights.iter().fold(lowest, |high, &weight| if weight > high { weight } else { high });
        let spanning = |steps: f32| {
            let step = (highest - lowest) / steps;
            Self { step, drop: (step * top - highest - lowest) / 2.0, top }
        };
        let mut best = (f32::INFINITY, spanning(top));
        for &steps in tries {
            let levels = spanning(steps).levels(weights);
            let grid = Self::least_squares(weights, &levels, top);
            let error = sum(|i| (grid.step * levels[i] - grid.drop - weights[i]).powi(2));
            if error < best.0 && grid.drop >= 0.0 {
                best = (error, grid);
            }
        }
        best.1
    }

    #[inline(always)]
    fn least_squares(weights: &Group, levels: &Group, top: f32) -> Self {
        let count = SIDE as f32;
        let (level_sum, weight_sum) = (sum(|i| levels[i]), sum(|i| weights[i]));
        let covariance = count * sum(|i| levels[i] * weights[i]) - level_sum * weight_sum;
        let step = covariance / (count * sum(|i| levels[i] * levels[i]) - level_sum * level_sum);
        Self { step, drop: (step * level_sum - weight_sum) / count, top }
    }

    #[inline(always)]
    pub fn levels(self, weights: &Group) -> Group {
        // Adding 2^23 leaves no bits for a fraction. Baseline x86-64 has no vector instruction for `round`.
        const ROUNDER: f32 = 8_388_608.0;
        let per_step = if self.step > 0.0 { self.step.recip() } else { 0.0 };
        from_fn(|i| ((weights[i] + self.drop) * per_step).max(0.0).min(self.top) + ROUNDER - ROUNDER)
    }
}

/// Adds in eight lanes, since the compiler may not reorder one running sum of floats.
#[inline(always)]
fn sum(term: impl Fn(usize) -> f32) -> f32 {
    let lanes: [f32; 8] = from_fn(|i| (term(i) + term(i + 8)) + (term(i + 16) + term(i + 24)));
    let halves: [f32; 4] = from_fn(|i| lanes[i] + lanes[i + 4]);
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}

/// Rounds weights for a tile.
pub(super) fn round(weights: &[f32], bits: Bits) -> Vec<Levels> {
    let round = |group: &Group| {
        let fitted = Grid::fit(group, bits);
        let [step, drop] = [fitted.step, fitted.drop].map(|scale| f16::from_f32(scale).to_f32());
        Levels { step, drop, levels: Grid { step, drop, ..fitted }.levels(group).map(|level| level as u8) }
    };
    weights.as_chunks().0.iter().map(round).collect()
}

type Reader = fn(&[u8]) -> Vec<Levels>;

/// The levels of weights that have four bits already, so that they are not rounded twice. `None` for other formats.
pub(super) fn four_bit_reader(format: GgmlDType) -> Option<Reader> {
    fn half(bytes: &[u8]) -> f32 {
        f16::from_le_bytes([bytes[0], bytes[1]]).to_f32()
    }
    fn nibbles(bytes: &[u8]) -> [u8; SIDE] {
        from_fn(|i| bytes[i % 16] >> (i / 16 * 4) & 0xF)
    }
    fn q4k_group(block: &[u8], group: usize) -> Levels {
        let multiple = |first: usize, shift: usize| match group {
            0..4 => block[first + group] & 63,
            _ => block[8 + group] >> shift & 0xF | block[first + group - 4] >> 6 << 4,
        };
        Levels {
            step: half(block) * f32::from(multiple(4, 0)),
            drop: half(&block[2..]) * f32::from(multiple(8, 4)),
            levels: from_fn(|i| block[16 + group / 2 * SIDE + i] >> (group % 2 * 4) & 0xF),
        }
    }
    match format {
        GgmlDType::Q4_0 => {
            Some(|block| vec![Levels { step: half(block), drop: 8.0 * half(block), levels: nibbles(&block[2..]) }])
        }
        GgmlDType::Q4_1 => {
            Some(|block| vec![Levels { step: half(block), drop: -half(&block[2..]), levels: nibbles(&block[4..]) }])
        }
        GgmlDType::Q4K => Some(|block| (0..8).map(|group| q4k_group(block, group)).collect()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::QTensor;
    use candle_core::{Device, Tensor};

    use super::*;

    fn weights() -> Vec<f32> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..1024).map(|_| random.f32() - 0.5).collect()
    }

    fn largest_error(parts: &[Levels], weights: &[f32]) -> f32 {
        let values = parts.iter().flat_map(|part| part.levels.map(|level| part.step * f32::from(level) - part.drop));
        assert_eq!(values.clone().count(), weights.len());
        values.zip(weights).map(|(value, weight)| (value - weight).abs()).fold(0.0, f32::max)
    }

    #[test]
    fn four_bit_formats_are_read_as_candle_reads_them() {
        for format in [GgmlDType::Q4_0, GgmlDType::Q4_1, GgmlDType::Q4K] {
            let tensor = QTensor::quantize(&Tensor::new(weights(), &Device::Cpu).unwrap(), format).unwrap();
            let read = four_bit_reader(format).unwrap();
            let parts: Vec<_> = tensor.data().unwrap().chunks(format.type_size()).flat_map(read).collect();
            assert!(largest_error(&parts, &tensor.dequantize(&Device::Cpu).unwrap().to_vec1().unwrap()) < 1e-6);
        }
    }

    #[test]
    fn rounding_errs_by_less_than_a_step() {
        assert!(largest_error(&round(&weights(), Bits::Four), &weights()) < 1.0 / 15.0);
        assert!(largest_error(&round(&weights(), Bits::Seven), &weights()) < 1.0 / 200.0);
    }
}
