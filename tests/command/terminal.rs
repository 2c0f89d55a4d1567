//! Approvals and the chat at a real terminal, which `script` provides.

#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use crate::kit::*;

const ASKS: &str = "Allow it? ";
/// The line editor turns bracketed paste on when it starts to read.
const PROMPT: &str = "\x1b[?2004h";

struct Terminal {
    child: Child,
    pieces: Receiver<Vec<u8>>,
    unread: Vec<u8>,
}

impl Terminal {
    fn start(case: &Case, line: &str) -> Self {
        let inner = case.command(line);
        let words = std::iter::once(inner.get_program()).chain(inner.get_args()).map(|word| word.to_str().unwrap());
        let mut script = Command::new("script");
        script.args(["-qfec", &format!("exec {}", shlex::try_join(words).unwrap()), "/dev/null"]).env_clear();
        script.envs(inner.get_envs().filter_map(|(name, value)| Some((name, value?))));
        script.envs([("TERM", "xterm"), ("NO_COLOR", "1")]).current_dir(&case.workspace);
        let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut screen = child.stdout.take().unwrap();
        let (sender, pieces) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(size @ 1..) = screen.read(&mut buffer) {
                _ = sender.send(buffer[..size].to_vec());
            }
        });
        Self { child, pieces, unread: Vec::new() }
    }

    /// Waits for a text, and gives what came before it.
    #[track_caller]
    fn shows(&mut self, text: &str) -> String {
        let deadline = std::time::Instant::now() + Duration::from_secs(120);
        loop {
            if let Some(at) = self.unread.windows(text.len()).position(|part| part == text.as_bytes()) {
                return String::from_utf8_lossy(self.unread.drain(..at + text.len()).as_slice()).into();
            }
            match self.pieces.recv_timeout(deadline.saturating_duration_since(std::time::Instant::now())) {
                Ok(piece) => self.unread.extend(piece),
                Err(_) => panic!("no {text:?} in {}", String::from_utf8_lossy(&self.unread)),
            }
        }
    }

    #[track_caller]
    fn at(&mut self, text: &str, keys: &str) -> String {
        let before = self.shows(text);
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        before
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn bash(command: &str) -> Value {
    call("bash", json!({ "command": command }))
}

fn edit(file: &str, old: &str, new: &str) -> Value {
    call("edit", json!({ "file_path": file, "old_string": old, "new_string": new }))
}

/// A model that gives these replies in turn, and then says "finished".
fn replying(replies: Vec<Value>) -> Case {
    Case::scripted(move |asked| replies.get(asked.step).cloned().unwrap_or(say("finished")))
}

#[test]
fn two_edits_a_test_run_a_diff_and_a_follow_up_take_two_approvals() {
    let first = [edit("a", "1", "2"), edit("b", "1", "2"), bash("sh test.sh"), bash("git diff"), say("passed")];
    let case = replying([&first[..], &[edit("a", "2", "3"), bash("sh test.sh a && git diff")]].concat());
    case.file("a", "1").file("b", "1").file("test.sh", "echo tested >> log");
    assert!(Command::new("git").args(["init", "-q"]).current_dir(&case.workspace).status().unwrap().success());
    let mut chat = Terminal::start(&case, "chat MODEL");
    chat.at(PROMPT, "Fix it\r");
    assert!(chat.at(ASKS, "a\r").contains("in this conversation: all edits"));
    assert!(chat.at(ASKS, "a\r").contains("in this conversation: bash(sh test.sh *)"));
    chat.at(PROMPT, "Once more\r");
    chat.shows("finished");
    assert_eq!([case.read("a"), case.read("log")], ["3", "tested\ntested\n"]);

    chat.at(PROMPT, "/undo\r");
    chat.at(PROMPT, "And now?\r");
    chat.at(PROMPT, "/clear\r");
    assert_eq!([case.read("a"), case.read("log")], ["2", "tested\n"]);
    assert!(case.asked().last().unwrap().texts("user").concat().contains("undone your changes of one turn to a, log"));
    chat.at(PROMPT, "Fix it\r");
    chat.shows(ASKS);
}

#[test]
fn a_saved_rule_holds_in_later_runs_of_its_workspace_and_adds_to_a_grant() {
    let case = replying(vec![bash("touch made")]);
    case.skill("reader", "allowed-tools: read, bash(ls *)");
    let mut run = Terminal::start(&case, "run MODEL --skill reader Go");
    assert!(run.at(ASKS, "w\r").contains("bash(touch *), also added to the grant of 'reader'"));
    run.shows("finished");
    assert_eq!(case.run("run MODEL --json --skill reader Go").statuses(), "ok");
    case.file("../other/a", "");
    assert_eq!(case.run("run MODEL --json --workspace ../other Go").statuses(), "denied");
}

#[test]
fn no_lasting_approval_covers_a_risky_line_a_protected_file_or_what_is_disallowed() {
    let write = |file: &str| call("write", json!({ "file_path": file, "content": "x" }));
    let case = replying(vec![bash("rm -f a"), bash("rm -f b"), write("c"), write(".mcp.json"), bash("touch d")]);
    case.skill("careful", "disallowed-tools: bash(touch *)");
    let mut run = Terminal::start(&case, "run MODEL --skill careful Go");
    let offer = run.at(ASKS, "a\r");
    assert!(offer.contains("this very line") && !offer.contains("[w]"), "{offer}");
    run.at(ASKS, "n keep b, please\r");
    run.at(ASKS, "a\r");
    assert!(!run.at(ASKS, "n\r").contains("[w]"));
    run.shows("3 calls were refused (bash, write)");
    assert!(case.asked()[2].texts("tool")[1].contains("keep b, please"));
}

#[test]
fn typing_steers_a_turn_and_escape_stops_one() {
    let wait = "echo $((6 * 7)) lines; until [ -e go ]; do sleep 0.05; done; rm go";
    let answer = json!({ "reasoning_content": "Let me see.", "content": "- **one**\n- two" });
    let case = replying(vec![bash(wait), answer, bash(wait)]);
    let mut chat = Terminal::start(&case, "chat MODEL --allow bash");
    chat.at(PROMPT, "Go\r");
    chat.at("│ 42 lines", "Use tabs\r");
    chat.at("> Use tabs", "half a lin");
    chat.shows("> half a lin");
    case.file("go", "");
    chat.shows("┊ Let me see.");
    chat.shows("• one");
    chat.at(PROMPT, "e\r");
    chat.at("│ 42 lines", "\x1b");
    chat.shows("was cancelled");
    assert_eq!(case.asked()[2].texts("user"), ["Go", "Use tabs", "half a line"]);
}

#[test]
fn tab_completes_commands_skills_and_files() {
    let case = replying(Vec::new());
    case.skill("zebra", "").file("notes/plan.md", "The plan.");
    let mut chat = Terminal::start(&case, "chat MODEL");
    chat.at(PROMPT, "/cos\t\r");
    chat.shows("0 tokens in");
    chat.at(PROMPT, "/zeb\tsee no\tp\t\r");
    chat.shows("finished");
    let asked = case.asked()[0].body.to_string();
    assert!(asked.contains("ROLE:zebra") && asked.contains("see notes/plan.md"), "{asked}");
}

#[test]
fn one_approval_covers_all_sandboxed_work_and_nothing_more() {
    let write = |file: &str| call("write", json!({ "file_path": file, "content": "x" }));
    let case = replying(vec![bash("touch a"), bash("mv a b"), write("c"), write(".mcp.json"), bash("rm c")]);
    let mut run = Terminal::start(&case, "run MODEL --ask 'bash(rm *)' Go");
    run.at(ASKS, "s\r");
    for call in [".mcp.json", "rm c"] {
        let offer = run.at(ASKS, "n\r");
        assert!(offer.contains(call) && !offer.contains("[s]"), "{offer}");
    }
    run.shows("finished");
    assert!(case.workspace.join("b").exists() && case.read("c") == "x");
    for flag in ["--net", "--no-sandbox"] {
        assert!(!Terminal::start(&case, &format!("run MODEL {flag} Go")).shows(ASKS).contains("[s]"));
    }
}

#[test]
fn a_conversations_answers_hold_when_it_is_continued_and_in_no_other() {
    let case = Case::scripted(|asked| if asked.step % 2 == 0 { bash("touch made") } else { say("finished") });
    let mut chat = Terminal::start(&case, "chat MODEL");
    chat.at(PROMPT, "Go\r");
    chat.at(ASKS, "a\r");
    chat.at(PROMPT, "/exit\r");
    chat.shows("Pick this up");
    drop(chat);
    let mut chat = Terminal::start(&case, "chat MODEL --continue");
    chat.shows("Still allowed in this conversation: bash(touch *).");
    chat.at(PROMPT, "Again\r");
    chat.shows("finished");
    chat.at(PROMPT, "/clear\r");
    chat.at(PROMPT, "Go\r");
    chat.shows(ASKS);
}
