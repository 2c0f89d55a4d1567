//! The JSON files that carry a format version.

use rolecast_core::encoding;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{At, Result, ensure, error};

const FORMAT: u64 = 1;

#[derive(Serialize)]
struct Versioned<T> {
    format: u64,
    #[serde(flatten)]
    content: T,
}

pub fn read<T: DeserializeOwned>(bytes: &[u8], remedy: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Head {
        format: u64,
    }
    let text = encoding::decode(bytes).map_err(|problem| error!("{problem}"))?;
    let damaged = |problem| error!("{problem}. {remedy}");
    let Head { format } = serde_json::from_str(&text).map_err(damaged)?;
    ensure!(format == FORMAT, "it has format {format}, and this Rolecast reads format {FORMAT}: upgrade Rolecast");
    serde_json::from_str(&text).map_err(damaged)
}

pub fn write(content: &impl Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(&Versioned { format: FORMAT, content }).at("JSON")? + "\n").into())
}
