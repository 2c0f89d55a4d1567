use std::fmt::Write;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rolecast_core::permission::Need;
use rolecast_core::{Action, Image, Output, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::seen::{END, Position, Seen, Version};
use crate::blocking::{Stop, blocking};
use crate::handle::read_whole;
use crate::{MAX_RESULT_BYTES, Workspace};

const DEFAULT_LINES: u64 = 2000;

#[derive(Deserialize, JsonSchema)]
struct Args {
    file_path: String,
    /// The first line, from 1.
    offset: Option<u64>,
    /// How many lines.
    limit: Option<u64>,
    /// Bytes to skip in the first line.
    column: Option<u64>,
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |args: Args| {
        let (place, workspace) = (workspace.locate(&args.file_path)?, workspace.clone());
        let needs = vec![Need::required(workspace.reading(&place))];
        let work = move |seen: Seen, stop: &Stop| {
            if place.is_dir {
                return Err(workspace.at(&place)("it is a folder: list it with ls"));
            }
            show(&workspace, &place.real, &args, &seen, stop).map_err(workspace.at(&place))
        };
        Ok(Action::new(needs, |context| blocking(move |stop| work(Seen::by(&context), stop))))
    };
    Tool::guarded("read", "Reads a text file, with line numbers, or an image.", prepare).idempotent()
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

/// A file's text as the model may see it: in UTF-8, and without secrets.
pub(super) fn visible_text(workspace: &Workspace, real: &Path, file: std::fs::File) -> impl Read + use<> {
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    workspace.secrets_in_file(real).reader(decoded)
}

fn show(workspace: &Workspace, real: &Path, args: &Args, seen: &Seen, stop: &Stop) -> io::Result<Output> {
    let mut file = workspace.open_file(real)?;
    let size = file.metadata()?.len();
    if let Some(image) = image(&file)? {
        let mut output = Output::from(format!("[An image, {}, of {size} bytes.]", image.media_type));
        output.images.push(image);
        return Ok(output);
    }
    file.rewind()?;
    // The version comes first, so that a change in between counts as unseen.
    let version = read_whole(&file)?.as_deref().map(Version::of);
    file.rewind()?;
    let mut text = BufReader::with_capacity(1 << 16, visible_text(workspace, real, file));
    let mut start = Vec::new();
    text.by_ref().take(8000).read_to_end(&mut start)?;
    if start.contains(&0) {
        return Ok(format!(
            "[A binary file of {size} bytes. A shell command such as xxd or strings can show parts of it.]"
        )
        .into());
    }
    let (shown, part) = lines(start.chain(text), args, stop)?;
    if let Some(version) = version {
        seen.add(real, version, part);
    }
    Ok(shown.into())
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
