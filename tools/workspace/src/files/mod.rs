pub(crate) mod change;
pub(crate) mod grep;
pub(crate) mod list;
mod page;
pub(crate) mod read;
mod text;
mod walk;
