//! Stores the change of a `write`, `edit` or `patch`, unless it would lose something that the model has not seen.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, OnceLock};

use memchr::memmem;
use rolecast_core::permission::{Need, Place};
use rolecast_core::{Action, ToolContext, ToolError};

use super::change::Change;
use super::document::Document;
use super::near;
use super::seen::{END, Knowledge, START, Seen, Version};
use super::text::Misfit;
use crate::blocking::{Stop, blocking};
use crate::handle::read_whole;
use crate::secrets::{BLANK, Secrets};
use crate::{Encoding, Workspace, lock};

const MAX_PREVIEW_BYTES: usize = 1 << 20;
/// How often a change is worked out anew, when other processes keep changing the file first.
const ATTEMPTS: usize = 20;

/// Frames that run side by side take turns, and so need no second attempt.
static CHANGING: Mutex<()> = Mutex::new(());

pub(super) fn action(workspace: &Arc<Workspace>, place: Place, encoding: Option<Encoding>, change: Change) -> Action {
    let mut needs = vec![Need::required(workspace.writing(&place))];
    // The outcome of any other change tells the model something of what the file held.
    if !change.is_whole() {
        needs.push(Need::incidental(workspace.reading(&place)));
    }
    let job = Arc::new(Job { workspace: workspace.clone(), place, encoding, change, previewed: OnceLock::new() });
    let shown = job.clone();
    Action::new(needs, |context| blocking(move |stop| job.store(&context, stop)))
        .preview(move || shown.diff().unwrap_or_else(|error| error.to_string()))
}

struct Job {
    workspace: Arc<Workspace>,
    place: Place,
    encoding: Option<Encoding>,
    change: Change,
    /// The file that an approver was shown a diff of. None inside stands for no file.
    previewed: OnceLock<Option<Version>>,
}

/// A change that is worked out.
struct Changed {
    old_text: Vec<u8>,
    new_text: Vec<u8>,
    /// The new text in the file's encoding.
    bytes: Vec<u8>,
    /// What to tell the model.
    summary: String,
}

impl Job {
    fn current(&self) -> Result<Option<Vec<u8>>, ToolError> {
        let at = self.workspace.at(&self.place);
        match self.workspace.open_file(&self.place.real).and_then(|file| read_whole(&file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(error.to_string())),
            Ok(None) => Err(at("it is over 64 MiB: change it with a shell command".into())),
            Ok(bytes) => Ok(bytes),
        }
    }

    fn refusal(&self, problem: impl std::fmt::Display) -> ToolError {
        self.workspace.at(&self.place)(format!("{problem}. Nothing was changed."))
    }

    /// A preview has no `context`, and so quotes nothing when the change does not fit.
    fn changed(&self, stored: Option<&[u8]>, context: Option<&ToolContext>) -> Result<Changed, ToolError> {
        if let (None, Change::Edit(_), Some(context)) = (stored, &self.change, context) {
            let missing = near::no_such_file(&self.workspace, context, &self.place);
            return Err(self.workspace.at(&self.place)(format!("{missing} Use write to make one.")));
        }
        let old = Document::open(stored.unwrap_or_default(), self.encoding.unwrap_or_default());
        let old = old.map_err(|problem| self.refusal(problem))?;
        self.keeps_one_encoding(&old)?;
        let applied = self.change.apply(stored.map(|_| &old.text[..]));
        let (new_text, mut summary) = applied.map_err(|misfit| self.explain(misfit, &old, context))?;
        if !old.text.is_empty() {
            self.keeps_hidden_text(&old, &new_text)?;
        }
        if !old.encoding.is_utf8() || self.encoding.is_some_and(|named| named != old.encoding) {
            summary += &format!(", in {}", old.encoding);
        }
        let bytes = old.encode(&new_text).map_err(|problem| self.refusal(problem))?;
        Ok(Changed { old_text: old.text, new_text, bytes, summary })
    }

    fn explain(&self, Misfit { problem, missing }: Misfit, old: &Document, context: Option<&ToolContext>) -> ToolError {
        if missing.is_some() && old.text.contains(&b'\r') && !old.text.contains(&b'\n') {
            return self.refusal(format!("{problem}. Its lines end with a lone CR, so use edit with \\r between them"));
        }
        if missing.is_some() && old.text.is_empty() {
            return self.refusal("it is empty or missing, so nothing matches");
        }
        let may_quote = context.is_some_and(|context| context.may_touch(self.workspace.reading(&self.place)));
        let nearest = missing.filter(|_| may_quote).and_then(|missing| {
            let visible = self.workspace.secrets_in_file(&self.place.real).blank(&old.text);
            near::line(&String::from_utf8_lossy(&visible), &missing)
        });
        match nearest {
            Some(nearest) => self.refusal(format!("{problem}. {nearest}")),
            None => self.refusal(problem),
        }
    }

