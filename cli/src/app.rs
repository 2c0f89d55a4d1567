//! Turns settings into a runtime.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use rolecast::mcp::McpServers;
use rolecast::packages::{Installer, install_skill};
use rolecast::skills::{builtin, create_skill};
use rolecast::web::{SearchEngine, web_fetch, web_search};
use rolecast::{Caller, Limits, Policy, Rule, Run, Runtime, RuntimeBuilder, Skill, SqliteJournal, Tool, Workspace};

use crate::catalog::{created_skills, load_if_path};
use crate::models::{Models, embedded};
use crate::settings::{Rules, Settings, digest};
use crate::terminal;

/// Shorter keys are placeholders for servers that need none, and blanking them would garble results.
pub const SHORTEST_KEY: usize = 12;

#[derive(Clone)]
pub struct App {
    pub workspace: PathBuf,
    /// Where the user's state lives.
    pub home: PathBuf,
    /// The flags and variables alone.
    pub given: Settings,
    pub settings: Settings,
    pub json: bool,
    pub host: Host,
}

/// What an application adds through `serve`.
#[derive(Clone, Copy, Default)]
pub struct Host {
    pub has_tools: bool,
    pub has_hooks: bool,
}

pub fn home() -> Result<PathBuf> {
    let named = std::env::var_os("ROLECAST_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let home = named.or_else(|| Some(std::env::home_dir()?.join(".rolecast")));
    Ok(std::path::absolute(home.context("there is no home folder: set ROLECAST_HOME")?)?)
}

pub fn workspace(flag: Option<PathBuf>) -> Result<PathBuf> {
    let named = flag.or_else(|| std::env::var_os("ROLECAST_WORKSPACE").map(Into::into)).unwrap_or(".".into());
    let folder = named.canonicalize().ok().filter(|path| path.is_dir());
    folder.with_context(|| format!("--workspace {}: there is no such folder", named.display()))
}

pub fn open_journal() -> Result<SqliteJournal> {
    Ok(SqliteJournal::open(home()?.join("journal/runs.db"))?)
}

impl App {
    pub fn new(workspace: Option<PathBuf>, given: Settings, json: bool) -> Result<Self> {
        let is_named = workspace.is_some() || std::env::var_os("ROLECAST_WORKSPACE").is_some();
        let (workspace, home) = (self::workspace(workspace)?, home()?);
        let above = workspace.ancestors().find(|folder| folder.join("rolecast.toml").is_file());
        if let Some(folder) = above.filter(|folder| !is_named && *folder != workspace && *folder != home) {
            let folder = folder.display();
            terminal::warning(&format!(
                "the rules and skills of {folder} do not hold here: pass --workspace to choose"
            ));
        }
        Installer::recover(&workspace)?;
        Ok(Self {
            settings: given.clone().with_files(&workspace, &home)?,
            given,
            workspace,
            home,
            json,
            host: Host::default(),
        })
    }

    /// A runtime for looking at skills, which never opens a model.
    pub fn runtime(&self) -> Result<Runtime> {
        self.finish(self.builder(Models::new(self))?)
    }

    /// Everything but the journal and who answers approvals. Skill files that did not load are reported.
    pub fn builder(&self, models: Models) -> Result<RuntimeBuilder> {
        let found = self.discover()?;
        terminal::problems(&found.problems);
        self.builder_for(found.skills, models)
    }

    pub fn builder_for(&self, mut skills: Vec<Skill>, models: Models) -> Result<RuntimeBuilder> {
        let settings = &self.settings;
        let engine = settings.search_engine.as_deref().map_or(Ok(SearchEngine::from_env()), SearchEngine::named)?;
        let keys = models
            .keys()
            .into_iter()
            .chain(engine.key().map(Into::into))
            .filter(|key| key.len() >= SHORTEST_KEY)
            .collect::<Vec<_>>();
        let tools = self.tools(&skills, engine)?;
        if settings.no_builtins != Some(true) {
            skills.push(builtin::tools_guide(&tools.iter().map(|tool| (**tool.spec()).clone()).collect::<Vec<_>>()));
        }
        let rules = Rules {
            allow: settings.allow.clone(),
            ask: settings.ask.clone(),
            deny: settings.deny.clone(),
            default: settings.default,
        };
        let mut builder = models
            .builder()
            .tools(tools)
            .skills(skills)
            .policy(policy(&rules)?)
            .limits(settings.limits(Limits::default()));
        builder = keys.into_iter().fold(builder, RuntimeBuilder::conceal);
        builder = settings.tool_aliases.iter().fold(builder, |builder, (alias, tool)| builder.tool_alias(alias, tool));
        for (name, rules) in &settings.roles {
            builder = builder.role(name, policy(rules)?);
        }
        if !settings.untrusted_ask.is_empty() {
            builder = builder.also_ask(parse(&settings.untrusted_ask)?);
        }
        if !settings.direct.is_empty() {
            builder = builder.direct(parse(&settings.direct)?);
        }
        for grant in &settings.grant {
            let (skill, rules) =
                grant.split_once('=').with_context(|| format!("--grant {grant}: write it as SKILL=RULE"))?;
            builder = builder.grant(skill.trim(), Rule::parse_list(rules)?);
        }
        self.with_servers(crate::traces::attach(builder)?)
    }

    pub fn servers(&self) -> Result<McpServers> {
        let mut servers = McpServers::from_value(self.settings.mcp_servers.clone().into(), "[mcp-servers]")?;
        for file in self.settings.mcp_config.iter().rev() {
            servers = servers.merge(McpServers::from_file(file)?);
        }
        Ok(servers)
    }

    /// Adds the MCP servers, and the hooks that start some with the caller's credentials. None starts yet.
    fn with_servers(&self, mut builder: RuntimeBuilder) -> Result<RuntimeBuilder> {
        for (name, hook) in &self.settings.hooks {
            let skills = hook
                .skills
                .iter()
                .map(rolecast::skills::load)
                .collect::<Result<Vec<_>, _>>()
                .with_context(|| format!("[hooks.{name}]"))?;
            let own = McpServers::from_value(hook.servers.clone().into(), &format!("[hooks.{name}.servers]"))?;
            builder = builder.hook(name, skills, own.into_hook());
        }
        Ok(builder.servers(self.servers()?))
    }

    pub fn finish(&self, builder: RuntimeBuilder) -> Result<Runtime> {
        let runtime = builder.build()?;
        self.check_spelling(&runtime)?;
        Ok(runtime)
    }

    fn tools(&self, skills: &[Skill], engine: SearchEngine) -> Result<Vec<Tool>> {
        let workspace = self.tool_workspace(skills)?;
        let writing = workspace.writing_tools().into_iter().map(Tool::needs_confirmation).collect();
        let (root, home) = (self.workspace.clone(), self.home.clone());
        let create = create_skill(move |caller, scope| Some(created_skills(&root, &home, caller.id(), scope)));
        let install = install_skill(self.installers(None)?);
        let others = vec![web_fetch(), web_search(engine), embedded::search(&self.home, false).tool(), create, install];
        Ok([workspace.reading_tools(), writing, workspace.shell_tools(), others].concat())
    }

    fn tool_workspace(&self, skills: &[Skill]) -> Result<Workspace> {
        let settings = &self.settings;
        let mut workspace = Workspace::new(&self.workspace)?;
        for folder in &settings.add_dir {
            workspace = workspace.add_dir(folder).context("--add-dir")?;
        }
        // A link in a skills folder can lead anywhere, and the skill is then kept where it leads.
        let folders: Vec<_> = self.skill_folders()?.into_iter().map(|(folder, _)| folder).collect();
        let linked = skills
            .iter()
            .filter_map(|skill| skill.folder.as_ref())
            .filter(|own| !folders.iter().any(|folder| own.starts_with(folder)));
        let activated = settings.skill.iter().map(PathBuf::from).filter(|path| path.is_absolute());
        let guarded =
            linked.cloned().chain(activated).chain(settings.skills_dir.clone()).chain(settings.mcp_config.clone());
        workspace = workspace.protect(guarded.chain([self.home.clone()]));
        workspace = ["journal", "rolecast.toml", "history"]
            .into_iter()
            .fold(workspace, |w, name| w.keep_secret(self.home.join(name)));
        Ok(workspace
            .cache(self.cache())
            .pass_env(&settings.env)
            .network(settings.net == Some(true))
            .sandbox(settings.no_sandbox != Some(true)))
    }

    /// The sandbox's build caches for this workspace.
    pub fn cache(&self) -> PathBuf {
        self.home.join("caches").join(&digest(self.workspace.as_os_str().as_encoded_bytes())[..16])
    }

    pub fn caller(&self) -> Result<Caller> {
        let mut caller = self.settings.caller.as_ref().map(Caller::new).unwrap_or_default();
        if let Some(role) = &self.settings.role {
            caller = caller.with_role(role);
        }
        for pair in &self.settings.credential {
            let (name, variable) = pair.split_once('=').context("write --credential as NAME=VARIABLE")?;
            // What follows `=` may be the secret itself, by mistake, so it is not repeated.
            let secret = std::env::var(variable)
                .map_err(|_| anyhow!("--credential {name}: its environment variable is not set"))?;
            caller = caller.with_credential(name, secret);
        }
        Ok(caller)
    }

    /// Makes the root of a run these skills, each a name or a path.
    pub fn activate(&self, runtime: &Runtime, run: Run, skills: &[String]) -> Result<Run> {
        let caller = self.caller()?;
        skills.iter().try_fold(run.caller(caller.clone()), |run, word| {
            Ok(match load_if_path(word, |name| runtime.skill(name, &caller).is_some())? {
                Some(skill) => run.skill(skill),
                None if runtime.skill(word, &caller).is_none() && Installer::pins(&self.workspace, word) => {
                    bail!("'{word}' is in rolecast.lock, but does not load: run `rolecast sync`")
                }
                None => run.skill(word.as_str()),
            })
        })
    }
}

pub fn parse<'a>(lists: impl IntoIterator<Item = &'a String>) -> Result<Vec<Rule>> {
    Ok(lists.into_iter().map(|list| Rule::parse_list(list)).collect::<Result<Vec<_>, _>>()?.concat())
}

fn policy(rules: &Rules) -> Result<Policy> {
    Ok(Policy {
        allow: parse(&rules.allow)?,
        ask: parse(&rules.ask)?,
        deny: parse(&rules.deny)?,
        default: rules.default,
    })
}
