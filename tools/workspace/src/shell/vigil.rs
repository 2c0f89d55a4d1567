//! Notices when the sandbox of a background command no longer fits the workspace or the rules.
//!
//! A sandbox is fixed when its command starts, and the user goes on working beside it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rolecast_core::{ToolContext, ToolError};

use super::confine;
use super::strays::Strays;
use crate::Workspace;
use crate::blocking::{Stop, blocking};

const MAX_LISTED: usize = 5;

/// Tells a file from the one that an editor saves in its place, which no mount covers.
type Identity = (PathBuf, u64, Option<SystemTime>);

pub(super) struct Vigil {
    workspace: Arc<Workspace>,
    context: ToolContext,
    rules: Vec<String>,
    closed: BTreeSet<Identity>,
    strays: Strays,
}

/// Why a command may not go on.
#[derive(Clone)]
pub(super) struct Breach {
    pub reason: String,
    /// Whether its output may hold something that is closed.
    pub hides_output: bool,
}

impl Vigil {
    /// Call it before the command starts.
    pub async fn begin(workspace: &Arc<Workspace>, context: &ToolContext) -> Result<Self, ToolError> {
        let strays = Strays::watch(workspace, context).await?.leaving_them();
        let (workspace, context) = (workspace.clone(), context.detached());
        blocking(move |stop| {
            let closed = closed_files(&workspace, &context, stop);
            Ok(Self { rules: context.restrictions(), workspace, context, closed, strays })
        })
        .await
    }

    /// Checks the rules of a later call.
    pub fn check_rules(&self, later: &ToolContext) -> Option<Breach> {
        let rule = later.restrictions().into_iter().find(|rule| !self.rules.contains(rule))?;
        Some(Breach { reason: format!("the rule {rule} was added after it began"), hides_output: true })
    }

    /// Checks the workspace, which takes a walk through it.
    pub fn check_files(&self, stop: &Stop) -> Option<Breach> {
        let closed = closed_files(&self.workspace, &self.context, stop);
        // What it may have copied from a new one must be known before that changes again.
        self.workspace.known_secrets();
        let exposed: Vec<_> = closed.difference(&self.closed).map(|(path, ..)| path.clone()).collect();
        let strays = self.strays.new_files();
        let mut reasons = Vec::new();
        if !exposed.is_empty() {
            let list = self.listed(&exposed);
            reasons.push(format!("{list} was made or replaced after it began, and it could have read that"));
        }
        if !strays.is_empty() {
            let list = self.listed(&strays);
            reasons.push(format!("{list} is new, and commands may not write that. Unless the user made it, check it"));
        }
        (!reasons.is_empty()).then(|| Breach { reason: reasons.join(". Also, "), hides_output: !exposed.is_empty() })
    }

    fn listed(&self, files: &[PathBuf]) -> String {
        let names: Vec<_> = files.iter().take(MAX_LISTED).map(|file| self.workspace.shown(file)).collect();
        names.join(", ") + if files.len() > MAX_LISTED { " and more" } else { "" }
    }
}

fn closed_files(workspace: &Workspace, context: &ToolContext, stop: &Stop) -> BTreeSet<Identity> {
    if workspace.shell.unconfined {
        return BTreeSet::new();
    }
    confine::unreadable(workspace, context, stop).iter().filter_map(|path| identity(path)).collect()
}

fn identity(path: &Path) -> Option<Identity> {
    let about = path.metadata().ok()?;
    // The sandbox's own placeholders come and go.
    if about.is_dir() && path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return None;
    }
    let inode = cfg_select! {
        unix => std::os::unix::fs::MetadataExt::ino(&about),
        _ => 0,
    };
    Some((path.into(), inode, about.created().ok()))
}
