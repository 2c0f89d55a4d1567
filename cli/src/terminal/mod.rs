//! All that the command prints. Standard output carries the answer alone, and everything else goes to standard error.

mod approval;
mod approver;
mod colors;
mod live;
mod markdown;
mod question;
mod reply;
mod screen;
mod streams;
#[cfg_attr(not(unix), path = "no_typing.rs")]
pub mod typing;

use std::io::{BufRead, BufReader, IsTerminal};

use console::style;
use rolecast::host::Notice;
use rolecast::skills::Diagnostic;

pub use approval::{Choice, Offer, can_prompt, describe};
pub use approver::Approver;
pub use colors::learn_colors;
pub use live::{Live, subject};
pub use question::{ask, describe as describe_question};
use streams::Stream;
pub use streams::{flush, set_deadline, take_output_failure};

/// Text from a model, a file or a skill, with its control characters escaped so that a terminal ignores them.
pub fn escape_controls(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
        if (c.is_control() && c != '\n' && c != '\t') || reorders {
            shown.extend(c.escape_default())
        } else {
            shown.push(c)
        }
    }
    shown
}

/// Like [`escape_controls`], on one line and cut to a width.
pub fn one_line(text: &str, width: usize) -> String {
    let start = &text[..text.floor_char_boundary(width.saturating_mul(8))];
    console::truncate_str(&escape_controls(&start.split_whitespace().collect::<Vec<_>>().join(" ")), width, "…")
        .into_owned()
}

/// Prints a line or more of the answer. A pipe gets it as it is.
pub fn print(text: &str) {
    let text = if std::io::stdout().is_terminal() { &escape_controls(text) } else { text };
    let end = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
    Stream::Output.write(&format!("{text}{end}"));
}

/// Prints a diff, in colour at a terminal.
pub fn print_diff(diff: &str) {
    if !std::io::stdout().is_terminal() {
        return print(diff);
    }
    let lines: String = escape_controls(diff).lines().map(|line| format!("{}\n", diff_line(line))).collect();
    Stream::Output.write(&lines);
}

fn diff_line(line: &str) -> console::StyledObject<&str> {
    match line.chars().next() {
        Some('+') => style(line).green(),
        Some('-') => style(line).red(),
        _ => style(line),
    }
}

/// The line that the person types. It is empty after Ctrl-D.
pub fn answer(question: &str) -> String {
    screen::screen().write(question);
    let line =
        std::fs::File::open(approval::KEYBOARD).ok().and_then(|keyboard| BufReader::new(keyboard).lines().next());
    line.and_then(Result::ok).unwrap_or_default().trim().into()
}

/// Gives a function that restores the terminal's present modes. Call it to exit while a line editor is reading.
pub fn save_modes() -> impl Fn() {
    #[cfg(unix)]
    let modes = rustix::termios::tcgetattr(std::io::stdin());
    move || {
        #[cfg(unix)]
        if let Ok(modes) = &modes {
            let _ = rustix::termios::tcsetattr(std::io::stdin(), rustix::termios::OptionalActions::Now, modes);
            screen::screen().write("\x1b[?2004l\n");
        }
    }
}

/// Ends the line on which the terminal echoed `^C`.
pub fn end_line() {
    screen::screen().after_interrupt();
}

pub fn print_json(value: &impl serde::Serialize) {
    let json = if std::io::stdout().is_terminal() {
        serde_json::to_string_pretty(value)
    } else {
        serde_json::to_string(value)
    };
    json.map_or_else(|problem| error(&problem.to_string()), |json| print(&json));
}

/// Prints rows as columns. At a terminal the last one is cut to fit.
pub fn print_table<const N: usize>(rows: &[[String; N]]) {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| console::measure_text_width(&row[at])).max().unwrap_or(0));
    let room = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
    let line = |row: &[String; N]| {
        let start: String = row[..N - 1].iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        let last = one_line(&row[N - 1], room.saturating_sub(console::measure_text_width(&start)).max(20));
        format!("{}\n", (start + &last).trim_end())
    };
    print(&rows.iter().map(line).collect::<String>());
}

pub fn note(text: &str) {
    screen::line(&style(escape_controls(text)).for_stderr().dim().to_string());
}

pub fn warning(text: &str) {
    screen::line(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), escape_controls(text)));
}

/// One error a line.
pub fn error(text: &str) {
    text.lines().for_each(failure);
}

/// One error, of any number of lines.
pub fn failure(text: &str) {
    screen::line(&format!("{} {}", style("error:").for_stderr().red().bold(), escape_controls(text.trim_end())));
}

/// Prints a notice from the host.
pub fn notice(notice: Notice) {
    match notice {
        Notice::SkillProblem(problem) => problems(&[problem]),
        Notice::Progress { total: ..20_000_000, .. } => {}
        Notice::Progress { stage, done, total } => {
            screen::progress(&stage, done, total, &format!("{} MB", total / 1_000_000))
        }
        Notice::Reading { done, total } => {
            screen::progress("reading the prompt", done, total, &format!("{total} tokens"))
        }
        Notice::ModelChosen { .. } | Notice::LargeDownload => note(&notice.to_string()),
        _ => warning(&notice.to_string()),
    }
}

pub fn problems(problems: &[Diagnostic]) {
    problems.iter().for_each(|problem| screen::line(&escape_controls(&problem.to_string())));
}
