//! Rolecast and the Model Context Protocol, in both directions.
//!
//! [`McpServers`] gives skills the tools of MCP servers. [`SkillServer`] and [`serve_stdio`] give MCP clients the
//! skills. Both need a Tokio runtime with I/O and time enabled.

mod client;
mod server;

pub use client::{ConfigError, Login, McpServers, OfferedSkill};
/// The protocol library, for serving a [`SkillServer`] on another transport.
pub use rmcp;
pub use server::{SkillServer, serve_stdio};

/// What we tell the other side about ourselves.
fn identity() -> rmcp::model::Implementation {
    rmcp::model::Implementation::new("rolecast", env!("CARGO_PKG_VERSION"))
}
