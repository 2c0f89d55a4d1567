//! The product of one tile with some vectors, on x86.
//!
//! A block is unpacked once and stays in registers while every vector passes it. So a few tokens cost little more than
//! one, whose time goes to fetching the weights from memory.

use std::arch::x86_64::*;
use std::sync::OnceLock;

use bytemuck::{cast, pod_read_unaligned};

use super::tiles::{Bits, Group, SIDE, split};

/// How far ahead the weights are asked for. The processor's own guess stops at the end of each page.
const PREFETCH_BYTES: usize = 4096;
const CACHE_LINE: usize = 64;

/// A set of instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub(super) struct Kernel(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    Avx512Vnni,
    Avx2,
}

impl Kernel {
    /// The fastest first.
    pub fn available() -> Vec<Self> {
        let has_vnni = is_x86_feature_detected!("avx512vnni") && is_x86_feature_detected!("avx512bw");
        let has_avx2 =
            is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") && is_x86_feature_detected!("f16c");
        let all = [(Instructions::Avx512Vnni, has_vnni), (Instructions::Avx2, has_avx2)];
        all.into_iter().filter(|&(_, is_here)| is_here).map(|(instructions, _)| Self(instructions)).collect()
    }

    pub fn best() -> Option<Self> {
        static BEST: OnceLock<Option<Kernel>> = OnceLock::new();
        *BEST.get_or_init(|| {
            let available = Self::available();
            let wants_avx2 = std::env::var_os("ROLECAST_AVX2").is_some();
            if wants_avx2 { available.last() } else { available.first() }.copied()
        })
    }

    /// `sums` has an entry for each vector.
    #[allow(unsafe_code, reason = "the instructions are chosen at run time")]
    pub fn add_products(self, bits: Bits, tile: &[u8], groups: &[Group], sums: &mut [[f32; SIDE]]) {
        // SAFETY: only `available` makes a kernel, after asking the processor for its instructions.
        unsafe {
            match (self.0, bits) {
                (Instructions::Avx512Vnni, Bits::Four) => avx512_vnni::<true>(tile, groups, sums),
                (Instructions::Avx512Vnni, Bits::Seven) => avx512_vnni::<false>(tile, groups, sums),
                (Instructions::Avx2, Bits::Four) => avx2::<true>(tile, groups, sums),
                (Instructions::Avx2, Bits::Seven) => avx2::<false>(tile, groups, sums),
            }
        }
    }
}

const fn block_size(is_four_bits: bool) -> usize {
    if is_four_bits { Bits::Four } else { Bits::Seven }.block_size()
}

#[target_feature(enable = "sse")]
fn prefetch(block: &[u8]) {
    for offset in (0..block.len()).step_by(CACHE_LINE) {
        _mm_prefetch::<_MM_HINT_T0>(block.as_ptr().wrapping_add(PREFETCH_BYTES + offset).cast());
    }
}

#[target_feature(enable = "avx512f,avx512bw,avx512vnni")]
fn avx512_vnni<const IS_FOUR_BITS: bool>(tile: &[u8], groups: &[Group], sums: &mut [[f32; SIDE]]) {
    let nibble = _mm512_set1_epi8(0xF);
    for (block, groups) in tile.chunks_exact(block_size(IS_FOUR_BITS)).zip(groups.chunks_exact(sums.len())) {
        prefetch(block);
        let (scales, lines) = split(block);
        let steps = cast::<_, [__m256i; 2]>(scales.steps).map(|halves| _mm512_cvtph_ps(halves));
        let drops = cast::<_, [__m256i; 2]>(scales.drops).map(|halves| _mm512_cvtph_ps(halves));
        let mut weights = [[_mm512_setzero_si512(); 2]; 8];
        for (index, weights) in weights.iter_mut().enumerate() {
            *weights = cast(lines[if IS_FOUR_BITS { index / 2 } else { index }]);
            for weights in weights.iter_mut().filter(|_| IS_FOUR_BITS) {
                let shifted = if index % 2 == 0 { *weights } else { _mm512_srli_epi16::<4>(*weights) };
                *weights = _mm512_and_si512(shifted, nibble);
            }
        }

        for (group, sums) in groups.iter().zip(&mut *sums) {
            let mut totals: [__m512; 2] = cast(*sums);
            for (half, total) in totals.iter_mut().enumerate() {
                let mut dot = _mm512_setzero_si512();
                for (weights, &levels) in weights.iter().zip(&group.levels) {
                    dot = _mm512_dpbusd_epi32(dot, weights[half], _mm512_set1_epi32(levels));
                }
                let step = _mm512_mul_ps(steps[half], _mm512_set1_ps(group.step));
                *total = _mm512_fnmadd_ps(drops[half], _mm512_set1_ps(group.sum), *total);
                *total = _mm512_fmadd_ps(_mm512_cvtepi32_ps(dot), step, *total);
            }
            *sums = cast(totals);
        }
    }
}

