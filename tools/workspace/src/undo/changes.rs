//! Shows what a run changed.

use std::io;

use schemars::JsonSchema;
use serde::Serialize;

use super::state::{State, Step, Unsaved};
use super::store::Transaction;
use crate::Workspace;
use crate::secrets::{Secrets, is_agent_settings};

const MAX_SHOWN_FILE_BYTES: usize = 1 << 20;
/// Past this, a diff only names the files.
const MAX_DIFF_BYTES: usize = 16 << 20;

/// What a run changed in the workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Changes {
    /// The files that it made, changed or removed.
    pub files: Vec<String>,
    /// Their changes in git's form, with secrets blanked.
    pub diff: String,
    /// The changes that cannot be shown or undone.
    pub skipped: Vec<Skipped>,
    /// The ignored files and folders that its commands made or removed. Changes inside those are not known.
    pub ignored: Vec<String>,
}

/// A path that is left as it is.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Skipped {
    /// The path, or `.` if it is not known.
    pub path: String,
    /// Why.
    pub reason: String,
}

impl Workspace {
    /// What the run with this id changed, by tools or by commands, even if that has been undone. It blocks.
    pub fn changes(&self, run: &str) -> io::Result<Changes> {
        let Some(mut store) = self.open_record()? else { return Ok(Changes::default()) };
        store.transact(|record| {
            let mut changes = Changes { skipped: gaps(record, run)?, ..Changes::default() };
            let known = self.known_secrets();
            for (path, steps) in record.steps(run, None)? {
                let name = self.shown(&path);
                if is_ignored(&steps) {
                    changes.ignored.push(name);
                } else if let Some(why) = steps.iter().find_map(Step::unsaved) {
                    changes.skipped.push(Skipped { path: name, reason: why.reason().into() });
                } else if steps.iter().any(is_about_file) {
                    let secrets = self.secrets_among(&path, known.clone());
                    for step in &steps {
                        changes.diff += &self.patch(step, &secrets, record, changes.diff.len() < MAX_DIFF_BYTES)?;
                    }
                    changes.files.push(name);
                }
            }
            Ok(changes)
        })
    }

    fn patch(&self, step: &Step, secrets: &Secrets, record: &Transaction, has_room: bool) -> io::Result<String> {
        let name = self.shown(&step.path);
        let old_name = side("a", &name);
        let new_name = side("b", &name);
        let mut patch = format!("diff --git {old_name} {new_name}\n");
        match (git_mode(step.before), git_mode(step.after)) {
            (None, Some(mode)) => patch += &format!("new file mode {mode:o}\n"),
            (Some(mode), None) => patch += &format!("deleted file mode {mode:o}\n"),
            (Some(old), Some(new)) if old != new => patch += &format!("old mode {old:o}\nnew mode {new:o}\n"),
            _ => {}
        }
        // A token that has left an agent's settings would no longer be known for one.
        if !has_room || is_agent_settings(&step.path) {
            return Ok(patch + "The text is not shown.\n");
        }
        let text_of = |state: State| -> io::Result<Option<String>> {
            let bytes = state.content().map(|id| record.content(id)).transpose()?.unwrap_or_default();
            Ok(is_shown(&bytes).then(|| String::from_utf8_lossy(&secrets.blank(&bytes)).into_owned()))
        };
        let (Some(old), Some(new)) = (text_of(step.before)?, text_of(step.after)?) else {
            return Ok(patch + &format!("Binary or large files {old_name} and {new_name} differ\n"));
        };
        if old != new {
            let label = |state: State, name| if state.content().is_some() { name } else { "/dev/null" };
            patch += &format!("--- {}\n+++ {}\n", label(step.before, &old_name), label(step.after, &new_name));
            // Its own header has other names.
            let whole = diffy::create_patch(&old, &new).to_string();
            patch.extend(whole.split_inclusive('\n').skip(2));
        }
        Ok(patch)
    }
}

/// Whether a diff holds this content, and does not just say that it differs.
pub(super) fn is_shown(content: &[u8]) -> bool {
    content.len() <= MAX_SHOWN_FILE_BYTES && !content.contains(&0)
}

/// A name in a diff's header. One that could pass for more lines is quoted.
fn side(prefix: &str, name: &str) -> String {
    let name = format!("{prefix}/{name}");
    if name.contains(|letter: char| letter.is_control() || letter == '"') { format!("{name:?}") } else { name }
}

fn git_mode(state: State) -> Option<u32> {
    match state {
        State::File { mode, .. } => Some(if mode & 0o100 == 0 { 0o100_644 } else { 0o100_755 }),
        State::Link { .. } => Some(0o120_000),
        _ => None,
    }
}

pub(super) fn is_about_file(step: &Step) -> bool {
    step.before.content().or(step.after.content()).is_some()
}

/// Whether the path only came or went, or began to be followed, while it was ignored.
pub(super) fn is_ignored(steps: &[Step]) -> bool {
    steps.iter().all(|step| step.unsaved() == Some(Unsaved::Ignored) && step.before.content().is_none())
}

pub(super) fn gaps(record: &Transaction, run: &str) -> io::Result<Vec<Skipped>> {
    Ok(record.gaps(run)?.into_iter().map(|reason| Skipped { path: ".".into(), reason }).collect())
}
