use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use rolecast_core::permission::{Access, Need, PatternKind, Place};
use rolecast_core::{Action, Tool, ToolContext, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::PATH_ALIASES;
use super::page::Page;
use super::read::visible_text;
use super::walk::{self, Glob, Walk};
use crate::blocking::{Stop, blocking};
use crate::secrets::Known;
use crate::{Encoding, Workspace, handle};

const SHOWN_LINE_BYTES: usize = 400;
/// A file with a longer line is counted as unreadable.
const LONGEST_LINE_BYTES: usize = 32 << 20;
const MAX_CONTEXT_LINES: usize = 500;

// The fields that the schema skips are for models that know another product's tool.
#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A regular expression. Start it with (?i) to ignore case.
    pattern: String,
    /// The file or folder to search.
    path: Option<String>,
    /// Only files that match, such as *.rs
    glob: Option<String>,
    offset: Option<usize>,
    no_ignore: Option<bool>,
    #[schemars(with = "Option<String>")]
    encoding: Option<Encoding>,
    #[schemars(skip)]
    #[serde(rename = "type")]
    file_type: Option<String>,
    #[schemars(skip)]
    output_mode: Option<Mode>,
    #[schemars(skip)]
    #[serde(alias = "limit", alias = "max_results")]
    head_limit: Option<usize>,
    #[schemars(skip)]
    #[serde(alias = "-i", alias = "ignoreCase", alias = "case_insensitive")]
    ignore_case: Option<bool>,
    #[schemars(skip)]
    case_sensitive: Option<bool>,
    #[schemars(skip)]
    #[serde(alias = "fixed_strings")]
    literal: Option<bool>,
    #[schemars(skip)]
    multiline: Option<bool>,
    #[schemars(skip)]
    #[serde(rename = "-n")]
    line_numbers: Option<bool>,
    #[schemars(skip)]
    #[serde(alias = "-B")]
    before: Option<usize>,
    #[schemars(skip)]
    #[serde(alias = "-A")]
    after: Option<usize>,
    #[schemars(skip)]
    #[serde(alias = "-C", alias = "context_lines")]
    context: Option<usize>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |args: Args| {
        let workspace = workspace.clone();
        let start = workspace.locate(args.path.as_deref().unwrap_or_default())?;
        let needs =
            vec![Need::required(Access::Text(args.pattern.clone())), Need::incidental(workspace.reading(&start))];
        Ok(Action::new(needs, |context| blocking(move |stop| search(&workspace, &context, &start, &args, stop))))
    };
    Tool::guarded("grep", "Finds lines in files, as path:line:text. Ignored and binary files are skipped.", prepare)
        .argument_aliases(PATH_ALIASES)
        .argument_aliases([
            ("query", "pattern"),
            ("regex", "pattern"),
            ("include", "glob"),
            ("include_pattern", "glob"),
        ])
        .patterns(PatternKind::Text)
        .idempotent()
}

fn search(
    workspace: &Workspace,
    context: &ToolContext,
    start: &Place,
    args: &Args,
    stop: &Stop,
) -> Result<String, ToolError> {
    let matcher = args.matcher()?;
    let only = &args.globs()?;
    let no_ignore = args.no_ignore == Some(true);
    let walk = Walk { workspace, context, start, only, no_ignore, offset: args.offset, limit: args.head_limit, stop };
    let known = workspace.known_secrets();
    let page = walk.run(|| {
        let mut worker = Worker {
            walk: &walk,
            args,
            known: known.clone(),
            matcher: matcher.clone(),
            searcher: args.searcher(),
            folder: None,
        };
        move |file: Place, regular, page: &mut Page| {
            if regular && worker.search(&file, page).is_err() {
                page.unreadable += 1;
            }
        }
    })?;
    let mut nothing = format!("No line matches.{}", walk.skipped());
    if args.encoding.is_none() && !args.pattern.is_ascii() {
        nothing += " Files without a byte-order mark were read as UTF-8: encoding names another.";
    }
    Ok(page.render(&nothing))
}

impl Args {
    fn mode(&self) -> Mode {
        self.output_mode.unwrap_or_default()
    }

    fn matcher(&self) -> Result<RegexMatcher, ToolError> {
        let spans_lines = self.multiline == Some(true);
        let matcher = RegexMatcherBuilder::new()
            .multi_line(true)
            .crlf(true)
            .line_terminator(if spans_lines { None } else { Some(b'\n') })
            .dot_matches_new_line(spans_lines)
            .case_insensitive(self.ignore_case == Some(true) || self.case_sensitive == Some(false))
            .fixed_strings(self.literal == Some(true))
            .build(&self.pattern);
        matcher.map_err(|error| match error.kind() {
            grep_regex::ErrorKind::NotAllowed(_) => format!("{error}: set multiline to match across lines").into(),
            _ => error.into(),
        })
    }

