//! Decides whether a reply is an answer, and when to ask again.

use std::sync::Arc;

use serde_json::Value;

use super::agent::Agent;
use crate::effect::{Effect, Outcome};
use crate::error::ErrorKind;
use crate::helpers::parse_json;
use crate::model::{Message, ToolCall};
use crate::plan::CatalogEntry;
use crate::report::{Ending, Limit};

/// How often in a row a model is asked again.
const MAX_RETRIES: u32 = 2;
/// After this many replies that fail alike, the model is told so. After thrice as many, the frame ends.
const REPEATS_NOTICED: u32 = 3;

const EMPTY: &str = "Your reply was empty. Go on with the task, or give your final answer.";
const LEAKED: &str = "You wrote a tool call as text, so it did not run. Make it as a real tool call. If that text is \
your answer, put it in a code block.";
const CUT_CALL: &str = "Your reply reached the output limit, so none of its calls ran. Do less in one reply, for \
example by writing a large file in parts.";
const CUT_ANSWER: &str = "Your answer reached the output limit. Give it again, whole and shorter.";
const REPEATED: &str =
    "[This call has failed in the same way several times. Try something else, or say what stops you.]";

/// How the text forms of calls begin and end, in the chat templates of common models.
const CALL_STARTS: [&str; 3] = ["[TOOL_CALLS]", "<|python_tag|>", "<tool_call>"];
const CALL_ENDS: [&str; 7] = [
    "</tool_call>",
    "</function>",
    "</invoke>",
    "</function_calls>",
    "<|tool_call_end|>",
    "<|tool_calls_section_end|>",
    "<｜tool▁calls▁end｜>",
];

pub(super) enum Verdict {
    Calls,
    /// With the parsed answer, under an output schema.
    Answer(Option<Value>),
    /// With `ending`, the frame ends first, and a resume asks.
    AskAgain {
        complaint: String,
        ending: Option<Ending>,
    },
    End(Ending),
}

/// Watches the replies to one task. It looks at nothing but them and outcomes, so that a replay decides as the run did.
pub(super) struct Judge {
    skill: Arc<CatalogEntry>,
    is_format_1: bool,
    /// Unset if the run's own check decides alone.
    applies_schema: bool,
    retries: u32,
    /// A checksum of the last calls and their results, if all failed, and how often that has come in a row.
    failures: Option<(u32, u32)>,
}

impl Judge {
    pub fn new(agent: &Agent<'_>) -> Self {
        Self {
            skill: agent.frame.plan.skills.whole.clone(),
            is_format_1: agent.tree.is_format_1,
            applies_schema: !(agent.tree.check_replaces_schema && agent.frame.address.is_root()),
            retries: 0,
            failures: None,
        }
    }

    /// It also makes the message fit to be sent back to the model. While reports are to come, any text will do.
    pub fn reply(&mut self, message: &mut Message, is_truncated: bool, awaits_reports: bool) -> Verdict {
        let is_empty = message.content.trim().is_empty();
        let has_calls = !message.calls.is_empty();
        if is_truncated {
            // A call that was cut short must not run, and a call without a result must not be sent back.
            message.calls.clear();
            message.native = None;
        } else if has_calls {
            if !self.is_format_1 {
                self.retries = 0;
            }
            return Verdict::Calls;
        }
        if self.is_format_1 {
            return if is_truncated { Verdict::End(Limit::Output.into()) } else { self.answer(&message.content) };
        }
        if is_empty {
            // Providers refuse an empty message.
            *message = Message::assistant("[No answer.]", Vec::new());
        }
        match (is_truncated, is_empty) {
            (true, _) if has_calls || is_empty => self.ask_again(CUT_CALL.into(), Limit::Output.into()),
            (true, _) => Verdict::AskAgain { complaint: CUT_ANSWER.into(), ending: Some(Limit::Output.into()) },
            _ if awaits_reports && !self.is_leaked_call(&message.content) => Verdict::Answer(None),
            (false, true) => self.ask_again(EMPTY.into(), Limit::Answer.into()),
            _ if self.is_leaked_call(&message.content) => self.ask_again(LEAKED.into(), Limit::Answer.into()),
            _ => self.answer(&message.content),
        }
    }

