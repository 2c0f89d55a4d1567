//! A quantized matrix, and its product with a few vectors. Nearly all of a model's time goes here.

#[cfg(target_arch = "x86_64")]
mod kernels;
pub(crate) mod tiles;

use std::sync::OnceLock;

use candle_core::quantized::QMatMul;
use candle_core::{Device, Module, Tensor};

use crate::Result;
use tiles::{Group, Tiles};

#[derive(Clone)]
pub(crate) enum Matrix {
    /// For the x86 kernels.
    Tiles(Tiles),
    /// For every other processor.
    Candle(QMatMul),
}

/// One vector for each token, end to end.
pub(crate) struct Vectors {
    values: Vec<f32>,
    width: usize,
    /// Rounded once, as several matrices may take the same vectors.
    groups: OnceLock<Vec<Group>>,
}

impl Vectors {
    pub fn new(values: Vec<f32>, width: usize) -> Self {
        Self { values, width, groups: OnceLock::new() }
    }

    fn count(&self) -> usize {
        self.values.len() / self.width
    }
}

impl Matrix {
    /// The product with each vector, end to end.
    pub fn multiply(&self, vectors: &Vectors) -> Result<Vec<f32>> {
        match self {
            Self::Tiles(tiles) => {
                let groups = vectors.groups.get_or_init(|| Group::all(&vectors.values, vectors.width));
                Ok(tiles.multiply(groups, vectors.count()))
            }
            Self::Candle(matrix) => {
                let input = Tensor::from_slice(&vectors.values, (vectors.count(), vectors.width), &Device::Cpu)?;
                Ok(matrix.forward(&input)?.flatten_all()?.to_vec1()?)
            }
        }
    }

    /// These rows, end to end.
    pub fn rows(&self, rows: &[u32]) -> Result<Vec<f32>> {
        match self {
            Self::Tiles(tiles) => Ok(rows.iter().flat_map(|&row| tiles.row(row as usize)).collect()),
            Self::Candle(matrix) => {
                Ok(matrix.embedding(&Tensor::new(rows, &Device::Cpu)?)?.flatten_all()?.to_vec1()?)
            }
        }
    }
}
