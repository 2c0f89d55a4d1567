//! `mcp`.

use anyhow::Result;
use rolecast::host::OpenOptions;

use super::DONE;
use crate::globals::Globals;

pub async fn serve(globals: &Globals) -> Result<u8> {
    // Listing skills and reading prompts need no model, so a missing key is reported by the first call.
    let host = globals.setup().await?.open(OpenOptions::default().check_model(false)).await?;
    host.mcp_server().serve_stdio().await?;
    Ok(DONE)
}
