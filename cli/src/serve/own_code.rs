//! The options that can bring the client's code to one run. A journal cannot store that, so a resume takes them too.

use std::sync::Arc;

use rolecast::host::ModelChoice;
use rolecast::host::settings::Rules;
use rolecast::{Effort, Faults, Host, Policy, Run};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::callbacks::{self, Owner};
use super::messages::{HostTool, read};
use super::peer::Peer;
use super::run_options::ModelAndLimits;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OwnCode {
    /// More skills that the root can delegate to, each by its name or with settings of its own.
    #[serde(default)]
    #[schemars(with = "Vec<DelegateForm>")]
    delegates: Vec<GivenDelegate>,
    /// Tools for this run alone, beside the session's.
    #[serde(default)]
    tools: Vec<HostTool>,
    /// Whether the client answers `checkOutput`, as the SDKs do for a typed answer.
    #[serde(default)]
    check_output: bool,
    /// Whether `checkOutput` alone decides on any answer that is JSON, in place of the output schema.
    #[serde(default)]
    check_replaces_schema: bool,
}

/// A skill that the root can delegate to. Its settings hold wherever the run starts that skill.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Delegate {
    /// The skill's name.
    name: String,
    /// Tools for it and its children, in place of all others.
    tools: Option<Vec<HostTool>>,
    /// Lowers its limit on model calls.
    max_steps: Option<u32>,
    /// Narrows the policy for it and its children.
    #[schemars(with = "Option<Rules>")]
    policy: Option<Policy>,
    /// Its own model, as `PROVIDER:NAME` or an alias.
    model: Option<String>,
    /// The server of that model.
    base_url: Option<String>,
    /// The key for that model.
    api_key: Option<String>,
    effort: Option<Effort>,
}

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "it gives the schema, but Serde's errors for such an enum name no field")]
enum DelegateForm {
    Name(String),
    Whole(Box<Delegate>),
}

#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct GivenDelegate(Delegate);

impl TryFrom<Value> for GivenDelegate {
    type Error = String;

    fn try_from(given: Value) -> Result<Self, String> {
        let whole = if given.is_string() { json!({ "name": given }) } else { given };
        read(&whole.to_string()).map(Self).map_err(|error| format!("a delegate: {error}"))
    }
}

impl OwnCode {
    pub async fn apply(
        self,
        host: &Host,
        peer: Option<&Arc<Peer>>,
        limits: &ModelAndLimits,
        mut run: Run,
    ) -> Result<Run, Faults> {
        if !self.tools.is_empty() {
            run = run.tools(callbacks::tools(needed(peer)?, Owner::Run, self.tools)?);
        }
        if self.check_output {
            run = callbacks::add_output_check(run, needed(peer)?);
        }
        if self.check_replaces_schema {
            run = run.check_replaces_schema();
        }
        for GivenDelegate(given) in self.delegates {
            if limits.limits_cost() && given.model.is_some() {
                host.check_has_prices(given.model.as_deref())?;
            }
            let delegate = given.build(host, peer, run.tool_names()).await?;
            run = run.delegate(delegate);
        }
        Ok(run)
    }
}

impl Delegate {
    async fn build(
        self,
        host: &Host,
        peer: Option<&Arc<Peer>>,
        mut tool_names: Vec<String>,
    ) -> Result<rolecast::Delegate, Faults> {
        let mut delegate = rolecast::Delegate::to(self.name.as_str());
        if let Some(tools) = self.tools {
            tool_names.extend(tools.iter().map(|tool| tool.name.clone()));
            delegate = delegate.tools(callbacks::tools(needed(peer)?, Owner::Delegate(self.name), tools)?);
        }
        if let Some(steps) = self.max_steps {
            delegate = delegate.max_steps(steps);
        }
        if let Some(policy) = self.policy {
            host.check_policy(&policy, &tool_names).await?;
            delegate = delegate.policy(policy);
        }
        let mut choice = ModelChoice::default();
        choice.model = self.model;
        choice.base_url = self.base_url;
        choice.api_key = self.api_key;
        choice.effort = self.effort;
        if choice != ModelChoice::default() {
            delegate = delegate.model(host.open_model(choice).await?);
        }
        Ok(delegate)
    }
}

fn needed(peer: Option<&Arc<Peer>>) -> Result<&Arc<Peer>, Faults> {
    peer.ok_or_else(|| "HTTP has no callbacks: leave out `tools` and `checkOutput`, or use an SDK".into())
}
