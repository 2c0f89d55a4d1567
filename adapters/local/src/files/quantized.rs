//! The quantized copy of a model: its tensors end to end in name order, with the layout taken from the original.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};

use candle_core::quantized::gguf_file::TensorInfo;
use candle_core::quantized::{GgmlDType, QMatMul, QTensor};
use candle_core::{DType, Device, Module, Tensor};
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use super::{Shard, create_once, is_sha256, q4k};
use crate::{Error, Options, Result, Stage};

/// Part of every copy's name. Change it whenever the same weights would give other bytes.
const FORMAT: &str = "1";
/// Smaller models lose too much at four bits, and are quick enough at eight.
const FOUR_BITS_FROM_PARAMETERS: usize = 1_000_000_000;
/// Weights that one thread converts at a time: a multiple of every block size.
const PIECE: usize = 1 << 16;
const PIECES_PER_WRITE: usize = 256;

/// A model's tensors in memory, by name.
pub(crate) struct Weights(HashMap<String, Arc<QTensor>>);

struct Entry<'a> {
    name: String,
    original: &'a [u8],
    original_type: DType,
    stored: TensorInfo,
}

impl Weights {
    /// Loads the quantized copy of `shards`, after making it if there is none.
    pub fn open(name: &str, shards: &[Shard], options: &Options) -> Result<Self> {
        let entries = lay_out(shards)?;
        let total = entries.iter().map(Entry::size).sum();
        let label = Path::new(name).file_name().unwrap_or("model".as_ref()).to_string_lossy();
        let path = options.cache_dir.join(format!("{label}-{}.quantized", identity(shards)?));
        create_once(&path, &path.with_extension("lock"), |file, partial| {
            write(&entries, file, partial, |done| options.report(Stage::Quantizing, done, total))
        })?;

        let size = path.metadata().map_err(Error::io(&path))?.len();
        if size != total {
            return Err(Error::damaged(&path, format!("it has {size} bytes and should have {total}")));
        }
        let done = Mutex::new(0);
        let tensors = entries.par_iter().map(|entry| {
            let tensor = entry.load(&path)?;
            let mut done = rolecast_core::lock(&done);
            *done += entry.size();
            options.report(Stage::Loading, *done, total);
            Ok((entry.name.clone(), tensor))
        });
        tensors.collect::<Result<_>>().map(Self)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn matrix(&self, name: &str, rows: usize, columns: usize) -> Result<QMatMul> {
        Ok(QMatMul::from_arc(self.shaped(name, &[rows, columns])?.clone())?)
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Tensor> {
        Ok(self.shaped(name, &[length])?.dequantize(&Device::Cpu)?)
    }

    pub fn optional_vector(&self, name: &str, length: usize) -> Result<Option<Tensor>> {
        self.has(name).then(|| self.vector(name, length)).transpose()
    }

    fn shaped(&self, name: &str, shape: &[usize]) -> Result<&Arc<QTensor>> {
        let tensor = self.0.get(name).filter(|tensor| tensor.shape().dims() == shape);
        tensor.ok_or_else(|| Error::Compute(format!("it has no tensor {name} of shape {shape:?}")))
    }
}

impl Entry<'_> {
    fn size(&self) -> u64 {
        let format = self.stored.ggml_dtype;
        (self.stored.shape.elem_count() / format.block_size() * format.type_size()) as u64
    }

    fn encode(&self, piece: &[u8]) -> Result<Vec<u8>> {
        let count = piece.len() / self.original_type.size_in_bytes();
        let weights = Tensor::from_raw_buffer(piece, self.original_type, &[count], &Device::Cpu)?;
        let weights = weights.to_dtype(DType::F32)?;
        Ok(match self.stored.ggml_dtype {
            GgmlDType::Q4K => q4k::encode(&weights.to_vec1()?),
            format => QTensor::quantize(&weights, format)?.data()?.into_owned(),
        })
    }

    fn load(&self, path: &Path) -> Result<Arc<QTensor>> {
        let mut file = File::open(path).map_err(Error::io(path))?;
        let tensor = Arc::new(self.stored.read(&mut file, 0, &Device::Cpu).map_err(|e| Error::damaged(path, e))?);
        // Candle rearranges a matrix for the CPU at its first product. Here that happens on every core at once.
        if let &[_, columns] = tensor.shape().dims() {
            QMatMul::from_arc(tensor.clone())?.forward(&Tensor::zeros((1, columns), DType::F32, &Device::Cpu)?)?;
        }
        Ok(tensor)
    }
}

fn lay_out(shards: &[Shard]) -> Result<Vec<Entry<'_>>> {
    let mut tensors: Vec<_> = shards.iter().flat_map(|shard| shard.tensors.tensors()).collect();
    tensors.sort_by(|a, b| a.0.cmp(&b.0));
    let parameters = tensors.iter().map(|(_, view)| view.shape().iter().product::<usize>()).sum();
    let mut offset = 0;
    let entries = tensors.into_iter().map(|(name, view)| {
        let original_type = DType::try_from(view.dtype())?;
        if !matches!(original_type, DType::BF16 | DType::F16 | DType::F32) || view.data().is_empty() {
            return Err(Error::Compute(format!("its tensor {name} does not hold 16-bit or 32-bit floats")));
        }
        let ggml_dtype = format_for(&name, view.shape(), parameters);
        let stored = TensorInfo { ggml_dtype, shape: view.shape().into(), offset };
        let entry = Entry { name, original: view.data(), original_type, stored };
        offset += entry.size();
        Ok(entry)
    });
    entries.collect()
}

/// Q4K and Q8_0 are the formats with fast kernels. Tensors whose errors cost the most keep eight bits.
fn format_for(name: &str, shape: &[usize], parameters: usize) -> GgmlDType {
    let sensitive = ["embed_tokens", "lm_head", "k_proj", "v_proj"].iter().any(|part| name.contains(part));
    let fits = |format: GgmlDType| matches!(shape, [_, columns] if columns.is_multiple_of(format.block_size()));
    if parameters >= FOUR_BITS_FROM_PARAMETERS && !sensitive && fits(GgmlDType::Q4K) {
        GgmlDType::Q4K
    } else if fits(GgmlDType::Q8_0) {
        GgmlDType::Q8_0
    } else {
        GgmlDType::F32
    }
}

fn write(entries: &[Entry<'_>], file: &mut File, path: &Path, report: impl Fn(u64)) -> Result<()> {
    file.set_len(0).map_err(Error::io(path))?;
    let mut done = 0;
    for entry in entries {
        let piece = PIECE * entry.original_type.size_in_bytes();
        for batch in entry.original.chunks(piece * PIECES_PER_WRITE) {
            for bytes in batch.par_chunks(piece).map(|piece| entry.encode(piece)).collect::<Result<Vec<_>>>()? {
                file.write_all(&bytes).map_err(Error::io(path))?;
                done += bytes.len() as u64;
            }
            report(done);
        }
    }
    Ok(())
}

/// Tells weights apart without reading them: a download by its checksum, any other file by its place, size and time.
fn identity(shards: &[Shard]) -> Result<String> {
    let mut hash = Sha256::new_with_prefix(FORMAT);
    for Shard { path, .. } in shards {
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
