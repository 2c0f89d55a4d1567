//! Reads what the user pipes in or names as a file.

use std::fs::File;
use std::io::{IsTerminal, Read};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rolecast::Image;
use serde_json::Value;

use crate::terminal;

const MAX_INPUT_BYTES: u64 = 32 << 20;

/// All that is piped to standard input. It is empty at a terminal.
pub async fn read_piped() -> Result<String> {
    if std::io::stdin().is_terminal() {
        return Ok(String::new());
    }
    let mut reading = tokio::task::spawn_blocking(|| read_text(std::io::stdin()).context("standard input"));
    if let Ok(text) = tokio::time::timeout(Duration::from_secs(3), &mut reading).await {
        return text?;
    }
    terminal::note("Waiting for the end of standard input. To give none, add </dev/null.");
    reading.await?
}

pub fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let length = source.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64;
    ensure!(length <= MAX_INPUT_BYTES, "it is over 32 MiB: save it in the workspace, and name the file in the prompt");
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    ensure!(!text.contains('\0'), "it is not text: pass a picture with --image");
    Ok(text.into_owned())
}

pub fn read_json(path: &Path) -> Result<Value> {
    Ok(serde_json::from_str(&read_text(File::open(path)?)?)?)
}

pub fn read_image(path: &Path) -> Result<Image> {
    rolecast::tools::image(File::open(path)?)?.context("it is not a PNG, JPEG, GIF or WebP image")
}
