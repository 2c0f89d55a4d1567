//! The `create_skill` tool.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rolecast_core::permission::{Access, Need, PatternKind};
use rolecast_core::{Action, Caller, Scope, Skill, SkillDefinition, Tool, ToolError};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{load, parse, to_markdown};

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// The text of a SKILL.md, or an object with name, description, systemPrompt and allowedTools.
    #[schemars(extend("type" = ["object", "string"]))]
    skill: Value,
    /// How long it is kept. Default: run.
    scope: Option<Keep>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Keep {
    Run,
    Workspace,
    User,
}

/// The `create_skill` tool. A new skill belongs to the caller, and holds no more than the frame that made it.
///
/// `folder` says where a caller's skills of the workspace or user scope are kept, or None to refuse that scope. Load
/// them from there at the next start, with [`Skill::owned_by`].
pub fn create_skill(folder: impl Fn(&Caller, Scope) -> Option<PathBuf> + Send + Sync + 'static) -> Tool {
    let folder = Arc::new(folder);
    let prepare = move |Args { skill, scope }| {
        let text = skill.as_str().map_or_else(|| skill.to_string(), Into::into);
        let definition = parse(text, "skill")?.definition;
        let folder = folder.clone();
        let scope = match scope {
            None | Some(Keep::Run) => Scope::Run,
            Some(Keep::Workspace) => Scope::Workspace,
            Some(Keep::User) => Scope::User,
        };
        let needs = vec![Need::required(Access::Text(definition.name.clone()))];
        let shown = to_markdown(&definition);
        let action = Action::new(needs, move |context| async move {
            let definition = context.confine(definition)?;
            let mut skill = match scope {
                Scope::Run => Skill::from(definition),
                _ => {
                    let folder = folder(context.caller(), scope);
                    let folder = folder.ok_or("skills cannot be kept in that scope here: use another, such as run")?;
                    tokio::task::spawn_blocking(move || store(&folder, &definition)).await??
                }
            };
            skill.scope = scope;
            skill.owner = context.caller().id().map(Into::into);
            let rules = skill.allowed_tools.as_deref().unwrap_or_default().join(", ");
            let done = format!("Created the skill '{}', which is ready to call. It may use: [{rules}]", skill.name);
            context.add_active_skill(skill).await;
            Ok(done)
        });
        Ok(action.preview(move || shown.clone()))
    };
    Tool::guarded("create_skill", "Makes a new skill, which can use no more than you can.", prepare)
        .patterns(PatternKind::Text)
        .needs_confirmation()
        .ordered()
}

fn store(folder: &Path, definition: &SkillDefinition) -> Result<Skill, ToolError> {
    let (own, text) = (folder.join(&definition.name), to_markdown(definition));
    // What is read back is what will run, so it must be the very skill that was confined.
    let again = parse(&text, own.join("SKILL.md"))?;
    let powers = |skill: &SkillDefinition| {
        let lists = [&skill.disallowed_tools, &skill.requires, &skill.delegates, &skill.handoffs];
        json!([
            skill.allowed_tools,
            skill.tools,
            lists,
            skill.on_activate,
            skill.mcp_servers,
            skill.system_prompt.trim()
        ])
    };
    if powers(&again) != powers(definition) {
        return Err(
            "it would read back as another skill: leave out its metadata and any front matter in its prompt".into()
        );
    }
    let write = || {
        std::fs::create_dir_all(folder)?;
        std::fs::create_dir(&own)?;
        std::fs::write(own.join("SKILL.tmp"), text)?;
        std::fs::rename(own.join("SKILL.tmp"), own.join("SKILL.md"))
    };
    write().map_err(|error| format!("{}: {error}", own.display()))?;
    Ok(load(own)?)
}
