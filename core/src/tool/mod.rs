//! Tools: what a model can call.

mod action;
mod arguments;
mod context;
mod control;
mod detached;
mod question;
mod schema;
pub(crate) mod search;
mod second_opinion;
mod shield;
mod survey;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) use action::Preview;
pub use action::{Action, Output};
pub(crate) use arguments::read_all;
pub use context::ToolContext;
pub(crate) use context::{Approved, CREATED_SKILL, CallScope, Declined, Refusal, ToolState};
pub(crate) use control::{Control, ListTool};
pub(crate) use question::ask_user;
pub use question::{Question, QuestionOption};
pub(crate) use schema::{Schema, schema_of};
pub(crate) use shield::Shield;
pub(crate) use survey::Surveyor;
pub use survey::{Findings, Survey};

use crate::model::{Cached, ToolSpec};
use crate::permission::{Access, Need, PatternKind, ToolTraits};

/// Why a call failed. Any error converts to it, and the model reads its message.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Prepare = dyn Fn(&Value) -> Result<Action, ToolError> + Send + Sync;
type Variant = dyn Fn(&ToolContext, &Value) -> Result<Option<Tool>, ToolError> + Send + Sync;
type Relocate = dyn Fn(&Path) -> Result<Tool, ToolError> + Send + Sync;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// A function that a model can call. Clones are cheap.
///
/// Its arguments are checked against its schema first. A value whose meaning is certain, such as `"2"` for a number, is
/// converted, and an argument that the tool does not take is refused.
///
/// ```
/// # use rolecast_core::Tool;
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<f64>,
/// }
///
/// let sum = Tool::new("sum", "Adds numbers.", async |Sum { terms }| Ok(terms.iter().sum::<f64>()));
/// ```
#[derive(Clone)]
pub struct Tool(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    spec: Cached<ToolSpec>,
    schema: Arc<Schema>,
    second_opinion: Option<Arc<second_opinion::SecondOpinion>>,
    body: Body,
    argument_aliases: Vec<(String, String)>,
    patterns: Option<PatternKind>,
    prepares_slowly: bool,
    needs_confirmation: bool,
    ordered: bool,
    idempotent: bool,
    only_asks: bool,
    is_specialized: bool,
    timeout: Duration,
    other_form: Option<String>,
    instructions: Option<Arc<str>>,
    fault: Option<Arc<str>>,
    workspace: Option<(Arc<Path>, Arc<Relocate>)>,
    surveyor: Option<Arc<survey::Surveyor>>,
    variant: Option<Arc<Variant>>,
}

#[derive(Clone)]
pub(crate) enum Body {
    /// Reaches the outside world.
    Effect(Arc<Prepare>),
    /// Steers the run itself.
    Control(Control),
}

impl Tool {
    /// A tool from a typed function. A string result reaches the model as it is, and any other as JSON.
    pub fn new<A, R, F>(name: &str, description: &str, call: impl Fn(A) -> F + Send + Sync + 'static) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + Sync + 'static,
        R: Serialize + 'static,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::reading(name, description, schema_of::<A>(), read_all, plain_action(call))
    }

