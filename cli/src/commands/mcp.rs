//! `mcp`: the server, and what is done with configured servers.

use std::io::IsTerminal;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::{Args, Subcommand};
use rolecast::host::OpenOptions;
use rolecast::mcp::{McpServers, OfferedSkill};
use rolecast::{ServerPrompt, ToolError, ToolServers};
use serde_json::json;

use super::DONE;
use crate::globals::Globals;
use crate::terminal;

const LOGIN_TIME: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Mcp {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Log in to a server, with OAuth in your browser
    Login {
        /// A configured server's name, or any server's URL
        name: String,
    },
    /// Remove the stored login to a server
    Logout {
        /// A configured server's name, or any server's URL
        name: String,
    },
    /// List the prompts of a configured server, as slash commands
    Prompts { name: String },
    /// List the skills that a configured server offers
    Skills { name: String },
}

impl Mcp {
    pub fn serves(&self) -> bool {
        self.action.is_none()
    }

    pub async fn execute(self, globals: &Globals) -> Result<u8> {
        let setup = globals.setup().await?;
        let Some(action) = self.action else {
            // Listing skills and reading prompts need no model, so a missing key is reported by the first call.
            let host = setup.open(OpenOptions::default().check_model(false)).await?;
            host.mcp_server().serve_stdio().await?;
            return Ok(DONE);
        };
        let servers = setup.all_mcp_servers()?;
        match action {
            Action::Login { name } => {
                log_in(&servers, &name).await.with_context(|| format!("no login to '{name}'"))?;
                report(globals, &format!("Logged in to {name}."), json!({ "server": name, "loggedIn": true }));
            }
            Action::Logout { name } => {
                let had_login = servers.logout(&name).await.map_err(plain)?;
                let text = if had_login { "Logged out of" } else { "There was no login to" };
                report(globals, &format!("{text} {name}."), json!({ "server": name, "loggedIn": false }));
            }
            Action::Prompts { name } => list_prompts(&servers, &name, globals.json).await?,
            Action::Skills { name } => list_skills(&servers, &name, globals.json).await?,
        }
        Ok(DONE)
    }
}

fn plain(error: ToolError) -> anyhow::Error {
    anyhow!("{error}")
}

fn report(globals: &Globals, text: &str, data: serde_json::Value) {
    if globals.json { terminal::print_json(&data) } else { terminal::print(text) }
}

async fn log_in(servers: &McpServers, name: &str) -> Result<()> {
    let login = servers.login(name).await.map_err(plain)?;
    terminal::note(&format!("Log in at this page:\n\n{}\n", login.url()));
    terminal::note("If your browser is on another machine, paste here the address at which it ends.");
    open_browser(login.url());
    let answered = async {
        tokio::select! {
            address = login.callback() => address,
            Some(address) = pasted_line() => address,
        }
    };
    let address = tokio::time::timeout(LOGIN_TIME, answered).await.ok().context("no answer came in ten minutes")?;
    login.finish(&address).await.map_err(plain)
}

async fn pasted_line() -> Option<String> {
    let read = || std::io::stdin().lines().map_while(Result::ok).find(|line| !line.trim().is_empty());
    tokio::task::spawn_blocking(read).await.ok()?
}

/// The page's address is printed too, so a browser that does not open is no error.
fn open_browser(url: &str) {
    let usual = match std::env::consts::OS {
        "macos" => "open",
        "windows" => "explorer",
        _ => "xdg-open",
    };
    let chosen = std::env::var_os("BROWSER").or_else(|| std::io::stderr().is_terminal().then(|| usual.into()));
    if let Some(browser) = chosen {
        let _ = Command::new(browser).arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

async fn list_prompts(servers: &McpServers, name: &str, json: bool) -> Result<()> {
    let prompts = servers.prompts(name).await.map_err(plain)?;
    if json {
        terminal::print_json(&prompts);
    } else if prompts.is_empty() {
        terminal::note(&format!("{name} offers no prompts."));
    } else {
        let row = |prompt: &ServerPrompt| {
            let usage = format!("/{} {}", prompt.name, prompt.argument_hint);
            [terminal::one_line(&usage, 200), terminal::one_line(&prompt.description, 100)]
        };
        terminal::print_table(&prompts.iter().map(row).collect::<Vec<_>>());
    }
    Ok(())
}

async fn list_skills(servers: &McpServers, name: &str, json: bool) -> Result<()> {
    let skills = servers.skills(name).await.map_err(plain)?;
    if json {
        terminal::print_json(&skills);
    } else if skills.is_empty() {
        terminal::note(&format!("{name} offers no skills."));
    } else {
        let row =
            |skill: &OfferedSkill| [terminal::one_line(&skill.name, 64), terminal::one_line(&skill.description, 100)];
        terminal::print_table(&skills.iter().map(row).collect::<Vec<_>>());
        terminal::note(&format!("Install one with `rolecast add mcp:{name}/NAME`."));
    }
    Ok(())
}
