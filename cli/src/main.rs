//! The `rolecast` command. It reads arguments and prints results, and leaves every decision to the host.

mod arguments;
mod commands;
mod globals;
mod input;
mod serve;
mod signals;
mod terminal;
mod traces;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use arguments::Arguments;

fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let arguments = Arguments::read(&words).unwrap_or_else(|error| {
        if error.use_stderr() && words.iter().any(|word| word == "--json") {
            print_invalid(error.to_string().lines().next().unwrap_or_default());
        }
        error.exit()
    });
    let prints_json = arguments.globals.json && !arguments.command.speaks_a_protocol();
    let code = execute(arguments).unwrap_or_else(|error| {
        let message = format!("{error:#}");
        terminal::error(&message);
        if prints_json {
            print_invalid(&message);
        }
        commands::NO_RUN
    });
    if code == commands::DONE && terminal::output_was_lost() {
        return ExitCode::from(commands::FAILED);
    }
    ExitCode::from(code)
}

fn execute(Arguments { command, globals }: Arguments) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let code = runtime.block_on(command.execute(&globals));
    traces::flush();
    // A thread may still be loading a model that nobody needs now.
    runtime.shutdown_timeout(Duration::from_millis(200));
    code
}

fn print_invalid(error: &str) {
    terminal::print_json(&serde_json::json!({ "status": "invalid", "error": error }));
}
