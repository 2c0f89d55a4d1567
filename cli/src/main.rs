//! The `rolecast` command. It only wires the library: no rule of the runtime lives here.

mod app;
mod catalog;
mod commands;
mod models;
mod serve;
mod settings;
mod terminal;
mod traces;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;

/// Runs skills with any model, under permissions that hold.
#[derive(Parser)]
#[command(
    name = "rolecast",
    version,
    max_term_width = 110,
    after_help = "Try: rolecast run --skill summarizer < notes.md"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON in place of text
    #[arg(long, global = true)]
    json: bool,
    /// The folder that tools work in, and that rolecast.toml and skills are read from [default: .]
    #[arg(long, global = true, value_name = "DIR")]
    workspace: Option<std::path::PathBuf>,
    #[command(flatten)]
    settings: settings::Settings,
}

fn main() -> ExitCode {
    let Cli { command, json, workspace, settings } = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() && std::env::args_os().any(|arg| arg == "--json") {
            print_invalid(error.to_string().lines().next().unwrap_or_default());
        }
        error.exit()
    });
    let gives_result = json && command.gives_result();
    let work = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let code = runtime.block_on(command.execute(workspace, settings, json));
        traces::flush();
        // A thread may still be loading a model that nobody needs now.
        runtime.shutdown_timeout(std::time::Duration::from_millis(200));
        code
    };
    let code = work().unwrap_or_else(|error: anyhow::Error| {
        terminal::error(&format!("{error:#}"));
        if gives_result {
            print_invalid(&format!("{error:#}"));
        }
        commands::NO_RUN
    });
    ExitCode::from(if code == commands::DONE && terminal::output_was_lost() { commands::FAILED } else { code })
}

fn print_invalid(error: &str) {
    terminal::print_json(&serde_json::json!({ "status": "invalid", "error": error }));
}
