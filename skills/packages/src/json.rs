//! The JSON files that carry a format version.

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
    let (text, damaged) = (encoding_rs::UTF_8.decode(bytes).0, |problem| error!("{problem}. {remedy}"));
    let Head { format } = serde_json::from_str(&text).map_err(damaged)?;
    ensure!(format == FORMAT, "it has format {format}, and this Rolecast reads format {FORMAT}: upgrade Rolecast");
    serde_json::from_str(&text).map_err(damaged)
}

pub fn write(content: &impl Serialize) -> Result<Vec<u8>> {
    Ok((serde_json::to_string_pretty(&Versioned { format: FORMAT, content }).at("JSON")? + "\n").into())
}
