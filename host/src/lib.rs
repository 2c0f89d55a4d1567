//! The application layer of Rolecast: config, trust, models, safe defaults, start and resume.
//!
//! The `rolecast` command and its servers are clients of this crate, so an application that opens a [`Host`] gets the
//! same behaviour as they do. A [`HostBuilder`] loads a [`Setup`], which is enough to look at skills and packages, and
//! a `Setup` opens a `Host`, which runs them. Nothing here prints: warnings arrive as [`Notice`]s.

mod allow_for;
mod approvals;
mod authoring;
mod auto_skill;
mod builder;
mod callers;
mod catalog;
mod check;
mod checkout;
mod consent;
mod conversations;
mod doctor;
mod elsewhere;
mod error;
mod evals;
mod extensions;
mod folders;
mod hooks;
mod host;
mod journal;
mod later_rules;
mod models;
mod no_workspace;
mod note;
mod notice;
mod packages;
mod plugin_servers;
mod project;
mod resume;
mod runtime;
mod servers;
pub mod settings;
mod setup;
#[cfg_attr(not(feature = "temporal"), path = "no_temporal.rs")]
mod temporal;
mod tools;
mod typos;
mod undo;

pub use approvals::Declared;
pub use builder::HostBuilder;
pub use callers::find_run;
pub use catalog::load_if_path;
pub use conversations::{ChatSummary, EarlierChat};
pub use doctor::Finding;
pub use evals::BuildCaches;
pub use folders::{default_home, find_workspace};
pub use host::{Host, OpenOptions};
pub use models::own::ModelChoice;
pub use note::StoredRun;
pub use notice::{ModelSource, Notice};
pub use settings::Settings;
pub use setup::Setup;
pub use typos::LikelyTypo;
pub use undo::RunChanges;
