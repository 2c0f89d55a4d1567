//! Folders of which each caller has their own, such as those with agents' notes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecast_core::{ToolContext, ToolError};

use crate::Workspace;
use crate::workspace::real_path;

/// A folder, and where a caller's own is kept.
#[derive(Clone)]
pub(crate) struct PerCaller {
    written: PathBuf,
    pub real: PathBuf,
    own: Arc<dyn Fn(&str) -> PathBuf + Send + Sync>,
}

impl Workspace {
    /// Keeps a folder for the runs that name no caller. `own` takes a caller's id, and gives the folder to use instead.
    ///
    /// A caller's file tools find its subfolders under their usual paths, and their commands find none.
    /// [Close](Self::close) the folders that `own` gives, so that no other path leads to them.
    pub fn per_caller(mut self, folder: PathBuf, own: impl Fn(&str) -> PathBuf + Send + Sync + 'static) -> Self {
        let real = real_path(&folder).unwrap_or_else(|_| folder.clone());
        self.per_caller.push(PerCaller { written: folder, real, own: Arc::new(own) });
        self
    }

    /// This workspace for a caller's call that names these paths. None if it is the same for all.
    pub(crate) fn for_caller<'a>(
        &self,
        context: &ToolContext,
        paths: impl IntoIterator<Item = &'a Path>,
    ) -> Result<Option<Self>, ToolError> {
        let Some(id) = context.caller().id().filter(|_| !self.per_caller.is_empty()) else { return Ok(None) };
        let workspace = Self { is_for_caller: true, ..self.clone() };
        let Some((seen_at, own)) = paths.into_iter().find_map(|path| self.own_subfolder(id, path)) else {
            return Ok(Some(workspace));
        };
        std::fs::create_dir_all(&own).map_err(|error| format!("{}: {error}", seen_at.display()))?;
        workspace.with_private(&own, &seen_at, false).map(Some)
    }

    /// The subfolder that holds `path`, and the caller's own in its place.
    fn own_subfolder(&self, id: &str, path: &Path) -> Option<(PathBuf, PathBuf)> {
        let path = self.absolute(path);
        self.per_caller.iter().find_map(|folder| {
            let base = [&folder.written, &folder.real].into_iter().find(|base| path.starts_with(base))?;
            let name = path.strip_prefix(base).ok()?.iter().next().filter(|name| *name != "..")?;
            Some((base.join(name), (folder.own)(id).join(name)))
        })
    }
}
