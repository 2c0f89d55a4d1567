//! `ask_user`, and the questions that it puts to a person.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Tool, ToolContext};
use crate::permission::{Access, Need};

const NOBODY: &str = "There is nobody to ask. Decide for yourself, and say in your answer what you assumed.";

/// One question for a person. The answer is free text, whatever options there are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Question {
    /// The whole question.
    pub question: String,
    /// A short title.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Answers to choose from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub options: Vec<QuestionOption>,
    /// Whether several may be chosen.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_select: bool,
}

/// An answer that a question offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct QuestionOption {
    /// The answer.
    pub label: String,
    /// What it means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

impl Question {
    /// A question without options.
    pub fn new(question: impl Into<String>) -> Self {
        Self { question: question.into(), header: None, options: Vec::new(), multi_select: false }
    }
}

impl QuestionOption {
    /// An option without a description.
    pub fn new(label: impl Into<String>) -> Self {
        Self { label: label.into(), description: None }
    }
}

impl fmt::Display for Question {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.question)
    }
}

#[derive(Deserialize, JsonSchema)]
struct AskArgs {
    #[schemars(length(min = 1, max = 10))]
    questions: Vec<Question>,
}

pub(crate) fn ask_user() -> Tool {
    let description = "Asks the user, and returns the answer. Ask only what you cannot find out or decide yourself.";
    let tool = Tool::guarded("ask_user", description, |AskArgs { questions }| {
        let ask = async move |context: ToolContext| match context.ask_user(questions).await? {
            Some(answer) if answer.is_empty() => Err("The user left the answer blank.".into()),
            answer => Ok(answer.unwrap_or(NOBODY.into())),
        };
        Ok(Action::new(vec![Need::required(Access::Call)], ask))
    });
    tool.idempotent().timeout(Duration::MAX).with(|parts| parts.only_asks = true)
}
