//! A request in the form that a guided model reads: plain turns, with no tools of the server's own.

use rolecast_core::model::{Cached, Message, Role};

use super::menu::Menu;
use super::{examples, step};
use crate::wire::add_native;

/// The key of a step's thought in a reply's `native`.
const KEY: &str = "guided";
const ASK_FOR_ANSWER: &str = "Now write your answer to the user, as plain text.";
/// Longer instructions would take too long to read again.
const MAX_RECALLED_BYTES: usize = 800;
const RULES: &str = "You do the user's task in steps. Each step is one JSON object with a short thought and an action.
- The action \"call\" uses a tool. You then get its result.
- The action \"answer\" comes last, when the task is done or no tool can help. You then write your answer.
Do the work yourself, and never guess what a tool would give.";

/// What is the same for many skills comes first, so that its attention cache serves them all.
pub(super) fn system(menu: &Menu, instructions: &str) -> String {
    let mut instructions = with_section(instructions, "Environment", |facts| {
        // Given the workspace's path, it writes that out in every call.
        facts
            .lines()
            .filter(|fact| fact.starts_with("- Date:") || fact.starts_with("- Only"))
            .collect::<Vec<_>>()
            .join("\n")
    });
    if !["Skill", "load_skill", "activate_skill", "task"].iter().any(|name| menu.shows(name)) {
        instructions = with_section(&instructions, "Available Skills", |_| String::new());
    }
    let (examples, tools) = (examples::for_menu(menu), menu.describe());
    format!(
        "{RULES}\n\n# Examples\n\n{examples}\n\n# Your tools\n\n{tools}\n\n# Your instructions\n\n{}",
        instructions.trim()
    )
}

/// What a system prompt says beside where the frame works.
pub(super) fn skill_in(system: &str) -> String {
    let without = |prompt: String, title| with_section(&prompt, title, |_| String::new());
    ["Environment", "Available Skills"].into_iter().fold(system.to_owned(), without).trim().into()
}

/// The prompt with other text in the place of one of the runtime's sections.
fn with_section(prompt: &str, title: &str, replace: impl Fn(&str) -> String) -> String {
    let prompt = format!("\n\n{}", prompt.trim_start());
    let Some((before, rest)) = prompt.rsplit_once(&format!("\n\n# {title}\n\n- ")) else { return prompt };
    let (section, after) = rest.split_at(rest.find("\n\n# ").unwrap_or(rest.len()));
    format!("{before}\n\n{}{after}", replace(&format!("- {section}")))
}

pub(super) fn messages(conversation: &[Cached<Message>]) -> Vec<Cached<Message>> {
    let mut turns = Vec::new();
    for group in conversation.chunk_by(|a, b| a.role == Role::Tool && b.role == Role::Tool) {
        let first = &group[0];
        let thought = thought_of(first).unwrap_or("I go on with the task.");
        match first.role {
            Role::User => turns.push(first.clone()),
            Role::Tool => {
                let mut results = Message::user(group.iter().map(|it| result(it)).collect::<Vec<_>>().join("\n\n"));
                results.images = group.iter().flat_map(|message| message.images.clone()).collect();
                turns.push(Cached::new(results));
            }
            Role::Assistant if first.calls.is_empty() => {
                turns.extend(before_answer(thought, ""));
                turns.push(said(first.content.clone()));
            }
            Role::Assistant => turns.push(said(step::written(thought, &first.calls))),
        }
    }
    turns
}

fn result(message: &Message) -> String {
    let title = if message.is_error { "Error" } else { "Result" };
    let text = if message.content.trim().is_empty() { "(no output)" } else { &message.content };
    format!("{title}:\n{text}")
}

/// By now a small model has forgotten what its `skill` says of the answer's form, so a short one is said again.
pub(super) fn before_answer(thought: &str, skill: &str) -> [Cached<Message>; 2] {
    let request = match skill.len() {
        1..=MAX_RECALLED_BYTES => {
            format!("Your instructions were:\n{skill}\n\nKeep to them, and be brief. {ASK_FOR_ANSWER}")
        }
        _ => ASK_FOR_ANSWER.into(),
    };
    [said(step::written(thought, &[])), Cached::new(Message::user(request))]
}

fn said(text: String) -> Cached<Message> {
    Cached::new(Message::assistant(text, Vec::new()))
}

pub(super) fn keep_thought(message: &mut Message, thought: String) {
    add_native(message, KEY, thought);
}

pub(super) fn thought_of(message: &Message) -> Option<&str> {
    message.native.as_ref()?.get(KEY)?.as_str()
}
