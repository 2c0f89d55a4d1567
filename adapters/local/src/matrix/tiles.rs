//! A matrix laid out as the x86 kernels read it, so that its file is mapped and used as it is.
//!
//! A tile is 32 rows, cut into blocks of 32 columns. In a block, a row's weight is `step * level - drop`. The block holds
//! the rows' steps, then their drops, as half floats, and then lines of levels. A line has four neighbouring levels of each
//! row in turn, since one instruction multiplies four bytes and adds them up.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use half::f16;
use memmap2::Mmap;
use rayon::prelude::*;

/// The rows of a tile, and the columns of a block.
pub(crate) const SIDE: usize = 32;
/// Less work than this many blocks is not worth another thread's waking.
const BLOCKS_PER_TASK: usize = 256;

/// Four levels of each row.
pub(super) type Line = [[u8; 4]; SIDE];

/// How many bits a level has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bits {
    /// Two lines share their bytes.
    Four,
    /// With eight, AVX2's sum of two products could overflow.
    Seven,
}

/// One row of a block.
#[derive(Clone, Copy, Default)]
pub(crate) struct Levels {
    pub step: f32,
    pub drop: f32,
    pub levels: [u8; SIDE],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Scales {
    pub steps: [f16; SIDE],
    pub drops: [f16; SIDE],
}

/// The part of a vector that meets one block, rounded to eight bits.
#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    /// Four signed bytes each.
    pub levels: [i32; SIDE / 4],
    pub step: f32,
    pub sum: f32,
}

#[derive(Clone)]
pub(crate) struct Tiles {
    pub file: Arc<Mmap>,
    pub bytes: Range<usize>,
    pub bits: Bits,
    pub rows: usize,
    pub columns: usize,
}

/// Whether this processor can multiply tiles.
pub(crate) fn have_kernel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return super::kernels::Kernel::best().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

impl Bits {
    pub(super) const fn block_size(self) -> usize {
        let lines = match self {
            Self::Four => SIDE / 8,
            Self::Seven => SIDE / 4,
        };
        size_of::<Scales>() + lines * size_of::<Line>()
    }

    pub fn matrix_size(self, rows: usize, columns: usize) -> usize {
        rows.div_ceil(SIDE) * (columns / SIDE) * self.block_size()
    }

    /// One tile, from up to 32 rows of `blocks` parts each.
    pub fn pack(self, parts: &[Levels], blocks: usize) -> Vec<u8> {
        let mut tile = Vec::with_capacity(blocks * self.block_size());
        for block in 0..blocks {
            let rows: [Levels; SIDE] = from_fn(|row| parts.get(row * blocks + block).copied().unwrap_or_default());
            let steps = rows.each_ref().map(|row| f16::from_f32(row.step));
            let drops = rows.each_ref().map(|row| f16::from_f32(row.drop));
            tile.extend(bytemuck::bytes_of(&Scales { steps, drops }));
            for column in (0..SIDE).step_by(if self == Self::Four { 8 } else { 4 }) {
                let line: Line = rows.each_ref().map(|Levels { levels, .. }| match self {
                    Self::Four => from_fn(|i| levels[column + i] | levels[column + 4 + i] << 4),
                    Self::Seven => from_fn(|i| levels[column + i]),
                });
                tile.extend(line.as_flattened());
            }
        }
        tile
    }
}

#[inline(always)]
pub(super) fn split(block: &[u8]) -> (&Scales, &[Line]) {
    let (scales, lines) = block.split_at(size_of::<Scales>());
    (bytemuck::from_bytes(scales), bytemuck::cast_slice(lines))
}

impl Group {
    /// Ordered by block, and then by vector.
    pub fn all(values: &[f32], width: usize) -> Vec<Self> {
        let (count, blocks) = (values.len() / width, width / SIDE);
        let parts = values.as_chunks::<SIDE>().0;
        let mut groups = vec![Self::default(); count * blocks];
        let tasks = groups.par_chunks_mut(count).enumerate().with_min_len(4 * BLOCKS_PER_TASK / count);
        tasks.for_each(|(block, groups)| {
            crate::network::vectorized(
                #[inline(always)]
                || {
                    for (vector, group) in groups.iter_mut().enumerate() {
                        *group = Self::round(&parts[vector * blocks + block]);
                    }
                },
            );
        });
        groups
    }

    #[inline(always)]
    fn round(values: &[f32; SIDE]) -> Self {
        // After adding this, a float's lowest byte is its nearest integer.
        const ROUNDER: f32 = 12_582_912.0;
        // Without their signs, floats are in the order of their bits, and integers vectorize.
        let largest = f32::from_bits(values.iter().fold(0, |largest, value| value.abs().to_bits().max(largest)));
        let per_step = if largest > 0.0 { 127.0 / largest } else { 0.0 };
        let mut levels = [0; SIDE];
        for (level, value) in levels.iter_mut().zip(values) {
            *level = (value * per_step + ROUNDER).to_bits() as i8;
        }
        let step = largest / 127.0;
        let sum: i32 = levels.iter().map(|&level| i32::from(level)).sum();
        Self { levels: bytemuck::cast(levels), step, sum: step * sum as f32 }
    }
}

impl Tiles {
    fn tile_size(&self) -> usize {
        self.bits.matrix_size(SIDE, self.columns)
    }

    pub(super) fn multiply(&self, groups: &[Group], count: usize) -> Vec<f32> {
        let mut sums = vec![[0.0; SIDE]; self.rows.div_ceil(SIDE) * count];
        #[cfg(target_arch = "x86_64")]
        if let Some(kernel) = super::kernels::Kernel::best() {
            let tiles = self.file[self.bytes.clone()].par_chunks(self.tile_size());
            let tasks = tiles.zip(sums.par_chunks_mut(count)).with_min_len(BLOCKS_PER_TASK / groups.len());
            tasks.for_each(|(tile, sums)| kernel.add_products(self.bits, tile, groups, sums));
        }
        let mut products = vec![0.0; self.rows * count];
        products.par_chunks_mut(self.rows).enumerate().with_min_len(8).for_each(|(vector, product)| {
            for (part, sums) in product.chunks_mut(SIDE).zip(sums.chunks(count)) {
                part.copy_from_slice(&sums[vector][..part.len()]);
            }
        });
        products
    }

    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let tile = self.file[self.bytes.clone()].chunks(self.tile_size()).nth(row / SIDE).unwrap_or_default();
        let (row, bits) = (row % SIDE, self.bits);
        tile.chunks(bits.block_size()).flat_map(move |block| {
            let (scales, lines) = split(block);
            (0..SIDE).map(move |column| {
                let level = match bits {
                    Bits::Four => lines[column / 8][row][column % 4] >> (column & 4) & 0xF,
                    Bits::Seven => lines[column / 4][row][column % 4],
                };
                scales.steps[row].to_f32() * f32::from(level) - scales.drops[row].to_f32()
            })
        })
    }
}
