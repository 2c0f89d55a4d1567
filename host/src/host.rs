//! An open host, and how runs start on it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use rolecast_core::journal::Journal;
use rolecast_core::{
    Caller, ErrorKind, Faults, Policy, Rule, Run, Runtime, Skill, SkillRef, SlashCommands, slash_command,
};
use rolecast_mcp::SkillServer;
use serde_json::Value;

use crate::error::{Result, blocking};
use crate::later_rules::LaterRules;
use crate::models::Models;
use crate::models::own::OpenModels;
use crate::note::Note;
use crate::settings::OnAsk;
use crate::{HostBuilder, Settings, Setup};

/// Runs skills in one workspace or none, with the config, models, tools, safe defaults and journal of the `rolecast` command.
///
/// One host serves any number of runs and callers at once, and clones are cheap.
///
/// ```no_run
/// # use rolecast_host::Host;
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let host = Host::open(".").await?;
/// let result = host.start("researcher", "How is logging set up here?").await?;
/// println!("{}", result.content);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Host {
    pub(crate) setup: Arc<Setup>,
    pub(crate) runtime: Runtime,
    pub(crate) journal: Option<Arc<dyn Journal>>,
    pub(crate) options: OpenOptions,
    pub(crate) open_models: Arc<OpenModels>,
    pub(crate) temporal: crate::temporal::Connection,
    caller: Caller,
}

/// How [`Setup::open`] opens a host. The default checks the model and uses the journal.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct OpenOptions {
    check_model: bool,
    use_journal: bool,
    pub(crate) is_remote: bool,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { check_model: true, use_journal: true, is_remote: false }
    }
}

impl OpenOptions {
    /// For a client that submits its runs to Temporal. The workers have the model, and the server keeps the record.
    pub fn remote() -> Self {
        Self { check_model: false, use_journal: false, is_remote: true }
    }

    /// Whether a missing key or a bad model name is an error at once. If not, the first request to the model fails.
    pub fn check_model(self, check_model: bool) -> Self {
        Self { check_model, ..self }
    }

    /// Whether runs are recorded. The `no-journal` setting turns that off too.
    pub fn use_journal(self, use_journal: bool) -> Self {
        Self { use_journal, ..self }
    }
}

impl Setup {
    /// Finds the skills, builds the runtime and checks the rules against it.
    pub async fn open(self, options: OpenOptions) -> Result<Host> {
        blocking(move || {
            let journal = if options.use_journal { self.journal()? } else { None };
            self.open_with(options, journal)
        })
        .await
    }

    pub(crate) fn open_with(mut self, options: OpenOptions, journal: Option<Arc<dyn Journal>>) -> Result<Host> {
        if let Some(problem) = self.settings.lapsed_trust.clone() {
            return Err(Faults::new(ErrorKind::Forbidden, problem));
        }
        self.records_changes = journal.is_some();
        let mut models = Models::new(&self);
        if options.check_model {
            models = models.checked()?;
        }
        let mut found = self.discover_and_report()?;
        self.keep_to_given_model(&mut found.skills);
        self.report_unavailable(&found.skills)?;
        let mut consent = self.consent(&mut found);
        self.report_replaced_skills(&found, &consent.approved);
        consent.notices.drain(..).for_each(|notice| self.notify(notice));
        let mut builder = self.add_caller_skills(self.builder_for(found, consent, &models)?);
        if let Some(journal) = &journal {
            builder = builder.journal(journal.clone()).note(Note::of(&self).to_json()?);
        }
        let extensions = &self.builder.extensions;
        if self.settings.on_ask.is_none() {
            builder =
                extensions.approver.iter().chain(&extensions.on_question).fold(builder, |builder, add| add(builder));
        }
        let later_rules = LaterRules::new(self.clone());
        builder = builder.narrow_each_run(move |caller| later_rules.policies(caller));
        let runtime = self.build_checked(builder)?;
        let caller = self.caller()?;
        Ok(Host {
            setup: Arc::new(self),
            runtime,
            journal,
            options,
            open_models: Arc::default(),
            temporal: Default::default(),
            caller,
        })
    }

    /// Makes a run wait for approval if the settings say so.
    pub(crate) fn apply_on_ask(&self, run: Run) -> Run {
        run.wait_for_approval(self.settings.on_ask == Some(OnAsk::Wait))
    }
}

impl Host {
    /// Opens a workspace as the command would with no flags. Use [`Host::builder`] to hear of its notices.
    pub async fn open(workspace: impl Into<PathBuf>) -> Result<Self> {
        Self::builder().workspace(workspace).open().await
    }

    /// Starts a host that has settings, tools, skills or an approver from the application.
    ///
    /// It has no workspace unless [one is named](HostBuilder::workspace).
    pub fn builder() -> HostBuilder {
        HostBuilder::default()
    }

    /// Prepares a run of a skill, which is a name or a [`Skill`]. Await the run for its result.
    pub fn start(&self, skill: impl Into<SkillRef>, prompt: impl Into<String>) -> Run {
        self.prompt(prompt).skill(skill)
    }

