//! Listing, adding, removing and approving the skills of an open session.

use std::collections::HashMap;
use std::sync::Mutex;

use rolecast::{ErrorKind, Faults, Runtime, Skill, SkillDefinition, lock};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::messages::Caller;
use super::session::Session;

/// Lists the skills that a caller can see.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkillsParams {
    caller: Option<Caller>,
}

/// Registers a skill for the runs that start from now on. It replaces a namesake with the same owner.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSkillParams {
    skill: SkillDefinition,
    /// The id of the only caller who can see it.
    owner: Option<String>,
}

/// Takes a skill from the runs that start from now on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSkillParams {
    name: String,
    /// The id of its owner, if it has one.
    owner: Option<String>,
}

/// Asks what a skill or a plugin declares.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeclaredParams {
    name: String,
}

/// Approves what a skill or a plugin declares, in this workspace and until its files change.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ApproveSkillParams {
    name: String,
    /// Takes the approval back.
    #[serde(default)]
    revoke: bool,
}

/// What a skill or a plugin declares, each as a line for a person.
#[derive(Serialize, JsonSchema)]
pub struct Declared {
    name: String,
    /// Whether it is approved as its files now stand.
    approved: bool,
    /// The rules that would run unasked.
    tools: Vec<String>,
    /// The hosts that its commands would reach unasked.
    hosts: Vec<String>,
    /// The environment variables that its commands would get.
    secrets: Vec<String>,
    /// The rules with which it can install packages.
    packages: Vec<String>,
    hooks: Vec<String>,
    /// The MCP servers that it starts.
    servers: Vec<String>,
}

/// A skill's name and its owner.
type Key = (String, Option<String>);

/// The skills that the client has added, and as None those that it has removed.
#[derive(Default)]
pub struct SkillChanges(Mutex<HashMap<Key, Option<Skill>>>);

impl SkillChanges {
    /// Makes the same changes to a new runtime.
    pub fn repeat_on(&self, runtime: &Runtime) -> Result<Self, Faults> {
        let changes = lock(&self.0).clone();
        for ((name, owner), skill) in &changes {
            match skill {
                Some(skill) => runtime.add_skill(skill.clone())?,
                None => _ = runtime.remove_skill(name, owner.as_deref()),
            }
        }
        Ok(Self(Mutex::new(changes)))
    }
}

impl Session {
    pub async fn skills(&self, params: SkillsParams) -> Result<Vec<SkillDefinition>, Faults> {
        let runtime = self.host().runtime();
        let caller = self.caller(params.caller);
        runtime.load_caller_skills(&caller).await?;
        Ok(runtime.skills(&caller).iter().map(|skill| skill.definition.clone()).collect())
    }

    pub fn add_skill(&self, AddSkillParams { skill, owner }: AddSkillParams) -> Result<(), Faults> {
        let mut skill = Skill::from(skill);
        skill.owner.clone_from(&owner);
        self.host().runtime().add_skill(skill.clone())?;
        lock(&self.skill_changes.0).insert((skill.name.clone(), owner), Some(skill));
        Ok(())
    }

    pub fn remove_skill(&self, RemoveSkillParams { name, owner }: RemoveSkillParams) -> Result<(), Faults> {
        if !self.host().runtime().remove_skill(&name, owner.as_deref()) {
            let whose = owner.map_or("no public skill".into(), |id| format!("no skill of '{id}'"));
            return Err(Faults::new(ErrorKind::NotFound, format!("{whose} is named '{name}': see `skills`")));
        }
        lock(&self.skill_changes.0).insert((name, owner), None);
        Ok(())
    }

    pub fn remove_skills_of(&self, owner: &str) {
        let runtime = self.host().runtime();
        for skill in runtime.skills(&rolecast::Caller::new(owner)) {
            runtime.remove_skill(&skill.name, Some(owner));
        }
        lock(&self.skill_changes.0).retain(|(_, id), _| id.as_deref() != Some(owner));
    }

    pub async fn declared(&self, params: DeclaredParams) -> Result<Declared, Faults> {
        self.with_declared(params.name, |_| Ok(())).await
    }

    pub async fn approve_skill(
        &self,
        ApproveSkillParams { name, revoke }: ApproveSkillParams,
    ) -> Result<Declared, Faults> {
        self.with_declared(name, move |declared| if revoke { declared.revoke() } else { declared.approve() }).await
    }

    async fn with_declared(
        &self,
        name: String,
        act: impl FnOnce(&rolecast::host::Declared) -> Result<(), Faults> + Send + 'static,
    ) -> Result<Declared, Faults> {
        let host = self.host().clone();
        let work = move || {
            let found = host.setup().declared(&host.setup().discover()?, &name)?;
            act(&found)?;
            Ok(Declared {
                approved: found.is_approved(),
                name: found.name,
                tools: found.tools,
                hosts: found.hosts,
                secrets: found.secrets,
                packages: found.packages,
                hooks: found.hooks,
                servers: found.servers,
            })
        };
        spawn_blocking(work).await.map_err(|error| Faults::new(ErrorKind::Other, error.to_string()))?
    }
}
