//! The quantized copy of a model: its tensors end to end in name order, with the layout taken from the original.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use candle_core::quantized::ggml_file::qtensor_from_ggml;
use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{DType, Device, Tensor};
use memmap2::Mmap;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{create_once, is_sha256, levels, map, q4k};
use crate::matrix::Matrix;
use crate::matrix::tiles::{Bits, SIDE, Tiles, have_kernel};
use crate::{Error, Options, Result, Stage};

/// Smaller models lose too much at four bits, and are quick enough at more.
const FOUR_BITS_FROM_PARAMETERS: usize = 1_000_000_000;
const TILES_PER_WRITE: usize = 64;
/// Each tensor begins on a cache line.
const ALIGNMENT: usize = 64;

/// A tensor in a model's own files.
pub(crate) struct Original<'a> {
    /// As transformers has it.
    pub name: String,
    pub shape: Vec<usize>,
    pub format: GgmlDType,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
enum Format {
    Tiles(Bits),
    Ggml(GgmlDType),
}

/// A tensor in the copy.
struct Entry {
    shape: Vec<usize>,
    format: Format,
    bytes: Range<usize>,
}

/// A model's tensors, by name.
pub(crate) struct Weights {
    /// The copy. Its name tells these weights from all others.
    pub path: PathBuf,
    file: Arc<Mmap>,
    entries: HashMap<String, Entry>,
}

