//! The client's callbacks, as the library's tools and hooks, and as who answers approvals and questions.

use std::sync::Arc;

use rolecast::host::HostBuilder;
use rolecast::permission::{Access, Need};
use rolecast::{
    Action, Approval, ErrorKind, Faults, Output, Run, Skill, SkillDefinition, Tool, ToolContext, ToolError,
};
use serde_json::Value;

use super::event_type::EventType;
use super::messages::{
    ActivateResult, Activation, ApproveResult, CheckOutputParams, HostHook, HostTool, ReleaseParams, ToolOutput,
    ToolParams,
};
use super::model::Image;
use super::peer::Peer;
use crate::terminal;

/// The client's tools for the session, a run, a delegate, or one activation of a hook.
///
/// Each tool holds its set. When the last is dropped, the client is told that it may forget the activation.
struct ToolSet {
    peer: Arc<Peer>,
    owner: Owner,
}

/// Tells the client which of its tools of one name is called.
pub enum Owner {
    Session,
    Run,
    Delegate(String),
    Activation(u64),
}

impl Drop for ToolSet {
    fn drop(&mut self) {
        if let Owner::Activation(activation) = self.owner {
            self.peer.notify("release", ReleaseParams { activation });
        }
    }
}

impl ToolSet {
    fn tools(self, tools: Vec<HostTool>) -> Result<Vec<Tool>, Faults> {
        let set = Arc::new(self);
        tools.into_iter().map(|tool| set.clone().tool(tool)).collect()
    }

    fn tool(self: Arc<Self>, spec: HostTool) -> Result<Tool, Faults> {
        let name: Arc<str> = spec.name.as_str().into();
        if !SkillDefinition::is_valid_name(&name) {
            return Err(format!("tool '{name}': use 1 to 64 letters, digits, '_' or '-'").into());
        }
        let gives_output = spec.gives_output;
        let checker = self.clone();
        let call = move |arguments: Value| {
            let set = self.clone();
            let name = name.clone();
            Ok(Action::new(vec![Need::required(Access::Call)], async move |context| {
                let params = set.params(&name, arguments, &context);
                if gives_output {
                    return read_output(set.peer.request("tool", params).await?).await;
                }
                Ok(text_of(set.peer.request("tool", params).await?).into())
            }))
        };
        let mut tool = Tool::guarded_with_schema(&spec.name, &spec.description, spec.parameters.into(), call);
        if let Some(outline) = spec.outline {
            tool = tool.second_opinion(outline.into(), move |context, arguments| {
                let set = checker.clone();
                let name = spec.name.clone();
                async move { Ok(set.peer.request("checkArguments", set.params(&name, arguments, &context)).await?) }
            });
        }
        if spec.needs_confirmation {
            tool = tool.needs_confirmation();
        }
        if spec.ordered {
            tool = tool.ordered();
        }
        if spec.idempotent {
            tool = tool.idempotent();
        }
        if let Some(time) = spec.timeout {
            tool = tool.timeout(time.duration());
        }
        Ok(tool)
    }

    fn params<'a>(&'a self, name: &'a str, arguments: Value, context: &'a ToolContext) -> ToolParams<'a> {
        ToolParams {
            activation: if let Owner::Activation(activation) = self.owner { activation } else { 0 },
            of_run: matches!(self.owner, Owner::Run),
            delegate: if let Owner::Delegate(name) = &self.owner { Some(name) } else { None },
            name,
            arguments,
            caller: context.caller().id(),
            run_id: context.run_id(),
            call: context.call(),
            idempotency_key: context.idempotency_key(),
            metadata: context.metadata(),
        }
    }
}

fn text_of(result: Value) -> String {
    match result {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

async fn read_output(ToolOutput { content, images }: ToolOutput) -> Result<Output, ToolError> {
    let mut output = Output::from(text_of(content));
    match Image::read_all(images).await {
        Ok(images) => output.images = images,
        // An error would invite the model to repeat a call that has had its effect.
        Err(problem) => output.text += &format!("\n\n[The call's pictures are left out: {problem}]"),
    }
    Ok(output)
}

pub fn tools(peer: &Arc<Peer>, owner: Owner, tools: Vec<HostTool>) -> Result<Vec<Tool>, Faults> {
    ToolSet { peer: peer.clone(), owner }.tools(tools)
}

pub fn add_output_check(run: Run, peer: &Arc<Peer>) -> Run {
    let peer = peer.clone();
    run.check_output(move |output| {
        let peer = peer.clone();
        async move { Ok(peer.request("checkOutput", CheckOutputParams { output }).await?) }
    })
}

pub fn add_observer(builder: HostBuilder, peer: &Arc<Peer>, wanted: Option<Vec<EventType>>) -> HostBuilder {
    let peer = peer.clone();
    builder.observer(move |event| {
        if EventType::is_wanted(wanted.as_deref(), &event.kind) {
            peer.observed(event);
        }
    })
}

/// The application wrote its inline skills, so each may use the hook. A skill in a file must be named.
pub async fn add_hook(
    builder: HostBuilder,
    peer: &Arc<Peer>,
    hook: HostHook,
    inline: &[Skill],
) -> Result<HostBuilder, Faults> {
    let HostHook { name, skills: paths } = hook;
    let load = move || paths.iter().map(rolecast::skills::load).collect::<Result<Vec<_>, _>>();
    let loaded =
        tokio::task::spawn_blocking(load).await.map_err(|error| Faults::new(ErrorKind::Other, error.to_string()))?;
    let mut skills = loaded.map_err(|problem| format!("the hook '{name}': {problem}"))?;
    skills.extend_from_slice(inline);
    let peer = peer.clone();
    Ok(builder.hook(name.clone(), skills, move |frame| activate(peer.clone(), name.clone(), frame)))
}

async fn activate(peer: Arc<Peer>, hook: String, frame: rolecast::Activation) -> Result<Vec<Tool>, ToolError> {
    let activation = peer.new_id();
    let set = ToolSet { peer, owner: Owner::Activation(activation) };
    let params = Activation {
        activation,
        hook: &hook,
        skill: &frame.skill().name,
        run_id: frame.run_id(),
        caller: frame.caller().id(),
    };
    let ActivateResult { tools, conceal } = set.peer.request("activate", params).await?;
    for secret in conceal {
        frame.conceal(secret);
    }
    Ok(set.tools(tools)?)
}

pub fn add_approver(builder: HostBuilder, peer: &Arc<Peer>) -> HostBuilder {
    let peer = peer.clone();
    builder.approver(move |request| {
        let peer = peer.clone();
        async move {
            let result = peer.request("approve", &request).await.unwrap_or_else(|error| {
                terminal::warning(&format!(
                    "the call of '{}' is refused, as its approval failed: {error}",
                    request.name
                ));
                ApproveResult::Decision(Approval::No)
            });
            match result {
                ApproveResult::Decision(decision) => decision.into(),
                ApproveResult::Answer(answer) => answer,
            }
        }
    })
}

pub fn add_on_question(builder: HostBuilder, peer: &Arc<Peer>) -> HostBuilder {
    let peer = peer.clone();
    builder.on_question(move |request| {
        let peer = peer.clone();
        async move {
            peer.request("ask", &request).await.unwrap_or_else(|error| {
                terminal::warning(&format!("a question of '{}' is declined, as asking failed: {error}", request.skill));
                None
            })
        }
    })
}
