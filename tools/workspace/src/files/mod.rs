pub(crate) mod change;
mod diff;
pub(crate) mod grep;
pub(crate) mod list;
mod page;
pub(crate) mod read;
pub(crate) mod seen;
mod text;
mod walk;
