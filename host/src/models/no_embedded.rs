//! Stands in for `embedded` in a build without the `local` feature.

use std::path::Path;
use std::sync::Arc;

use rolecast_core::Model;
use rolecast_skills::Search;

use super::{LOCAL, ModelTable};
use crate::error::Result;
use crate::notice::Notifier;

pub fn default_name() -> String {
    LOCAL.into()
}

pub fn search(_: &Path, _: bool, _: &Notifier) -> Search {
    Search::default()
}

pub(super) fn open(_: &str, _: &ModelTable, _: &Path, _: &Notifier) -> Result<Arc<dyn Model>> {
    Err("this build has no embedded model: pass --model PROVIDER:NAME, or build with the `local` feature".into())
}
