//! A server's prompts, as slash commands.

use std::sync::Arc;

use futures::FutureExt;
use rmcp::model::{CallToolResult, ContentBlock, GetPromptRequestParams, JsonObject, Prompt, PromptArgument, Role};
use rolecast_core::{Output, ServerPrompt, ToolError, did_you_mean};

use super::output;
use super::upstream::Upstream;

impl Upstream {
    async fn list_prompts(self: &Arc<Self>) -> Result<Vec<Prompt>, ToolError> {
        self.request(None, |service| {
            Box::pin(async {
                let has_prompts = service.peer_info().is_some_and(|info| info.capabilities.prompts.is_some());
                if has_prompts { service.list_all_prompts().await } else { Ok(Vec::new()) }
            })
        })
        .await
    }

    pub(super) async fn prompts(self: &Arc<Self>) -> Result<Vec<ServerPrompt>, ToolError> {
        let command = |prompt: &Prompt| {
            let description = self.shown(prompt.description.as_deref().unwrap_or_default());
            ServerPrompt::new(self.full_name(&prompt.name), description, self.shown(&usage(prompt)))
        };
        Ok(self.list_prompts().await?.iter().map(command).collect())
    }

    pub(super) async fn expand(self: &Arc<Self>, command: &str, line: &str) -> Result<Output, ToolError> {
        let prompts = self.list_prompts().await?;
        let Some(prompt) = prompts.iter().find(|prompt| self.full_name(&prompt.name) == command) else {
            let names: Vec<_> = prompts.iter().map(|prompt| self.full_name(&prompt.name)).collect();
            let hint = did_you_mean(command, names.iter().map(String::as_str));
            return Err(format!("the MCP server '{}' has no such prompt.{hint}", self.name).into());
        };
        let declared = prompt.arguments.as_deref().unwrap_or_default();
        let (arguments, rest) = read_arguments(declared, line);
        let is_missing = |it: &&PromptArgument| it.required == Some(true) && !arguments.contains_key(&it.name);
        if let Some(missing) = declared.iter().find(is_missing) {
            return Err(format!("it needs '{}': write /{command} {}", missing.name, usage(prompt)).into());
        }
        let request = GetPromptRequestParams::new(&prompt.name).with_arguments(arguments);
        let result = self.request(None, |service| service.get_prompt(request).boxed()).await?;
        let mut blocks = Vec::new();
        let mut speaker = Role::User;
        for message in result.messages {
            if message.role != speaker {
                blocks.push(ContentBlock::text(if message.role == Role::User { "[user]" } else { "[assistant]" }));
                speaker = message.role;
            }
            blocks.push(message.content);
        }
        if !rest.is_empty() {
            blocks.push(ContentBlock::text(rest));
        }
        output::of(CallToolResult::success(blocks), self.secrets())
    }
}

fn usage(prompt: &Prompt) -> String {
    let word = |it: &PromptArgument| {
        if it.required == Some(true) { format!("<{}>", it.name) } else { format!("[{}]", it.name) }
    };
    prompt.arguments.iter().flatten().map(word).collect::<Vec<_>>().join(" ")
}

/// Each argument takes a word or a quoted text, and the last takes all that is left. With no argument, that is left over.
fn read_arguments<'a>(declared: &[PromptArgument], mut line: &'a str) -> (JsonObject, &'a str) {
    let mut arguments = JsonObject::new();
    for (argument, number) in declared.iter().zip(1..) {
        let quoted = line.strip_prefix('"').and_then(|rest| rest.split_once('"'));
        let (value, rest) = match quoted {
            Some((value, rest)) if number < declared.len() || rest.is_empty() => (value, rest),
            _ if number == declared.len() => (line, ""),
            _ => line.split_once(char::is_whitespace).unwrap_or((line, "")),
        };
        if !value.is_empty() {
            arguments.insert(argument.name.clone(), value.into());
        }
        line = rest.trim_start();
    }
    (arguments, line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_are_words_or_quoted_and_no_word_is_lost() {
        let declared = ["city", "mood"].map(PromptArgument::new);
        let read = |line| serde_json::Value::from(read_arguments(&declared, line).0).to_string();
        assert_eq!(read(r#""New York" calm and "dry""#), r#"{"city":"New York","mood":"calm and \"dry\""}"#);
        assert_eq!(read(r#""" calm"#), r#"{"mood":"calm"}"#);
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            let line: String = (0..random.usize(..10)).map(|_| ['"', ' ', 'é', '\n'][random.usize(..4)]).collect();
            let (arguments, rest) = read_arguments(&declared[..random.usize(..3)], &line);
            let kept = format!("{}{rest}", serde_json::Value::from(arguments));
            assert_eq!(kept.matches('é').count(), line.matches('é').count(), "{line:?}");
        }
    }
}
