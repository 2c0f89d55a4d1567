//! Stands in for `embedded` in a build without the `local` feature.

use super::{Arc, Entry, LOCAL, Model, Result, Search, bail};

pub fn search(_: &std::path::Path, _: bool) -> Search {
    Search::default()
}

pub fn default_name() -> String {
    LOCAL.into()
}

pub(super) fn open(_: &str, _: &Entry, _: &std::path::Path) -> Result<Arc<dyn Model>> {
    bail!("this build has no embedded model: pass --model PROVIDER:NAME, or build with the `local` feature")
}
