//! Serves a few skills over standard input and output. The model is scripted, so no key is needed.

use rolecast_core::model::{ModelError, Reply};
use rolecast_core::{Caller, Policy, Runtime, ScriptedModel, SkillDefinition, ToolError};
use serde_json::json;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), ToolError> {
    let model = ScriptedModel::from_async(|request| {
        let (role, task) = (request.system.to_string(), request.messages[0].content.clone());
        async move {
            match role.lines().next().unwrap_or_default() {
                "Count." => Ok(Reply::say(json!({"words": task.split_whitespace().count()}).to_string())),
                "Split." => Ok(Reply::say(json!(task.split_whitespace().collect::<Vec<_>>()).to_string())),
                "Wait." => std::future::pending().await,
                "Fail." => Err(ModelError::new("the model is out of order")),
                _ => Ok(Reply::say(format!("You said: {task}"))),
            }
        }
    });
    let skill = |name: &str, description: &str, prompt: &str| SkillDefinition::new(name, description, prompt);
    let echo = |name| skill(name, "Repeats the task.", "Echo.");
    let count = json!({"type": "object", "properties": {"words": {"type": "integer"}}, "required": ["words"]});
    let runtime = Runtime::builder(model)
        .skills(["echo", "forbidden"].map(echo))
        .skill(skill("count", "Counts words.", "Count.").output_schema(count))
        .skill(skill("split", "Lists words.", "Split.").output_schema(json!({"type": "array"})))
        .skill(skill("wait", "Never answers.", "Wait."))
        .skill(skill("test_error_handling", "Always fails.", "Fail."))
        .policy(Policy::default().deny("Skill(forbidden)")?)
        .build()?;
    Ok(rolecast_mcp::serve_stdio(runtime, Caller::default()).await?)
}