impl Weights {
    /// Maps the quantized copy of the tensors in `files`, after making it if there is none.
    pub fn open(name: &str, files: &[&Path], mut originals: Vec<Original<'_>>, options: &Options) -> Result<Self> {
        originals.sort_by(|a, b| a.name.cmp(&b.name));
        let entries = lay_out(&originals)?;
        let total = entries.last().map_or(0, |last| last.bytes.end.next_multiple_of(ALIGNMENT));
        let label = Path::new(name).file_name().unwrap_or("model".as_ref()).to_string_lossy();
        let path = options.cache_dir.join(format!("{label}-{}.quantized", identity(files)?));
        create_once(&path, &path.with_extension("lock"), |file, partial| {
            let report = |done| options.report(Stage::Quantizing, done as u64, total as u64);
            write(&originals, &entries, file, partial, report)
        })?;

        let file = map(&path)?;
        if file.len() != total {
            return Err(Error::damaged(&path, format!("it has {} bytes and should have {total}", file.len())));
        }
        options.report(Stage::Loading, total as u64, total as u64);
        let entries = originals.into_iter().map(|original| original.name).zip(entries).collect();
        Ok(Self { path, file: Arc::new(file), entries })
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    pub fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<Matrix> {
        let Entry { shape, format, bytes } = self.shaped(name, &[rows, columns])?;
        Ok(match *format {
            Format::Tiles(bits) => {
                Matrix::Tiles(Tiles { file: self.file.clone(), bytes: bytes.clone(), bits, rows, columns })
            }
            Format::Ggml(format) => {
                let tensor = qtensor_from_ggml(format, &self.file[bytes.clone()], shape.clone(), &Device::Cpu)?;
                Matrix::Candle(QMatMul::from_qtensor(tensor)?)
            }
        })
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Vec<f32>> {
        floats(GgmlDType::F32, &self.file[self.shaped(name, &[length])?.bytes.clone()])
    }

    pub fn optional_vector(&self, name: &str, length: usize) -> Result<Option<Vec<f32>>> {
        self.has(name).then(|| self.vector(name, length)).transpose()
    }

    fn shaped(&self, name: &str, shape: &[usize]) -> Result<&Entry> {
        let entry = self.entries.get(name).filter(|entry| entry.shape == shape);
        entry.ok_or_else(|| Error::Compute(format!("it has no tensor {name} of shape {shape:?}")))
    }
}

impl Original<'_> {
    fn columns(&self) -> usize {
        self.shape.last().copied().unwrap_or(1)
    }

    fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// Tensors whose errors cost the most keep more bits, and so does whatever came with more than four.
    fn format_in_copy(&self, parameters: usize) -> Format {
        let is_sensitive = ["embed_tokens", "lm_head", "k_proj", "v_proj"].iter().any(|part| self.name.contains(part));
        let is_quantized = self.format.block_size() > 1;
        let has_four_bits = match is_quantized {
            true => levels::four_bit_reader(self.format).is_some(),
            false => parameters >= FOUR_BITS_FROM_PARAMETERS && !is_sensitive,
        };
        if self.shape.len() != 2 || !self.columns().is_multiple_of(SIDE) {
            Format::Ggml(GgmlDType::F32)
        } else if have_kernel() {
            Format::Tiles(if has_four_bits { Bits::Four } else { Bits::Seven })
        } else if is_quantized {
            Format::Ggml(self.format)
        } else if has_four_bits && self.columns().is_multiple_of(GgmlDType::Q4K.block_size()) {
            Format::Ggml(GgmlDType::Q4K)
        } else {
            Format::Ggml(GgmlDType::Q8_0)
        }
    }

    /// Converts up to 32 of its rows.
    fn encode(&self, rows: &[u8], format: Format) -> Result<Vec<u8>> {
        Ok(match format {
            Format::Tiles(bits) => {
                let parts = match levels::four_bit_reader(self.format) {
                    Some(read) => rows.chunks(self.format.type_size()).flat_map(read).collect(),
                    None => levels::round(&floats(self.format, rows)?, bits),
                };
                bits.pack(&parts, self.columns() / SIDE)
            }
            Format::Ggml(format) if format == self.format => rows.to_vec(),
            Format::Ggml(GgmlDType::Q4K) => q4k::encode(&floats(self.format, rows)?),
            Format::Ggml(format) => {
                QTensor::quantize(&Tensor::new(floats(self.format, rows)?, &Device::Cpu)?, format)?.data()?.into_owned()
            }
        })
    }
}

fn size_of(format: GgmlDType, count: usize) -> usize {
    count / format.block_size() * format.type_size()
}

fn floats(format: GgmlDType, bytes: &[u8]) -> Result<Vec<f32>> {
    let count = bytes.len() / format.type_size() * format.block_size();
    let plain = |dtype| Tensor::from_raw_buffer(bytes, dtype, &[count], &Device::Cpu)?.to_dtype(DType::F32);
    let tensor = match format {
        GgmlDType::F32 => plain(DType::F32)?,
        GgmlDType::F16 => plain(DType::F16)?,
        GgmlDType::BF16 => plain(DType::BF16)?,
        _ => qtensor_from_ggml(format, bytes, vec![count], &Device::Cpu)?.dequantize(&Device::Cpu)?,
    };
    Ok(tensor.to_vec1()?)
}

fn lay_out(originals: &[Original<'_>]) -> Result<Vec<Entry>> {
    let parameters = originals.iter().map(Original::count).sum();
    let mut start = 0;
    let entries = originals.iter().map(|original| {
        if original.bytes.is_empty() || !original.columns().is_multiple_of(original.format.block_size()) {
            return Err(Error::Compute(format!("its tensor {} has the shape {:?}", original.name, original.shape)));
        }
        let format = original.format_in_copy(parameters);
        let size = match format {
            Format::Tiles(bits) => bits.matrix_size(original.shape[0], original.columns()),
            Format::Ggml(format) => size_of(format, original.count()),
        };
        let bytes = start..start + size;
        start = bytes.end.next_multiple_of(ALIGNMENT);
        Ok(Entry { shape: original.shape.clone(), format, bytes })
    });
    entries.collect()
}

fn write(
    originals: &[Original<'_>],
    entries: &[Entry],
    file: &mut File,
    path: &Path,
    report: impl Fn(usize),
) -> Result<()> {
    file.set_len(0).map_err(Error::io(path))?;
    let mut done = 0;
    for (original, entry) in originals.iter().zip(entries) {
        let tile = size_of(original.format, SIDE * original.columns());
        for batch in original.bytes.chunks(tile * TILES_PER_WRITE) {
            let tiles = batch.par_chunks(tile).map(|rows| original.encode(rows, entry.format));
            let mut bytes = tiles.collect::<Result<Vec<_>>>()?.concat();
            if done + bytes.len() == entry.bytes.end {
                bytes.resize(entry.bytes.end.next_multiple_of(ALIGNMENT) - done, 0);
            }
            file.write_all(&bytes).map_err(Error::io(path))?;
            done += bytes.len();
            report(done);
        }
    }
    Ok(())
}

/// Tells weights apart without reading them: a download by its checksum, any other file by its place, size and time.
fn identity(files: &[&Path]) -> Result<String> {
    // Change these whenever the same weights would give other bytes.
    let mut hash = Sha256::new_with_prefix(if have_kernel() { "tiles 1" } else { "2" });
    for path in files {
        let path = path.canonicalize().map_err(Error::io(path))?;
        if let Some(checksum) = path.file_name().and_then(|name| name.to_str()).filter(|name| is_sha256(name)) {
            hash.update(checksum);
        } else {
            let file = path.metadata().map_err(Error::io(&path))?;
            let age = file.modified().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
            hash.update(format!("{} {} {}", path.display(), file.len(), age.unwrap_or_default().as_nanos()));
        }
    }
    Ok(format!("{:.16x}", hash.finalize()))
}