    fn searcher(&self) -> Searcher {
        let lines = |side: Option<usize>| match self.mode() {
            Mode::Content => side.or(self.context).unwrap_or(0).min(MAX_CONTEXT_LINES),
            _ => 0,
        };
        SearcherBuilder::new()
            .bom_sniffing(false)
            .heap_limit(Some(LONGEST_LINE_BYTES))
            .multi_line(self.multiline == Some(true))
            .before_context(lines(self.before))
            .after_context(lines(self.after))
            .build()
    }

    fn globs(&self) -> Result<Vec<Glob>, ToolError> {
        let glob = self.glob.as_deref().filter(|glob| !glob.is_empty()).map(walk::glob);
        let file_type = self.file_type.as_deref().filter(|name| !name.is_empty()).map(walk::file_type);
        [glob, file_type].into_iter().flatten().collect()
    }
}

struct Worker<'a> {
    walk: &'a Walk<'a>,
    args: &'a Args,
    known: Option<Arc<Known>>,
    matcher: RegexMatcher,
    searcher: Searcher,
    /// The last file's folder, which is most often the next one's too.
    folder: Option<(PathBuf, Dir)>,
}

impl Worker<'_> {
    fn search(&mut self, file: &Place, page: &mut Page) -> io::Result<()> {
        let Walk { workspace, context, .. } = *self.walk;
        if workspace.secret_name(file).is_some() && !context.may_touch(workspace.reading(file)) {
            page.withheld += 1;
            return Ok(());
        }
        let (folder, name) = handle::split(&file.real)?;
        let (_, dir) = match self.folder.take().filter(|(last, _)| last.as_os_str() == folder.as_os_str()) {
            Some(same) => self.folder.insert(same),
            None => self.folder.insert((folder.into(), workspace.open_folder(folder, false)?)),
        };
        let encoding = self.args.encoding.unwrap_or_default();
        let secrets = workspace.secrets_among(&file.real, self.known.clone());
        let Some(text) = visible_text(secrets, handle::open_in(dir, name)?, encoding)? else {
            page.binary += 1;
            return Ok(());
        };
        let mut rows = Rows { walk: self.walk, args: self.args, file: &file.real, shown: None, matches: 0, page };
        self.searcher.search_reader(&self.matcher, text, &mut rows)?;
        match (self.args.mode(), rows.matches) {
            (Mode::Content, _) | (_, 0) => {}
            (Mode::FilesWithMatches, _) => page.add(&workspace.shown(&file.real), 0, String::new),
            (Mode::Count, count) => page.add(&workspace.shown(&file.real), 0, || format!(":{count}")),
        }
        Ok(())
    }
}

/// Adds one file's lines to a page.
struct Rows<'a> {
    walk: &'a Walk<'a>,
    args: &'a Args,
    file: &'a Path,
    shown: Option<String>,
    matches: u64,
    page: &'a mut Page,
}

impl Rows<'_> {
    /// As in grep, `separator` is a colon for a match and a dash for context.
    fn add(&mut self, number: u64, separator: char, line: &[u8]) {
        self.page.garbled += usize::from(str::from_utf8(line).is_err());
        let path = self.shown.get_or_insert_with(|| self.walk.workspace.shown(self.file));
        self.page.add(path, number, || {
            let start = String::from_utf8_lossy(line[..line.len().min(SHOWN_LINE_BYTES)].trim_ascii_end());
            let rest = if line.len() > SHOWN_LINE_BYTES { "… [read shows the rest]" } else { "" };
            match self.args.line_numbers {
                Some(false) => format!("{separator}{start}{rest}"),
                _ => format!("{separator}{number}{separator}{start}{rest}"),
            }
        });
    }
}

impl Sink for Rows<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        self.matches += 1;
        if self.args.mode() == Mode::Content {
            for (line, number) in found.lines().zip(found.line_number().unwrap_or(0)..) {
                self.add(number, ':', line);
            }
        }
        Ok(self.args.mode() != Mode::FilesWithMatches && !self.walk.stop.requested())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.add(line.line_number().unwrap_or(0), '-', line.bytes());
        Ok(true)
    }
}
