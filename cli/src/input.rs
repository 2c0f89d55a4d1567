//! Reads what the user pipes in or names as a file.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rolecast::Image;
use rolecast::host::Settings;
use rolecast::tools::{Decoded, Encoding};
use serde_json::Value;

use crate::terminal;

const MAX_INPUT_BYTES: u64 = 32 << 20;
const QUIET_WAIT: Duration = Duration::from_secs(3);

/// All that is piped to standard input, for a prompt. It is empty at a terminal.
pub async fn read_piped(encoding: Encoding, settings: &Settings) -> Result<String> {
    if std::io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let Decoded { text, fault, .. } = read_stdin(encoding, settings).await?;
    // One stray byte in a diff or a log should not fail a script, so the user and the model are told.
    let Some(fault) = fault else { return Ok(text) };
    terminal::warning(&format!("standard input: {fault}. Name its encoding, as in --encoding windows-1252."));
    Ok(format!("{text}\n\n[\u{FFFD} stands for bytes of the piped input, as {fault}.]"))
}

/// Standard input that must be valid text, such as JSON.
pub async fn read_exact(settings: &Settings) -> Result<String> {
    valid(read_stdin(Encoding::default(), settings).await?).context("standard input")
}

async fn read_stdin(encoding: Encoding, settings: &Settings) -> Result<Decoded> {
    let mut reading = tokio::task::spawn_blocking(move || decode(std::io::stdin(), encoding).context("standard input"));
    let waiting = async {
        if let Ok(text) = tokio::time::timeout(QUIET_WAIT, &mut reading).await {
            return text?;
        }
        terminal::note("Waiting for the end of standard input. To give none, add </dev/null.");
        reading.await?
    };
    let limit = settings.timeout.map_or(Duration::MAX, |time| time.duration());
    let timed_out = "standard input did not end within --timeout. To give none, add </dev/null";
    tokio::time::timeout(limit, waiting).await.ok().context(timed_out)?
}

pub fn read_text(source: impl Read) -> Result<String> {
    valid(decode(source, Encoding::default())?)
}

fn decode(source: impl Read, encoding: Encoding) -> Result<Decoded> {
    let mut bytes = Vec::new();
    let length = source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64;
    ensure!(length <= MAX_INPUT_BYTES, "it is over 32 MiB: save it in the workspace, and name the file in the prompt");
    let decoded = encoding.decode(&bytes);
    ensure!(
        !decoded.text.contains('\0'),
        "it is not text: pass a picture with --image, and UTF-16 without a mark with --encoding utf-16le"
    );
    Ok(decoded)
}

fn valid(decoded: Decoded) -> Result<String> {
    match decoded.fault {
        Some(fault) => bail!("{fault}. Save it as UTF-8"),
        None => Ok(decoded.text),
    }
}

pub fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_str(&read_text(File::open(path)?)?)?)
}

pub fn read_image(path: &Path) -> Result<Image> {
    rolecast::tools::image(File::open(path)?)?.context("it is not a PNG, JPEG, GIF or WebP image")
}
