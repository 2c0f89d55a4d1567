//! Rolecast runs declarative skills.

pub use rolecast_core::*;
#[cfg(feature = "providers")]
pub use rolecast_providers::{self as providers, Provider};