/// It has registers for eight rows at a time.
#[target_feature(enable = "avx2,fma,f16c")]
fn avx2<const IS_FOUR_BITS: bool>(tile: &[u8], groups: &[Group], sums: &mut [[f32; SIDE]]) {
    let (nibble, ones) = (_mm256_set1_epi8(0xF), _mm256_set1_epi16(1));
    for (block, groups) in tile.chunks_exact(block_size(IS_FOUR_BITS)).zip(groups.chunks_exact(sums.len())) {
        prefetch(block);
        let (scales, lines) = split(block);
        for quarter in 0..4 {
            let steps = _mm256_cvtph_ps(cast(scales.steps.as_chunks::<8>().0[quarter]));
            let drops = _mm256_cvtph_ps(cast(scales.drops.as_chunks::<8>().0[quarter]));
            let mut weights = [_mm256_setzero_si256(); 8];
            for (index, weights) in weights.iter_mut().enumerate() {
                let line = &lines[if IS_FOUR_BITS { index / 2 } else { index }];
                *weights = pod_read_unaligned(line.as_chunks::<8>().0[quarter].as_flattened());
                if IS_FOUR_BITS {
                    let shifted = if index % 2 == 0 { *weights } else { _mm256_srli_epi16::<4>(*weights) };
                    *weights = _mm256_and_si256(shifted, nibble);
                }
            }

            for (group, sums) in groups.iter().zip(&mut *sums) {
                let mut dot = _mm256_setzero_si256();
                for (&weights, &levels) in weights.iter().zip(&group.levels) {
                    let pairs = _mm256_maddubs_epi16(weights, _mm256_set1_epi32(levels));
                    // Sixteen products of four bits by eight still fit in 16 bits.
                    dot = match IS_FOUR_BITS {
                        true => _mm256_add_epi16(dot, pairs),
                        false => _mm256_add_epi32(dot, _mm256_madd_epi16(pairs, ones)),
                    };
                }
                if IS_FOUR_BITS {
                    dot = _mm256_madd_epi16(dot, ones);
                }
                let total = &mut sums.as_chunks_mut::<8>().0[quarter];
                let step = _mm256_mul_ps(steps, _mm256_set1_ps(group.step));
                let dropped = _mm256_fnmadd_ps(drops, _mm256_set1_ps(group.sum), cast(*total));
                *total = cast(_mm256_fmadd_ps(_mm256_cvtepi32_ps(dot), step, dropped));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::super::tiles::Levels;
    use super::*;

    #[test]
    fn every_kernel_gives_the_plain_product() {
        const BLOCKS: usize = 3;
        let mut random = fastrand::Rng::with_seed(1);
        for (bits, top) in [(Bits::Four, 15), (Bits::Seven, 127)] {
            let mut part = |_| Levels { step: 0.25, drop: 1.5, levels: from_fn(|_| random.u8(..=top)) };
            let mut parts: [_; SIDE * BLOCKS] = from_fn(&mut part);
            let mut values: [_; 2 * SIDE * BLOCKS] =
                from_fn(|at| if at % SIDE == 0 { 127.0 } else { f32::from(random.i8(-127..)) });
            // The largest sums that there can be.
            parts[0].levels = [top; SIDE];
            values[..SIDE].fill(-127.0);

            let (tile, groups) = (bits.pack(&parts, BLOCKS), Group::all(&values, SIDE * BLOCKS));
            let product = |vector: usize, row: usize| -> f32 {
                let levels = parts[row * BLOCKS..][..BLOCKS].iter().flat_map(|part| part.levels);
                levels
                    .zip(&values[vector * SIDE * BLOCKS..])
                    .map(|(at, value)| (0.25 * f32::from(at) - 1.5) * value)
                    .sum()
            };
            for kernel in Kernel::available() {
                let mut sums = [[0.0; SIDE]; 2];
                kernel.add_products(bits, &tile, &groups, &mut sums);
                assert_eq!(sums, from_fn(|vector| from_fn(|row| product(vector, row))), "{kernel:?} {bits:?}");
            }
        }
    }
}
