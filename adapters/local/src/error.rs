use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The outcome of opening or running a model.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be opened or run. The message is one line, with the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum Error {
    #[error(
        "cannot find the model `{name}`: {reason}. Give a hub name such as {instead}, a folder of safetensors or a GGUF file"
    )]
    NotFound { name: String, reason: String, instead: &'static str },
    #[error("the hub refuses `{name}` ({status}). Check the name, and set HF_TOKEN if the model is gated or private")]
    Refused { name: String, status: String },
    #[error("the model `{name}` is not downloaded and the hub is set to offline. Unset HF_HUB_OFFLINE to fetch it")]
    Offline { name: String },
    #[error("cannot download {file} of `{name}`: {reason}. Check the connection and HF_ENDPOINT, then run again")]
    Download { name: String, file: String, reason: String },
    #[error("{} is damaged ({reason}). Delete it and run again, or put a whole copy there", path.display())]
    Damaged { path: PathBuf, reason: String },
    #[error("cannot run the model `{name}`: {reason}. Choose another, such as {instead}")]
    Unsupported { name: String, reason: String, instead: &'static str },
    #[error("cannot use {}: {cause}. Check its permissions and the free disk space", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error(
        "the conversation takes {tokens} tokens and the embedded model holds {limit}. \
         Shorten the input, or use a model with a longer context"
    )]
    ContextFull { tokens: usize, limit: usize },
    #[error("the model failed: {0}. Check that its config, tokenizer and weights belong together")]
    Compute(String),
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        |cause| Self::Io { path: path.into(), cause }
    }

    pub(crate) fn compute(error: impl Display) -> Self {
        Self::Compute(first_line(error))
    }

    /// Names the file behind a link: in the hub's cache, deleting only the link would bring the damage back.
    pub(crate) fn damaged(path: &Path, reason: impl Display) -> Self {
        Self::Damaged { path: path.canonicalize().unwrap_or_else(|_| path.into()), reason: first_line(reason) }
    }
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        Self::compute(error)
    }
}

impl From<tokenizers::Error> for Error {
    fn from(error: tokenizers::Error) -> Self {
        Self::compute(error)
    }
}

/// Drops the backtrace that candle appends under `RUST_BACKTRACE`.
pub(crate) fn first_line(message: impl Display) -> String {
    message.to_string().lines().next().unwrap_or_default().into()
}