    /// Like [`Tool::new`], for a schema that is known only at run time.
    pub fn with_schema<A, R, F>(
        name: &str,
        description: &str,
        parameters: Value,
        call: impl Fn(A) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + Send + Sync + 'static,
        R: Serialize + 'static,
        F: Future<Output = Result<R, ToolError>> + Send + 'static,
    {
        Self::reading(name, description, parameters, arguments::read_listed, plain_action(call))
    }

    /// A tool to which rules with patterns apply. `prepare` says what a call would touch, and its [`Action`] runs if
    /// that is permitted.
    ///
    /// ```
    /// # use rolecast_core::{Action, Policy, Tool};
    /// use rolecast_core::permission::{Access, Need, PatternKind};
    ///
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Ping {
    ///     host: String,
    /// }
    ///
    /// let ping = Tool::guarded("ping", "Checks that a host is up.", |Ping { host }| {
    ///     let needs = vec![Need::required(Access::Host(host.clone(), 443))];
    ///     Ok(Action::new(needs, async move |_| Ok(format!("{host} is up"))))
    /// });
    /// let ping = ping.patterns(PatternKind::Host);
    /// let policy = Policy::default().deny("ping(domain:example.com)");
    /// ```
    pub fn guarded<A>(
        name: &str,
        description: &str,
        prepare: impl Fn(A) -> Result<Action, ToolError> + Send + Sync + 'static,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + 'static,
    {
        Self::reading(name, description, schema_of::<A>(), read_all, prepare)
    }

    /// Like [`Tool::guarded`], for a schema that is known only at run time.
    pub fn guarded_with_schema<A: DeserializeOwned + 'static>(
        name: &str,
        description: &str,
        parameters: Value,
        prepare: impl Fn(A) -> Result<Action, ToolError> + Send + Sync + 'static,
    ) -> Self {
        Self::reading(name, description, parameters, arguments::read_listed, prepare)
    }

    fn reading<A: 'static>(
        name: &str,
        description: &str,
        parameters: Value,
        read: fn(&Value, &Value) -> Result<A, ToolError>,
        prepare: impl Fn(A) -> Result<Action, ToolError> + Send + Sync + 'static,
    ) -> Self {
        let spec = Cached::new(ToolSpec { name: name.into(), description: description.into(), parameters });
        let shown = spec.clone();
        let prepare = move |arguments: &Value| prepare(read(arguments, &shown.parameters)?);
        Self::from_body(spec, Body::Effect(Arc::new(prepare)))
    }

    pub(crate) fn from_body(spec: Cached<ToolSpec>, body: Body) -> Self {
        Self(Arc::new(Parts {
            spec,
            schema: Arc::default(),
            second_opinion: None,
            body,
            argument_aliases: Vec::new(),
            patterns: None,
            prepares_slowly: false,
            needs_confirmation: false,
            ordered: false,
            idempotent: false,
            only_asks: false,
            is_specialized: false,
            timeout: DEFAULT_TIMEOUT,
            other_form: None,
            instructions: None,
            fault: None,
            workspace: None,
            surveyor: None,
            variant: None,
        }))
    }

    /// Declares what the patterns in this tool's rules stand for. A rule with another kind of pattern is then refused
    /// when the runtime is built.
    ///
    /// Without this, a pattern is read to suit each thing that a call touches.
    #[must_use]
    pub fn patterns(self, kind: PatternKind) -> Self {
        self.with(|parts| parts.patterns = Some(kind))
    }

    /// Lets the model use other names for arguments, as in `("path", "file_path")`. It is shown only the second.
    #[must_use]
    pub fn argument_aliases<'a>(self, aliases: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let aliases = aliases.into_iter().map(|(alias, name)| (alias.into(), name.into()));
        self.with(|parts| parts.argument_aliases.extend(aliases))
    }

    /// Says that the `prepare` function of [`Tool::guarded`] may block, so that it runs on a thread of its own.
    #[must_use]
    pub fn prepares_slowly(self) -> Self {
        self.with(|parts| parts.prepares_slowly = true)
    }

    /// Makes calls ask for approval, unless the policy allows them.
    #[must_use]
    pub fn needs_confirmation(self) -> Self {
        self.with(|parts| parts.needs_confirmation = true)
    }

    /// Marks the tool as changing state: its calls wait for the earlier ones of their reply, and later ones for them.
    #[must_use]
    pub fn ordered(self) -> Self {
        self.with(|parts| parts.ordered = true)
    }

    /// Shows the tool only to frames whose grant names it, so that it adds nothing to the requests of those with `*`.
    #[must_use]
    pub fn specialized(self) -> Self {
        self.with(|parts| parts.is_specialized = true)
    }

    pub(crate) fn is_specialized(&self) -> bool {
        self.0.is_specialized
    }

    /// Marks the tool as safe to call again when a crash left a call's outcome unknown.
    #[must_use]
    pub fn idempotent(self) -> Self {
        self.with(|parts| parts.idempotent = true)
    }

    /// Takes a second form of call, which the model is not shown. A call that has this argument is checked by the
    /// tool's type alone, and not by its schema.
    #[must_use]
    pub fn other_form_with(self, argument: &str) -> Self {
        self.with(|parts| parts.other_form = Some(argument.into()))
    }

