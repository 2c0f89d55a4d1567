//! How skills appear in a client's lists.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{PaginatedRequestParams, Prompt, PromptArgument, Tool, object};
use rolecast_core::Skill;
use serde_json::json;

const PAGE: usize = 200;
const CURSOR_PREFIX: &str = "from:";
const TASK: &str = "The whole task. The skill sees nothing else of this conversation.";

/// One page of skills that are sorted by name, and the cursor of the next. A cursor holds a name and not a position,
/// so a skill that is added between two pages makes none appear twice.
pub(super) fn page(
    skills: Vec<Arc<Skill>>,
    request: Option<PaginatedRequestParams>,
    wanted: impl Fn(&Skill) -> bool,
) -> Result<(Vec<Arc<Skill>>, Option<String>), ErrorData> {
    let cursor = request.and_then(|request| request.cursor);
    let first = cursor.as_deref().map_or(Some(""), |cursor| cursor.strip_prefix(CURSOR_PREFIX));
    let first =
        first.ok_or_else(|| ErrorData::invalid_params("That cursor is not one that this server gave.", None))?;
    let mut rest = skills.into_iter().filter(|skill| *skill.name >= *first && wanted(skill));
    let page = rest.by_ref().take(PAGE).collect();
    Ok((page, rest.next().map(|skill| format!("{CURSOR_PREFIX}{}", skill.name))))
}

pub(super) fn tool(skill: &Skill) -> Tool {
    let task = json!({"type": "string", "description": TASK});
    let input = json!({"type": "object", "properties": {"task": task}, "additionalProperties": false});
    let mut tool = Tool::new(skill.name.clone(), skill.summary(), object(input));
    tool.title.clone_from(&skill.title);
    tool.output_schema = skill.output_schema.as_ref().and_then(|schema| schema.as_object()).cloned().map(Arc::new);
    tool
}

pub(super) fn prompt(skill: &Skill) -> Prompt {
    let task = PromptArgument::new("task").with_description("What to do with the skill.").with_required(false);
    let mut prompt = Prompt::new(&skill.name, Some(skill.summary()), Some(vec![task]));
    prompt.title.clone_from(&skill.title);
    prompt
}
