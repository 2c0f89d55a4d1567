//! The tools that work in a folder: files, search, a sandboxed shell and git worktrees.
//!
//! Each tool locates what a call would touch, lets the runtime check that, and then touches exactly that.

mod blocking;
mod closed;
mod files;
mod handle;
mod per_caller;
mod private;
mod protected;
mod secrets;
mod shell;
mod survey;
#[cfg_attr(not(feature = "undo"), path = "no_undo.rs")]
mod undo;
mod workspace;

use std::io;
use std::path::Path;

use rolecast_core::Tool;
use rolecast_core::lock;

pub use files::attachment::attachment;
pub use files::read::{first_page, image};
pub use rolecast_core::encoding::{Decoded, Encoding};
pub use shell::hook::{HookCommand, HookOutput, set_exports};
pub use shell::scratch::{kept_tmp, prune_scratch, scratch_of};
#[cfg(feature = "undo")]
pub use undo::{Changes, Skipped, Undone, prune_undo};
pub use workspace::Workspace;

/// The most text that one result holds, in bytes. A result that is cut says how to get the rest.
pub const MAX_RESULT_BYTES: usize = 50_000;

/// Every tool of a [`Workspace`] at `root`, with its default settings.
pub fn workspace_tools(root: impl AsRef<Path>) -> io::Result<Vec<Tool>> {
    Ok(Workspace::new(root)?.tools())
}
