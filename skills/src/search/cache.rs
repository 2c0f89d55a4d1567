//! The vectors of one model, in memory and in a file.
//!
//! The file holds [`HEADER`], a checksum of the rest, and then for each vector its key, its length and its numbers,
//! all little-endian. It only saves time, so one that cannot be read or written is passed over.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use foldhash::HashSet;
use indexmap::IndexMap;
use twox_hash::XxHash3_64;

use super::lock;

/// The version changes with the layout, and with the way that a skill becomes a vector.
const HEADER: &[u8] = b"rolecast vectors 1\n";
/// Past this many vectors, the oldest of those not in use are dropped.
const CAPACITY: usize = 20_000;

pub(super) type Vector = Arc<[f32]>;
type Vectors = IndexMap<u64, Vector>;

pub(super) fn hash(bytes: impl AsRef<[u8]>) -> u64 {
    XxHash3_64::oneshot(bytes.as_ref())
}

pub(super) struct Cache {
    path: PathBuf,
    /// Oldest first.
    known: Mutex<Vectors>,
}

impl Cache {
    pub fn new(folder: &Path, model: &str) -> Self {
        Self { path: folder.join(format!("{:016x}.vectors", hash(model))), known: Mutex::default() }
    }

    /// The vector of each key that has one of this length.
    pub fn get(&self, keys: &[u64], length: usize) -> Vec<Option<Vector>> {
        let mut known = lock(&self.known);
        if !keys.iter().all(|key| known.contains_key(key)) {
            self.take_in_file(&mut known);
        }
        keys.iter().map(|key| known.get(key).filter(|vector| vector.len() == length).cloned()).collect()
    }

    /// Adds vectors and saves the file. Those of the keys `in_use` are never dropped.
    pub fn add(&self, vectors: impl IntoIterator<Item = (u64, Vector)>, in_use: &[u64]) {
        let (mut known, in_use) = (lock(&self.known), in_use.iter().collect::<HashSet<_>>());
        self.take_in_file(&mut known);
        known.extend(vectors);
        known.sort_by_cached_key(|key, _| in_use.contains(key));
        let excess = known.len().saturating_sub(CAPACITY.max(in_use.len()));
        known.drain(..excess);
        let _ = self.write(&known);
    }

    /// Adds what other processes have saved.
    fn take_in_file(&self, known: &mut Vectors) {
        for (key, vector) in fs::read(&self.path).ok().and_then(|bytes| decode(&bytes)).unwrap_or_default() {
            known.entry(key).or_insert(vector);
        }
    }

    fn write(&self, vectors: &Vectors) -> io::Result<()> {
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        // A process that is stopped must not hold up the others, so the lock is not waited for.
        let turn = File::create(self.path.with_extension("lock"))?;
        turn.try_lock()?;
        let draft = self.path.with_extension("tmp");
        fs::write(&draft, encode(vectors))?;
        fs::rename(draft, &self.path)
    }
}

fn encode(vectors: &Vectors) -> Vec<u8> {
    let mut body = Vec::new();
    for (key, vector) in vectors {
        body.extend(key.to_le_bytes());
        body.extend((vector.len() as u32).to_le_bytes());
        body.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
    }
    [HEADER, &hash(&body).to_le_bytes(), &body].concat()
}

fn decode(bytes: &[u8]) -> Option<Vectors> {
    let (sum, body) = bytes.strip_prefix(HEADER)?.split_first_chunk()?;
    let mut body = (u64::from_le_bytes(*sum) == hash(body)).then_some(body)?;
    let mut vectors = Vectors::new();
    while let Some((key, rest)) = body.split_first_chunk() {
        let (length, rest) = rest.split_first_chunk()?;
        let (numbers, rest) = rest.split_at_checked((u32::from_le_bytes(*length) as usize).checked_mul(4)?)?;
        let numbers = numbers.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        vectors.insert(u64::from_le_bytes(*key), numbers.collect());
        body = rest;
    }
    Some(vectors)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_vectors_out_of_use_are_dropped() {
        let folder = tempfile::tempdir().unwrap();
        let (open, last) = (|| Cache::new(folder.path(), "model"), CAPACITY as u64);
        open().add((0..last).map(|key| (key, [1.0].into())), &[]);
        open().add([(last, [1.0].into())], &[0, last]);
        let kept: Vec<_> = open().get(&[0, 1, 2, last], 1).iter().map(Option::is_some).collect();
        assert_eq!(kept, [true, false, true, true]);
    }
}
