//! A tool call and its result.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::helpers::parse_json;
use crate::model::{Image, LoadedSkill, Note};
use crate::plan::Rejection;
use crate::report::{Address, CallStatus, Ending};
use crate::tool::{CREATED_SKILL, Tool};

const IN_DOUBT: &str = "The outcome of this call is unknown: the run was interrupted while it was under way, and it \
was not repeated. Check whether it took effect before you call it again.";
const NEVER_RAN: &str = "The call never ran: it was cancelled while it waited on a person, and nobody can approve or \
answer it now. Make it again if it is still wanted.";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Call {
    pub address: Address,
    pub name: String,
    pub arguments: Value,
    /// Written in the skill's own text, and so part of its grant.
    pub declared: bool,
    /// Why middleware wants somebody to approve it, whatever the policy allows.
    #[serde(default)]
    pub asks: Option<String>,
}

impl Call {
    pub fn new(address: Address, name: impl Into<String>, arguments: Value) -> Self {
        Self { address, name: name.into(), arguments, declared: false, asks: None }
    }

    /// The same call, for one of the several children that it starts.
    pub fn part(&self, number: usize) -> Self {
        Self { address: self.address.part(number), ..self.clone() }
    }

    /// The call as middleware changed it. The skill did not declare that one, so its grant must permit it.
    pub fn with_arguments(&self, arguments: Value) -> Self {
        Self::new(self.address.clone(), &self.name, arguments)
    }

    /// The call with its arguments as the tool takes them. Middleware and approvers see this form.
    pub fn normalized(self: &Arc<Self>, tool: &Tool) -> Arc<Self> {
        let mut arguments = self.arguments.clone();
        tool.normalize(&mut arguments);
        if arguments == self.arguments {
            return self.clone();
        }
        Arc::new(Self { declared: self.declared, ..self.with_arguments(arguments) })
    }

    /// The arguments, if they meet the tool's schema.
    pub fn checked(&self, tool: &Tool) -> Result<&Value, CallResult> {
        let invalid = |problem| self.invalid(problem);
        if let Some(text) = self.arguments.as_str() {
            parse_json(text).map_err(invalid)?;
        }
        tool.validate(&self.arguments).map_err(invalid)?;
        Ok(&self.arguments)
    }

    pub fn invalid(&self, problem: String) -> CallResult {
        CallResult::error(format!("Invalid arguments for '{}': {problem}", self.name))
    }
}

/// Its JSON form is part of the journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CallResult {
    pub status: CallStatus,
    pub content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
    /// Set if the call has no real result because the run stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Box<Ending>>,
    /// The arguments that the call was made with, if middleware changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Box<Value>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loaded: Vec<LoadedSkill>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Note>,
}

impl CallResult {
    fn new(status: CallStatus, content: String) -> Self {
        Self {
            status,
            content,
            images: Vec::new(),
            stopped: None,
            arguments: None,
            loaded: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn ok(content: String) -> Self {
        Self::new(CallStatus::Ok, content)
    }

    pub fn error(content: impl fmt::Display) -> Self {
        Self::new(CallStatus::Error, content.to_string())
    }

    pub fn denied(content: String) -> Self {
        Self::new(CallStatus::Denied, content)
    }

    /// The skill that the call has made, and that the loop is to activate.
    pub fn take_created_skill(&mut self) -> Option<String> {
        let at = self.notes.iter().position(|(key, _)| key == CREATED_SKILL)?;
        self.notes.remove(at).1.as_str().map(String::from)
    }

    /// For a call that may or may not have had its effect.
    pub fn in_doubt() -> Self {
        Self::error(IN_DOUBT)
    }

    /// For a call that waited on a person. One that had begun before it asked stays in doubt.
    pub(super) fn cancel_wait(&mut self) {
        self.stopped = Some(Box::new(Ending::Cancelled));
        if !self.content.starts_with(IN_DOUBT) {
            self.content = NEVER_RAN.into();
        }
    }
}

impl From<Ending> for CallResult {
    fn from(ending: Ending) -> Self {
        let result = Self::error(format!("The call did not finish: it {ending}."));
        Self { stopped: Some(Box::new(ending)), ..result }
    }
}

impl From<Rejection> for CallResult {
    fn from(rejection: Rejection) -> Self {
        match rejection {
            Rejection::Denied(refusal) => Self::denied(refusal),
            other => Self::error(other),
        }
    }
}

impl fmt::Display for CallResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.content)
    }
}

impl std::error::Error for CallResult {}
