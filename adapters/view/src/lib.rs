//! A journaled run as one web page, which makes no request and needs no server.
//!
//! ```no_run
//! # async fn write() -> Result<(), Box<dyn std::error::Error>> {
//! let journal = rolecast_sqlite::SqliteJournal::open("runs.db")?;
//! rolecast_view::save("run.html", &rolecast_view::page(journal, "9f2c41d07a6be385").await?)?;
//! # Ok(()) }
//! ```

mod report;
mod times;
mod tree;

use std::io::{self, Write};
use std::path::Path;

use futures::StreamExt;
use rolecast_core::journal::Journal;
use rolecast_core::{Caller, EventKind, Faults, Runtime, ScriptedModel};

use report::Report;
use tree::Tree;

const HTML: &str = include_str!("../page/page.html");
const STYLE: &str =
    concat!(include_str!("../page/page.css"), include_str!("../page/timeline.css"), include_str!("../page/detail.css"));
const SCRIPT: &str = concat!(
    include_str!("../page/kit.js"),
    include_str!("../page/run.js"),
    include_str!("../page/summary.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/detail.js"),
    include_str!("../page/controls.js"),
);

/// The HTML page of a run, whatever its ending and whoever its caller. No model, tool or hook runs.
pub async fn page(journal: impl Journal, run_id: &str) -> Result<String, Faults> {
    page_with_diff(journal, run_id, "").await
}

/// Like [`page`], and it also shows what the run changed, given as a diff in git's form.
pub async fn page_with_diff(journal: impl Journal, run_id: &str, diff: &str) -> Result<String, Faults> {
    let records = journal.read(run_id).await?;
    let start = records.first().and_then(|first| first.start());
    let caller = start.and_then(|start| start.caller).map(Caller::new).unwrap_or_default();
    let runtime = Runtime::builder(ScriptedModel::new([])).journal(journal).build()?;
    let (mut events, mut tree) = (runtime.replay(run_id).caller(caller).stream().await?, Tree::new());
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::RunEnded { result } => return html(&Report::new(tree, &event.skill, *result, &records, diff)),
            _ => tree.add(event),
        }
    }
    Err(format!("the replay of run {run_id} gave no result").into())
}

/// Writes a page in one step, to a file that only its owner can read: it holds all that the journal does.
pub fn save(path: impl AsRef<Path>, page: &str) -> io::Result<()> {
    let path = path.as_ref();
    // A pipe or a device cannot be replaced.
    if path.metadata().is_ok_and(|old| !old.is_file()) {
        return std::fs::write(path, page);
    }
    let path = std::path::absolute(path)?;
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    draft.write_all(page.as_bytes())?;
    draft.persist(path)?;
    Ok(())
}

/// Whether these bytes start as every run's page does, so that the file that holds them may be replaced by another.
pub fn is_page(bytes: &[u8]) -> bool {
    // The nonce is the first part that differs from page to page.
    HTML.split_once("{nonce}").is_some_and(|(start, _)| bytes.starts_with(start.as_bytes()))
}

fn html(report: &Report) -> Result<String, Faults> {
    // With no `<`, nothing in the data can close its element. It goes in last, so that no slot is sought in it.
    let data = serde_json::to_string(report).map_err(|error| error.to_string())?.replace('<', "\\u003c");
    let page = HTML.replace("{nonce}", &format!("{:032x}", fastrand::u128(..)));
    Ok(page.replace("/*style*/", STYLE).replace("/*script*/", SCRIPT).replace("\"{data}\"", &data))
}
