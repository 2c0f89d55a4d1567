//! Standard error, with a block at its foot that is redrawn in place.

use std::io::Write;
use std::sync::{LazyLock, Mutex, MutexGuard};

use console::Term;

use super::Stream;

pub(super) struct Screen {
    term: Term,
    /// The height of the block as it is drawn.
    drawn: usize,
    /// Shown in place of the block while a model is fetched.
    bar: Option<String>,
    /// Set while the cursor stands inside a line of the answer.
    in_answer: bool,
    /// Lines that wait while a person is being asked.
    pub held: Option<Vec<String>>,
}

pub(super) fn screen() -> MutexGuard<'static, Screen> {
    static SCREEN: LazyLock<Mutex<Screen>> = LazyLock::new(|| {
        Mutex::new(Screen { term: Term::buffered_stderr(), drawn: 0, bar: None, in_answer: false, held: None })
    });
    rolecast::lock(&SCREEN)
}

pub(super) fn line(text: &str) {
    let mut screen = screen();
    match &mut screen.held {
        Some(held) => held.push(text.into()),
        None => screen.write(&format!("{text}\n")),
    }
}

impl Screen {
    pub fn is_live(&self) -> bool {
        self.term.is_term() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    /// Writes above the block, which comes back at the next draw.
    pub fn write(&mut self, text: &str) {
        self.end_answer();
        self.erase();
        if self.term.is_term() {
            let _ = self.term.write_str(text).and_then(|()| self.term.flush());
        } else {
            Stream::Error.write(text);
        }
    }

    pub fn draw(&mut self, lines: &[String]) {
        if !self.is_live() || self.in_answer || self.held.is_some() {
            return;
        }
        let (rows, columns) = self.term.size();
        let lines = if self.bar.is_some() { self.bar.as_slice() } else { lines };
        let shown = &lines[lines.len().saturating_sub(usize::from(rows).saturating_sub(2))..];
        let width = usize::from(columns).max(2) - 1;
        let block: String = shown.iter().map(|line| format!("{}\n", console::truncate_str(line, width, "…"))).collect();
        let height = shown.len();
        self.write(&block);
        self.drawn = height;
    }

    /// Writes more of the answer to a terminal's standard output.
    pub fn answer(&mut self, text: &str) {
        self.erase();
        let mut out = std::io::stdout();
        let _ = self.term.flush().and_then(|()| out.write_all(text.as_bytes())).and_then(|()| out.flush());
        self.in_answer = true;
    }

    pub fn after_interrupt(&mut self) {
        if self.is_live() && !self.in_answer {
            let _ = if self.held.is_some() { self.term.write_line("") } else { self.term.clear_line() };
        }
    }

    pub fn end_answer(&mut self) {
        if std::mem::take(&mut self.in_answer) {
            let _ = writeln!(std::io::stdout());
        }
    }

    fn erase(&mut self) {
        if self.drawn > 0 {
            let _ = self.term.clear_last_lines(std::mem::take(&mut self.drawn));
        }
    }
}

/// Shows how far a download or a conversion has come: as a bar, or in a log as a line for each stage.
pub(super) fn progress(stage: &str, done: u64, total: u64, size: &str) {
    const WIDTH: u64 = 30;
    let filled = done.min(total) * WIDTH / total;
    let stage = super::one_line(stage, 60);
    let bar = format!("{stage} [{:<30}] {}% of {size}", "=".repeat(filled as usize), done * 100 / total);
    let mut screen = screen();
    let earlier = screen.bar.take();
    if done < total {
        screen.bar = Some(bar);
    }
    if screen.is_live() && earlier != screen.bar {
        screen.draw(&[]);
    } else if !screen.is_live() && earlier.is_none() && done < total {
        screen.write(&format!("{stage} ({size})\n"));
    }
}
