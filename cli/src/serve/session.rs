//! A session: the command's own [`App`], with the client's skills and callbacks added.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use rolecast::skills::Search;
use rolecast::{Caller, Delegate, Limits, Policy, Run, Runtime, RuntimeBuilder, Skill, SqliteJournal, did_you_mean};
use serde_json::{Map, Value, json};

use super::host;
use super::messages::{self, Hit, OpenParams, ResumeOptions, RunOptions, SearchParams, camel_case};
use super::peer::Peer;
use crate::app::{App, Host, parse};
use crate::commands::start_of;
use crate::models::{Models, embedded};
use crate::settings::Settings;

pub struct Session {
    app: App,
    models: Models,
    runtime: Runtime,
    journal: Option<SqliteJournal>,
    search: Search,
}

impl Session {
    pub fn open(peer: &Arc<Peer>, params: OpenParams, workspace: Option<PathBuf>, flags: Settings) -> Result<Self> {
        let given = settings(params.settings)?.over(flags)?.with_environment()?;
        let mut app = App::new(params.workspace.or(workspace), given, true)?;
        ensure!(app.given.temporal.is_none(), "a session runs in its own process: leave out the temporal setting");
        app.host = Host { has_tools: !params.tools.is_empty(), has_hooks: !params.hooks.is_empty() };
        // What was given is stored with each run, and these tables may hold secrets.
        (app.given.models, app.given.mcp_servers, app.given.hooks) = Default::default();
        // Tools and search need no model, so without one that is named, the first run reports what is missing.
        let models = match app.settings.model.as_ref().or(app.settings.base_url.as_ref()) {
            Some(_) => Models::new(&app).checked()?,
            None => Models::new(&app),
        };
        let (journal, inline) = (app.journal()?, params.skills.into_iter().map(Skill::from).collect::<Vec<_>>());
        let mut builder = journal.iter().cloned().fold(app.builder(models.clone())?, RuntimeBuilder::journal);
        for hook in params.hooks {
            builder = host::hook(builder, peer, hook, &inline)?;
        }
        if params.approver && app.settings.on_ask.is_none() {
            builder = host::approver(builder, peer);
        }
        let runtime = app.finish(builder.skills(inline).tools(host::tools(peer, params.tools)?))?;
        Ok(Self { search: embedded::search(&app.home, false), app, models, runtime, journal })
    }

    pub async fn run(&self, prompt: String, mut options: RunOptions) -> Result<Run> {
        let caller = self.caller(options.caller.take())?;
        let run = match &options.after {
            Some(id) => self.runtime.session().caller(caller.clone()).after(id).await?.turn(prompt),
            None => self.runtime.run(prompt),
        };
        self.configured(run, caller, options)
    }

    pub fn call(&self, name: String, arguments: Value, mut options: RunOptions) -> Result<Run> {
        ensure!(options.after.is_none(), "a call has no conversation: leave out `after`");
        self.configured(self.runtime.call(name, arguments), self.caller(options.caller.take())?, options)
    }

    pub async fn resume(&self, id: String, ResumeOptions { answer, caller, .. }: ResumeOptions) -> Result<Run> {
        let journal = self.journal.as_ref().context("resume needs the journal: leave out no-journal")?;
        let mut app = self.app.clone();
        let start = start_of(journal, &id).await?;
        if let Some(workspace) = start.workspace {
            ensure!(workspace == app.workspace, "run {id} began in {}: open a session there", workspace.display());
        }
        // As with the flags of `rolecast resume`, the session's settings come first, and the run's own still hold.
        let Settings { allow, deny, ask, default, direct, .. } = start.settings;
        let is_as_narrow = direct.is_empty() || !app.settings.direct.is_empty();
        ensure!(is_as_narrow, "run {id} began with direct rules: open a session with them");
        let default = default.filter(|_| app.settings.default.is_none());
        let allow = parse(allow.iter().chain(&app.settings.allow))?;
        let earlier = Policy { allow, deny: parse(&deny)?, ask: parse(&ask)?, default };
        app.settings.default = app.settings.default.or(default);
        for (now, then) in [(&mut app.settings.deny, deny), (&mut app.settings.ask, ask)] {
            now.retain(|rule| !then.contains(rule));
            now.extend(then);
        }
        let limits = app.settings.limits(Limits::default());
        let run = self.runtime.resume(id).caller(self.caller(caller)?).policy(earlier).limits(limits);
        Ok(app.recallable(answer.into_iter().fold(run, Run::answer), &self.models, start.is_chat))
    }

    pub fn tools(&self) -> Vec<&str> {
        self.runtime.tools().map(|tool| tool.name()).collect()
    }

    pub fn search(&self, SearchParams { query, limit }: SearchParams) -> Result<Vec<Hit>> {
        let skills = self.runtime.skills(&self.app.caller()?);
        let hits = self.search.rank(&skills, &[&query], limit.unwrap_or(10)).concat().into_iter();
        Ok(hits
            .map(|hit| Hit {
                name: hit.skill.name.clone(),
                description: hit.skill.description.clone(),
                score: hit.score,
            })
            .collect())
    }

    fn configured(&self, run: Run, caller: Caller, options: RunOptions) -> Result<Run> {
        let skills = options.skills.as_ref().unwrap_or(&self.app.settings.skill);
        let mut run = self.app.activate(&self.runtime, run, skills)?.caller(caller);
        run = options.delegates.into_iter().map(Delegate::to).fold(run, Run::delegate);
        let closing = options.policy.iter().flat_map(|policy| policy.deny.iter().chain(&policy.ask));
        self.app.check_restrictions(&self.runtime, closing, self.app.host.has_hooks)?;
        run = options.policy.into_iter().fold(run, Run::policy);
        run = options.output_schema.into_iter().map(Value::from).fold(run, Run::output_schema);
        run = options.run_id.into_iter().fold(run, Run::id);
        Ok(if self.journal.is_some() { self.app.recallable(run, &self.models, false) } else { run })
    }

    fn caller(&self, given: Option<messages::Caller>) -> Result<Caller> {
        let Some(messages::Caller { id, role, credentials }) = given else { return self.app.caller() };
        let caller = role.or(self.app.settings.role.clone()).into_iter().fold(Caller::new(id), Caller::with_role);
        Ok(credentials.into_iter().fold(caller, |caller, (name, secret)| caller.with_credential(name, secret)))
    }
}

/// Reads each setting alone, so that an error names it.
fn settings(given: Map<String, Value>) -> Result<Settings> {
    let known: Map<_, _> = serde_json::from_value(json!(Settings::default()))?;
    let names: Vec<_> = known.keys().map(|key| camel_case(key)).collect();
    let mut all = Map::new();
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_null()) {
        let hint = || did_you_mean(&name, names.iter().map(String::as_str));
        let found = known.keys().zip(&names).find(|(_, known)| **known == name);
        let (key, _) = found.ok_or_else(|| anyhow!("there is no setting named '{name}'.{}", hint()))?;
        serde_json::from_value::<Settings>(json!({ key: value })).with_context(|| format!("the setting {name}"))?;
        all.insert(key.clone(), value);
    }
    Ok(serde_json::from_value(all.into())?)
}
