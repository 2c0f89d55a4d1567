//! What is wrong with a file, where, and what to do about it.

use std::fmt::{self, Write};
use std::io;
use std::path::{Path, PathBuf};

use serde::Serialize;

/// How much a [`Diagnostic`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The skill loads, but perhaps not as its author meant.
    Warning,
    /// The skill does not load, or breaks the specification that it was held to.
    Error,
}

/// A fault in a skill file. It prints on one line, as `path:3:7: error: message; remedy`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    /// The file or folder.
    #[serde(serialize_with = "lossy")]
    pub path: PathBuf,
    /// Counted from 1. Absent when the fault concerns the whole file.
    pub line: Option<usize>,
    /// In characters, counted from 1.
    pub column: Option<usize>,
    /// Whether the skill still loads.
    pub severity: Severity,
    /// What is wrong.
    pub message: String,
    /// What to do.
    pub remedy: String,
}

fn lossy<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl Diagnostic {
    /// An error about a whole file.
    pub fn error(path: impl Into<PathBuf>, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        let (path, message, remedy) = (path.into(), message.into(), remedy.into());
        Self { path, line: None, column: None, severity: Severity::Error, message, remedy }
    }

    /// A warning about a whole file.
    pub fn warning(path: impl Into<PathBuf>, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(path, message, remedy) }
    }

    /// Places the fault at a line and column, such as [`locate`](crate::locate) returns.
    #[must_use]
    pub fn at(self, position: impl Into<Option<(usize, usize)>>) -> Self {
        let (line, column) = position.into().unzip();
        Self { line, column, ..self }
    }

    /// Whether this is more than a warning.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub(crate) fn unreadable(path: &Path, error: &io::Error) -> Self {
        Self::error(path, format!("cannot read it: {error}"), "check the path, its links and its permissions")
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let position: String = self.line.iter().chain(&self.column).map(|n| format!(":{n}")).collect();
        let severity = if self.is_error() { "error" } else { "warning" };
        let line = format!("{}{position}: {severity}: {}; {}", self.path.display(), self.message, self.remedy);
        // Names and values come from other people's files, which must not steer the terminal.
        line.chars().try_for_each(|c| f.write_char(if c.is_control() { ' ' } else { c }))
    }
}

impl std::error::Error for Diagnostic {}
