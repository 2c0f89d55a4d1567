//! Jupyter notebooks: as cells with their outputs, or as the JSON that `edit` works on.

use std::borrow::Cow;
use std::io;
use std::path::Path;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::{Captures, Regex};
use rolecast_core::Image;
use serde_json::Value;

use super::pages::Pages;
use super::read::checked_image;
use crate::MAX_RESULT_BYTES;

const MAX_IMAGES: usize = 5;
const MAX_OUTPUT_BYTES: usize = 4000;

static PICTURE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?-u)("(?:image/[a-z]+|application/pdf)": *")([A-Za-z0-9+/=\\]{64}[A-Za-z0-9+/=\\]*)""#).ok()
});

/// None unless the file is a notebook with pictures. Each line keeps its number.
pub(super) fn without_pictures(path: &Path, bytes: &[u8]) -> Option<Vec<u8>> {
    if !is_notebook(path) {
        return None;
    }
    let describe = |found: &Captures| {
        let note = format!("[{} bytes of base64 are not shown, so use edit and not write]\"", found[2].len());
        [&found[1], note.as_bytes()].concat()
    };
    match PICTURE.as_ref()?.replace_all(bytes, describe) {
        Cow::Owned(shorter) => Some(shorter),
        Cow::Borrowed(_) => None,
    }
}

pub(super) fn is_notebook(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("ipynb"))
}

/// Why [`cells`] gives none.
pub(super) fn fault(json: &str) -> String {
    match serde_json::from_str::<serde::de::IgnoredAny>(json) {
        Ok(_) => "it has no list of cells, as format 4 has".into(),
        Err(error) => format!("it is not valid JSON: {error}"),
    }
}

/// The cells, and the pictures among their outputs. None if the text is no notebook of format 4.
pub(super) fn cells(json: &str, pages: Option<&Pages>) -> io::Result<Option<(String, Vec<Image>)>> {
    let notebook: Value = serde_json::from_str(json).unwrap_or_default();
    let Some(cells) = notebook["cells"].as_array() else { return Ok(None) };
    let numbers = match pages {
        Some(pages) => pages.among(cells.len(), "cells")?,
        None => (1..=cells.len()).collect(),
    };
    let mut text = format!("[A notebook of {} cells. To edit it, read its JSON with raw.]\n", cells.len());
    let mut images = Vec::new();
    for (done, number) in numbers.into_iter().enumerate() {
        let cell = &cells[number - 1];
        let kind = cell["cell_type"].as_str().unwrap_or("unknown");
        let mut shown = format!("[Cell {number}, {kind}]\n{}\n", joined(&cell["source"]).trim_end());
        let earlier_images = images.len();
        for output in cell["outputs"].as_array().into_iter().flatten() {
            shown += &format!("[Output]\n{}\n", describe(output, &mut images).trim_end());
        }
        // Line numbers take room too.
        if done > 0 && text.len() + shown.len() > MAX_RESULT_BYTES * 4 / 5 {
            images.truncate(earlier_images);
            text += &format!("[There is more: go on with pages {number}-.]\n");
            break;
        }
        text += &shown;
    }
    Ok(Some((text, images)))
}

fn describe(output: &Value, images: &mut Vec<Image>) -> String {
    let data = &output["data"];
    if let Some(encoded) = ["image/png", "image/jpeg"].iter().find_map(|kind| data.get(kind)) {
        if images.len() == MAX_IMAGES {
            return "[A picture. To see it, read this cell alone with pages.]".into();
        }
        let bytes = BASE64_STANDARD.decode(joined(encoded).replace(char::is_whitespace, "")).unwrap_or_default();
        let Ok(Some(image)) = checked_image(io::Cursor::new(bytes)) else {
            return "[A picture that is damaged or too large.]".into();
        };
        images.push(image);
        return format!("[Picture {}.]", images.len());
    }
    let text = match output["traceback"].as_array() {
        Some(lines) => {
            let trace: Vec<_> = lines.iter().filter_map(Value::as_str).collect();
            format!("{}: {}\n{}", joined(&output["ename"]), joined(&output["evalue"]), trace.join("\n"))
        }
        None => match [&output["text"], &data["text/markdown"], &data["text/plain"]].iter().find(|it| !it.is_null()) {
            Some(text) => joined(text),
            None => return "[It has no plain text: see the JSON.]".into(),
        },
    };
    let text = without_colours(&text);
    if text.len() <= MAX_OUTPUT_BYTES {
        return text;
    }
    // An error comes last.
    let start = &text[..text.floor_char_boundary(MAX_OUTPUT_BYTES / 2)];
    let end = &text[text.ceil_char_boundary(text.len() - MAX_OUTPUT_BYTES / 2)..];
    format!("{start}\n[The middle is left out: see the JSON.]\n{end}")
}

/// A notebook holds a text whole, or as a list of lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        _ => text.as_str().unwrap_or_default().into(),
    }
}

fn without_colours(text: &str) -> String {
    static COLOUR: LazyLock<Option<regex::Regex>> = LazyLock::new(|| regex::Regex::new(r"\x1b\[[0-9;]*m").ok());
    COLOUR.as_ref().map_or(text.into(), |colour| colour.replace_all(text, "").into_owned())
}
