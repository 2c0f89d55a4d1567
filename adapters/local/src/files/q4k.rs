//! An encoder for the Q4K format whose loops vectorize. With candle's, a first run waits minutes longer.
//!
//! A block holds eight groups of 32 weights. A weight is `step * level - drop`, with a 4-bit level. A group's step
//! and drop are 6-bit multiples of two half floats that the block shares.

use std::array::from_fn;

use half::f16;

use super::levels::{Grid, Group};
use crate::matrix::tiles::{Bits, SIDE as GROUP};

const TOP_MULTIPLE: f32 = 63.0;

/// Encodes weights, whose number is a multiple of 256.
pub(super) fn encode(weights: &[f32]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(weights.len() * 9 / 16);
    for groups in weights.as_chunks::<GROUP>().0.as_chunks::<8>().0 {
        let grids = groups.each_ref().map(|group| Grid::fit(group, Bits::Four));
        let (step_unit, steps) = as_multiples(grids.map(|grid| grid.step));
        let (drop_unit, drops) = as_multiples(grids.map(|grid| grid.drop));
        let levels: [Group; 8] = from_fn(|i| {
            let (step, drop) = (step_unit.to_f32() * f32::from(steps[i]), drop_unit.to_f32() * f32::from(drops[i]));
            Grid { step, drop, ..grids[i] }.levels(&groups[i])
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
