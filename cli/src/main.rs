//! The `rolecast` command. It only wires the library: no rule of the runtime lives here.

mod app;
mod arguments;
mod catalog;
mod commands;
mod models;
mod serve;
mod settings;
mod spelling;
mod terminal;
mod traces;

use std::process::ExitCode;

use arguments::Arguments;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let Arguments { command, json, workspace, settings } = Arguments::read(&words).unwrap_or_else(|error| {
        if error.use_stderr() && words.iter().any(|word| word == "--json") {
            print_invalid(error.to_string().lines().next().unwrap_or_default());
        }
        error.exit()
    });
    let gives_result = json && !command.speaks_a_protocol();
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