    /// Shows a parsed answer to the run's own check, whose complaint counts as one of the schema's.
    pub async fn check_output(&mut self, agent: &Agent<'_>, request: u32, verdict: Verdict) -> Verdict {
        let Verdict::Answer(Some(output)) = &verdict else { return verdict };
        let address = agent.frame.address.request(request).step("check");
        match agent.perform(&address, &Effect::CheckOutput(output.clone())).await {
            Outcome::Prepared(checked) => checked.context.map_or(verdict, |problem| self.ask_for_repair(&problem)),
            other => Verdict::End(other.into_ending()),
        }
    }

    /// Notices calls that fail in the same way again and again. It gives an ending when they have gone on too long.
    pub fn results(&mut self, calls: &[ToolCall], results: &mut [Message]) -> Option<Ending> {
        let earlier = self.failures.take();
        if self.is_format_1 || !results.iter().all(|result| result.is_error) {
            return None;
        }
        let mut hasher = crc32fast::Hasher::new();
        for (call, result) in calls.iter().zip(&*results) {
            [&call.name, &call.arguments, &result.content].iter().for_each(|text| hasher.update(text.as_bytes()));
        }
        let checksum = hasher.finalize();
        let count = earlier.filter(|(earlier, _)| *earlier == checksum).map_or(1, |(_, count)| count + 1);
        self.failures = Some((checksum, count));
        if let Some(last) = results.last_mut().filter(|_| count >= REPEATS_NOTICED) {
            last.content = format!("{}\n\n{REPEATED}", last.content);
        }
        if count.is_multiple_of(3 * REPEATS_NOTICED) { Some(Limit::Repeats.into()) } else { None }
    }

    fn answer(&mut self, text: &str) -> Verdict {
        let skill = self.skill.clone();
        let Some(schema) = &skill.skill.output_schema else { return Verdict::Answer(None) };
        let parsed =
            if self.is_format_1 { json_in(text) } else { parse_json(text).or_else(|_| json_in(after_thinking(text))) };
        let validate =
            |value: &Value| if self.applies_schema { skill.output_schema.validate(schema, value) } else { Ok(()) };
        match parsed.and_then(|value| validate(&value).map(|()| value)) {
            Ok(value) => Verdict::Answer(Some(value)),
            Err(problem) => self.ask_for_repair(&problem),
        }
    }

    fn ask_for_repair(&mut self, problem: &str) -> Verdict {
        let error = format!("the answer did not meet the output schema after {MAX_RETRIES} repairs: {problem}");
        let complaint = format!(
            "That answer does not meet the output schema: {problem}\nAnswer again with the corrected JSON alone."
        );
        self.ask_again(complaint, Ending::failed(ErrorKind::Other, error))
    }

    fn ask_again(&mut self, complaint: String, ending: Ending) -> Verdict {
        self.retries = (self.retries + 1) % (MAX_RETRIES + 1);
        match self.retries {
            0 if self.is_format_1 => Verdict::End(ending),
            0 => Verdict::AskAgain { complaint, ending: Some(ending) },
            _ => Verdict::AskAgain { complaint, ending: None },
        }
    }

    fn is_leaked_call(&self, text: &str) -> bool {
        let text = after_thinking(text).trim();
        let is_call_object = || {
            let Ok(Value::Object(fields)) = serde_json::from_str(text) else { return false };
            let has_arguments = ["arguments", "parameters"].iter().any(|key| fields.contains_key(*key));
            fields.len() == 2 && fields.get("name").is_some_and(Value::is_string) && has_arguments
        };
        CALL_STARTS.iter().any(|start| text.starts_with(start))
            || CALL_ENDS.iter().any(|end| text.ends_with(end))
            || (self.skill.skill.output_schema.is_none() && text.starts_with('{') && is_call_object())
    }
}

/// Some servers leave a model's reasoning at the start of its text.
fn after_thinking(text: &str) -> &str {
    text.split_once("</think>").map_or(text, |(_, rest)| rest)
}

/// The text as JSON. Models often put it in a code block, which is taken if there is just one.
fn json_in(text: &str) -> Result<Value, String> {
    parse_json(text).or_else(|problem| {
        let block = text.split_once("```").and_then(|(_, rest)| rest.rsplit_once("```"));
        let json = block.map(|(block, _)| block.strip_prefix("json").unwrap_or(block));
        json.and_then(|json| parse_json(json).ok()).ok_or(problem)
    })
}
