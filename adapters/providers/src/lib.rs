//! Models over HTTP. Four wire formats share one transport and one retry loop.
//!
//! ```no_run
//! let model = rolecast_providers::Provider::named("anthropic:claude-sonnet-5-6")?.connect()?;
//! # Ok::<(), rolecast_core::model::ModelError>(())
//! ```

mod failure;
mod fallback;
mod guided;
mod known;
mod omitted;
mod preset;
mod provider;
mod remote;
mod stall;
#[cfg(test)]
mod tests;
mod tiers;
mod transport;
mod truncation;
mod wire;

pub use fallback::Fallback;
pub use guided::Guided;
pub use preset::{PRESETS, Preset};
pub use provider::{Prices, Provider};
pub use remote::RemoteModel;
pub use tiers::{TIERS, tier_named};
