//! `write`, `edit` and `patch`: three ways to work out a file's new text.

use std::sync::Arc;

use rolecast_core::Tool;
use rolecast_core::permission::PatternKind;
use schemars::JsonSchema;
use serde::Deserialize;

use super::store::action;
use super::text::{self, Misfit};
use super::{FILE_PATH_ALIASES, diff};
use crate::{Encoding, Workspace};

#[derive(Deserialize, JsonSchema)]
struct WriteArgs {
    file_path: String,
    content: String,
    #[schemars(with = "Option<String>")]
    encoding: Option<Encoding>,
    #[schemars(skip)]
    append: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct EditArgs {
    file_path: String,
    /// Text that occurs exactly once, unless replace_all is set.
    #[schemars(required)]
    old_string: Option<String>,
    #[schemars(required)]
    new_string: Option<String>,
    #[serde(alias = "replaceAll")]
    replace_all: Option<bool>,
    #[schemars(with = "Option<String>")]
    encoding: Option<Encoding>,
    /// In place of the one edit above, as in Claude Code's MultiEdit.
    #[schemars(skip)]
    edits: Option<Vec<Edit>>,
}

#[derive(Deserialize)]
pub(super) struct Edit {
    #[serde(alias = "oldString", alias = "old_str", alias = "oldText", alias = "old_text")]
    old_string: String,
    #[serde(alias = "newString", alias = "new_str", alias = "newText", alias = "new_text")]
    new_string: String,
    #[serde(alias = "replaceAll")]
    replace_all: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct PatchArgs {
    file_path: String,
    /// A unified diff of that one file.
    diff: String,
    #[schemars(with = "Option<String>")]
    encoding: Option<Encoding>,
}

pub(crate) fn write(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |WriteArgs { file_path, content, encoding, append }| {
        let place = workspace.locate(&file_path)?;
        let reading = workspace.reading(&place);
        let is_append = append == Some(true);
        let verb = if is_append { "grows by" } else { "becomes" };
        let unseen = format!("{}, which may not be read, {verb} {} bytes", workspace.shown(&place.real), content.len());
        let change = if is_append { Change::Append(content) } else { Change::Replace(content) };
        Ok(action(&workspace, place, encoding, change).preview_needs(reading, unseen))
    };
    Tool::guarded("write", "Creates or replaces a file, and any folders above it.", prepare)
        .argument_aliases(FILE_PATH_ALIASES)
        .argument_aliases([("contents", "content"), ("file_text", "content"), ("text", "content")])
        .patterns(PatternKind::Path)
        .needs_confirmation()
        .ordered()
        .idempotent()
}

pub(crate) fn edit(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |EditArgs { file_path, old_string, new_string, replace_all, encoding, edits }| {
        let edits = match (old_string, new_string, edits.unwrap_or_default()) {
            (Some(old_string), Some(new_string), edits) if edits.is_empty() => {
                vec![Edit { old_string, new_string, replace_all }]
            }
            (None, None, edits) if !edits.is_empty() && replace_all != Some(true) => edits,
            _ => return Err("give old_string and new_string, or else only a list of them as edits".into()),
        };
        Ok(action(&workspace, workspace.locate(&file_path)?, encoding, Change::Edit(edits)))
    };
    Tool::guarded("edit", "Replaces text in a file.", prepare)
        .other_form_with("edits")
        .argument_aliases(FILE_PATH_ALIASES)
        .argument_aliases(["oldString", "old_str", "oldText", "old_text"].map(|alias| (alias, "old_string")))
        .argument_aliases(["newString", "new_str", "newText", "new_text"].map(|alias| (alias, "new_string")))
        .patterns(PatternKind::Path)
        .needs_confirmation()
        .ordered()
}

pub(crate) fn patch(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |PatchArgs { file_path, diff, encoding }| {
        Ok(action(&workspace, workspace.locate(&file_path)?, encoding, Change::Patch(diff)))
    };
    Tool::guarded("patch", "Applies a diff to a file: all of it, or none.", prepare)
        .argument_aliases(FILE_PATH_ALIASES)
        .argument_aliases([("patch", "diff")])
        .patterns(PatternKind::Path)
        .needs_confirmation()
        .ordered()
}

pub(super) enum Change {
    Replace(String),
    Append(String),
    Edit(Vec<Edit>),
    Patch(String),
}

impl Change {
    pub fn is_whole(&self) -> bool {
        matches!(self, Self::Replace(_))
    }

    /// Whether all the text that the call brings is ASCII.
    pub fn is_ascii(&self) -> bool {
        match self {
            Self::Replace(text) | Self::Append(text) | Self::Patch(text) => text.is_ascii(),
            Self::Edit(edits) => edits.iter().all(|edit| edit.old_string.is_ascii() && edit.new_string.is_ascii()),
        }
    }

    /// Whether the call quotes this text as one to change.
    pub fn replaces(&self, text: &[u8]) -> bool {
        let has_it = |quoted: &String| memchr::memmem::find(quoted.as_bytes(), text).is_some();
        match self {
            Self::Replace(_) | Self::Append(_) => false,
            Self::Edit(edits) => edits.iter().any(|edit| has_it(&edit.old_string)),
            Self::Patch(diff) => has_it(diff),
        }
    }

    /// The new text, and what to tell the model. `file` is None if there is no file yet.
    pub fn apply(&self, file: Option<&[u8]>) -> Result<(Vec<u8>, String), Misfit> {
        let old = file.unwrap_or_default();
        match self {
            Self::Append(content) if file.is_some() => {
                let new = [old, &text::with_line_ends_of(old, content)].concat();
                Ok((new, format!("appended {} lines", content.lines().count())))
            }
            Self::Replace(content) | Self::Append(content) => {
                let new = text::with_line_ends_of(old, content);
                let verb = if file.is_some() { "replaced" } else { "created" };
                let keeps_crlf = text::is_mostly_crlf(&new) && !text::is_mostly_crlf(content.as_bytes());
                let ends = if keeps_crlf { ", keeping its CRLF line ends" } else { "" };
                Ok((new, format!("{verb} with {} lines{ends}", content.lines().count())))
            }
            Self::Edit(edits) => edited(file.ok_or("there is no such file")?, edits),
            Self::Patch(diff) => Ok((diff::patched(old, diff)?, "patched".into())),
        }
    }
}

/// Each edit works on the result of the one before it.
fn edited(old: &[u8], edits: &[Edit]) -> Result<(Vec<u8>, String), Misfit> {
    let mut new = old.to_vec();
    let mut places = 0;
    for (Edit { old_string, new_string, replace_all }, number) in edits.iter().zip(1..) {
        let numbered = |misfit: Misfit| match edits.len() {
            1 => misfit,
            _ => Misfit { problem: format!("in edit {number}, {}", misfit.problem), ..misfit },
        };
        let (next, times) = text::edited(&new, old_string, new_string, *replace_all == Some(true)).map_err(numbered)?;
        new = next;
        places += times;
    }
    if new == old {
        return Err("new_string is the same as old_string, apart from any line ends, which edit keeps".into());
    }
    Ok((new, if places == 1 { "edited".into() } else { format!("edited in {places} places") }))
}
