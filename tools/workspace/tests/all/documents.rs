//! PDFs and notebooks.

use crate::kit::*;

/// A PDF with one page for each content stream. Each can draw the form `/F`, which draws itself.
#[cfg(feature = "pdf")]
fn pdf(pages: &[String]) -> String {
    pdf_with(pages, "")
}

/// `more` goes into the dictionary of each page.
#[cfg(feature = "pdf")]
fn pdf_with(pages: &[String], more: &str) -> String {
    let stream = |head: &str, data: &str| format!("<< {head} /Length {} >>\nstream\n{data}\nendstream", data.len());
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 5 + 2 * page)).collect();
    let resources = "/Resources << /Font << /T 3 0 R >> /XObject << /F 4 0 R >> >> /MediaBox [0 0 600 800]";
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} {resources} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".into(),
        stream("/Subtype /Form", "/F Do"),
    ];
    for content in pages {
        objects.push(format!("<< /Type /Page /Parent 2 0 R /Contents {} 0 R {more} >>", objects.len() + 2));
        objects.push(stream("", content));
    }
    let mut file = String::from("%PDF-1.4\n");
    let mut table = format!("xref\n0 {}\n0000000000 65535 f \n", objects.len() + 1);
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!("{file}{table}trailer\n<< /Size {} /Root 1 0 R >>\nstartxref\n{}\n%%EOF\n", objects.len() + 1, file.len())
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_pdf_is_read_by_pages() {
    let mut pages: Vec<_> =
        (1..=25).map(|page| format!("BT /T 12 Tf 50 700 Td (Words of page {page}.) Tj ET")).collect();
    pages.extend(["".into(), "/F Do".into()]);
    let folder = Folder::with(&[("a.pdf", &pdf(&pages))]);
    let start = folder.text("read", path("a.pdf")).await;
    assert!(
        start.contains("27 pages") && start.contains("Words of page 20.") && start.contains("pages 21-."),
        "{start}"
    );
    let read = |pages: Value| folder.call("read", json!({ "file_path": "a.pdf", "pages": pages }));
    let rest = read("25-".into()).await.1;
    assert!(["page 25.", "may be a scan", "cannot be read"].iter().all(|part| rest.contains(part)), "{rest}");
    let one = read(3.into()).await.1;
    assert!(one.contains("page 3.") && !one.contains("page 4."), "{one}");
    assert!(read("28".into()).await.1.contains("only 27 pages"));
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_damaged_pdf_is_an_error_or_a_note() {
    let whole = pdf(&["BT /T 12 Tf (Words) Tj ET".into()]).into_bytes();
    let folder = Folder::with(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..100 {
        let mut bytes = whole.clone();
        bytes[random.usize(8..whole.len())] = random.u8(b' '..b'z');
        folder.put("a.pdf", bytes);
        let text = folder.call("read", path("a.pdf")).await.1;
        assert!(text.contains("[Page 1]") || text.contains("cannot be read"), "{text}");
    }
}

#[tokio::test]
async fn a_notebook_is_read_as_cells_or_as_json() {
    let dot = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
    let outputs = json!([
        { "output_type": "stream", "text": ["one\n", "two\n"] },
        { "output_type": "display_data", "data": { "image/png": dot, "text/plain": "<Figure>" } },
        { "output_type": "error", "ename": "KeyError", "evalue": "'a'", "traceback": ["\u{1b}[31mline 1\u{1b}[0m"] },
    ]);
    let cells = json!([
        { "cell_type": "markdown", "source": "# Title" },
        { "cell_type": "code", "source": ["a = \"b\"\n", "plot(a)"], "outputs": outputs },
    ]);
    let folder = Folder::with(&[("a.ipynb", &json!({ "cells": cells }).to_string()), ("b.ipynb", "{ broken")]);
    let text = folder.text("read", json!({ "file_path": "a.ipynb", "pages": "2" })).await;
    let lines: Vec<_> = text.lines().skip(1).filter_map(|line| Some(line.split_once('\t')?.1)).collect();
    let expected =
        "[Cell 2, code]|a = \"b\"|plot(a)|[Output]|one|two|[Output]|[Picture 1.]|[Output]|KeyError: 'a'|line 1";
    assert_eq!(lines.join("|"), expected);
    assert!(folder.text("read", json!({ "file_path": "a.ipynb", "raw": true })).await.contains("cell_type"));
    assert!(folder.text("read", path("b.ipynb")).await.contains("{ broken"));
    assert_eq!(folder.call("read", json!({ "file_path": "b.ipynb", "pages": "1" })).await.0, Error);
}

#[cfg(feature = "pdf")]
#[tokio::test]
async fn a_filled_form_shows_its_values() {
    let fields = "/Annots [<< /FT /Tx /T (name) /V (Ada) >> << /FT /Btn /T (agrees) /V /Yes >> << /Subtype /Link >>]";
    let folder = Folder::with(&[("a.pdf", &pdf_with(&["BT /T 12 Tf (Name:) Tj ET".into()], fields))]);
    let text = folder.text("read", path("a.pdf")).await;
    assert!(text.contains(r#""name": "Ada""#) && text.contains(r#""agrees": "Yes""#), "{text}");
    assert_eq!(text.matches("Form field").count(), 2);
}

#[tokio::test]
async fn a_damaged_notebook_says_why_it_is_shown_as_text() {
    let folder = Folder::with(&[("a.ipynb", "{\"cells\": [\n<<<<<<< HEAD\n"), ("b.ipynb", "{\"worksheets\": []}")]);
    assert!(folder.text("read", path("a.ipynb")).await.contains("not valid JSON: expected value at line 2"));
    assert!(folder.text("read", path("b.ipynb")).await.contains("no list of cells"));
}
