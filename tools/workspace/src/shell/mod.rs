pub(crate) mod bash;
pub(crate) mod cache;
pub(crate) mod checkout;
pub(crate) mod confine;
mod hint;
pub(crate) mod hook;
pub(crate) mod jobs;
mod looks;
mod net;
mod output;
mod parse;
mod programs;
mod redraw;
mod running;
pub(crate) mod scratch;
mod strays;
pub(crate) mod tree;
mod vigil;
mod words;
pub(crate) mod worktree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub network: bool,
    pub passed_env: Vec<String>,
    /// The variables whose values are blanked although not all commands get them, and whether any command has.
    pub secrets: Arc<Mutex<BTreeMap<String, bool>>>,
    pub cache: Option<PathBuf>,
    pub all_caches: Option<PathBuf>,
    pub scratch: Option<PathBuf>,
    pub unconfined: bool,
    /// What else a hook may read and write.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub on_notice: Option<Arc<dyn Fn(String) + Send + Sync>>,
    /// Set for a command that runs unasked, since it only looks.
    pub only_looks: bool,
    /// A worktree that is being removed, in which nothing is protected.
    pub unguarded: Option<PathBuf>,
}

impl Settings {
    /// Tells the user at once.
    pub fn tell(&self, message: String) {
        if let Some(tell) = &self.on_notice {
            tell(message);
        }
    }

    /// A limit on hosts holds under `--net` too, and only the proxy can keep it.
    pub fn has_whole_network(&self, context: &rolecast_core::ToolContext) -> bool {
        self.unconfined || (self.network && !context.limits_hosts())
    }
}
