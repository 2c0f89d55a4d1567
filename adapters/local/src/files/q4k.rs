//! An encoder for the Q4K format whose loops vectorize. With candle's, a first run waits minutes longer.
//!
//! A block holds eight groups of 32 weights. A weight is `step * level - drop`, with a 4-bit level. A group's step
//! and drop are 6-bit multiples of two half floats that the block shares.

use std::array::from_fn;

use half::f16;

const GROUP: usize = 32;
const TOP_LEVEL: f32 = 15.0;
const TOP_MULTIPLE: f32 = 63.0;

type Group = [f32; GROUP];

/// Encodes weights, whose number is a multiple of 256.
pub(super) fn encode(weights: &[f32]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(weights.len() * 9 / 16);
    for groups in weights.as_chunks::<GROUP>().0.as_chunks::<8>().0 {
        let grids = groups.each_ref().map(Grid::fit);
        let (step_unit, steps) = as_multiples(grids.map(|grid| grid.step));
        let (drop_unit, drops) = as_multiples(grids.map(|grid| grid.drop));
        let levels: [Group; 8] = from_fn(|i| {
            let (step, drop) = (step_unit.to_f32() * f32::from(steps[i]), drop_unit.to_f32() * f32::from(drops[i]));
            Grid { step, drop }.levels(&groups[i])
        });

        bytes.extend(step_unit.to_le_bytes());
        bytes.extend(drop_unit.to_le_bytes());
        for multiples in [steps, drops] {
            bytes.extend((0..4).map(|i| multiples[i] | (multiples[i + 4] >> 4) << 6));
        }
        bytes.extend((4..8).map(|i| steps[i] & 0xF | drops[i] << 4));
        for [low, high] in levels.as_chunks::<2>().0 {
            bytes.extend((0..GROUP).map(|i| (low[i] + 16.0 * high[i]) as u8));
        }
    }
    bytes
}

/// The sixteen values that a group's weights are rounded to.
#[derive(Clone, Copy)]
struct Grid {
    step: f32,
    drop: f32,
}

impl Grid {
    /// Tries grids a little wider and narrower than the weights' range, and keeps the one with the least error.
    fn fit(weights: &Group) -> Self {
        let lowest = weights.iter().fold(0.0, |low, &weight| if weight < low { weight } else { low });
        let highest = weights.iter().fold(lowest, |high, &weight| if weight > high { weight } else { high });
        let spanning = |steps: f32| {
            let step = (highest - lowest) / steps;
            Self { step, drop: (step * TOP_LEVEL - highest - lowest) / 2.0 }
        };
        let mut best = (f32::INFINITY, spanning(TOP_LEVEL));
        for steps in [14.6, 15.0, 15.4, 15.8] {
            let levels = spanning(steps).levels(weights);
            let grid = Self::least_squares(weights, &levels);
            let error = sum(|i| (grid.step * levels[i] - grid.drop - weights[i]).powi(2));
            if error < best.0 && grid.drop >= 0.0 {
                best = (error, grid);
            }
        }
        best.1
    }

    fn least_squares(weights: &Group, levels: &Group) -> Self {
        let count = GROUP as f32;
        let (level_sum, weight_sum) = (sum(|i| levels[i]), sum(|i| weights[i]));
        let covariance = count * sum(|i| levels[i] * weights[i]) - level_sum * weight_sum;
        let step = covariance / (count * sum(|i| levels[i] * levels[i]) - level_sum * level_sum);
        Self { step, drop: (step * level_sum - weight_sum) / count }
    }

    fn levels(self, weights: &Group) -> Group {
        // Adding 2^23 leaves no bits for a fraction. Baseline x86-64 has no vector instruction for `round`.
        const ROUNDER: f32 = 8_388_608.0;
        let per_step = if self.step > 0.0 { self.step.recip() } else { 0.0 };
        from_fn(|i| ((weights[i] + self.drop) * per_step).clamp(0.0, TOP_LEVEL) + ROUNDER - ROUNDER)
    }
}

/// Adds in eight lanes, since the compiler may not reorder one running sum of floats.
fn sum(term: impl Fn(usize) -> f32) -> f32 {
    let lanes: [f32; 8] = from_fn(|i| (term(i) + term(i + 8)) + (term(i + 16) + term(i + 24)));
    let halves: [f32; 4] = from_fn(|i| lanes[i] + lanes[i + 4]);
    (halves[0] + halves[2]) + (halves[1] + halves[3])
}

fn as_multiples(values: [f32; 8]) -> (f16, [u8; 8]) {
    let unit = f16::from_f32(values.into_iter().fold(0.0, f32::max) / TOP_MULTIPLE);
    let per_unit = unit.to_f32().recip();
    (unit, values.map(|value| (value * per_unit + 0.5).clamp(0.0, TOP_MULTIPLE) as u8))
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::ggml_file::qtensor_from_ggml;
    use candle_core::quantized::{GgmlDType, QTensor};
    use candle_core::{Device, Tensor};

    use super::encode;

    fn squared_error(quantized: QTensor, weights: &[f32]) -> f32 {
        let decoded = quantized.dequantize(&Device::Cpu).unwrap().to_vec1::<f32>().unwrap();
        decoded.iter().zip(weights).map(|(got, want)| (got - want).powi(2)).sum()
    }

    fn our_error(weights: &[f32]) -> f32 {
        let quantized = qtensor_from_ggml(GgmlDType::Q4K, &encode(weights), vec![weights.len()], &Device::Cpu);
        squared_error(quantized.unwrap(), weights)
    }

    #[test]
    fn loses_no_more_than_candles_encoder() {
        let mut random = fastrand::Rng::with_seed(1);
        let weights: Vec<f32> = (0..1 << 16).map(|_| (0..6).map(|_| random.f32() - 0.5).sum::<f32>() / 20.0).collect();
        let theirs = QTensor::quantize(&Tensor::new(&*weights, &Device::Cpu).unwrap(), GgmlDType::Q4K).unwrap();
        let (ours, theirs) = (our_error(&weights), squared_error(theirs, &weights));
        assert!(ours <= theirs, "{ours} against {theirs}");
    }

    #[test]
    fn keeps_constant_weights() {
        for weight in [0.0, 0.5, -0.5] {
            assert!(our_error(&[weight; 256]) < 1e-3, "{weight}");
        }
    }
}
