//! Asks the person at the terminal about one call.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Read};

use console::style;
use rolecast::ApprovalRequest;
use rolecast::permission::Layer;
#[cfg(unix)]
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::screen::screen;
use super::{diff_line, escape_controls, one_line, typing};

/// The keyboard, even when standard input is a pipe.
pub(super) const KEYBOARD: &str = if cfg!(windows) { "CONIN$" } else { "/dev/tty" };

pub(super) const ALL_CONFINED: &str = "all edits, and all commands in the sandbox";

pub fn can_prompt() -> bool {
    std::io::stderr().is_terminal() && File::open(KEYBOARD).is_ok()
}

/// The skill, the call, the whole command or diff, and why it asks.
pub fn describe(request: &ApprovalRequest) -> String {
    let who = if request.skill == "root" { "The model".into() } else { format!("Skill '{}'", request.skill) };
    let title = format!("{who} wants to call {}", one_line(&request.name, 100));
    let detail = request.preview.clone().unwrap_or_else(|| format!("{:#}", request.arguments));
    let is_diff = detail.starts_with("--- ");
    let mut text = format!("\n{}\n", style(title).for_stderr().bold());
    for line in escape_controls(&detail).lines() {
        let styled = if is_diff { diff_line(line) } else { style(line) };
        text += &format!("  │ {}\n", styled.for_stderr());
    }
    for objection in &request.objections {
        text += &format!("  {}\n", style(one_line(&objection.to_string(), 400)).for_stderr().dim());
    }
    text
}

/// Holds back other output while the question is shown. It is released on drop, so also if the run is cancelled.
pub(super) struct HeldOutput {
    _typing: typing::Pause,
}

impl HeldOutput {
    /// Shows the question once the person is not in the middle of typing something else.
    pub async fn in_turn(question: &str) -> Self {
        // Yielding lets what the model said before the call be shown first.
        tokio::task::yield_now().await;
        let typing = typing::pause().await;
        let mut screen = screen();
        screen.write(question);
        screen.held = Some(Vec::new());
        Self { _typing: typing }
    }
}

impl Drop for HeldOutput {
    fn drop(&mut self) {
        let mut screen = screen();
        for line in screen.held.take().unwrap_or_default() {
            screen.write(&format!("{line}\n"));
        }
    }
}

/// What the person says to a call.
pub enum Choice {
    Once,
    Conversation,
    Always,
    AllConfined,
    No(String),
}

/// What a prompt offers beside once and no.
pub struct Offer {
    /// What a lasting approval would cover.
    pub covered: String,
    pub can_save: bool,
    /// Whether the call is an edit or a command that the sandbox holds.
    pub is_confined: bool,
}

pub(super) async fn choose(request: &ApprovalRequest, Offer { covered, can_save, is_confined }: Offer) -> Choice {
    // That no rule allows the call goes without saying here.
    let mut request = request.clone();
    request.objections.retain(|objection| objection.layer != Layer::Policy || objection.rule.is_some());
    let request = &request;
    let covered = escape_controls(&covered);
    let mut text = format!("{}  [y] yes, once\n  [a] yes, and in this conversation: {covered}\n", describe(request));
    if can_save {
        text += &format!("  [w] yes, and always in this workspace: {covered}\n");
    }
    if is_confined {
        text += &format!("  [s] yes, and in this conversation: {ALL_CONFINED}\n");
    }
    text += "  [n] no. Words after the n tell the model why\n";
    let _held = HeldOutput::in_turn(&text).await;
    let Some(mut keyboard) = Keyboard::open() else { return Choice::No(String::new()) };
    while let Some(line) = keyboard.read_line("Allow it? ").await {
        let (word, rest) = line.trim().split_once([' ', ',', ':']).unwrap_or((line.trim(), ""));
        match (word.to_lowercase().as_str(), rest) {
            ("y" | "yes", "") => return Choice::Once,
            ("a", "") => return Choice::Conversation,
            ("w", "") if can_save => return Choice::Always,
            ("s", "") if is_confined => return Choice::AllConfined,
            ("n" | "no", reason) => return Choice::No(reason.trim().into()),
            // It may be the end of a message that the question cut into.
            _ if line.trim().len() > 1 => typing::keep(&line),
            _ => {}
        }
    }
    screen().write("\n");
    Choice::No(String::new())
}

pub(super) struct Keyboard(BufReader<File>);

impl Keyboard {
    pub fn open() -> Option<Self> {
        let keyboard = File::open(KEYBOARD).ok()?;
        // What was typed before the call was shown cannot be an answer to it.
        #[cfg(unix)]
        rustix::termios::tcflush(&keyboard, rustix::termios::QueueSelector::IFlush).ok()?;
        Some(Self(BufReader::new(keyboard)))
    }

    /// Gives None at the end of the input.
    pub async fn read_line(&mut self, prompt: &str) -> Option<String> {
        screen().write(prompt);
        // Nothing blocks on the keyboard, so a cancelled prompt takes no input that is meant for the next one.
        #[cfg(unix)]
        while !has_input(self.0.get_ref()) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        self.0.by_ref().lines().next()?.ok()
    }
}

/// It checks in two ways: only `poll` sees Ctrl-D, but on macOS `poll` does not work on `/dev/tty`.
#[cfg(unix)]
pub(super) fn has_input(keyboard: &File) -> bool {
    let mut watched = [PollFd::new(keyboard, PollFlags::IN)];
    let is_ready =
        poll(&mut watched, Some(&Timespec::default())).is_ok() && watched[0].revents().contains(PollFlags::IN);
    is_ready || rustix::io::ioctl_fionread(keyboard) != Ok(0)
}
