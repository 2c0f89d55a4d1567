//! `write`, `edit` and `patch`: three ways to work out a file's new bytes, and one way to store them.

use std::io::{ErrorKind, Read};
use std::sync::{Arc, Mutex};

use rolecast_core::permission::{Need, Place};
use rolecast_core::{Action, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{diff, text};
use crate::blocking::{Stop, blocking};
use crate::{Workspace, lock};

/// A file that is changed is held in memory.
const MAX_FILE_BYTES: u64 = 64 << 20;
const MAX_PREVIEW_BYTES: usize = 1 << 20;

/// Frames that run side by side must not lose each other's changes to one file.
static CHANGING: Mutex<()> = Mutex::new(());

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    file_path: String,
    content: String,
}

#[derive(Deserialize, JsonSchema)]
struct EditArgs {
    file_path: String,
    /// Text that occurs exactly once, unless replace_all is set.
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct PatchArgs {
    file_path: String,
    /// A unified diff of that one file.
    diff: String,
}

/// The new bytes, and what to tell the model.
type Changed = Result<(Vec<u8>, String), String>;

pub(crate) fn write(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |WriteArgs { file_path, content }| {
        let place = workspace.locate(&file_path)?;
        let (reading, name) = (workspace.reading(&place), workspace.shown(&place.real));
        let unseen = format!("{name}, which may not be read, becomes {} bytes", content.len());
        let write = action(&workspace, place, false, move |old| {
            let new = text::rewritten(old.unwrap_or_default(), &content);
            let verb = if old.is_some() { "replaced" } else { "created" };
            let kept = text::is_mostly_crlf(&new) && !text::is_mostly_crlf(content.as_bytes());
            let ends = if kept { ", keeping its CRLF line ends" } else { "" };
            Ok((new, format!("{verb} with {} lines{ends}", content.lines().count())))
        });
        Ok(write.preview_needs(reading, unseen))
    };
    Tool::guarded("write", "Creates or replaces a file, and any folders above it.", prepare).ordered().idempotent()
}

pub(crate) fn edit(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |EditArgs { file_path, old_string, new_string, replace_all }| {
        Ok(action(&workspace, workspace.locate(&file_path)?, true, move |old| {
            let old = old.ok_or("there is no such file. Use write to make one")?;
            let (new, times) = text::edited(old, &old_string, &new_string, replace_all.unwrap_or(false))?;
            Ok((new, if times == 1 { "edited".into() } else { format!("edited in {times} places") }))
        }))
    };
    Tool::guarded("edit", "Replaces text in a file.", prepare).ordered()
}

pub(crate) fn patch(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |PatchArgs { file_path, diff }| {
        Ok(action(&workspace, workspace.locate(&file_path)?, true, move |old| {
            Ok((diff::patched(old.unwrap_or_default(), &diff)?, "patched".into()))
        }))
    };
    Tool::guarded("patch", "Applies a diff to a file: all of it, or none.", prepare).ordered()
}

/// `reads` says that the outcome tells the model something of what the file held.
fn action(
    workspace: &Arc<Workspace>,
    place: Place,
    reads: bool,
    change: impl Fn(Option<&[u8]>) -> Changed + Send + Sync + 'static,
) -> Action {
    let mut needs = vec![Need::required(workspace.writing(&place))];
    needs.extend(reads.then(|| Need::incidental(workspace.reading(&place))));
    let job = Arc::new(Job { workspace: workspace.clone(), place, reads, change });
    let shown = job.clone();
    Action::new(needs, |_| blocking(move |stop| job.store(stop)))
        .preview(move || shown.diff().unwrap_or_else(|error| error.to_string()))
}

struct Job<F> {
    workspace: Arc<Workspace>,
    place: Place,
    reads: bool,
    change: F,
}

impl<F: Fn(Option<&[u8]>) -> Changed> Job<F> {
    fn current(&self) -> Result<Option<Vec<u8>>, ToolError> {
        let (workspace, place, mut bytes) = (&self.workspace, &self.place, Vec::new());
        let read = |file: std::fs::File| {
            bytes.reserve(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)
        };
        match workspace.open_file(&place.real).and_then(read) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(workspace.at(place)(error)),
            Ok(size) if self.reads && size as u64 > MAX_FILE_BYTES => {
                Err(workspace.at(place)("it is over 64 MiB: change it with a shell command"))
            }
            Ok(_) if self.reads && memchr::memchr(0, &bytes).is_some() => {
                Err(workspace.at(place)("it is binary or UTF-16: convert it to UTF-8 first"))
            }
            Ok(_) => Ok(Some(bytes)),
        }
    }

    fn changed(&self, old: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError> {
        (self.change)(old).map_err(|problem| self.workspace.at(&self.place)(format!("{problem}. Nothing was changed.")))
    }

    fn store(&self, stop: &Stop) -> Result<String, ToolError> {
        let _alone = lock(&CHANGING);
        let (new, done) = self.changed(self.current()?.as_deref())?;
        self.workspace.replace_file(&self.place.real, &new, stop).map_err(self.workspace.at(&self.place))?;
        Ok(format!("{}: {done}.", self.workspace.shown(&self.place.real)))
    }

    fn diff(&self) -> Result<String, ToolError> {
        let old = self.current()?;
        let ((new, _), old) = (self.changed(old.as_deref())?, old.unwrap_or_default());
        let name = self.workspace.shown(&self.place.real);
        // A preview is stored with a run that waits, so it must not hold a secret file's lines.
        if old.len().max(new.len()) > MAX_PREVIEW_BYTES || self.workspace.secret_name(&self.place).is_some() {
            return Ok(format!("{name}: {} bytes become {} bytes", old.len(), new.len()));
        }
        let (old, new) = (String::from_utf8_lossy(&old), String::from_utf8_lossy(&new));
        Ok(diffy::DiffOptions::new()
            .set_original_filename(name.clone())
            .set_modified_filename(name)
            .create_patch(&old, &new)
            .to_string())
    }
}
