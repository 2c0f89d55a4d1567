//! The walk that `glob` and `grep` share.

use std::path::Path;
use std::sync::Mutex;

use globset::{GlobBuilder, GlobMatcher};
use ignore::{WalkBuilder, WalkState};
use rolecast_core::permission::{Access, Place};
use rolecast_core::{ToolContext, ToolError};

use super::page::Page;
use crate::blocking::Stop;
use crate::workspace::repository_top;
use crate::{Workspace, lock};

/// A glob over paths below a folder. One without a slash matches a name at any depth.
pub(super) fn glob(pattern: &str) -> Result<GlobMatcher, ToolError> {
    if pattern.starts_with('!') {
        return Err("a glob cannot start with '!': name the files that you want".into());
    }
    let anchored = pattern.contains('/');
    let pattern = if anchored { pattern.trim_start_matches("./").to_owned() } else { format!("**/{pattern}") };
    Ok(GlobBuilder::new(&pattern).literal_separator(true).build()?.compile_matcher())
}

pub(super) struct Walk<'a> {
    pub workspace: &'a Workspace,
    pub context: &'a ToolContext,
    pub start: &'a Place,
    pub only: Option<&'a GlobMatcher>,
    pub offset: Option<usize>,
    pub stop: &'a Stop,
}

impl Walk<'_> {
    /// Shows each file that is not ignored or closed to a visitor, of which each thread has one, with whether it is
    /// a regular file. Links are not followed.
    pub fn run<V: FnMut(Place, bool, &mut Page) + Send>(&self, visitor: impl Fn() -> V) -> Result<Page, ToolError> {
        /// Hands a thread's page in when the thread is done.
        struct Share<'a>(Page, &'a Mutex<Page>);
        impl Drop for Share<'_> {
            fn drop(&mut self) {
                lock(self.1).merge(std::mem::replace(&mut self.0, Page::new(None)));
            }
        }

        let Self { workspace, context, start, only, offset, stop } = *self;
        std::fs::symlink_metadata(&start.real).map_err(workspace.at(start))?;
        let (all, worktrees) = (Mutex::new(Page::new(offset)), &workspace.linked_worktrees());
        let wanted = |path: &Path| {
            only.is_none_or(|glob| {
                let from = |base: &Path| path.strip_prefix(base).is_ok_and(|relative| glob.is_match(relative));
                from(&start.real)
                    || from(workspace.root())
                    || !start.is_dir
                    || (glob.glob().glob().starts_with('/') && glob.is_match(path))
            })
        };
        let mut walk = WalkBuilder::new(&start.real);
        // Inside a repository, ignore files above its top do not count. Outside one, all do.
        let in_repository = repository_top(&start.real).is_some();
        walk.hidden(false).require_git(in_repository).filter_entry(|entry| entry.file_name() != ".git");
        walk.build_parallel().run(|| {
            let (mut share, mut visit) = (Share(Page::new(offset), &all), visitor());
            Box::new(move |entry| {
                let share = &mut share;
                let Some((kind, entry)) = entry.ok().and_then(|entry| Some((entry.file_type()?, entry))) else {
                    share.0.unreadable += 1;
                    return WalkState::Continue;
                };
                if stop.requested() {
                    return WalkState::Quit;
                } else if !kind.is_dir() && !wanted(entry.path()) {
                    return WalkState::Continue;
                }
                let place = workspace.place_below(start, entry.into_path(), kind.is_dir(), worktrees);
                if !context.may_touch(Access::Read(place.clone())) {
                    share.0.withheld += 1;
                    return WalkState::Skip;
                }
                if workspace.is_closed(&place) {
                    return WalkState::Skip;
                }
                if !kind.is_dir() {
                    visit(place, kind.is_file(), &mut share.0);
                }
                WalkState::Continue
            })
        });
        Ok(std::mem::replace(&mut lock(&all), Page::new(None)))
    }
}
