//! What crosses the wire. The schema, and from it each client's types, are generated from these.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::path::PathBuf;

use rolecast::host::settings::{Rules, Settings, Time};
use rolecast::{Answer, Approval, Event, Message, Policy, RunResult, SkillDefinition};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::event_type::EventType;
use super::middleware::MiddlewareStep;
use super::model::Image;
use super::own_code::OwnCode;
use super::run_options::{Attachment, ModelAndLimits};

/// Raised when a client that knows only the earlier version would go wrong.
pub const PROTOCOL: u32 = 1;

/// Opens the connection's one session.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OpenParams {
    /// The version of the protocol that the client speaks.
    #[expect(dead_code, reason = "it is read before the rest, whose shape depends on it")]
    pub protocol: u32,
    /// The folder that tools work in, and that rolecast.toml and skills are read from. Without it, the session has
    /// no tools for files or commands.
    pub workspace: Option<PathBuf>,
    #[serde(default)]
    #[schemars(with = "Settings")]
    pub settings: Map<String, Value>,
    /// Inline skills. Each replaces a namesake from a folder.
    #[serde(default)]
    pub skills: Vec<SkillDefinition>,
    #[serde(default)]
    pub tools: Vec<HostTool>,
    #[serde(default)]
    pub hooks: Vec<HostHook>,
    /// Whether the client answers `approve`.
    #[serde(default)]
    pub approver: bool,
    /// Whether the client answers `ask`.
    #[serde(default)]
    pub on_question: bool,
    /// For each of the client's middlewares, the steps that it answers.
    #[serde(default)]
    pub middleware: Vec<Vec<MiddlewareStep>>,
    /// Whether the client gets `observed`, for the events of every run.
    #[serde(default)]
    pub observer: bool,
    /// The types of event that it gets. The default is all.
    pub observed_events: Option<Vec<EventType>>,
    /// Whether the client answers `model`, in place of the model that the settings name.
    #[serde(default)]
    pub scripted: bool,
}

/// The server's versions.
#[derive(Serialize, JsonSchema)]
pub struct OpenResult {
    pub protocol: u32,
    pub version: &'static str,
}

/// A tool that the client runs.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HostTool {
    pub name: String,
    pub description: String,
    /// The JSON Schema that a call's arguments are checked against.
    pub parameters: Map<String, Value>,
    /// Calls ask for approval, unless the policy allows them.
    #[serde(default)]
    pub needs_confirmation: bool,
    /// It changes state, so a call runs alone, in its place among those of its reply.
    #[serde(default)]
    pub ordered: bool,
    /// It is safe to call again when a crash left a call's outcome unknown.
    #[serde(default)]
    pub idempotent: bool,
    /// Seconds for one call. The default is 600.
    #[schemars(with = "Option<f64>")]
    pub timeout: Option<Time>,
    /// Its results are `ToolOutput`s, which can hold pictures.
    #[serde(default)]
    pub gives_output: bool,
    /// A looser JSON Schema. Arguments that meet only this one go to `checkArguments`, which decides on them.
    pub outline: Option<Map<String, Value>>,
}

/// A tool's result, with pictures.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolOutput {
    /// A string reaches the model as it is, and any other value as JSON.
    #[serde(default)]
    pub content: Value,
    #[serde(default)]
    pub images: Vec<Image>,
}

/// An `onActivate` hook that the client runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HostHook {
    pub name: String,
    /// Paths of the skills that may use it, besides the inline ones.
    #[serde(default)]
    pub skills: Vec<PathBuf>,
}

/// Who a run is for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Caller {
    pub id: String,
    /// A policy from `roles` that is checked as well. The default is the session's role.
    pub role: Option<String>,
    /// Secrets for the config's hooks. They are never stored, and are blanked out of all that tools return.
    #[serde(default)]
    pub credentials: BTreeMap<String, String>,
}

/// How to run a prompt or a call.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RunOptions {
    /// Names or paths of the skills to activate; several compose. The default is the session's `skill` setting.
    pub skills: Option<Vec<String>>,
    /// Whether the model chooses more skills for the prompt, among the best hits of a search. It may choose none.
    #[serde(default)]
    pub auto_skill: bool,
    /// A role, such as `reviewer`, whose skill is chosen first. It turns `autoSkill` on.
    pub auto_skill_role: Option<String>,
    /// Narrows the session's policy for this run.
    #[schemars(with = "Option<Rules>")]
    pub policy: Option<Policy>,
    pub caller: Option<Caller>,
    /// The JSON Schema that the answer must meet.
    pub output_schema: Option<Map<String, Value>>,
    /// Names the run, so that it can be resumed after a crash. The default is a random id.
    pub run_id: Option<String>,
    /// The id of a stored conversation, which the caller chooses. The run is its next turn, or its first.
    pub conversation: Option<String>,
    /// The id of the run whose conversation this one continues.
    pub after: Option<String>,
    /// Earlier messages to go on from: the `messages` of a result, or objects with a `role` and a `content`.
    #[serde(default)]
    #[schemars(with = "Vec<Map<String, Value>>")]
    pub history: Vec<Message>,
    #[serde(default)]
    pub attachments: Vec<Attachment>,
    /// Text for the end of the root's system prompt.
    pub instructions: Option<String>,
    /// Values for the skills' variables.
    #[serde(default)]
    pub variables: Map<String, Value>,
    /// Values that tools get. They are stored with the run, and no model sees them.
    #[serde(default)]
    pub metadata: Map<String, Value>,
    /// The types of event that a stream gives. The default is all.
    pub events: Option<Vec<EventType>>,
    /// Whether the result has `messages`, which `history` takes.
    #[serde(default)]
    pub messages: bool,
    /// The W3C `traceparent` of the span that the run's spans go under.
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub own_code: OwnCode,
    #[serde(flatten)]
    pub model_and_limits: ModelAndLimits,
}

