//! Renders skills into a system prompt.

mod listing;
mod template;

use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

pub(crate) use template::inline_commands;
use template::{Piece, Values, pieces};

use crate::effects::Call;
use crate::model::Cached;
use crate::run::Frame;
use crate::skill::Entry;
use crate::{CallStatus, EventKind, Skill, SkillDefinition};

impl Frame {
    pub async fn system_prompt(self: &Arc<Self>, task: &str) -> Cached<String> {
        let instructions = self.instructions(&self.plan.parts, task, &format!("{}/0", self.path)).await;
        self.plan.whole.share_prompt(self.framed(instructions))
    }

    /// The system prompt with inline commands left as they are written.
    pub fn preview_prompt(&self, task: &str) -> String {
        let show = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Command(command) => format!("!`{command}`"),
        };
        self.framed(self.pieces(&self.plan.parts, task).into_iter().map(show).collect())
    }

    /// The skills' own text, with their inline commands run as calls under `address`.
    pub async fn instructions(self: &Arc<Self>, parts: &[Arc<Entry>], task: &str, address: &str) -> String {
        for skill in parts.iter().map(|part| &part.skill).filter(|skill| skill.hooks.is_some()) {
            let message = || {
                format!(
                    "skill '{}' declares hooks, which Rolecast does not run: what they guard is unguarded",
                    skill.name
                )
            };
            self.emit(|| EventKind::Notice { message: message() });
        }
        let (mut text, mut commands) = (String::new(), 0);
        for piece in self.pieces(parts, task) {
            match piece {
                Piece::Text(more) if text.is_empty() => text = more,
                Piece::Text(more) => text += &more,
                Piece::Command(command) => {
                    commands += 1;
                    let call = Call::new(format!("{address}.{commands}"), "bash".into(), json!({ "command": command }));
                    let result = self.call(Call { declared: true, ..call }).await;
                    match result.status {
                        CallStatus::Ok => text += result.content.trim_end(),
                        _ => text += &format!("[`{command}` gave no result. {}]", result.content.trim_end()),
                    }
                }
            }
        }
        text
    }

    fn pieces(&self, parts: &[Arc<Entry>], task: &str) -> Vec<Piece> {
        let mut all = Vec::new();
        for part in SkillDefinition::persona_first(parts, |part| &part.skill) {
            all.extend((!all.is_empty()).then(|| Piece::Text("\n\n".into())));
            let values =
                Values { skill: &part.skill, task, workspace: self.setting.anchor.as_deref(), run_id: &self.tree.id };
            all.extend(pieces(&values));
            all.push(Piece::Text(appendix(&part.skill)));
        }
        all
    }

    /// Adds what belongs to the frame and not to one of its skills.
    fn framed(&self, mut prompt: String) -> String {
        if let Some(schema) = &self.plan.whole.skill.output_schema {
            section(
                &mut prompt,
                "Answer format",
                [format!("Your final answer is JSON alone, and meets this JSON Schema:\n{schema}")],
            );
        }
        section(&mut prompt, "Available Skills", listing::lines(self));
        prompt
    }
}

/// The fields that follow a skill's prompt.
fn appendix(skill: &Skill) -> String {
    let mut text = String::from(" ");
    if let Some(folder) = skill.folder.as_ref().filter(|_| skill.has_files) {
        let _ = write!(text, "\n\nThis skill's own files are in {}. Paths in its text start there.", folder.display());
    }
    section(&mut text, "Context", skill.variables.iter().map(|(name, value)| format!("- {name}: {}", plain(value))));
    let calls = skill
        .tool_examples
        .iter()
        .map(|call| format!("- {}: {}\n  {}", call.tool, call.description, plain(&call.example)));
    section(&mut text, "Tool examples", calls);
    let examples = skill
        .examples
        .iter()
        .map(|pair| format!("<example>\nRequest: {}\nAnswer: {}\n</example>", pair.input, pair.output));
    section(&mut text, "Examples", examples);
    text.split_off(1)
}

fn section(text: &mut String, title: &str, lines: impl IntoIterator<Item = String>) {
    let lines: Vec<_> = lines.into_iter().collect();
    if !lines.is_empty() {
        let gap = if text.is_empty() { "" } else { "\n\n" };
        let _ = write!(text, "{gap}# {title}\n\n{}", lines.join("\n"));
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
