use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rolecast_core::permission::{Need, PatternKind};
use rolecast_core::{Action, Image, Output, Tool, ToolContext};
use schemars::JsonSchema;
use serde::Deserialize;

use super::pages::Pages;
use super::seen::{END, Position, START, Seen, Version};
use super::{FILE_PATH_ALIASES, near, notebook, pdf};
use crate::blocking::{Stop, blocking};
use crate::handle::read_whole;
use crate::secrets::Secrets;
use crate::{Encoding, MAX_RESULT_BYTES, Workspace};

const DEFAULT_LINES: u64 = 2000;
/// A file with a NUL among so many first bytes is binary.
const SNIFFED_BYTES: u64 = 8000;
/// Anthropic refuses a whole request over a larger image.
const MAX_IMAGE_SIDE: usize = 8000;

#[derive(Deserialize, JsonSchema)]
struct Args {
    file_path: String,
    /// The first line, from 1.
    offset: Option<u64>,
    /// How many lines.
    limit: Option<u64>,
    /// Bytes to skip in the first line.
    column: Option<u64>,
    #[schemars(with = "Option<String>")]
    encoding: Option<Encoding>,
    /// A PDF's pages or a notebook's cells, as in 1-5.
    #[schemars(with = "Option<String>")]
    pages: Option<Pages>,
    /// Shows a notebook's JSON.
    raw: Option<bool>,
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |args: Args| {
        let (place, workspace) = (workspace.locate(&args.file_path)?, workspace.clone());
        let needs = vec![Need::required(workspace.reading(&place))];
        let work = move |context: ToolContext, stop: &Stop| {
            if place.is_dir {
                return Err(workspace.at(&place)("it is a folder: list it with ls"));
            }
            match show(&workspace, &place.real, &args, &Seen::by(&context), stop) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Err(workspace.at(&place)(near::no_such_file(&workspace, &context, &place)))
                }
                shown => shown.map_err(workspace.at(&place)),
            }
        };
        Ok(Action::new(needs, |context| blocking(move |stop| work(context, stop))))
    };
    Tool::guarded("read", "Reads a text file, with line numbers, or an image, a PDF or a notebook.", prepare)
        .argument_aliases(FILE_PATH_ALIASES)
        .argument_aliases([("start_line", "offset")])
        .patterns(PatternKind::Path)
        .idempotent()
}

/// As much of a text's start as one call of `read` shows. It ends with a line, unless the first alone is too long.
pub fn first_page(text: &str) -> &str {
    if text.len() <= MAX_RESULT_BYTES && text.lines().count() as u64 <= DEFAULT_LINES {
        return text;
    }
    let start = &text[..text.floor_char_boundary(MAX_RESULT_BYTES)];
    let last_line_end = start.match_indices('\n').take(DEFAULT_LINES as usize).last();
    last_line_end.map_or(start, |(at, _)| &start[..=at])
}

/// A PNG, JPEG, GIF or WebP file as a picture for a model. None if it is none of these.
pub fn image(mut file: impl Read) -> io::Result<Option<Image>> {
    let mut bytes = Vec::new();
    file.by_ref().take(32).read_to_end(&mut bytes)?;
    let Some(kind) = Image::type_of(&bytes).filter(|_| bytes.contains(&0)) else {
        return Ok(None);
    };
    if file.take(Image::MAX_BYTES as u64).read_to_end(&mut bytes)? + 32 > Image::MAX_BYTES {
        return Err(io::Error::other(format!("the image is over {} bytes: scale it down", Image::MAX_BYTES)));
    }
    Ok(Some(Image { media_type: kind.into(), data: BASE64_STANDARD.encode(bytes) }))
}

/// A file's text as the model may see it: in UTF-8, and without secrets. None if the file is binary.
pub(super) fn visible_text<'a>(
    secrets: Secrets,
    file: impl Read + 'a,
    encoding: Encoding,
) -> io::Result<Option<impl Read + 'a>> {
    // Taken for UTF-16, a secret in ASCII would turn into other letters that still give it away.
    let file: Box<dyn Read> = if encoding.is_utf16() { Box::new(secrets.clone().reader(file)) } else { Box::new(file) };
    let mut text = secrets.reader(encoding.reader(file));
    let mut start = Vec::with_capacity(SNIFFED_BYTES as usize);
    text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let is_binary = memchr::memchr(0, &start).is_some();
    Ok((!is_binary).then(|| io::Cursor::new(start).chain(text)))
}

