use std::path::PathBuf;
use std::sync::Arc;

use cap_std::fs::Dir;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks};
use rolecast_core::permission::{Access, Need, Place};
use rolecast_core::{Action, Tool, ToolContext};
use schemars::JsonSchema;
use serde::Deserialize;

use super::page::Page;
use super::read::visible_text;
use super::walk::{self, Walk};
use crate::blocking::{Stop, blocking};
use crate::{Workspace, handle};

const SHOWN_LINE_BYTES: usize = 400;
/// A file with a longer line is counted as unreadable.
const LONGEST_LINE_BYTES: usize = 32 << 20;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A regular expression. Start it with (?i) to ignore case.
    pattern: String,
    /// The file or folder to search.
    path: Option<String>,
    /// Only files that match, such as *.rs
    glob: Option<String>,
    offset: Option<usize>,
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |Args { pattern, path, glob, offset }| {
        let (start, workspace) = (workspace.locate(path.unwrap_or_default())?, workspace.clone());
        let needs = vec![Need::required(Access::Text(pattern.clone())), Need::incidental(workspace.reading(&start))];
        let work = move |context: ToolContext, stop: &Stop| {
            let matcher =
                RegexMatcherBuilder::new().multi_line(true).crlf(true).line_terminator(Some(b'\n')).build(&pattern)?;
            let only = glob.as_deref().filter(|glob| !glob.is_empty()).map(walk::glob).transpose()?;
            let walk =
                Walk { workspace: &workspace, context: &context, start: &start, only: only.as_ref(), offset, stop };
            let page = walk.run(|| {
                let mut builder = SearcherBuilder::new();
                builder
                    .bom_sniffing(false)
                    .binary_detection(BinaryDetection::quit(0))
                    .heap_limit(Some(LONGEST_LINE_BYTES));
                let mut worker =
                    Worker { walk: &walk, matcher: matcher.clone(), searcher: builder.build(), folder: None };
                move |file: Place, regular, page: &mut Page| {
                    if regular && worker.search(&file, page).is_err() {
                        page.unreadable += 1;
                    }
                }
            })?;
            Ok(page.render("No line matches."))
        };
        Ok(Action::new(needs, |context| blocking(move |stop| work(context, stop))))
    };
    Tool::guarded("grep", "Finds lines in files, as path:line:text. Ignored and binary files are skipped.", prepare)
        .idempotent()
}

struct Worker<'a> {
    walk: &'a Walk<'a>,
    matcher: RegexMatcher,
    searcher: Searcher,
    /// The last file's folder, which is most often the next one's too.
    folder: Option<(PathBuf, Dir)>,
}

impl Worker<'_> {
    fn search(&mut self, file: &Place, page: &mut Page) -> std::io::Result<()> {
        let Walk { workspace, context, stop, .. } = *self.walk;
        if workspace.secret_name(file).is_some() && !context.may_touch(workspace.reading(file)) {
            page.withheld += 1;
            return Ok(());
        }
        let (folder, name) = handle::split(&file.real)?;
        let (_, dir) = match self.folder.take().filter(|(last, _)| last.as_os_str() == folder.as_os_str()) {
            Some(same) => self.folder.insert(same),
            None => self.folder.insert((folder.into(), workspace.open_folder(folder, false)?)),
        };
        let mut shown = None;
        let found = sinks::Bytes(|number, line| {
            page.add(shown.get_or_insert_with(|| workspace.shown(&file.real)), number, || {
                let start = String::from_utf8_lossy(line[..line.len().min(SHOWN_LINE_BYTES)].trim_ascii_end());
                if line.len() > SHOWN_LINE_BYTES { format!("{start}… [read shows the rest]") } else { start.into() }
            });
            Ok(!stop.requested())
        });
        let text = visible_text(workspace, &file.real, handle::open_in(dir, name)?);
        self.searcher.search_reader(&self.matcher, text, found)
    }
}
