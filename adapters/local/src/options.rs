use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::Hub;

/// Where a model's files go, and the limits it runs under.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// The folder for quantized copies, and for what the model has made of system prompts. It is created when first needed.
    pub cache_dir: PathBuf,
    /// Where downloads come from and are kept.
    pub hub: Hub,
    /// The most tokens in a prompt and its reply together. A model's own limit applies if it is lower.
    pub context_tokens: usize,
    /// The most tokens in one reply.
    pub output_tokens: usize,
    progress: Arc<dyn Fn(Progress<'_>) + Send + Sync>,
}

impl Options {
    /// The default limits, the hub that the environment describes, and no progress reports.
    pub fn new(cache_dir: impl Into<PathBuf>) -> Self {
        Self {
            cache_dir: cache_dir.into(),
            hub: Hub::from_env(),
            context_tokens: 16_384,
            output_tokens: 2_048,
            progress: Arc::new(|_| {}),
        }
    }

    /// Calls `report` while a model opens or reads a long prompt: often, from any thread, one call at a time.
    #[must_use]
    pub fn on_progress(self, report: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(report), ..self }
    }

    pub(crate) fn prompt_cache(&self) -> PathBuf {
        self.cache_dir.join("prompts")
    }

    pub(crate) fn report(&self, stage: Stage<'_>, done: u64, total: u64) {
        (self.progress)(Progress { stage, done, total });
    }
}

/// How far one stage of work has come. A stage that succeeds ends with `done == total`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress<'a> {
    /// The work under way. It displays as a label.
    pub stage: Stage<'a>,
    /// Bytes finished, or tokens of a prompt.
    pub done: u64,
    /// How many there are in all.
    pub total: u64,
}

/// One stage of opening a model, or of answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage<'a> {
    /// Fetching the file of this name.
    Downloading(&'a str),
    /// Writing the quantized copy, which happens once.
    Quantizing,
    /// Reading the quantized copy into memory.
    Loading,
    /// Reading a long prompt.
    Reading,
}

impl fmt::Display for Stage<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Downloading(file) => write!(f, "downloading {file}"),
            Self::Quantizing => f.write_str("quantizing"),
            Self::Loading => f.write_str("loading"),
            Self::Reading => f.write_str("reading the prompt"),
        }
    }
}