    /// Replaces the time-out of ten minutes a call.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|parts| parts.timeout = timeout)
    }

    /// For a tool that a server or a hook brings: text for the end of the system prompt of each frame that is offered
    /// the tool. Text that several tools share is given once.
    #[must_use]
    pub fn server_instructions(self, text: Arc<str>) -> Self {
        self.with(|parts| parts.instructions = Some(text))
    }

    /// Stands for a tool that a server or a hook has and that cannot be used. A frame leaves it out, with a notice.
    pub fn unusable(name: &str, reason: &str) -> Self {
        let fault = Arc::<str>::from(reason);
        let reason = reason.to_owned();
        let refuse = move |_: Value| Err(reason.as_str().into());
        let tool = Self::guarded_with_schema(name, "", serde_json::json!({"type": "object"}), refuse);
        tool.with(|parts| parts.fault = Some(fault))
    }

    /// Ties the tool to the folder that path patterns start from. `relocate` makes the same tool for a git worktree.
    #[must_use]
    pub fn in_workspace(
        self,
        root: &Path,
        relocate: impl Fn(&Path) -> Result<Self, ToolError> + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| parts.workspace = Some((root.into(), Arc::new(relocate))))
    }

    /// For a tool whose calls can touch something that belongs to their conversation, such as its private folder.
    ///
    /// `variant` gets each call's arguments before the permission check. The tool that it gives prepares that call.
    #[must_use]
    pub fn varies_by_call(
        self,
        variant: impl Fn(&ToolContext, &Value) -> Result<Option<Self>, ToolError> + Send + Sync + 'static,
    ) -> Self {
        self.with(|parts| parts.variant = Some(Arc::new(variant)))
    }

    /// What prepares this call in place of the tool's own function, if anything.
    pub(crate) fn variant(&self, context: &ToolContext, arguments: &Value) -> Result<Option<Arc<Prepare>>, ToolError> {
        let Some(variant) = &self.0.variant else { return Ok(None) };
        Ok(variant(context, arguments)?.and_then(|tool| match tool.body() {
            Body::Effect(prepare) => Some(prepare.clone()),
            Body::Control(_) => None,
        }))
    }

    /// What the model calls it.
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    /// The kind of pattern that it declared with [`Tool::patterns`].
    pub fn pattern_kind(&self) -> Option<PatternKind> {
        self.0.patterns
    }

    /// The tool as the model sees it.
    pub fn spec(&self) -> &Cached<ToolSpec> {
        &self.0.spec
    }

    fn with(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub(crate) fn body(&self) -> &Body {
        &self.0.body
    }

    pub(crate) fn control(&self) -> Option<&Control> {
        if let Body::Control(control) = &self.0.body { Some(control) } else { None }
    }

    pub(crate) fn traits(&self) -> ToolTraits<'_> {
        ToolTraits {
            name: self.name(),
            patterns: self.0.patterns,
            needs_confirmation: self.0.needs_confirmation,
            is_in_workspace: self.0.workspace.is_some(),
        }
    }

    pub(crate) fn is_slow_to_prepare(&self) -> bool {
        self.0.prepares_slowly
    }

    pub(crate) fn instructions(&self) -> Option<&str> {
        self.0.instructions.as_deref()
    }

    pub(crate) fn fault(&self) -> Option<&str> {
        self.0.fault.as_deref()
    }

    pub(crate) fn is_ordered(&self) -> bool {
        self.0.ordered
    }

    pub(crate) fn is_idempotent(&self) -> bool {
        self.0.idempotent
    }

    /// Whether it is the runtime's own `ask_user`, which does nothing but wait on a person.
    pub(crate) fn only_asks(&self) -> bool {
        self.0.only_asks
    }

    pub(crate) fn time_allowed(&self) -> Duration {
        self.0.timeout
    }

    pub(crate) fn workspace(&self) -> Option<&Arc<Path>> {
        self.0.workspace.as_ref().map(|(root, _)| root)
    }

    /// The same tool in another folder, with the settings that the application gave this one.
    pub(crate) fn moved_to(&self, folder: &Path) -> Result<Self, ToolError> {
        let Some((_, relocate)) = &self.0.workspace else { return Ok(self.clone()) };
        let moved = relocate(folder)?;
        Ok(self.clone().with(|parts| {
            parts.body = moved.0.body.clone();
            parts.workspace = moved.0.workspace.clone();
            parts.surveyor = moved.0.surveyor.clone();
            parts.variant = moved.0.variant.clone();
        }))
    }

    /// Gives arguments the names and types that the tool takes, where their meaning is certain.
    pub(crate) fn normalize(&self, arguments: &mut Value) {
        // To an application's own tool, an empty text may mean something.
        let empty_is_absent = self.0.workspace.is_some() || self.control().is_some();
        let schema = &self.0.spec.parameters;
        arguments::coerce(arguments, schema, empty_is_absent);
        if let Some(fields) = arguments.as_object_mut().filter(|_| !self.0.argument_aliases.is_empty()) {
            arguments::rename(fields, &self.0.argument_aliases);
            arguments::coerce(arguments, schema, empty_is_absent);
        }
    }

    pub(crate) fn validate(&self, arguments: &Value) -> Result<(), String> {
        if self.0.other_form.as_ref().is_some_and(|name| !arguments[name].is_null()) {
            return Ok(());
        }
        self.0.schema.validate(&self.0.spec.parameters, arguments)
    }
}

/// The action of a tool that touches nothing which a pattern could name.
fn plain_action<A, R, F>(call: impl Fn(A) -> F + Send + Sync + 'static) -> impl Fn(A) -> Result<Action, ToolError>
where
    A: Send + Sync + 'static,
    R: Serialize + 'static,
    F: Future<Output = Result<R, ToolError>> + Send + 'static,
{
    let call = Arc::new(call);
    move |arguments| {
        let call = call.clone();
        let run = async move |_| Output::of(call(arguments).await?);
        Ok(Action::new(vec![Need::required(Access::Call)], run))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tool").field(&self.name()).finish()
    }
}
