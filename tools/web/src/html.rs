//! Parsing HTML from strangers, within limits.

use std::time::{Duration, Instant};

use html5ever::tendril::TendrilSink;
use scraper::{ElementRef, Html, HtmlTreeSink, Selector};

pub(crate) const MAX_DEPTH: usize = 256;
const MAX_NODES: usize = 500_000;
const MAX_TIME: Duration = Duration::from_secs(10);
const STEP_BYTES: usize = 1024;

/// The parser's work grows with the square of the nesting, so it is fed in steps and stopped at a limit.
pub(crate) fn parse(mut text: &str) -> Result<Html, String> {
    let mut parser = html5ever::parse_document(HtmlTreeSink::new(Html::new_document()), Default::default());
    let (started, mut seen) = (Instant::now(), 0);
    while !text.is_empty() {
        let (step, rest) = text.split_at(text.floor_char_boundary(STEP_BYTES));
        parser.process(step.into());
        text = rest;
        let page = parser.tokenizer.sink.sink.0.borrow();
        let nodes = page.tree.nodes();
        let count = nodes.len();
        if count > MAX_NODES {
            return Err(format!("its HTML has more than {MAX_NODES} nodes"));
        }
        if nodes.rev().take(count - seen).any(|node| node.ancestors().nth(MAX_DEPTH).is_some()) {
            return Err(format!("its HTML is nested more than {MAX_DEPTH} deep"));
        }
        if started.elapsed() > MAX_TIME {
            return Err(format!("its HTML takes more than {} seconds to parse", MAX_TIME.as_secs()));
        }
        seen = count;
    }
    Ok(parser.finish())
}

pub(crate) fn selector(css: &'static str) -> Selector {
    Selector::parse(css).expect("selectors are constants")
}

pub(crate) fn first<'a>(within: ElementRef<'a>, css: &'static str) -> Option<ElementRef<'a>> {
    within.select(&selector(css)).next()
}
