//! The attention caches of system prompts, on disk, so that a later run need not read its skill again.
//!
//! A file holds one block of tokens, and is named by a digest of all tokens up to its end. So prompts that begin alike
//! share files. A file that cannot be read or written only costs time.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use half::f16;
use half::slice::HalfFloatSliceExt;
use sha2::{Digest, Sha256};

use crate::network::AttentionCache;

const BLOCK: usize = 32;
const MAX_BYTES: u64 = 1 << 30;

pub(crate) struct Prefixes {
    pub folder: PathBuf,
    /// Tells this model from all others.
    pub model: String,
    pub layers: usize,
    /// The length of a row of the cache.
    pub width: usize,
}

impl Prefixes {
    /// The file of each whole block.
    fn paths(&self, tokens: &[u32]) -> impl Iterator<Item = PathBuf> {
        let mut digest = Sha256::new_with_prefix(&self.model);
        tokens.chunks_exact(BLOCK).map(move |block| {
            digest.update(bytemuck::cast_slice(block));
            self.folder.join(format!("{:.32x}", digest.clone().finalize()))
        })
    }

    /// Adds to a cache, which holds the start of `tokens`, as much of the rest as is stored.
    pub fn load(&self, tokens: &[u32], cache: &mut AttentionCache) {
        let size = BLOCK * self.width;
        for (block, path) in self.paths(tokens).enumerate().skip(cache.tokens.len() / BLOCK) {
            let Some(halves) = read(&path).ok().filter(|halves| halves.len() == self.layers * size) else { return };
            cache.width = self.width;
            cache.layers.resize(self.layers, Vec::new());
            for (rows, halves) in cache.layers.iter_mut().zip(halves.chunks(size)) {
                rows.resize((block + 1) * size, 0.0);
                halves.convert_to_f32_slice(&mut rows[block * size..]);
            }
            cache.tokens = tokens[..(block + 1) * BLOCK].to_vec();
        }
    }

    /// Stores the first `length` tokens of a cache.
    pub fn store(&self, cache: &AttentionCache, length: usize) -> io::Result<()> {
        let size = BLOCK * self.width;
        let is_whole = |path: &Path| path.metadata().is_ok_and(|file| file.len() == (2 * self.layers * size) as u64);
        let paths = self.paths(&cache.tokens[..length.min(cache.tokens.len())]).enumerate();
        let missing: Vec<_> = paths.filter(|(_, path)| !is_whole(path)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(&self.folder)?;
        let mut halves = vec![f16::ZERO; self.layers * size];
        for (block, path) in missing {
            for (halves, rows) in halves.chunks_mut(size).zip(&cache.layers) {
                halves.convert_from_f32_slice(&rows[block * size..][..size]);
            }
            // Only its owner can read a temporary file.
            let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
            file.write_all(bytemuck::cast_slice(&halves))?;
            file.persist(path)?;
        }
        self.remove_oldest()
    }

    fn remove_oldest(&self) -> io::Result<()> {
        let mut files = Vec::new();
        for entry in self.folder.read_dir()? {
            let (path, about) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
            files.push((about.modified()?, about.len(), path));
        }
        files.sort();
        let mut total = 0;
        for (_, size, path) in files.into_iter().rev() {
            total += size;
            if total > MAX_BYTES {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

/// It also marks the file as used.
fn read(path: &Path) -> io::Result<Vec<f16>> {
    File::open(path)?.set_modified(SystemTime::now())?;
    Ok(bytemuck::pod_collect_to_vec(&fs::read(path)?))
}
