//! `rolecast serve`: one session, over JSON-RPC on standard input and output. docs/protocol.md describes the wire.

mod by_id;
mod callbacks;
mod catalog;

mod controls;
mod event_type;
mod failure;
mod feed;
mod http;
mod messages;
mod middleware;
mod model;
mod own_code;
mod peer;
mod records;
mod run_options;
mod schema;
mod server;
mod session;
pub mod stdio;
mod use_chat;

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use crate::commands::DONE;
use crate::globals::Globals;
use crate::terminal;
use peer::Peer;
use server::Server;

/// How long cancelled runs get to record their end, and the client to read it.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Args)]
pub struct Serve {
    /// Print the protocol's JSON Schema, and exit
    #[arg(long)]
    schema: bool,
    /// Serve HTTP at this HOST:PORT, to clients that have ROLECAST_TOKEN
    #[arg(long, value_name = "ADDRESS", conflicts_with = "schema")]
    http: Option<String>,
}

impl Serve {
    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        if self.schema {
            terminal::print(&format!("{:#}", schema::protocol()));
            return Ok(DONE);
        }
        if let Some(address) = &self.http {
            return http::serve(address, globals).await.map(|()| DONE);
        }
        let terminated = terminated()?;
        let (peer, outbox) = Peer::new();
        #[cfg(unix)]
        let _modes = stdio::SavedModes::new();
        let mut lines = stdio::Lines::new()?;
        let mut writer = tokio::spawn(stdio::write(outbox, stdio::output()?));
        let mut server = Server::new(peer, globals.embedded_host()?, globals.settings.clone());
        let outcome = tokio::select! {
            outcome = server.serve(&mut lines) => outcome,
            _ = &mut writer => Ok(()),
            () = terminated => Ok(()),
        };
        let finish = async {
            server.close().await;
            if !writer.is_finished() {
                let _ = (&mut writer).await;
            }
        };
        let _ = tokio::time::timeout(GRACE, finish).await;
        writer.abort();
        // A client that has gone may have left standard error unread.
        terminal::set_deadline(Some(Instant::now()));
        outcome.map(|()| DONE)
    }
}

/// A terminal sends Ctrl-C to the client and to this process. This process ignores it, and the client decides what to do.
#[cfg(unix)]
fn terminated() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    drop(signal(SignalKind::interrupt())?);
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        terminate.recv().await;
    })
}

#[cfg(not(unix))]
fn terminated() -> Result<impl Future<Output = ()>> {
    Ok(async {
        while tokio::signal::ctrl_c().await.is_ok() {}
        std::future::pending().await
    })
}
