//! Skill files: loading every format into one [`Skill`](rolecast_core::Skill), finding them, checking them and
//! writing them, and the skills that ship with Rolecast.
//!
//! ```
//! let text = "---\ndescription: Tidy logs. Use when: noisy\nallowed-tools: Read, Grep\n---\nDrop repeated lines.";
//! let skill = rolecast_skills::parse(text, "tidy/SKILL.md")?;
//! assert_eq!(skill.name, "tidy");
//! assert_eq!(skill.allowed_tools, Some(vec!["Read".into(), "Grep".into()]));
//! # Ok::<(), rolecast_skills::Diagnostic>(())
//! ```

pub mod builtin;
mod check;
mod checkout;
mod create;
mod diagnostic;
mod discover;
mod export;
mod fingerprint;
mod format;
mod hooks;
mod load;
mod plugin;
mod search;
mod source;
mod spec;
mod walk;

pub use check::{check, locate};
pub use create::create_skill;
pub use diagnostic::{Diagnostic, Severity};
pub use discover::{Found, Hidden, discover, standard_dirs, user_dirs};
pub use export::{template, to_markdown};
pub use fingerprint::stable_json;
pub use format::{front_matter, slug};
pub use hooks::{Hook, HookEvent, Hooks};
pub use load::{load, parse};
pub use plugin::{Plugin, PluginManifest, ignored_hook, parse_json};
pub use search::{Embed, Hit, Search, Shortlist};
pub use source::MAX_FILE_BYTES;
