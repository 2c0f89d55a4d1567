//! Questions as a form, in the flat JSON Schema that the elicitation of MCP and of ACP share.

use serde_json::{Map, Value, json};

use super::QuestionRequest;
use crate::tool::Question;

impl QuestionRequest {
    /// A form with a field for each question. One that has options gets a second field, for the person's own words.
    pub fn form(&self) -> Value {
        let mut fields = Map::new();
        for (question, number) in self.questions.iter().zip(1..) {
            fields.insert(format!("answer{number}"), field(question));
            if !question.options.is_empty() {
                fields.insert(format!("other{number}"), json!({"type": "string", "title": "Or your own answer"}));
            }
        }
        json!({"type": "object", "properties": fields})
    }

    /// The answer that a filled-in [form](Self::form) gives. It is empty if every field is.
    pub fn read_form(&self, filled: &Value) -> String {
        let answer = |number: usize| {
            let chosen = &filled[format!("answer{number}")];
            let values = chosen.as_array().map_or(std::slice::from_ref(chosen), Vec::as_slice);
            let texts = values.iter().chain([&filled[format!("other{number}")]]).filter_map(Value::as_str);
            texts.map(str::trim).filter(|text| !text.is_empty()).collect::<Vec<_>>().join(", ")
        };
        self.join_answers((1..=self.questions.len()).map(answer))
    }

    /// Makes one text of the answers, which are in the order of the questions. An empty one skips its question.
    pub fn join_answers(&self, answers: impl IntoIterator<Item = String>) -> String {
        let given = self.questions.iter().zip(answers).filter(|(_, answer)| !answer.is_empty());
        let is_only = self.questions.len() == 1;
        let texts = given.map(|(question, answer)| if is_only { answer } else { format!("{question}\n{answer}") });
        texts.collect::<Vec<_>>().join("\n\n")
    }
}

fn field(question: &Question) -> Value {
    let labels: Vec<_> = question.options.iter().map(|option| &option.label).collect();
    let choice = json!({"type": "string", "enum": labels});
    let mut field = match (labels.is_empty(), question.multi_select) {
        (true, _) => json!({"type": "string"}),
        (false, false) => choice,
        (false, true) => json!({"type": "array", "items": choice}),
    };
    let mut description = question.question.clone();
    for option in &question.options {
        if let Some(meaning) = &option.description {
            description += &format!("\n{}: {meaning}", option.label);
        }
    }
    field["title"] = question.header.as_ref().unwrap_or(&question.question).as_str().into();
    field["description"] = description.into();
    field
}
