//! The command line. Every setting is accepted everywhere, but a subcommand's help shows only those that it uses.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use rolecast::host::settings::headings::{LIMITS, MODEL, PERMISSIONS, SKILLS, TEMPORAL};
use rolecast::host::settings::parse_switch;

use crate::commands::Command;
use crate::globals::Globals;

/// Runs skills with any model, under permissions that hold.
#[derive(Parser)]
#[command(
    name = "rolecast",
    version,
    max_term_width = 110,
    after_help = "Try: rolecast run --skill summarizer < notes.md\nFor a command's options: rolecast run --help"
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub globals: Globals,
}

const SWITCHES: [&str; 4] = ["--net", "--no-sandbox", "--no-journal", "--no-builtins"];

impl Arguments {
    pub fn read(words: &[OsString]) -> Result<Self, clap::Error> {
        let options = words.split(|word| word == "--").next().unwrap_or_default();
        for [switch, next] in options.array_windows() {
            // In `--net false`, the second word would become part of the prompt, and the switch would be on.
            if SWITCHES.iter().any(|name| switch == name)
                && let Some(is_on) = next.to_str().and_then(parse_switch)
            {
                let message = format!("write {}={is_on}, with the equals sign\n", switch.display());
                return Err(clap::Error::raw(ErrorKind::NoEquals, message));
            }
        }
        // Hiding options means building every subcommand, so it is done only when help is shown.
        Self::try_parse_from(words).map_err(|error| match error.kind() {
            ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
                Self::with_unused_options_hidden().try_get_matches_from(words).err().unwrap_or(error)
            }
            _ => error,
        })
    }

    fn with_unused_options_hidden() -> clap::Command {
        let mut all = Self::command();
        all.build();
        let trim = |command: clap::Command| {
            let shown = sections(command.get_name());
            command.mut_args(|arg| {
                let is_hidden = arg.get_help_heading().is_some_and(|heading| !shown.contains(&heading));
                arg.hide(is_hidden)
            })
        };
        trim(all).mut_subcommands(trim)
    }
}

fn sections(command: &str) -> &'static [&'static str] {
    match command {
        "run" | "resume" | "worker" | "serve" => &[MODEL, SKILLS, PERMISSIONS, LIMITS, TEMPORAL],
        "chat" | "tool" | "test" | "improve" | "mcp" | "acp" => &[MODEL, SKILLS, PERMISSIONS, LIMITS],
        "runs" | "replay" | "view" => &[TEMPORAL],
        "doctor" => &[MODEL, SKILLS, PERMISSIONS],
        "audit" | "show" => &[SKILLS, PERMISSIONS],
        "list" | "search" | "check" | "approve" => &[SKILLS],
        _ => &[],
    }
}
