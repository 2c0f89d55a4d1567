//! The `rolecast` command. It reads arguments and prints results, and leaves every decision to the host.

mod acp;
mod arguments;
mod commands;
mod completion;
mod globals;
mod input;
mod serve;
mod signals;
mod terminal;
mod traces;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use arguments::Arguments;
use signals::Signals;

/// Commands inherit the limit, and some visit every descriptor below it, so it is not the highest possible.
const WANTED_OPEN_FILES: u64 = 65_536;

fn main() -> ExitCode {
    completion::answer_shell();
    let words: Vec<_> = std::env::args_os().collect();
    let arguments = Arguments::read(&words).unwrap_or_else(|error| {
        if error.use_stderr() && words.iter().any(|word| word == "--json") {
            let _ = writeln!(std::io::stdout(), "{}", invalid(error.to_string().lines().next().unwrap_or_default()));
        }
        error.exit()
    });
    // Each run at work holds a connection, and most systems start a process with room for only 1,024 or 256.
    let _ = rlimit::increase_nofile_limit(WANTED_OPEN_FILES);
    let runtime = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(commands::NO_RUN);
        }
    };
    let code = runtime.block_on(execute(arguments));
    traces::flush();
    let code = runtime.block_on(finish_output(code));
    // A thread may still be loading a model that nobody needs now.
    runtime.shutdown_timeout(Duration::from_millis(200));
    ExitCode::from(code)
}

async fn execute(Arguments { command, globals }: Arguments) -> u8 {
    let prints_json = globals.json && !command.speaks_a_protocol();
    command.execute(&globals).await.unwrap_or_else(|error| {
        let message = format!("{error:#}");
        terminal::error(&message);
        if prints_json {
            terminal::print_json(&invalid(&message));
        }
        commands::NO_RUN
    })
}

/// Waits for the readers of the output. A command whose output was lost has not succeeded.
async fn finish_output(code: u8) -> u8 {
    let mut signals = Signals::new();
    let signal = async {
        match &mut signals {
            Ok(signals) => signals.next().await,
            Err(_) => std::future::pending().await,
        }
    };
    let is_written = tokio::select! {
        is_written = terminal::flush() => is_written,
        () = signal => return commands::CANCELLED,
    };
    let (problem, failure_code) = match terminal::take_output_failure() {
        Some(error) => (format!("standard output cannot be written: {error}"), commands::FAILED),
        None if !is_written => ("the output was cut short, as nothing read it in time".into(), commands::LIMIT),
        None => return code,
    };
    terminal::error(&problem);
    let _ = tokio::time::timeout(Duration::from_millis(200), terminal::flush()).await;
    if code == commands::DONE { failure_code } else { code }
}

fn invalid(error: &str) -> serde_json::Value {
    serde_json::json!({ "status": "invalid", "error": error })
}
