//! What a call may touch, and the one check that decides it.
//!
//! A tool says what a call needs ([`Need`]). The frame's grant, the root's direct rules and the operator's
//! [`Policy`] then give a [`Verdict`]. Nothing here reads a file: tools resolve paths and parse shell lines first.

mod address;
mod caller;
mod check;
mod command;
mod copilot;
mod grant;
mod names;
mod need;
mod path;
mod pattern;
mod policy;
mod reach;
mod rule;
mod secrets;
mod suggest;
mod verdict;
mod wildcard;

pub use address::{Destination, Zone, is_public};
pub use caller::Caller;
pub(crate) use check::Guard;
pub use command::{Command, Word};
pub use copilot::copilot_equivalents;
pub(crate) use grant::{Grant, implied_exclusions, intersect};
pub(crate) use names::{ACTIVATE_SKILL, standard_kind};
pub use names::{canonical_tool_name, standard_tool_names};
pub(crate) use need::ToolTraits;
pub use need::{Access, Need};
pub use path::{Anchors, Place, escaped};
pub use pattern::PatternKind;
pub use policy::{Decision, Policy, split_rules};
pub use rule::{Rule, RuleError};
pub use secrets::{SECRET_FOLDERS, holds_secrets, is_namesake, is_secret_name, secret_patterns, without_copy_ending};
pub use suggest::SuggestedRules;
pub use verdict::{Layer, Objection, Verdict};
pub(crate) use verdict::{reasons_in, refusal};

pub use crate::skill::reach::{NET, SECRET, is_host_pattern, is_plain_host, is_variable_name};
