//! `write`, `edit` and `patch`: three ways to work out a file's new bytes, and one way to store them.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, OnceLock};

use memchr::memmem;
use rolecast_core::permission::{Need, Place};
use rolecast_core::{Action, Tool, ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::seen::{END, Knowledge, START, Seen, Version};
use super::{diff, text};
use crate::blocking::{Stop, blocking};
use crate::handle::read_whole;
use crate::secrets::BLANK;
use crate::{Workspace, lock};

const MAX_PREVIEW_BYTES: usize = 1 << 20;
/// How often a change is worked out anew, when other processes keep changing the file first.
const ATTEMPTS: usize = 20;

/// Frames that run side by side take turns, and so need no second attempt.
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

/// How much of a file a change replaces.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    /// Text that the call quotes. The outcome tells the model something of what the file held.
    Part,
}

pub(crate) fn write(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |WriteArgs { file_path, content }| {
        let place = workspace.locate(&file_path)?;
        let (reading, name) = (workspace.reading(&place), workspace.shown(&place.real));
        let unseen = format!("{name}, which may not be read, becomes {} bytes", content.len());
        let write = action(&workspace, place, Extent::Whole, move |old| {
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
        Ok(action(&workspace, workspace.locate(&file_path)?, Extent::Part, move |old| {
            let old = old.ok_or("there is no such file. Use write to make one")?;
            let (new, times) = text::edited(old, &old_string, &new_string, replace_all.unwrap_or(false))?;
            Ok((new, if times == 1 { "edited".into() } else { format!("edited in {times} places") }))
        }))
    };
    Tool::guarded("edit", "Replaces text in a file.", prepare).ordered()
}

pub(crate) fn patch(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |PatchArgs { file_path, diff }| {
        Ok(action(&workspace, workspace.locate(&file_path)?, Extent::Part, move |old| {
            Ok((diff::patched(old.unwrap_or_default(), &diff)?, "patched".into()))
        }))
    };
    Tool::guarded("patch", "Applies a diff to a file: all of it, or none.", prepare).ordered()
}

fn action(
    workspace: &Arc<Workspace>,
    place: Place,
    extent: Extent,
    change: impl Fn(Option<&[u8]>) -> Changed + Send + Sync + 'static,
) -> Action {
    let mut needs = vec![Need::required(workspace.writing(&place))];
    if extent == Extent::Part {
        needs.push(Need::incidental(workspace.reading(&place)));
    }
    let job = Arc::new(Job { workspace: workspace.clone(), place, extent, change, previewed: OnceLock::new() });
    let shown = job.clone();
    Action::new(needs, |context| blocking(move |stop| job.store(&context, stop)))
        .preview(move || shown.diff().unwrap_or_else(|error| error.to_string()))
}

struct Job<F> {
    workspace: Arc<Workspace>,
    place: Place,
    extent: Extent,
    change: F,
    /// The file that an approver was shown a diff of. None inside stands for no file.
    previewed: OnceLock<Option<Version>>,
}

impl<F: Fn(Option<&[u8]>) -> Changed> Job<F> {
    fn current(&self) -> Result<Option<Vec<u8>>, ToolError> {
        let at = self.workspace.at(&self.place);
        match self.workspace.open_file(&self.place.real).and_then(|file| read_whole(&file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(error.to_string())),
            Ok(None) => Err(at("it is over 64 MiB: change it with a shell command".into())),
            Ok(Some(bytes)) if memchr::memchr(0, &bytes).is_some() => {
                Err(at("it is binary or UTF-16: convert it to UTF-8 first".into()))
            }
            Ok(bytes) => Ok(bytes),
        }
    }

    fn refusal(&self, problem: impl std::fmt::Display) -> ToolError {
        self.workspace.at(&self.place)(format!("{problem}. Nothing was changed."))
    }

    fn changed(&self, old: Option<&[u8]>) -> Result<(Vec<u8>, String), ToolError> {
        let (new, done) = (self.change)(old).map_err(|problem| self.refusal(problem))?;
        if let Some(old) = old.filter(|old| !old.is_empty()) {
            self.keeps_hidden_text(old, &new)?;
        }
        Ok((new, done))
    }

    /// Refuses to lose what `read` could not show, or to store what it showed in its place.
    fn keeps_hidden_text(&self, old: &[u8], new: &[u8]) -> Result<(), ToolError> {
        let is_whole = self.extent == Extent::Whole;
        if str::from_utf8(old).is_err() && (is_whole || adds_line_with("\u{FFFD}", old, new)) {
            let remedy = "Use edit on the text around them, or convert the file to UTF-8 first";
            return Err(self.refusal(format!("it is not UTF-8, so read shows \u{FFFD} for some bytes. {remedy}")));
        }
        let secrets = self.workspace.secrets_in_file(&self.place.real);
        let hidden = secrets.all(old);
        let loses_secret = !hidden.is_empty() && {
            let kept: HashSet<_> = secrets.all(new).into_iter().collect();
            hidden.iter().any(|secret| !kept.contains(secret))
        };
        // The runtime blanks keys that are unknown here, so in a whole file any new blank may stand for one.
        let stores_blank = (is_whole || !hidden.is_empty()) && adds_line_with(BLANK, old, new);
        if loses_secret || stores_blank {
            let remedy = "Use edit on the text around it";
            return Err(self.refusal(format!("{BLANK} stands for a secret, which must stay as it is. {remedy}")));
        }
        Ok(())
    }

    fn store(&self, context: &ToolContext, stop: &Stop) -> Result<String, ToolError> {
        let _alone = lock(&CHANGING);
        let seen = Seen::by(context);
        let path = &self.place.real;
        for _ in 0..ATTEMPTS {
            let old = self.current()?;
            let version = old.as_deref().map(Version::of);
            if self.previewed.get().is_some_and(|previewed| *previewed != version) {
                return Err(self.refusal("it changed after the diff was shown for approval. Read it again"));
            }
            let (new, done) = self.changed(old.as_deref())?;
            let knowledge = match version {
                Some(version) if old.as_ref().is_some_and(|old| !old.is_empty()) => seen.knowledge(path, version),
                _ => Knowledge::Whole,
            };
            // A call that is repeated after a crash finds its own work. It must not confirm a guess at a closed file.
            let is_repeat = || old.as_ref() == Some(&new) && context.may_touch(self.workspace.reading(&self.place));
            if self.extent == Extent::Whole && !is_repeat() {
                self.require_whole(&knowledge)?;
            }
            let replaced = self.workspace.replace_file(path, old.as_deref(), &new, stop);
            if replaced.map_err(self.workspace.at(&self.place))? {
                seen.mark_written(path);
                if self.extent == Extent::Whole || knowledge == Knowledge::Whole {
                    seen.add(path, Version::of(&new), START..END);
                }
                return Ok(format!("{}: {done}.", self.workspace.shown(path)));
            }
        }
        Err(self.refusal("another program keeps changing it. Try again later"))
    }

    fn require_whole(&self, knowledge: &Knowledge) -> Result<(), ToolError> {
        let problem = match knowledge {
            Knowledge::Whole => return Ok(()),
            Knowledge::Unread => "it exists, and you have not read it since this run started or resumed. Read it first",
            Knowledge::Outdated => "it has changed since you read it. Read it again",
            Knowledge::Partial => "you have read only a part of it. Read the rest",
        };
        Err(self.refusal(format!("{problem}, or change it with edit")))
    }

    fn diff(&self) -> Result<String, ToolError> {
        let old = self.current();
        self.previewed.get_or_init(|| old.as_ref().ok()?.as_deref().map(Version::of));
        let old = old?;
        let (new, _) = self.changed(old.as_deref())?;
        let old = old.unwrap_or_default();
        let name = self.workspace.shown(&self.place.real);
        // A preview is stored with a run that waits, so it must not hold secrets.
        if old.len().max(new.len()) > MAX_PREVIEW_BYTES || self.workspace.secret_name(&self.place).is_some() {
            return Ok(format!("{name}: {} bytes become {} bytes", old.len(), new.len()));
        }
        let secrets = self.workspace.secrets_in_file(&self.place.real);
        let [old, new] = [old, new].map(|text| String::from_utf8_lossy(&secrets.blank(&text)).into_owned());
        Ok(diffy::DiffOptions::new()
            .set_original_filename(name.clone())
            .set_modified_filename(name)
            .create_patch(&old, &new)
            .to_string())
    }
}

/// Whether `new` has a line with `mark` that `old` lacks.
fn adds_line_with(mark: &str, old: &[u8], new: &[u8]) -> bool {
    fn marked<'a>(mark: &str, text: &'a [u8]) -> HashSet<&'a [u8]> {
        let finder = memmem::Finder::new(mark);
        let lines = text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
        lines.filter(|line| finder.find(line).is_some()).collect()
    }
    memmem::find(new, mark.as_bytes()).is_some() && !marked(mark, new).is_subset(&marked(mark, old))
}
