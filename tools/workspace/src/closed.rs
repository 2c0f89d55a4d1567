//! Paths that no rule and no approval opens.

use std::path::{Path, PathBuf};

use rolecast_core::ToolError;
use rolecast_core::permission::Place;

use crate::Workspace;

impl Workspace {
    /// Closes a path to every tool and sandboxed command, whatever the rules allow and whoever approves.
    ///
    /// Use it for what belongs to other people than the one who answers approvals.
    pub fn close(mut self, path: impl AsRef<Path>) -> Self {
        let known = self.secret.len();
        self = self.keep_secret(path);
        self.closed.extend_from_slice(&self.secret[known..]);
        self
    }

    /// The closed paths, except one that the operator chose to put the workspace in.
    pub(crate) fn closed_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.closed.iter().filter(|closed| !self.root().starts_with(closed))
    }

    pub(crate) fn is_closed(&self, place: &Place) -> bool {
        if self.is_for_caller && self.per_caller.iter().any(|folder| place.real.starts_with(&folder.real)) {
            return true;
        }
        // A private folder is stored with what belongs to every caller.
        let place = &self.for_rules(place);
        let holds = |closed: &PathBuf| place.aliases.iter().chain([&place.real]).any(|path| path.starts_with(closed));
        self.closed_paths().any(holds)
    }

    pub(crate) fn unless_closed(&self, place: Place) -> Result<Place, ToolError> {
        if self.is_closed(&place) {
            let shown = self.shown(&place.real);
            return Err(format!("{shown} is closed to every tool, and no rule opens it: work without it").into());
        }
        Ok(place)
    }
}
