//! Turns other crates' errors into [`Faults`].

use std::fmt::Display;

use rolecast_core::{ErrorKind, Faults};

pub(crate) type Result<T> = std::result::Result<T, Faults>;

/// A fault in what the user gave or configured.
pub(crate) fn invalid(error: impl Display) -> Faults {
    Faults::new(ErrorKind::Invalid, error.to_string())
}

/// Like [`invalid`], and names the flag, table or file at fault.
pub(crate) fn invalid_at(place: impl Display, error: impl Display) -> Faults {
    invalid(format!("{place}: {error}"))
}

/// Names the flag or table that the faults come from, and keeps their kind.
pub(crate) fn prefixed(place: impl Display, faults: &Faults) -> Faults {
    Faults::new(faults.kind(), format!("{place}: {faults}"))
}

/// Does work that reads files on a thread where it cannot hold up any run.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => outcome,
        Err(error) => Err(Faults::new(ErrorKind::Other, format!("loading did not finish: {error}"))),
    }
}
