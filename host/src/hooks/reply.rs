//! What a hook's exit code and output mean.

use rolecast_core::{ToolError, clip};
use rolecast_skills::{Hook, HookEvent};
use rolecast_tools::HookOutput;
use serde_json::{Map, Value};

/// The most of one text of a hook that reaches the model, in bytes.
const MAX_TEXT: usize = 50_000;
/// The most of one that reaches the user.
const MAX_NOTICE: usize = 2000;
const REFUSES: i32 = 2;

/// What the hooks of one occasion say.
#[derive(Default)]
pub(super) struct Reply {
    pub refusals: Vec<String>,
    /// Why a call must be approved.
    pub asks: Vec<String>,
    /// Text for the model.
    pub context: Vec<String>,
    pub updated_input: Option<Map<String, Value>>,
    /// Warnings for the user.
    pub notices: Vec<String>,
    /// Other text for the user.
    pub remarks: Vec<String>,
    /// The hooks that would let the call run unasked, which only rules can do.
    pub allowing: Vec<String>,
    /// What they have put in `CLAUDE_ENV_FILE`.
    pub exports: String,
    /// Why the run must end.
    pub halt: Option<String>,
}

impl Reply {
    pub fn check(&self) -> Result<(), ToolError> {
        if self.refusals.is_empty() { Ok(()) } else { Err(self.refusals.join("\n\n").into()) }
    }

    pub fn add(&mut self, event: HookEvent, source: &str, hook: &Hook, output: Result<HookOutput, ToolError>) {
        let who = format!("the {event:?} hook of {source}");
        let earlier = self.refusals.len();
        match output {
            Ok(output) => self.add_output(event, &who, output),
            // What a guard has not seen must not pass.
            Err(error) if matches!(event, HookEvent::PreToolUse | HookEvent::UserPromptSubmit) => {
                self.refusals.push(format!("{who} could not start: {error}"));
            }
            Err(error) => self.notices.push(format!("{who} could not start: {error}")),
        }
        if let Some(refusal) = self.refusals.get_mut(earlier) {
            hook.preface.iter().for_each(|preface| refusal.insert_str(0, &format!("{preface}\n\n")));
            self.remarks.extend(hook.summary.clone());
        }
        if !hook.can_block || event == HookEvent::SessionStart {
            self.notices.extend(self.refusals.drain(earlier..));
        }
    }

    fn add_output(&mut self, event: HookEvent, who: &str, output: HookOutput) {
        let HookOutput { code, stdout, stderr, notes, .. } = output;
        if !notes.is_empty() {
            self.notices.push(format!("{who}: {}", notes.trim()));
        }
        match code {
            Some(0) => match serde_json::from_str(stdout.trim()) {
                Ok(object @ Value::Object(_)) => self.add_object(event, who, &object),
                _ if matches!(event, HookEvent::SessionStart | HookEvent::UserPromptSubmit) => {
                    self.add_context(&stdout)
                }
                _ if stdout.trim_start().starts_with('{') => {
                    self.notices.push(format!("{who} printed something that is not JSON, so it has no effect"));
                }
                _ => {}
            },
            Some(REFUSES) => self.refusals.push(said(who, Some(&stderr))),
            Some(code) => {
                let cause = stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed no error");
                self.notices.push(format!(
                    "{who} failed with exit code {code}, so it has no effect: {}",
                    clip(cause, MAX_NOTICE)
                ));
            }
            None => self.notices.push(format!("{who} took too long or printed over 1 MiB, so it has no effect")),
        }
    }

    fn add_object(&mut self, event: HookEvent, who: &str, object: &Value) {
        let specific = &object["hookSpecificOutput"];
        let mut message = object["systemMessage"].as_str().filter(|message| !message.trim().is_empty());
        let reason = specific["permissionDecisionReason"].as_str().or(object["reason"].as_str());
        let decision = specific["permissionDecision"].as_str().filter(|_| event != HookEvent::Stop);
        if matches!(decision, Some("deny" | "defer")) || matches!(object["decision"].as_str(), Some("block" | "deny")) {
            self.refusals.push(said(who, reason.or(message)));
            // The user is shown a refused call with its reason.
            message.take_if(|_| reason.is_none() && event == HookEvent::PreToolUse);
        } else if decision == Some("ask") {
            self.asks.push(said(who, reason.or(message).or(Some("this call needs approval"))));
        } else if event == HookEvent::PreToolUse && (decision == Some("allow") || object["decision"] == "approve") {
            self.allowing.push(who.into());
        }
        self.remarks.extend(message.map(|message| format!("{who} says: {}", clip(message, MAX_NOTICE))));
        if object["continue"] == false {
            let reason = object["stopReason"].as_str().unwrap_or("it gave no reason");
            self.halt = Some(format!("{who} ended the run: {}", clip(reason, MAX_NOTICE)));
        }
        self.add_context(specific["additionalContext"].as_str().unwrap_or_default());
        if let Some(input) = specific["updatedInput"].as_object() {
            self.updated_input = Some(input.clone());
        }
    }

    fn add_context(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.context.push(clip(text.trim(), MAX_TEXT).to_string());
        }
    }
}

fn said(who: &str, text: Option<&str>) -> String {
    match text.map(str::trim).filter(|text| !text.is_empty()) {
        Some(text) => format!("{who} says: {}", clip(text, MAX_TEXT)),
        None => format!("{who} objects, and gives no reason"),
    }
}