fn show(workspace: &Workspace, real: &Path, args: &Args, seen: &Seen, stop: &Stop) -> io::Result<Output> {
    let mut file = workspace.open_file(real)?;
    let size = file.metadata()?.len();
    if let Some(image) = checked_image(&file)? {
        let mut output = Output::from(format!("[An image, {}, of {size} bytes.]", image.media_type));
        output.images.push(image);
        return Ok(output);
    }
    file.rewind()?;
    let whole = read_whole(&file)?;
    file.rewind()?;
    let secrets = workspace.secrets_in_file(real);
    if let Some(output) = show_document(&secrets, real, whole.as_deref(), args, stop)? {
        return Ok(output);
    }
    let notebook = whole.as_ref().and_then(|bytes| notebook::without_pictures(real, bytes));
    let source: Box<dyn Read> = match notebook.as_ref().or(whole.as_ref()) {
        Some(bytes) => Box::new(&bytes[..]),
        None => Box::new(file),
    };
    let encoding = args.encoding.unwrap_or_default();
    let Some(text) = visible_text(secrets, source, encoding)? else {
        let remedy = "A shell command such as xxd or strings can show parts of it. If it is UTF-16, set encoding";
        return Ok(format!("[A binary file of {size} bytes. {remedy}.]").into());
    };
    let (mut shown, mut part) = lines(BufReader::with_capacity(1 << 16, text), args, stop)?;
    let fault = match &whole {
        _ if !shown.contains(char::REPLACEMENT_CHARACTER) => None,
        Some(bytes) => encoding.decode(bytes).fault,
        None => Some(format!("it may not be valid {encoding}")),
    };
    if let Some(fault) = &fault {
        let remedy = "Read it with its own encoding, such as windows-1252";
        shown.insert_str(0, &format!("[\u{FFFD} stands for bytes of the file, as {fault}. {remedy}.]\n"));
    }
    if args.raw != Some(true) && notebook::is_notebook(real) {
        let why =
            whole.as_ref().map_or("it is over 64 MiB".into(), |bytes| notebook::fault(&encoding.decode(bytes).text));
        shown.insert_str(0, &format!("[This notebook is shown as plain text, since {why}.]\n"));
    }
    // What was left out or garbled does not count as read.
    if notebook.is_some() || fault.is_some() {
        part = START..START;
    }
    if let Some(bytes) = &whole {
        seen.add(real, Version::of(bytes), part);
    }
    Ok(shown.into())
}

/// A PDF's text or a notebook's cells. They are not the file's own bytes, so it does not count as read.
fn show_document(
    secrets: &Secrets,
    real: &Path,
    whole: Option<&[u8]>,
    args: &Args,
    stop: &Stop,
) -> io::Result<Option<Output>> {
    let pages = args.pages.as_ref();
    let document = match whole.filter(|_| args.raw != Some(true)) {
        Some(bytes) if is_pdf(bytes) => Some((pdf::text(bytes, pages, stop)?, Vec::new())),
        Some(bytes) if notebook::is_notebook(real) => {
            // A long output is cut, which could hide that a part of it is a secret.
            let json = secrets.blank(args.encoding.unwrap_or_default().decode(bytes).text.as_bytes());
            notebook::cells(&String::from_utf8_lossy(&json), pages)?
        }
        _ => None,
    };
    let Some((text, images)) = document else {
        let remedy = "pages is for PDFs and notebooks of up to 64 MiB, without raw: use offset and limit";
        return if pages.is_some() { Err(io::Error::other(remedy)) } else { Ok(None) };
    };
    let mut output = Output::from(lines(&secrets.blank(text.as_bytes())[..], args, stop)?.0);
    output.images = images;
    Ok(Some(output))
}

fn is_pdf(bytes: &[u8]) -> bool {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start().starts_with(b"%PDF-")
}

/// Like [`image`], and refuses one with too many pixels.
pub(super) fn checked_image(mut file: impl Read + Seek) -> io::Result<Option<Image>> {
    let Some(image) = image(&mut file)? else { return Ok(None) };
    file.rewind()?;
    match imagesize::reader_size(BufReader::new(file)) {
        Ok(imagesize::ImageSize { width, height }) if width.max(height) > MAX_IMAGE_SIDE => Err(io::Error::other(
            format!("the image has {width} by {height} pixels: scale or cut it to {MAX_IMAGE_SIDE} a side"),
        )),
        _ => Ok(Some(image)),
    }
}

/// The lines that were asked for, and the part of the file that they are.
fn lines(mut text: impl BufRead, args: &Args, stop: &Stop) -> io::Result<(String, Range<Position>)> {
    let (first, mut column) = (args.offset.unwrap_or(1).max(1), args.column.unwrap_or(0));
    let start = (first, column);
    let mut end = END;
    for skipped in 0..first - 1 {
        stop.check()?;
        if text.skip_until(b'\n')? == 0 {
            return Ok((format!("[The file has only {skipped} lines.]"), start..start));
        }
    }
    io::copy(&mut text.by_ref().take(column), &mut io::sink())?;
    let (mut shown, mut line) = (String::new(), Vec::new());
    for number in first.. {
        if text.fill_buf()?.is_empty() {
            break;
        }
        line.clear();
        text.by_ref().take(MAX_RESULT_BYTES as u64).read_until(b'\n', &mut line)?;
        let full =
            number - first >= args.limit.unwrap_or(DEFAULT_LINES).max(1) || shown.len() + line.len() > MAX_RESULT_BYTES;
        if full {
            let _ = write!(shown, "[There is more: go on with offset {number}.]");
            end = (number, 0);
            break;
        }
        if !line.ends_with(b"\n") && !text.fill_buf()?.is_empty() {
            // The last character may be cut in two, so it is left for the next part.
            let whole = line.iter().rposition(|byte| byte & 0xC0 != 0x80).filter(|&at| at > 0).unwrap_or(line.len());
            let (part, column) = (String::from_utf8_lossy(&line[..whole]), column + whole as u64);
            let note = format!("[The line goes on: go on with offset {number} and column {column}.]");
            return Ok((format!("{number}\t{part}\n{note}"), start..(number, column)));
        }
        let _ = writeln!(shown, "{number}\t{}", String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']));
        column = 0;
    }
    if shown.is_empty() {
        shown.push_str("[The file has no text there.]");
    }
    Ok((shown, start..end))
}
