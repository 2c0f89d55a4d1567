//! The public way to start a run, and the one loop that carries it out.

mod abandon;
mod agent;
mod agent_loop;
mod answer;
mod builder;
mod calls;
mod children;
mod closing;
mod compaction;
mod control;
mod conversation;
mod drive;
mod handle;
mod history;
mod inspect;
mod instructions;
mod launch;
mod link;
mod opening;
mod options;
mod runtime;
mod server_prompt;
mod session;
mod slash;

pub use builder::RuntimeBuilder;
pub use handle::{RunHandle, SentMessage, Steering};
#[cfg(feature = "remote")]
pub(crate) use history::check_owner;
pub use link::RunLink;
#[cfg(feature = "remote")]
pub(crate) use options::Origin;
pub use options::Run;
pub use runtime::Runtime;
#[cfg(feature = "remote")]
pub(crate) use runtime::Shared;
pub use session::Session;
pub use slash::{SlashCommands, slash_command};