/// How to resume a run.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResumeOptions {
    /// Answers to calls that the run is waiting for. Each names its call, so sending it twice is safe.
    #[serde(default)]
    pub answers: Vec<Answer>,
    /// An answer that names no call. It can approve only the first call that a run waits for.
    pub answer: Option<Approval>,
    /// The caller that started the run.
    pub caller: Option<Caller>,
    /// The types of event that a stream gives. The default is all.
    pub events: Option<Vec<EventType>>,
    /// Whether the result has `messages`, which `history` takes.
    #[serde(default)]
    pub messages: bool,
    /// The W3C `traceparent` of the span that the run's spans go under.
    pub traceparent: Option<String>,
    #[serde(flatten)]
    pub own_code: OwnCode,
    #[serde(flatten)]
    pub model_and_limits: ModelAndLimits,
}

/// A run's result, as `rolecast run --json` prints it.
#[derive(Serialize)]
pub struct Finished {
    #[serde(flatten)]
    pub result: RunResult,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub messages: Option<Vec<Message>>,
}

/// Runs a prompt.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RunParams {
    pub prompt: String,
    #[serde(default)]
    pub options: RunOptions,
    /// Asks for events, and says how many may be sent before the first `credit`.
    pub window: Option<NonZeroU16>,
}

/// Makes one tool call, under the same check as a model's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CallParams {
    pub name: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
    #[serde(default)]
    pub options: RunOptions,
    pub window: Option<NonZeroU16>,
}

/// Continues a run from the journal.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResumeParams {
    pub run_id: String,
    #[serde(default)]
    pub options: ResumeOptions,
    pub window: Option<NonZeroU16>,
}

/// Names the run whose changes `diff` shows or `undo` takes back.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChangesParams {
    pub run_id: String,
    /// The caller that started the run.
    pub caller: Option<Caller>,
}

/// Names the run whose undo `redo` reverses.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RedoParams {
    pub run_id: String,
    /// Only these files or folders, as `undo` named them.
    pub files: Option<Vec<String>>,
    /// The caller that started the run.
    pub caller: Option<Caller>,
}

/// What an approver says: a decision alone, or one with a reason or changed arguments.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "once, forRun, no, wait, or an object with a decision")]
#[schemars(inline)]
pub enum ApproveResult {
    Decision(Approval),
    Answer(Answer),
}

/// Finds skills by what they are for.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchParams {
    pub query: String,
    /// The default is 10.
    pub limit: Option<usize>,
}

/// A skill that matches a query.
#[derive(Serialize, JsonSchema)]
pub struct Hit {
    pub name: String,
    pub description: String,
    /// Higher is better.
    pub score: f32,
}

/// Stops a request that the sender made.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CancelParams {
    #[schemars(with = "u64")]
    pub id: Value,
}

/// Lets a request send more events.
#[derive(Deserialize, JsonSchema)]
pub struct CreditParams {
    #[schemars(with = "u64")]
    pub id: Value,
    pub events: u16,
}

/// An event of the run that request `id` started.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "EventParams")]
pub struct EventParams<'a, T = Event> {
    #[schemars(with = "u64")]
    pub id: &'a Value,
    pub event: &'a T,
}

/// What the parameters of every callback have besides their own.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CallbackOrigin {
    /// The id of the client's request whose run makes the callback.
    #[schemars(with = "u64")]
    pub request_id: Value,
}

/// A call of a host tool. For `tool`, it has passed the permission check.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolParams<'a> {
    /// The activation that supplied the tool, or 0 for one of the session's.
    pub activation: u64,
    /// Set if the tool is from the request's own `tools`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub of_run: bool,
    /// The delegate, if the tool is from the `tools` of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegate: Option<&'a str>,
    pub name: &'a str,
    pub arguments: Value,
    /// The id of who the run is for.
    pub caller: Option<&'a str>,
    pub run_id: &'a str,
    /// The call's address in the run.
    pub call: &'a str,
    /// Names this call among all runs, and stays the same if it is made again.
    pub idempotency_key: String,
    /// The run's `metadata`.
    pub metadata: Map<String, Value>,
}

/// An answer that meets the output schema. An error from the client is a complaint, which the model reads.
#[derive(Serialize, JsonSchema)]
pub struct CheckOutputParams {
    pub output: Value,
}

/// A skill that names a hook is starting.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Activation<'a> {
    /// Tells this activation's tools from their namesakes.
    pub activation: u64,
    pub hook: &'a str,
    pub skill: &'a str,
    pub run_id: &'a str,
    /// The id of who the run is for.
    pub caller: Option<&'a str>,
}

/// What a hook gives its frame.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivateResult {
    #[serde(default)]
    pub tools: Vec<HostTool>,
    /// Secrets to blank out of all that tools return in this run.
    #[serde(default)]
    pub conceal: Vec<String>,
}

/// An activation's tools will not be called again.
#[derive(Serialize, JsonSchema)]
pub struct ReleaseParams {
    pub activation: u64,
}

/// A setting's name on the wire: `base-url` is `baseUrl`.
pub fn camel_case(key: &str) -> String {
    heck::AsLowerCamelCase(key).to_string()
}

/// Reads a client's JSON. An error names the key, since the user of an SDK never sees the text.
pub fn read<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(text).map_err(|error| {
        // Tracking the path is slower, so the text is read that way only after an error.
        let again = serde_json::from_str::<Value>(text).ok().map(serde_path_to_error::deserialize::<_, T>);
        again.and_then(Result::err).map_or(error.to_string(), |placed| placed.to_string())
    })
}