    /// ASCII is the same in nearly every encoding, so it may go into a file whose encoding is not known.
    fn keeps_one_encoding(&self, old: &Document) -> Result<(), ToolError> {
        let Some(fault) = &old.fault else { return Ok(()) };
        if self.change.is_whole() || (self.encoding.is_none() && !self.change.is_ascii()) {
            let remedy = "Set encoding to the file's own, such as windows-1252, in read and in this call";
            return Err(self.refusal(format!("{fault}. {remedy}")));
        }
        Ok(())
    }

    /// Refuses to lose what `read` could not show, or to store what it showed in its place.
    fn keeps_hidden_text(&self, old: &Document, new: &[u8]) -> Result<(), ToolError> {
        if let Some(fault) = old.fault.as_ref().filter(|_| adds_line_with("\u{FFFD}", &old.text, new)) {
            return Err(self.refusal(format!("{fault}, so \u{FFFD} stands for other bytes. Edit the text around it")));
        }
        let old = &old.text[..];
        let secrets = self.workspace.secrets_in_file(&self.place.real);
        let hidden = secrets.all(old);
        let loses = |secrets: &Secrets| {
            let kept: HashSet<_> = secrets.all(new).into_iter().collect();
            // The model knows one that it spells out, such as a sample of its own.
            secrets.all(old).iter().any(|secret| !kept.contains(secret) && !self.change.replaces(secret))
        };
        // A value that lost its name would be shown by the next process.
        let loses_secret = !hidden.is_empty() && (loses(&secrets) || loses(&secrets.without_sighted()));
        // The runtime blanks keys that are unknown here, so in a whole file any new blank may stand for one.
        let stores_blank = (self.change.is_whole() || !hidden.is_empty()) && adds_line_with(BLANK, old, new);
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
            let changed = self.changed(old.as_deref(), Some(context))?;
            let knowledge = match version {
                Some(version) if !changed.old_text.is_empty() => seen.knowledge(path, version),
                _ => Knowledge::Whole,
            };
            // A call that is repeated after a crash finds its own work. It must not confirm a guess at a closed file.
            let is_repeat =
                || old.as_ref() == Some(&changed.bytes) && context.may_touch(self.workspace.reading(&self.place));
            match self.change {
                Change::Replace(_) if !is_repeat() => self.require_whole(&knowledge)?,
                Change::Append(_) => self.require_first_append(&changed, &knowledge)?,
                _ => {}
            }
            let replace = || self.workspace.replace_file(path, old.as_deref(), &changed.bytes, stop);
            let recorded = self.workspace.record_write(context, path, replace);
            let (is_replaced, note) = recorded.map_err(self.workspace.at(&self.place))?;
            if is_replaced {
                seen.mark_written(path);
                if self.change.is_whole() || knowledge == Knowledge::Whole {
                    seen.add(path, Version::of(&changed.bytes), START..END);
                } else if matches!(self.change, Change::Append(_)) {
                    seen.add(path, Version::of(&changed.bytes), START..START);
                }
                return Ok(format!("{}: {}.{note}", self.workspace.shown(path), changed.summary));
            }
        }
        Err(self.refusal("another program keeps changing it. Try again later"))
    }

    fn require_whole(&self, knowledge: &Knowledge) -> Result<(), ToolError> {
        let problem = match knowledge {
            Knowledge::Whole => return Ok(()),
            Knowledge::Unread => "it exists, and you have not read it. Read it first",
            Knowledge::Outdated => "it has changed since you read it. Read it again",
            Knowledge::Partial => "you have read only a part of it. Read the rest",
        };
        Err(self.refusal(format!("{problem}, or change it with edit")))
    }

    /// `write` is called again after a crash, which must not add its text twice.
    fn require_first_append(&self, changed: &Changed, knowledge: &Knowledge) -> Result<(), ToolError> {
        let added = &changed.new_text[changed.old_text.len()..];
        let is_unseen = matches!(knowledge, Knowledge::Unread | Knowledge::Outdated);
        if is_unseen && !added.is_empty() && changed.old_text.ends_with(added) {
            return Err(self.refusal("it already ends with this text. To add it once more, read the file first"));
        }
        Ok(())
    }

    fn diff(&self) -> Result<String, ToolError> {
        let old = self.current();
        self.previewed.get_or_init(|| old.as_ref().ok()?.as_deref().map(Version::of));
        let Changed { old_text: old, new_text: new, .. } = self.changed(old?.as_deref(), None)?;
        let name = self.workspace.shown(&self.place.real);
        // A preview is stored with a run that waits, so it must not hold secrets.
        let is_secret = self.workspace.secret_name(&self.workspace.for_rules(&self.place)).is_some();
        if is_secret || old.len().max(new.len()) > MAX_PREVIEW_BYTES {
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
