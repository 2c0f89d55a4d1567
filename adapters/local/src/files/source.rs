use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use candle_core::DType;
use candle_core::quantized::GgmlDType;
use candle_core::safetensors::MmapedSafetensors;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokenizers::Tokenizer;

use super::gguf::Gguf;
use super::hub::Repository;
use super::{Original, Weights, is_plain_name};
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
    /// The one file that holds everything, if the name ends in `.gguf`.
    gguf: Option<Gguf>,
}

/// One file of weights, mapped into memory.
pub(crate) struct Shard {
    pub path: PathBuf,
    pub tensors: MmapedSafetensors,
}

impl<'a> Source<'a> {
    pub fn new(name: &'a str, instead: &'static str, options: &'a Options) -> Result<Self> {
        let path = Path::new(name);
        let is_gguf = path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gguf"));
        let (folder, file) = name.rsplit_once('/').filter(|_| is_gguf).unwrap_or((name, ""));
        let repository = Repository::new(folder, options).filter(|_| !path.exists());
        let mut source = Self { name, instead, repository, gguf: None };
        if is_gguf && path.is_file() {
            source.gguf = Some(Gguf::open(path.into())?);
        } else if source.repository.is_some() && is_plain_name(file) {
            source.gguf = Some(Gguf::open(source.require(file)?)?);
        } else if path.is_file() {
            return Err(source.not_found("it is a single file, and does not end in .gguf"));
        } else if is_gguf || source.repository.is_none() && !path.is_dir() {
            return Err(source.not_found("there is no such folder or file"));
        }
        Ok(source)
    }

    /// Reads `config.json`, whose model type must be one of `architectures`.
    pub fn config<T: DeserializeOwned>(&self, architectures: &[&str]) -> Result<T> {
        let config: Value = match &self.gguf {
            Some(gguf) => gguf.config(),
            None => read_json(&self.require("config.json")?)?,
        };
        let architecture = config["model_type"].as_str().unwrap_or("unnamed");
        if !architectures.contains(&architecture) {
            let supported = architectures.join(", ");
            return Err(self.unsupported(format!("its architecture is {architecture} (supported: {supported})")));
        }
        T::deserialize(config).map_err(|error| self.unsupported(format!("config.json does not fit ({error})")))
    }

    pub fn tokenizer(&self) -> Result<Tokenizer> {
        if let Some(gguf) = &self.gguf {
            return gguf.tokenizer().map_err(|reason| self.unsupported(reason));
        }
        let path = self.require("tokenizer.json")?;
        let bytes = fs::read(&path).map_err(Error::io(&path))?;
        Tokenizer::from_bytes(bytes).map_err(|error| Error::damaged(&path, error))
    }

    /// The quantized weights of a decoder.
    pub fn weights(&self, options: &Options) -> Result<Weights> {
        if let Some(gguf) = &self.gguf {
            return Weights::open(self.name, &[&gguf.path], gguf.tensors()?, options);
        }
        let shards = self.shards()?;
        let tensors = shards.iter().flat_map(|shard| shard.tensors.tensors()).map(|(name, view)| {
            let format = match DType::try_from(view.dtype()) {
                Ok(DType::F32) => GgmlDType::F32,
                Ok(DType::F16) => GgmlDType::F16,
                Ok(DType::BF16) => GgmlDType::BF16,
                _ => return Err(self.unsupported(format!("its tensor {name} does not hold 16-bit or 32-bit floats"))),
            };
            Ok(Original { name, shape: view.shape().into(), format, bytes: view.data() })
        });
        let files: Vec<_> = shards.iter().map(|shard| &*shard.path).collect();
        Weights::open(self.name, &files, tensors.collect::<Result<_>>()?, options)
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
