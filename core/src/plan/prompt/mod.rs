//! Renders skills into a system prompt.

mod listing;
mod mentions;
mod template;

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::Value;

pub use mentions::{mentions, path_and_lines};
pub use template::{Piece, Task, inline_commands};
use template::{Values, pieces};

use super::context::uses;
use super::{CatalogEntry, FramePlan};
use crate::model::Surroundings;
use crate::skill::{Skill, SkillDefinition};

impl FramePlan {
    /// The text of these skills, with the inline commands that are still to be run.
    pub fn instructions(&self, parts: &[Arc<CatalogEntry>], task: Task<'_>, run_id: &str) -> Vec<Piece> {
        let mut all = Vec::new();
        for part in SkillDefinition::persona_first(parts, |part| &part.skill) {
            if !all.is_empty() {
                all.push(Piece::Text("\n\n".into()));
            }
            let skill =
                self.planner.context.as_ref().map_or(Cow::Borrowed(&*part.skill), |run| run.apply_to(&part.skill));
            all.extend(pieces(&Values { skill: &skill, task, workspace: self.env.anchor.as_deref(), run_id }));
            all.push(Piece::Text(appendix(&skill)));
        }
        all
    }

    /// The skills' instructions, followed by the sections that belong to the frame as a whole.
    pub fn system_prompt(&self, instructions: String, surroundings: Option<&Surroundings>) -> String {
        let mut prompt = instructions;
        if let Some(schema) = &self.skills.whole.skill.output_schema {
            let rule = format!("Your final answer is JSON alone, and meets this JSON Schema:\n{schema}");
            section(&mut prompt, "Answer format", [rule]);
        }
        section(&mut prompt, "Available Skills", listing::lines(self));
        if let Some(Surroundings { environment, instructions, memory, .. }) = surroundings {
            let mut facts = vec![environment.clone()];
            // A child that works on files tends to report as it goes, and to end with "see above".
            if self.depth > 0 {
                facts.push(
                    "- Only your last message goes back to your caller, so put all of your findings in it.".into(),
                );
            }
            section(&mut prompt, "Environment", facts);
            section(&mut prompt, "Project instructions", instructions.clone());
            section(&mut prompt, "Memory", memory.clone());
        }
        if let Some(context) = self.planner.context.as_ref().filter(|_| self.depth == 0) {
            let is_unused = |name: &str| !self.skills.standing().iter().any(|part| uses(&part.skill, name));
            section(&mut prompt, "Context", context.variables.iter().filter(|(name, _)| is_unused(name)).map(variable));
            section(&mut prompt, "Instructions for this run", context.instructions.clone());
        }
        // A frame without a skill has no text for its first section to follow.
        if self.skills.standing().is_empty() { prompt.trim_start().into() } else { prompt }
    }

    /// The system prompt with inline commands left as they are written.
    pub fn preview_prompt(
        &self,
        task: &str,
        run_id: &str,
        surroundings: Option<&crate::model::Surroundings>,
    ) -> String {
        let show = |piece| match piece {
            Piece::Text(text) => text,
            Piece::Command(command) => format!("!`{command}`"),
        };
        let pieces = self.instructions(self.skills.standing(), Task::Text(task), run_id);
        self.system_prompt(pieces.into_iter().map(show).collect(), surroundings)
    }

    pub fn memory_folders(&self) -> Vec<std::path::PathBuf> {
        self.skills.parts.iter().filter_map(|part| part.skill.memory.clone()).collect()
    }
}

/// The fields that follow a skill's prompt.
fn appendix(skill: &Skill) -> String {
    let mut text = String::new();
    if let Some(folder) = skill.folder.as_ref().filter(|_| skill.has_files) {
        let _ = write!(text, "\n\nThis skill's own files are in {}. Paths in its text start there.", folder.display());
    }
    section(&mut text, "Context", skill.variables.iter().map(variable));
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
    text
}

fn section(text: &mut String, title: &str, lines: impl IntoIterator<Item = String>) {
    let lines: Vec<_> = lines.into_iter().collect();
    if !lines.is_empty() {
        let _ = write!(text, "\n\n# {title}\n\n{}", lines.join("\n"));
    }
}

fn variable((name, value): (&String, &Value)) -> String {
    format!("- {name}: {}", plain(value))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