    /// Prepares a run that has no skill yet. [`Host::activate`] adds some.
    ///
    /// A prompt of the form `/NAME ARGUMENTS` is [expanded](Run::slash_commands), if the root could call that skill.
    pub fn prompt(&self, prompt: impl Into<String>) -> Run {
        self.setup.apply_on_ask(self.runtime.run(prompt).caller(self.caller()).slash_commands(SlashCommands::Granted))
    }

    /// Prepares a run that is one tool call, under the same permission check as a model's.
    pub fn call(&self, tool: impl Into<String>, arguments: Value) -> Run {
        self.setup.apply_on_ask(self.runtime.call(tool, arguments).caller(self.caller()))
    }

    /// Makes these skills the root of a run. Each is a name or a path, as in the `skill` setting.
    ///
    /// The names are those that the run's caller can see, so call [`Run::caller`] first.
    pub async fn activate(&self, run: Run, skills: &[String]) -> Result<Run> {
        let caller = run.get_caller().clone();
        if skills.iter().all(|name| self.runtime.skill(name, &caller).is_some()) {
            // No file needs to be read.
            return self.setup.activate(&self.runtime, run, skills);
        }
        self.runtime.load_caller_skills(&caller).await?;
        let host = self.clone();
        let skills = skills.to_vec();
        blocking(move || host.setup.activate(&host.runtime, run, &skills)).await
    }

    /// The skills that the host's caller can start as `/NAME`, by name.
    pub fn slash_commands(&self) -> Vec<Arc<Skill>> {
        let mut skills = self.runtime.skills(&self.caller);
        skills.retain(|skill| skill.is_user_invocable());
        skills
    }

    /// Whether the config has taken back a permission since the host opened. It then starts no run, so open it again.
    pub fn is_outdated(&self) -> bool {
        self.prompt("").validate().is_err_and(|faults| faults.kind() == ErrorKind::Conflict)
    }

    /// Whether the skill folders have gained a skill since the host opened. [`Host::reopen`] brings it in.
    pub async fn has_new_skills(&self) -> Result<bool> {
        let setup = self.setup.clone();
        let found = blocking(move || setup.discover()).await?;
        Ok(found.skills.iter().any(|skill| self.runtime.skill(&skill.name, &self.caller).is_none()))
    }

    /// Whether a line has the form `/NAME ARGUMENTS`, and names a skill or a prompt of a configured MCP server.
    pub fn is_slash_command(&self, line: &str) -> bool {
        let is_known =
            |name| self.runtime.skill(name, &self.caller).is_some() || self.runtime.server_of(name).is_some();
        slash_command(line).is_some_and(|(name, _)| is_known(name))
    }

    /// Adds a policy to one run, after checking its restrictions for misspelled names.
    pub async fn restrict(&self, run: Run, policy: Policy) -> Result<Run> {
        self.check_policy(&policy, &run.tool_names()).await?;
        Ok(run.policy(policy))
    }

    /// Checks a policy's restrictions for misspelled names. `more_tools` are those that the host does not have itself.
    pub async fn check_policy(&self, policy: &Policy, more_tools: &[String]) -> Result<()> {
        let is_for_host = |rule: &&Rule| !more_tools.iter().any(|name| name == rule.tool());
        let rules: Vec<_> = policy.deny.iter().chain(&policy.ask).filter(is_for_host).cloned().collect();
        let host = self.clone();
        let has_hooks = !host.setup.builder.extensions.hooks.is_empty();
        blocking(move || host.setup.check_restrictions(&host.runtime, &rules, |_| has_hooks)).await
    }

    /// A host like this one and on its journal, which has read the config, the skills and their approvals again.
    pub async fn reopen(&self) -> Result<Self> {
        let host = self.clone();
        blocking(move || Setup::load(host.setup.builder.clone())?.open_with(host.options, host.journal)).await
    }

    /// The runtime. Runs that start on it directly are recorded with this host's settings too.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// The skills as an MCP server. Its clients answer approvals and questions, unless `on-ask` is set.
    pub fn mcp_server(&self) -> SkillServer {
        let (setup, workspace) = (self.setup.clone(), OnceLock::new());
        let has_secret = move |file: &Path, bytes: &[u8]| match workspace.get_or_init(|| setup.plain_workspace()) {
            Ok(workspace) => workspace.as_ref().is_some_and(|it| it.secret_finder()(file, bytes).is_some()),
            Err(_) => true,
        };
        let server = SkillServer::new(self.runtime.clone(), self.caller());
        server.elicitation(self.settings().on_ask.is_none()).withhold(has_secret)
    }

    /// The text with the workspace's secrets blanked, as they are in a command's output. It blocks.
    pub fn blank(&self, text: &str) -> Result<String> {
        Ok(self.setup.plain_workspace()?.map_or_else(|| text.into(), |workspace| workspace.blanker()(text)))
    }

    /// The root's model, as the settings name it.
    pub fn model_name(&self) -> String {
        crate::models::root_model(&self.setup).0
    }

    /// The workspace and its settings.
    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// The settings that hold, from every source.
    pub fn settings(&self) -> &Settings {
        &self.setup.settings
    }

    /// The caller that the settings describe. Runs are for this caller unless [`Run::caller`] names another.
    pub fn caller(&self) -> Caller {
        self.caller.clone()
    }

    /// The journal, if runs are recorded.
    pub fn journal(&self) -> Option<&Arc<dyn Journal>> {
        self.journal.as_ref()
    }
}
