//! What a run was asked to do, and what each resume changed about that. Both are part of the journal's format.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::effect::RunState;
use crate::model::{Image, Message};
use crate::permission::Policy;
use crate::plan::{Delegate, RunContext};
use crate::report::{Limits, Transcript};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RunSpec {
    pub prompt: String,
    pub images: Vec<Image>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub documents: Vec<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Arc<RunContext>>,
    /// A model cannot be stored, so a resume must give it again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_own_model: bool,
    /// The tool and its arguments, when the run is one tool call.
    pub call: Option<(String, Value)>,
    /// Set when the run only replaces its history by a summary.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub compacts: bool,
    pub skills: Vec<String>,
    pub delegates: Vec<Delegate>,
    /// The messages before the prompt, apart from those that come from `after`.
    pub history: Vec<Message>,
    /// The run whose conversation this one continues.
    pub after: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history_source: Option<HistorySource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    pub caller: Option<String>,
    pub role: Option<String>,
    pub policies: Vec<Arc<Policy>>,
    pub limits: Option<Limits>,
    pub output_schema: Option<Value>,
    /// Set if the application checks the answer too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub checks_output: bool,
    /// Set if that check decides alone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub check_replaces_schema: bool,
    pub waits: Option<bool>,
    /// Middleware may be what restricts the run, so it cannot go on without any.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_middleware: bool,
    pub aliases: HashMap<String, String>,
    /// What happens when a task opens. A run that was stored without this must go on without, or its records would not fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opening: Option<Opening>,
    pub note: Value,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Opening {
    /// The skill that the prompt's `/NAME` stands for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Why a `/NAME` is taken as plain text although it names a skill.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<String>,
    /// Whether the files that the prompt names as `@path` are read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reads_mentions: bool,
    /// Set if the run's first middleware came with a resume. It is not shown tasks and answers, since some have passed.
    #[serde(skip)]
    pub is_middleware_late: bool,
}

/// Where the messages of the run named by `after` are. Format 1 has neither: that run is replayed to get them.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum HistorySource {
    /// They are the first `count` messages that the run stored with this ending.
    Stored { ending: String, count: usize },
    /// That run stored none, so `history` has them.
    Spec,
}

/// What a resume gives. It holds at every later resume too.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct RunChanges {
    pub limits: Option<Limits>,
    pub policies: Vec<Arc<Policy>>,
    pub role: Option<String>,
    pub delegates: Vec<Delegate>,
    pub waits: Option<bool>,
    pub has_middleware: bool,
}

impl RunSpec {
    /// Blanks the run's secrets out of what it sends to its model.
    pub fn redact(&mut self, state: &RunState) {
        let instructions = self.context.iter_mut().filter_map(|context| Arc::make_mut(context).instructions.as_mut());
        let documents = self.documents.iter_mut().map(|document| &mut document.content);
        for text in documents.chain(instructions).chain([&mut self.prompt]) {
            *text = state.redacted(std::mem::take(text));
        }
    }

    /// Points to the messages of the earlier turn if the journal has them, and holds them if it does not.
    pub fn following(mut self, earlier: &Transcript) -> Self {
        self.after.clone_from(&earlier.run_id);
        if let Some(turn) = &earlier.stored_as {
            let count = earlier.messages.len();
            self.history_source = Some(HistorySource::Stored { ending: turn.ending.clone(), count });
        } else if self.after.is_some() || !earlier.messages.is_empty() {
            self.history_source = Some(HistorySource::Spec);
            self.history.splice(..0, earlier.to_vec());
        }
        self
    }

    /// Rules are only ever added. Other values replace the stored ones.
    pub fn apply(&mut self, changes: RunChanges) {
        for policy in changes.policies {
            if !self.policies.contains(&policy) {
                self.policies.push(policy);
            }
        }
        for given in changes.delegates {
            let Some(stored) = self.delegates.iter_mut().find(|stored| stored.name == given.name) else { continue };
            *stored = Delegate {
                policy: given.policy.or(stored.policy.take()),
                max_steps: given.max_steps.or(stored.max_steps),
                ..given
            };
        }
        self.limits = changes.limits.or(self.limits);
        self.role = changes.role.or(self.role.take());
        self.waits = changes.waits.or(self.waits);
        if let Some(opening) = &mut self.opening {
            opening.is_middleware_late |= changes.has_middleware && !self.has_middleware;
        }
        self.has_middleware |= changes.has_middleware;
    }
}
