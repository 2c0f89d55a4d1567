//! Rolecast runs declarative skills.

pub use rolecast_core::*;
