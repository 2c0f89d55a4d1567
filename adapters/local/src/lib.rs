//! Rolecast's embedded language model and text embedder. Both run on the CPU, inside the process.
//!
//! ```no_run
//! use rolecast_local::{DEFAULT_MODEL, LocalModel, Options};
//!
//! let options = Options::new("models").on_progress(|at| eprintln!("{} {}/{}", at.stage, at.done, at.total));
//! let model = LocalModel::open(DEFAULT_MODEL, &options)?;
//! # Ok::<(), rolecast_local::Error>(())
//! ```

mod chat;
mod conversations;
mod embedder;
mod engine;
mod error;
mod files;
mod matrix;
mod model;
mod network;
mod options;
mod prefixes;
mod sampler;
#[cfg(feature = "search")]
mod search;
mod writer;

pub use embedder::Embedder;
pub use error::{Error, Result};
pub use files::Hub;
pub use model::LocalModel;
pub use options::{Options, Progress, Stage};
#[cfg(feature = "search")]
pub use search::local_search;

/// The language model to use when none is named.
pub const DEFAULT_MODEL: &str = "HuggingFaceTB/SmolLM3-3B";

/// The embedding model to use when none is named.
pub const DEFAULT_EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
