//! Puts a server's form to the user, through `ask_user`. An answer is one text, so each field is asked on its own.

use rmcp::model::{ElicitResult, ElicitationAction};
use rolecast_core::{Question, QuestionOption, ToolContext, ToolError};
use serde_json::{Map, Value, json};

const MAX_FIELDS: usize = 50;
const ATTEMPTS: usize = 3;
const DEFAULT: &str = "(default)";
const SKIP: &str = "(skip)";

/// Why a form is not filled in.
enum Stop {
    Answer(ElicitationAction),
    /// The run now waits for the answer.
    Error(ToolError),
}

/// `form` is the request's parameters.
pub(super) async fn fill(server: &str, form: &Value, context: &ToolContext) -> Result<ElicitResult, ToolError> {
    let opening = format!("The MCP server '{server}' asks: {}", form["message"].as_str().unwrap_or_default());
    match ask_all(&opening, form, context).await {
        Ok(content) => {
            let mut result = ElicitResult::new(ElicitationAction::Accept);
            result.content = form["url"].is_null().then_some(content.into());
            Ok(result)
        }
        Err(Stop::Answer(action)) => Ok(ElicitResult::new(action)),
        Err(Stop::Error(error)) => Err(error),
    }
}

async fn ask_all(opening: &str, form: &Value, context: &ToolContext) -> Result<Map<String, Value>, Stop> {
    let schema = &form["requestedSchema"];
    let fields = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut content = Map::new();
    if fields.len() > MAX_FIELDS || !context.can_hear_answer() {
        return Err(Stop::Answer(ElicitationAction::Cancel));
    }
    if fields.is_empty() {
        let page = form["url"].as_str().map(|url| format!("\nOpen {url} if you trust it. Have you finished there?"));
        let consent = Field { schema: &json!({"type": "boolean"}), is_required: true };
        if consent.ask(&format!("{opening}{}", page.unwrap_or_default()), context).await? != Some(true.into()) {
            return Err(Stop::Answer(ElicitationAction::Decline));
        }
    }
    for (name, field) in &fields {
        let is_required = schema["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name));
        let about = field["description"].as_str().map(|text| format!(": {text}")).unwrap_or_default();
        let text = format!("{opening}\n{}{about}", field["title"].as_str().unwrap_or(name));
        let value = Field { schema: field, is_required }.ask(&text, context).await?;
        content.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(content)
}

struct Field<'a> {
    schema: &'a Value,
    is_required: bool,
}

impl Field<'_> {
    /// To decline one question declines the form, so that no default is sent in the user's name.
    async fn ask(&self, text: &str, context: &ToolContext) -> Result<Option<Value>, Stop> {
        let mut question = self.question(text);
        let text = question.question.clone();
        for attempt in 1..=ATTEMPTS {
            let answer = match context.ask_user(vec![question.clone()]).await {
                Ok(Some(answer)) => answer,
                Ok(None) => break,
                Err(error) if ToolContext::is_declined(&error) => return Err(Stop::Answer(ElicitationAction::Decline)),
                Err(error) => return Err(Stop::Error(error)),
            };
            match self.read(answer.trim()) {
                Ok(value) => return Ok(value),
                Err(problem) => {
                    question.question = format!("{text}\nAnswer {attempt} of {ATTEMPTS} did not fit: {problem}.")
                }
            }
        }
        Err(Stop::Answer(ElicitationAction::Cancel))
    }

    fn question(&self, text: &str) -> Question {
        let hints: Vec<_> = [self.expected(), self.if_blank()].into_iter().flatten().collect();
        let mut question = Question::new(format!("{text}\n{}", hints.join(" ")).trim_end());
        question.multi_select = self.schema["type"] == "array";
        question.options = self.choices().into_iter().map(|(label, _)| QuestionOption::new(label)).collect();
        // Some forms do not let a list stay blank. Without choices, an option would turn a plain field into a list.
        if !question.options.is_empty() && self.if_blank().is_some() {
            let label = if self.schema.get("default").is_some() { DEFAULT } else { SKIP };
            question.options.push(QuestionOption::new(label));
        }
        question
    }

    /// The kind of answer and its range, as a sentence, unless any text or a choice will do.
    fn expected(&self) -> Option<String> {
        let range = |least: &str, most: &str| match (self.schema.get(least), self.schema.get(most)) {
            (Some(least), Some(most)) => Some(format!("{} to {}", shown(least), shown(most))),
            (Some(least), None) => Some(format!("at least {}", shown(least))),
            (None, Some(most)) => Some(format!("at most {}", shown(most))),
            (None, None) => None,
        };
        let number = |kind: &str| match range("minimum", "maximum") {
            Some(range) => format!("Give {kind}, {range}."),
            None => format!("Give {kind}."),
        };
        match self.schema["type"].as_str()? {
            "integer" => Some(number("a whole number")),
            "number" => Some(number("a number")),
            "array" => range("minItems", "maxItems").map(|range| format!("Choose {range}.")),
            _ => match self.schema["format"].as_str() {
                Some(format) => Some(format!("Its format is {format}.")),
                None => range("minLength", "maxLength").map(|range| format!("Give {range} characters.")),
            },
        }
    }

    /// What a blank answer means, as a sentence, if it is allowed.
    fn if_blank(&self) -> Option<String> {
        match self.schema.get("default") {
            Some(default) if *default != "" => Some(format!("Leave it blank for {}.", shown(default))),
            None if self.is_required => None,
            _ => Some("You may leave it blank.".into()),
        }
    }

    /// Each label with its value.
    fn choices(&self) -> Vec<(String, Value)> {
        if self.schema["type"] == "boolean" {
            return vec![("yes".into(), true.into()), ("no".into(), false.into())];
        }
        let schema = self.schema.get("items").unwrap_or(self.schema);
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let plain = list("enum").enumerate().map(|(at, value)| (&schema["enumNames"][at], value));
        let titled = list("oneOf").chain(list("anyOf")).map(|option| (&option["title"], &option["const"]));
        let labelled =
            |(title, value): (&Value, &Value)| Some((title.as_str().or(value.as_str())?.into(), value.clone()));
        plain.chain(titled).filter_map(labelled).collect()
    }

    fn read(&self, answer: &str) -> Result<Option<Value>, String> {
        match (answer, self.schema.get("default")) {
            (DEFAULT | "", Some(default)) => return Ok(Some(default.clone())),
            (SKIP | "", _) if !self.is_required => return Ok(None),
            ("", _) => return Err("it cannot be left blank".into()),
            _ => {}
        }
        let choices = self.choices();
        let chosen =
            |text: &str| choices.iter().find(|(label, _)| label.eq_ignore_ascii_case(text)).map(|it| it.1.clone());
        let value = match self.schema["type"].as_str() {
            Some("array") => match chosen(answer) {
                Some(only) => json!([only]),
                None => answer.split(',').map(str::trim).map(|text| chosen(text).unwrap_or(text.into())).collect(),
            },
            Some("string") => chosen(answer).unwrap_or(answer.into()),
            _ => chosen(answer).or_else(|| answer.parse().ok()).unwrap_or(answer.into()),
        };
        match jsonschema::validator_for(self.schema) {
            Ok(validator) => validator.validate(&value).map_err(|problem| problem.to_string())?,
            Err(problem) => return Err(problem.to_string()),
        }
        Ok(Some(value))
    }
}

/// A value as a person would give it. A whole number may have come as `8.0`.
fn shown(value: &Value) -> String {
    match value {
        Value::Bool(is_true) => if *is_true { "yes" } else { "no" }.into(),
        _ => value.as_f64().map_or_else(|| value.to_string(), |number| number.to_string()),
    }
}
