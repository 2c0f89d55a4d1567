use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::safetensors::MmapedSafetensors;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::hub::Repository;
use super::is_plain_name;
use crate::{Error, Options, Result};

const WEIGHTS: &str = "model.safetensors";
const SHARD_INDEX: &str = "model.safetensors.index.json";

/// The files of one model, in a folder or on the hub. The network is used only for a file that is not here.
pub(crate) struct Source<'a> {
    name: &'a str,
    /// The model to suggest if this one cannot run.
    instead: &'static str,
    /// `None` when the name is a folder.
    repository: Option<Repository<'a>>,
}

/// One file of weights, mapped into memory.
pub(crate) struct Shard {
    pub path: PathBuf,
    pub tensors: MmapedSafetensors,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, instead: &'static str, options: &'a Options) -> Result<Self> {
        let path = Path::new(name);
        let repository = Repository::new(name, options).filter(|_| !path.exists());
        let source = Self { name, instead, repository };
        if source.repository.is_some() || path.is_dir() {
            Ok(source)
        } else if path.exists() {
            Err(source.not_found("it is a single file"))
        } else {
            Err(source.not_found("there is no such folder"))
        }
    }

    /// Reads `config.json`, whose model type must be one of `architectures`.
    pub fn config<T: DeserializeOwned>(&self, architectures: &[&str]) -> Result<T> {
        let config: Value = read_json(&self.require("config.json")?)?;
        let architecture = config["model_type"].as_str().unwrap_or("unnamed");
        if !architectures.contains(&architecture) {
            let supported = architectures.join(", ");
            return Err(self.unsupported(format!("its architecture is {architecture} (supported: {supported})")));
        }
        T::deserialize(config).map_err(|error| self.unsupported(format!("config.json does not fit ({error})")))
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        let path = self.require("tokenizer.json")?;
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        Tokenizer::from_bytes(bytes).map_err(|error| Error::damaged(&path, error))
    }

    pub fn shards(&self) -> Result<Vec<Shard>> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        let index = if self.present(WEIGHTS).is_some() { None } else { self.find(SHARD_INDEX)? };
        let Some(index) = index else { return Ok(vec![Shard::open(self.require(WEIGHTS)?)?]) };
        let files: BTreeSet<_> = read_json::<Index>(&index)?.weight_map.into_values().collect();
        if !files.iter().all(|file| is_plain_name(file)) {
            return Err(Error::damaged(&index, "it names a file outside its folder"));
        }
        files.iter().map(|file| Shard::open(self.require(file)?)).collect()
    }

    pub fn unsupported(&self, reason: impl Into<String>) -> Error {
        Error::Unsupported { name: self.name.into(), reason: reason.into(), instead: self.instead }
    }

    fn not_found(&self, reason: impl Into<String>) -> Error {
        Error::NotFound { name: self.name.into(), reason: reason.into(), instead: self.instead }
    }

    fn require(&self, file: &str) -> Result<PathBuf> {
        let place = if self.repository.is_some() { "the hub has" } else { "the folder has" };
        self.find(file)?.ok_or_else(|| self.not_found(format!("{place} no {file} under that name")))
    }

    fn find(&self, file: &str) -> Result<Option<PathBuf>> {
        match (self.present(file), &self.repository) {
            (None, Some(repository)) => repository.download(file),
            (found, _) => Ok(found),
        }
    }

    fn present(&self, file: &str) -> Option<PathBuf> {
        match &self.repository {
            Some(repository) => repository.cached(file),
            None => Some(Path::new(self.name).join(file)).filter(|path| path.is_file()),
        }
    }
}

impl Shard {
    #[allow(unsafe_code, reason = "mapping spares reading gigabytes")]
    fn open(path: PathBuf) -> Result<Self> {
        fs::File::open(&path).map_err(Error::io(&path))?;
        // SAFETY: the file must not change while it is mapped. Downloads are never rewritten in place,
        // and the map lives only while the model opens.
        match unsafe { MmapedSafetensors::new(&path) } {
            Ok(tensors) => Ok(Self { path, tensors }),
            Err(_) => Err(Error::damaged(&path, "it is cut short, or is not safetensors")),
        }
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).map_err(Error::io(path))?).map_err(|error| Error::damaged(path, error))
}
