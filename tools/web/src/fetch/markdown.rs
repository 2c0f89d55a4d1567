//! A page's HTML as Markdown.

use htmd::element_handler::{Context, HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use scraper::{ElementRef, Html, Node};
use url::Url;

use crate::html::{self, first, selector};
use crate::one_line;

const CLUTTER: &str = "head, title, script, style, noscript, noembed, noframes, template, iframe, svg, select, nav, \
                       body > footer, [role=navigation], [role=contentinfo], [role=search]";
const MAX_COLUMNS: usize = 64;
const MAX_WORK: usize = 32 << 20;

pub(super) fn convert(text: &str, url: &Url) -> Result<String, String> {
    let mut page = html::parse(text)?;
    let root = page.root_element();
    let title = first(root, "head > title").map(|title| one_line(&title.text().collect::<String>(), 300));
    let base = first(root, "base[href]").and_then(|base| url.join(base.attr("href")?).ok());
    let base = base.as_ref().unwrap_or(url);

    let clutter = selector(CLUTTER);
    for id in root.select(&clutter).map(|element| element.id()).collect::<Vec<_>>() {
        page.tree.get_mut(id).into_iter().for_each(|mut node| node.detach());
    }
    check_growth(&page, base)?;
    resolve_links(&mut page, base);
    regularize_tables(&mut page);

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        // Mending misnested tags can move nodes deeper than they were when parsed.
        nesting_depth_limit: NestingDepthLimit::Error(html::MAX_DEPTH + 2),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder().options(options).add_handler(vec!["a"], link).build();
    let body = converter.convert(page.html()).map_err(|e| e.to_string())?;
    let body = if body.trim().is_empty() { "[The page has no text. It may need JavaScript.]" } else { &body };
    Ok(match title.filter(|title| !title.is_empty()) {
        Some(title) => format!("Title: {title}\n\n{body}"),
        None => body.into(),
    })
}

/// A link on one line even if it wraps whole blocks, and nothing for one without text.
fn link(handlers: &dyn Handlers, element: &Element) -> Option<HandlerResult> {
    let Some(url) = element.node.attr("href") else { return handlers.fallback(element) };
    let text = one_line(&handlers.walk_children_content(element.node, Context::INLINE), usize::MAX);
    let url = if url.contains(['(', ')', ' ']) { format!("<{}>", &*url) } else { url.to_string() };
    (!text.is_empty()).then(|| format!("[{text}]({url})").into())
}

/// A small page can swell: unclosed tags repeat their attributes, links their base, and each quote or list indents
/// every line inside it anew.
fn check_growth(page: &Html, base: &Url) -> Result<(), String> {
    let mut work = 0_usize;
    for node in page.tree.root().descendants() {
        let outer = node.ancestors().filter_map(|node| node.value().as_element());
        let indents = outer.filter(|element| matches!(element.name(), "blockquote" | "li")).count();
        let size = |(name, value): (&str, &str)| {
            name.len() + value.len() + if is_link(name) { base.as_str().len() } else { 0 }
        };
        work = work.saturating_add(match node.value() {
            Node::Element(element) => element.attrs().map(size).sum::<usize>() + indents * indents,
            Node::Text(text) => text.lines().count().saturating_mul(indents * indents),
            _ => 0,
        });
        if work > MAX_WORK {
            return Err("its HTML would swell too much as Markdown".into());
        }
    }
    Ok(())
}

fn is_link(attribute: &str) -> bool {
    matches!(attribute, "href" | "src")
}

/// Makes links absolute, and leaves only the text of those that lead nowhere else or stand in a code block.
fn resolve_links(page: &mut Html, base: &Url) {
    let links = selector("a, img");
    let in_code =
        |link: ElementRef| link.ancestors().filter_map(ElementRef::wrap).any(|outer| outer.value().name() == "pre");
    for (id, in_code) in page.root_element().select(&links).map(|link| (link.id(), in_code(link))).collect::<Vec<_>>() {
        let Some(mut node) = page.tree.get_mut(id) else { continue };
        let Node::Element(link) = node.value() else { continue };
        link.attrs.retain_mut(|(name, value)| {
            if !is_link(&name.local) {
                return &*name.local == "alt";
            }
            let target = base.join(value).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "mailto"));
            let target = target.filter(|_| !in_code && !value.starts_with('#'));
            target.map(|url| *value = url.as_str().into()).is_some()
        });
    }
}

/// The converter keeps `th` cells only in a table's first row, `td` cells only below it, and no blocks inside either.
/// Tags are renamed so that a table of data stays whole, and one for layout becomes paragraphs.
fn regularize_tables(page: &mut Html) {
    let (tables, blocks) = (selector("table"), selector("table, pre, h1, h2, h3"));
    let mut names = Vec::new();
    for table in page.root_element().select(&tables) {
        let sections: Vec<_> = children(table, &["thead", "tbody", "tfoot"]).collect();
        let rows = sections.iter().flat_map(|section| children(*section, &["tr"]));
        let rows: Vec<Vec<_>> = rows.map(|row| children(row, &["th", "td"]).collect()).collect();
        let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
        let is_data = rows.len() > 1 && (2..=MAX_COLUMNS).contains(&columns) && table.select(&blocks).next().is_none();
        if !is_data {
            let cells = rows.iter().flatten().map(|cell| cell.id());
            let rows = sections.iter().flat_map(|section| section.child_elements());
            let frame = table.child_elements().chain(rows).chain([table]).map(|part| part.id());
            names.extend(frame.chain(cells).map(|id| (id, "div")));
            continue;
        }
        names.extend(sections.iter().map(|section| (section.id(), "tbody")));
        for (index, row) in rows.iter().filter(|row| !row.is_empty()).enumerate() {
            names.extend(row.iter().map(|cell| (cell.id(), if index == 0 { "th" } else { "td" })));
        }
    }
    for (id, name) in names {
        if let Some(mut node) = page.tree.get_mut(id)
            && let Node::Element(element) = node.value()
        {
            element.name.local = name.into();
        }
    }
}

fn children<'a>(parent: ElementRef<'a>, names: &'static [&str]) -> impl Iterator<Item = ElementRef<'a>> {
    parent.child_elements().filter(|child| names.contains(&child.value().name()))
}
