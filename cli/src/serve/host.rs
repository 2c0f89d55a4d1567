//! The client's callbacks, as the library's tools, hooks and approver.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rolecast::{Approval, RuntimeBuilder, Skill, SkillDefinition, Tool, ToolError};
use serde_json::Value;

use super::messages::{ActivateResult, Activation, HostHook, HostTool, ReleaseParams, ToolParams};
use super::peer::Peer;
use crate::terminal;

/// Where some tools live in the client. When the last of an activation's is dropped, the client may forget them.
struct Shelf {
    peer: Arc<Peer>,
    activation: u64,
}

const SESSION: u64 = 0;

impl Drop for Shelf {
    fn drop(&mut self) {
        if self.activation != SESSION {
            self.peer.notify("release", ReleaseParams { activation: self.activation });
        }
    }
}

impl Shelf {
    fn tools(self, tools: Vec<HostTool>) -> Result<Vec<Tool>> {
        let shelf = Arc::new(self);
        tools.into_iter().map(|tool| shelf.clone().tool(tool)).collect()
    }

    fn tool(self: Arc<Self>, spec: HostTool) -> Result<Tool> {
        let name: Arc<str> = spec.name.as_str().into();
        ensure!(SkillDefinition::is_valid_name(&name), "tool '{name}': use 1 to 64 letters, digits, '_' or '-'");
        let call = move |arguments: Value| {
            let (shelf, name) = (self.clone(), name.clone());
            async move {
                let params = ToolParams { activation: shelf.activation, name: &name, arguments };
                Ok(shelf.peer.request::<Value>("tool", params).await?)
            }
        };
        let mut tool = Tool::with_schema(&spec.name, &spec.description, spec.parameters.into(), call);
        if spec.needs_confirmation {
            tool = tool.needs_confirmation();
        }
        if spec.ordered {
            tool = tool.ordered();
        }
        if spec.idempotent {
            tool = tool.idempotent();
        }
        Ok(spec.timeout.into_iter().fold(tool, |tool, time| tool.timeout(time.duration())))
    }
}

pub fn tools(peer: &Arc<Peer>, tools: Vec<HostTool>) -> Result<Vec<Tool>> {
    Shelf { peer: peer.clone(), activation: SESSION }.tools(tools)
}

/// The application wrote its inline skills, so each may use the hook. A skill in a file must be named.
pub fn hook(builder: RuntimeBuilder, peer: &Arc<Peer>, hook: HostHook, inline: &[Skill]) -> Result<RuntimeBuilder> {
    let (HostHook { name, skills }, peer) = (hook, peer.clone());
    let from_files: Result<Vec<_>, _> = skills.iter().map(rolecast::skills::load).collect();
    let skills = [from_files.with_context(|| format!("the hook '{name}'"))?, inline.to_vec()].concat();
    Ok(builder.hook(name.clone(), skills, move |frame| activate(peer.clone(), name.clone(), frame)))
}

async fn activate(peer: Arc<Peer>, hook: String, frame: rolecast::Activation) -> Result<Vec<Tool>, ToolError> {
    let shelf = Shelf { activation: peer.new_id(), peer };
    let params = Activation {
        activation: shelf.activation,
        hook: &hook,
        skill: &frame.skill().name,
        run_id: frame.run_id(),
        caller: frame.caller().id(),
    };
    let ActivateResult { tools, conceal } = shelf.peer.request("activate", params).await?;
    conceal.into_iter().for_each(|secret| frame.conceal(secret));
    Ok(shelf.tools(tools)?)
}

pub fn approver(builder: RuntimeBuilder, peer: &Arc<Peer>) -> RuntimeBuilder {
    let peer = peer.clone();
    builder.approver(move |request| {
        let peer = peer.clone();
        async move {
            peer.request("approve", &request).await.unwrap_or_else(|error| {
                terminal::warning(&format!(
                    "the call of '{}' is refused, as its approval failed: {error}",
                    request.name
                ));
                Approval::No
            })
        }
    })
}
