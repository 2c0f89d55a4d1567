//! Shell completion. The script calls the command at each Tab, so it can offer the skills and runs that exist then.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use clap::{Arg, Command, CommandFactory};
use clap_complete::engine::{ArgValueCompleter, CompletionCandidate, PathCompleter, ValueCompleter};
use clap_complete::env::Shells;
use clap_complete::{CompleteEnv, Shell};

use crate::arguments::Arguments;
use crate::globals::Globals;
use crate::terminal;

/// The script sets it to the shell's name when it asks for completions.
const VARIABLE: &str = "_ROLECAST_COMPLETE";
const MAX_RUNS: usize = 50;
const HELP_WIDTH: usize = 60;

pub fn script(shell: Shell) -> Result<String> {
    let shells = Shells::builtins();
    let completer = shells.completer(&shell.to_string()).context("that shell has no completions")?;
    let mut script = Vec::new();
    completer.write_registration(VARIABLE, "rolecast", "rolecast", "rolecast", &mut script)?;
    Ok(String::from_utf8(script)?)
}

/// If the script started this process, prints the completions and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(|| with_completers(Arguments::command())).var(VARIABLE).complete();
}

fn with_completers(command: Command) -> Command {
    let takes_installed_name = matches!(command.get_name(), "approve" | "remove" | "update");
    let add_completer = |arg: Arg| {
        let value_name = arg.get_value_names().and_then(|names| names.first()).map(|name| name.as_str());
        let completer = match value_name {
            Some("NAME|PATH") => ArgValueCompleter::new(skills_or_paths),
            Some("NAME") if arg.is_positional() && takes_installed_name => ArgValueCompleter::new(skills),
            Some("ID") if arg.get_id() != "caller" => ArgValueCompleter::new(runs),
            _ => return arg,
        };
        arg.add(completer)
    };
    command.mut_args(add_completer).mut_subcommands(with_completers)
}

fn skills_or_paths(typed: &OsStr) -> Vec<CompletionCandidate> {
    let is_path = typed.to_string_lossy().contains(['/', '.']);
    if is_path { PathCompleter::any().complete(typed) } else { skills(typed) }
}

fn skills(typed: &OsStr) -> Vec<CompletionCandidate> {
    candidates(typed, async {
        let setup = Globals::default().quiet_setup().await?;
        let skills = setup.preview_runtime()?.skills(&setup.caller()?);
        Ok(skills.iter().map(|skill| (skill.name.clone(), skill.description.clone())).collect())
    })
}

fn runs(typed: &OsStr) -> Vec<CompletionCandidate> {
    candidates(typed, async {
        let globals = Globals::default();
        let runs = globals.journal().await?.list(globals.visible_runs(MAX_RUNS)?).await?;
        Ok(runs.into_iter().map(|run| (run.run_id, format!("{}: {}", run.status, run.prompt))).collect())
    })
}

/// Those of the listed words that start with `typed`, each with its help. A shell has no place for an error.
fn candidates(typed: &OsStr, list: impl Future<Output = Result<Vec<(String, String)>>>) -> Vec<CompletionCandidate> {
    let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() else { return Vec::new() };
    let listed = runtime.block_on(list).unwrap_or_default();
    listed
        .into_iter()
        .filter(|(word, _)| word.starts_with(&*typed.to_string_lossy()) && is_plain(word))
        .map(|(word, help)| CompletionCandidate::new(word).help(Some(terminal::one_line(&help, HELP_WIDTH).into())))
        .collect()
}

/// An application's users may choose a run's id, and some shells put a completion on the line without quotes.
fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_alphanumeric() || "-_.:".contains(c))
}
