//! Carries the failed step out of a forked process, from which the standard library brings only an error number.

use std::ffi::{CStr, OsStr};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;

use crate::Error;

/// An error, and the step or absolute path that it came from.
pub(super) struct Failure<'a> {
    subject: &'a [u8],
    cause: io::Error,
}

impl Failure<'_> {
    /// Sends the subject to the application, and returns the error for the standard library to send.
    pub fn report(self, lifeline: BorrowedFd) -> io::Error {
        _ = rustix::io::write(lifeline, self.subject);
        self.cause
    }
}

/// Joins the two halves of a report again.
pub(super) fn explain(subject: &[u8], cause: io::Error) -> Error {
    match subject {
        [] => Error::Start(cause),
        [b'/', ..] => Error::Path { path: OsStr::from_bytes(subject).into(), cause },
        step => Error::Unavailable { step: String::from_utf8_lossy(step).into(), cause },
    }
}

/// Names what an error came from.
pub(super) trait Blame<T> {
    /// Blames the system, for refusing `step`.
    fn step(self, step: &'static str) -> Result<T, Failure<'static>>;
    /// Blames one path.
    fn path(self, path: &CStr) -> Result<T, Failure<'_>>;
}

impl<T, E: Into<io::Error>> Blame<T> for Result<T, E> {
    fn step(self, step: &'static str) -> Result<T, Failure<'static>> {
        self.map_err(|cause| Failure { subject: step.as_bytes(), cause: cause.into() })
    }

    fn path(self, path: &CStr) -> Result<T, Failure<'_>> {
        self.map_err(|cause| Failure { subject: path.to_bytes(), cause: cause.into() })
    }
}
