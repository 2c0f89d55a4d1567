//! A session: a [`Host`] with the client's settings, skills and callbacks.

use std::sync::Arc;

use rolecast::host::{HostBuilder, OpenOptions, Settings, Setup};
use rolecast::skills::Search;
use rolecast::tools::{Changes, Undone};
use rolecast::{Caller, Faults, Host, Run, Skill, did_you_mean};
use serde_json::{Map, Value, json};

use super::callbacks::{self, Owner};
use super::catalog::SkillChanges;
use super::messages::{self, Hit, OpenParams, ResumeOptions, RunOptions, SearchParams, camel_case};
use super::peer::Peer;
use super::{middleware, model};
use crate::traces;

pub struct Session {
    host: Host,
    search: Search,
    /// It is not set over HTTP, where there are no callbacks.
    peer: Option<Arc<Peer>>,
    pub skill_changes: SkillChanges,
}

impl Session {
    /// `builder` and `flags` hold the options of `rolecast serve`. The client's come before them.
    pub async fn open(
        peer: &Arc<Peer>,
        params: OpenParams,
        mut builder: HostBuilder,
        flags: Settings,
    ) -> Result<Self, Faults> {
        builder = builder.settings(read_settings(params.settings)?.over(flags)?);
        if let Some(folder) = params.workspace {
            builder = builder.workspace(folder);
        }
        let inline: Vec<_> = params.skills.into_iter().map(Skill::from).collect();
        for hook in params.hooks {
            builder = callbacks::add_hook(builder, peer, hook, &inline).await?;
        }
        if params.approver {
            builder = callbacks::add_approver(builder, peer);
        }
        if params.on_question {
            builder = callbacks::add_on_question(builder, peer);
        }
        if params.observer {
            builder = callbacks::add_observer(builder, peer, params.observed_events);
        }
        if params.scripted {
            builder = builder.model(model::scripted(peer));
        }
        builder = middleware::add_all(builder, peer, params.middleware);
        let setup = builder.skills(inline).tools(callbacks::tools(peer, Owner::Session, params.tools)?).load().await?;
        Ok(Self { peer: Some(peer.clone()), ..Self::on(setup).await? })
    }

    pub async fn on(setup: Setup) -> Result<Self, Faults> {
        let options = if setup.given().temporal.is_some() { OpenOptions::remote() } else { OpenOptions::default() };
        // Tools and search need no model, so if none is named, the first run reports what is missing.
        let names_a_model = setup.settings().model.is_some() || setup.settings().base_url.is_some();
        let host = setup.open(options.check_model(names_a_model)).await?;
        Ok(Self { search: host.setup().search(), host, peer: None, skill_changes: SkillChanges::default() })
    }

