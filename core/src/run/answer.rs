//! Holds a final answer to the output schema.

use serde_json::Value;

use super::agent::Agent;
use crate::error::ErrorKind;
use crate::report::Ending;

const MAX_REPAIRS: u32 = 2;

pub(super) enum Verdict {
    Accept(Option<Value>),
    Repair(String),
    GiveUp(Ending),
}

impl Agent<'_> {
    pub fn judge_answer(&self, answer: &str, repairs: &mut u32) -> Verdict {
        let whole = &self.frame.plan.skills.whole;
        let Some(schema) = &whole.skill.output_schema else { return Verdict::Accept(None) };
        let checked = parse(answer).and_then(|value| whole.output_schema.validate(schema, &value).map(|()| value));
        let problem = match checked {
            Ok(value) => return Verdict::Accept(Some(value)),
            Err(problem) => problem,
        };
        if *repairs == MAX_REPAIRS {
            let error = format!("the answer did not meet the output schema after {MAX_REPAIRS} repairs: {problem}");
            return Verdict::GiveUp(Ending::failed(ErrorKind::Other, error));
        }
        *repairs += 1;
        Verdict::Repair(format!(
            "That answer does not meet the output schema: {problem}\nAnswer again with the corrected JSON alone."
        ))
    }
}

/// The answer as JSON. Models often put it in a code block, which is taken if there is just one.
fn parse(answer: &str) -> Result<Value, String> {
    serde_json::from_str(answer).or_else(|error| {
        let block = answer.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
        let json = block.map(|(block, _)| block.strip_prefix("json").unwrap_or(block));
        json.and_then(|json| serde_json::from_str(json).ok()).ok_or_else(|| format!("it is not JSON ({error})"))
    })
}
