//! The text of a PDF, page by page.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pdf_extract::content::Content;
use pdf_extract::{Dictionary, Document, Object, ObjectId, PlainTextOutput, decode_text_string, output_doc_page};

use super::pages::Pages;
use super::pdf_size::{MAX_UNPACKED_BYTES, streams_fit, tables_fit};
use crate::MAX_RESULT_BYTES;
use crate::blocking::Stop;

const MAX_PAGES: usize = 20;
/// How deep the tree of pages, and the forms inside a page, may be.
const MAX_DEPTH: usize = 32;
const MAX_FORMS: usize = 10_000;
const NO_TEXT: &str = "[It has no text, and may be a scan. A command such as pdftoppm -png makes an image to read.]";
const UNREADABLE: &str = "[Its text cannot be read. A command such as pdftotext may get it.]";

pub(super) fn text(bytes: &[u8], pages: Option<&Pages>, stop: &Stop) -> io::Result<String> {
    let document = open(bytes)?;
    let ids: Vec<_> = document.page_iter().collect();
    let numbers = match pages {
        Some(pages) => pages.among(ids.len(), "pages")?,
        None => (1..=ids.len()).collect(),
    };
    let mut text = format!("[A PDF of {} pages. Its pictures are not shown.]\n", ids.len());
    for (done, number) in numbers.into_iter().enumerate() {
        stop.check()?;
        let page = page_text(&document, number as u32, ids[number - 1]) + &form_fields(&document, ids[number - 1]);
        // Line numbers take room too.
        let is_full = done == MAX_PAGES || text.len() + page.len() > MAX_RESULT_BYTES * 4 / 5;
        if done > 0 && is_full {
            return Ok(format!("{text}[There is more: go on with pages {number}-.]\n"));
        }
        text += &format!("[Page {number}]\n{page}\n");
    }
    Ok(text)
}

/// Every page, or as many as it takes to pass `most` bytes.
pub(super) fn whole_text(bytes: &[u8], most: usize) -> io::Result<String> {
    let document = open(bytes)?;
    let mut text = String::from("[A PDF. Its pictures are not shown.]\n");
    for (id, number) in document.page_iter().zip(1..) {
        if text.len() > most {
            break;
        }
        text += &format!("[Page {number}]\n{}\n", page_text(&document, number, id));
    }
    Ok(text)
}

fn open(bytes: &[u8]) -> io::Result<Document> {
    let damaged = |why: &str| io::Error::other(format!("it is a PDF that cannot be read: {why}"));
    let too_large = || damaged(&format!("it unpacks to over {} MiB", MAX_UNPACKED_BYTES >> 20));
    if !tables_fit(bytes) {
        return Err(too_large());
    }
    let loaded = catch_unwind(|| Document::load_mem(bytes)).map_err(|_| damaged("it is damaged"))?;
    let mut document = loaded.map_err(|error| damaged(&error.to_string()))?;
    if document.is_encrypted() {
        return Err(damaged("it needs a password"));
    }
    if document.page_iter().next().is_none() {
        return Err(damaged("no pages were found"));
    }
    // The library would read a picture's data as if it were a page's.
    for object in document.objects.values_mut() {
        if let Object::Stream(stream) = object
            && stream.dict.get(b"Subtype").and_then(Object::as_name).is_ok_and(|kind| kind == b"Image")
        {
            stream.set_plain_content(Vec::new());
        }
    }
    if streams_fit(&document) { Ok(document) } else { Err(too_large()) }
}

fn page_text(document: &Document, number: u32, id: ObjectId) -> String {
    if ends(document, id).is_none() {
        return UNREADABLE.into();
    }
    let laid_out = || {
        let mut text = String::new();
        output_doc_page(document, &mut PlainTextOutput::new(&mut text), number).ok()?;
        Some(text)
    };
    // The first way spaces words better, but panics at what it does not know.
    let plain = || document.extract_text(&[number]).ok();
    let ways: [&dyn Fn() -> Option<String>; 2] = [&laid_out, &plain];
    let Some(text) = ways.into_iter().find_map(|way| catch_unwind(AssertUnwindSafe(way)).ok()?) else {
        return UNREADABLE.into();
    };
    let text = text.replace('\0', "");
    let lines: Vec<_> = text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
    if lines.is_empty() { NO_TEXT.into() } else { lines.join("\n") }
}

/// A line for each field of a form on the page. What is filled in there is no part of the page's text.
fn form_fields(document: &Document, page: ObjectId) -> String {
    let mut lines = String::new();
    let annotations = document.get_dictionary(page).and_then(|page| page.get_deref(b"Annots", document)?.as_array());
    for annotation in annotations.into_iter().flatten() {
        let Ok((_, Object::Dictionary(widget))) = document.dereference(annotation) else { continue };
        // A field may have several widgets, which then take its name and value.
        let chain = std::iter::successors(Some(widget), |field| dictionary_in(document, field, b"Parent"));
        let chain: Vec<_> = chain.take(MAX_DEPTH).collect();
        let inherited = |key: &[u8]| chain.iter().find_map(|field| field.get_deref(key, document).ok());
        if inherited(b"FT").is_some() {
            let name = inherited(b"T").map(field_text).unwrap_or_default();
            lines += &format!("\n[Form field {name:?}: {:?}]", inherited(b"V").map(field_text).unwrap_or_default());
        }
    }
    lines
}

fn field_text(value: &Object) -> String {
    match value {
        Object::Name(name) => String::from_utf8_lossy(name).into(),
        Object::Array(choices) => choices.iter().map(field_text).collect::<Vec<_>>().join(", "),
        text => decode_text_string(text).unwrap_or_default(),
    }
}

/// None if the page is its own ancestor, or draws forms without end. Either would overflow the library's stack.
fn ends(document: &Document, page: ObjectId) -> Option<()> {
    let chain =
        std::iter::successors(document.get_dictionary(page).ok(), |node| dictionary_in(document, node, b"Parent"));
    let chain: Vec<_> = chain.take(MAX_DEPTH).collect();
    (chain.len() < MAX_DEPTH).then_some(())?;
    let Some(resources) = chain.iter().find_map(|node| dictionary_in(document, node, b"Resources")) else {
        return Some(());
    };
    let mut waiting = vec![(document.get_page_content(page).ok()?, resources, 0)];
    let mut forms = 0;
    while let Some((content, resources, depth)) = waiting.pop() {
        let Some(objects) = dictionary_in(document, resources, b"XObject") else { continue };
        for operation in Content::decode(&content).ok()?.operations.iter().filter(|it| it.operator == "Do") {
            let form = objects.get_deref(operation.operands.first()?.as_name().ok()?, document);
            let Ok(form) = form.and_then(Object::as_stream) else { continue };
            forms += 1;
            (depth < MAX_DEPTH && forms < MAX_FORMS).then_some(())?;
            let content = form.decompressed_content().unwrap_or_else(|_| form.content.clone());
            waiting.push((content, dictionary_in(document, &form.dict, b"Resources").unwrap_or(resources), depth + 1));
        }
    }
    Some(())
}

fn dictionary_in<'a>(document: &'a Document, holder: &'a Dictionary, key: &[u8]) -> Option<&'a Dictionary> {
    holder.get_deref(key, document).and_then(Object::as_dict).ok()
}