    /// A session like this one, which has read the skills' approvals again.
    pub async fn reopen(&self) -> Result<Self, Faults> {
        let host = self.host.reopen().await?;
        let skill_changes = self.skill_changes.repeat_on(host.runtime())?;
        Ok(Self { search: host.setup().search(), host, peer: self.peer.clone(), skill_changes })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub async fn run(&self, prompt: String, mut options: RunOptions) -> Result<Run, Faults> {
        let caller = self.caller(options.caller.take());
        let run = match (options.conversation.take(), &options.after) {
            (Some(_), Some(_)) => return Err("give `conversation` or `after`, and not both".into()),
            (Some(id), None) => self.host.prompt(prompt).caller(caller).conversation(id),
            (None, Some(run_id)) => {
                let earlier = self.host.runtime().session().caller(caller).after(run_id).await?;
                self.host.turn(&earlier, prompt)
            }
            (None, None) => self.host.prompt(prompt).caller(caller),
        };
        self.with_options(run, options).await
    }

    pub async fn call(&self, name: String, arguments: Value, mut options: RunOptions) -> Result<Run, Faults> {
        if options.after.is_some() || options.conversation.is_some() {
            return Err("a call has no conversation: leave out `after` and `conversation`".into());
        }
        if !options.history.is_empty() || !options.attachments.is_empty() || options.instructions.is_some() {
            return Err("a call has no prompt: leave out `history`, `attachments` and `instructions`".into());
        }
        if options.auto_skill || options.auto_skill_role.is_some() {
            return Err("a call has no prompt to choose skills for: leave out `autoSkill`".into());
        }
        let run = self.host.call(name, arguments).caller(self.caller(options.caller.take()));
        self.with_options(run, options).await
    }

    pub async fn resume(&self, id: String, options: ResumeOptions) -> Result<Run, Faults> {
        let run = self.host.resume(&id, self.caller(options.caller)).await?;
        traces::set_parent(&id, options.traceparent);
        let run = options.own_code.apply(&self.host, self.peer.as_ref(), &options.model_and_limits, run).await?;
        let run = options.model_and_limits.apply(&self.host, run).await?;
        Ok(options.answers.into_iter().chain(options.answer.map(Into::into)).fold(run, Run::answer))
    }

    pub fn tools(&self) -> Vec<&str> {
        self.host.runtime().tools().map(|tool| tool.name()).collect()
    }

    pub async fn diff(&self, params: messages::ChangesParams) -> Result<Changes, Faults> {
        self.host.diff(&params.run_id, &self.caller(params.caller)).await
    }

    pub async fn undo(&self, params: messages::ChangesParams) -> Result<Undone, Faults> {
        self.host.undo(&params.run_id, &self.caller(params.caller)).await
    }

    pub async fn redo(&self, params: messages::RedoParams) -> Result<Undone, Faults> {
        let files = params.files.into_iter().flatten().map(Into::into).collect();
        self.host.redo(&params.run_id, files, &self.caller(params.caller)).await
    }

    pub fn search(&self, SearchParams { query, limit }: SearchParams) -> Vec<Hit> {
        let skills = self.host.runtime().skills(&self.host.caller());
        let hits = self.search.rank(&skills, &[&query], limit.unwrap_or(10)).concat();
        hits.into_iter()
            .map(|hit| Hit {
                name: hit.skill.name.clone(),
                description: hit.skill.description.clone(),
                score: hit.score,
            })
            .collect()
    }

    async fn with_options(&self, run: Run, options: RunOptions) -> Result<Run, Faults> {
        let run = options.own_code.apply(&self.host, self.peer.as_ref(), &options.model_and_limits, run).await?;
        let run = options.model_and_limits.apply(&self.host, run).await?;
        let skills = options.skills.as_ref().unwrap_or(&self.host.settings().skill);
        let mut run = self.host.activate(run, skills).await?;
        for attachment in options.attachments {
            run = run.attach(attachment.read().await?);
        }
        for (name, value) in options.variables {
            run = run.variable(name, value);
        }
        if let Some(text) = options.instructions {
            run = run.instructions(text);
        }
        if !options.metadata.is_empty() {
            run = run.metadata(options.metadata);
        }
        run = run.history(options.history);
        if let Some(policy) = options.policy {
            run = self.host.restrict(run, policy).await?;
        }
        if options.auto_skill || options.auto_skill_role.is_some() {
            (run, _) = Box::pin(self.host.choose_skills(run, options.auto_skill_role.as_deref())).await?;
        }
        if let Some(schema) = options.output_schema {
            run = run.output_schema(schema.into());
        }
        if let Some(id) = options.run_id {
            traces::set_parent(&id, options.traceparent);
            run = run.id(id);
        }
        Ok(run)
    }

    pub fn caller(&self, given: Option<messages::Caller>) -> Caller {
        let Some(messages::Caller { id, role, credentials }) = given else { return self.host.caller() };
        let mut caller = Caller::new(id);
        if let Some(role) = role.or_else(|| self.host.settings().role.clone()) {
            caller = caller.with_role(role);
        }
        for (name, secret) in credentials {
            caller = caller.with_credential(name, secret);
        }
        caller
    }
}

/// Reads each setting on its own, so that an error can name it.
fn read_settings(given: Map<String, Value>) -> Result<Settings, Faults> {
    let defaults = json!(Settings::default());
    let keys: Vec<_> = defaults.as_object().into_iter().flat_map(Map::keys).collect();
    let wire_names: Vec<_> = keys.iter().map(|key| camel_case(key)).collect();
    let mut all = Map::new();
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let Some((key, _)) = keys.iter().zip(&wire_names).find(|(_, wire_name)| **wire_name == name) else {
            let hint = did_you_mean(&name, wire_names.iter().map(String::as_str));
            return Err(format!("there is no setting named '{name}'.{hint}").into());
        };
        serde_json::from_value::<Settings>(json!({ *key: value }))
            .map_err(|error| format!("the setting {name}: {error}"))?;
        all.insert(key.to_string(), value);
    }
    serde_json::from_value(all.into()).map_err(|error| error.to_string().into())
}
