use std::fmt::Display;

/// Why packing, reading or installing failed. The message names the place and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! error {
    ($($message:tt)*) => { $crate::Error(format!($($message)*)) };
}

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err($crate::error::error!($($message)*));
        }
    };
}

pub(crate) use {ensure, error};

pub trait At<T> {
    /// Names the file or address that a failure concerns.
    fn at(self, place: impl Display) -> Result<T>;
}

impl<T, E: Display> At<T> for std::result::Result<T, E> {
    fn at(self, place: impl Display) -> Result<T> {
        self.map_err(|problem| error!("{place}: {problem}"))
    }
}
