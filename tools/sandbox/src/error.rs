//! Why a command did not start.

use std::io;
use std::path::{Path, PathBuf};

/// Why a command did not start. It never starts with less protection than was asked for.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// This system cannot keep the sandbox's promises; only an unconfined command can run.
    #[error("the sandbox is unavailable: cannot {step}: {cause}")]
    Unavailable {
        /// What the system refused, such as `create a user namespace`.
        step: String,
        /// The system's answer.
        cause: io::Error,
    },
    /// One path could not be opened to the command, or closed to it.
    #[error("cannot prepare {} for the sandbox: {cause}", path.display())]
    Path {
        /// The path at fault.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// The program is missing or not executable, or the system has no room for another process.
    #[error("cannot start the command: {0}")]
    Start(#[from] io::Error),
}

impl Error {
    pub(crate) fn unavailable(step: &str, cause: impl std::fmt::Display) -> Self {
        Self::Unavailable { step: step.into(), cause: io::Error::new(io::ErrorKind::Unsupported, cause.to_string()) }
    }

    /// An adapter for `map_err` that blames `path`.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Path { path: path.into(), cause }
    }
}
