//! What is in effect for a host, and what is wrong with each part.

use std::time::Duration;

use rolecast_core::ToolServers;
use rolecast_mcp::McpServers;
use rolecast_tools::Workspace;
use serde::Serialize;

use crate::error::{Result, invalid};
use crate::models::{Models, provider_of, root_model};
use crate::settings::{ClaudeFile, ConfigFile, Trust};
use crate::{ModelSource, Setup};

const MAX_START_TIME: Duration = Duration::from_secs(20);

/// One line of a [diagnosis](Setup::diagnose).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// `model`, `sandbox`, `config`, `skills` or `server`.
    pub part: &'static str,
    /// What is in effect.
    pub state: String,
    /// What is wrong with it.
    pub problems: Vec<String>,
}

impl Finding {
    /// A finding with these problems, if any.
    pub fn new(part: &'static str, state: impl Into<String>, problems: impl IntoIterator<Item: ToString>) -> Self {
        Self { part, state: state.into(), problems: problems.into_iter().map(|it| it.to_string()).collect() }
    }
}

impl Setup {
    /// Looks at the model, the sandbox, the config files, the skills and the MCP servers.
    ///
    /// It runs one harmless command in the sandbox, and starts each server that a run could. It sends the model nothing.
    pub async fn diagnose(&self) -> Result<Vec<Finding>> {
        let setup = self.clone();
        let read = tokio::task::spawn_blocking(move || {
            let (skills, servers) = setup.skills_and_servers();
            ([vec![setup.model()], setup.configs(), skills].concat(), servers)
        });
        let (mut findings, servers) = read.await.map_err(invalid)?;
        findings.insert(1, self.sandbox().await);
        findings.extend(servers.unreadable().map(|fault| Finding::new("server", "one that cannot be read", [fault])));
        let names = servers.names();
        findings.extend(futures::future::join_all(names.iter().map(|name| server(&servers, name))).await);
        Ok(findings)
    }

    fn model(&self) -> Finding {
        let (name, source) = root_model(self);
        let origin = match source {
            None => "as given",
            Some(ModelSource::Config) => "from the config",
            Some(ModelSource::ApiKey) => "as its key is set",
            Some(ModelSource::Embedded) => {
                let problem = "no model is configured and no key is set. Set a provider's key, or pass --model";
                return Finding::new("model", format!("{name}, the small embedded model"), [problem]);
            }
        };
        // Opening the embedded model could download it.
        let fault = if provider_of(&name) == "local" { None } else { Models::new(self).checked().err() };
        Finding::new("model", format!("{name}, {origin}"), fault)
    }

    async fn sandbox(&self) -> Finding {
        let Some(root) = &self.workspace else {
            return Finding::new("sandbox", "not needed without a workspace", [""; 0]);
        };
        if self.settings.no_sandbox == Some(true) {
            return Finding::new("sandbox", "off", ["with no-sandbox, commands have all of your access"]);
        }
        let network =
            if self.settings.net == Some(true) { "the whole network" } else { "only the hosts that you allow" };
        let (form, fault) = Workspace::try_sandbox(root).await;
        Finding::new("sandbox", format!("{form}; commands reach {network}"), fault)
    }

    fn configs(&self) -> Vec<Finding> {
        const UNTRUSTED: &str =
            "it is not trusted as it stands, so only its restrictions hold. Read it, then run `rolecast trust`";
        let own = ConfigFile::find(&self.home).ok().flatten().map(|file| (file.path, true));
        let of_project = self.project.configs(&self.home).unwrap_or_default().into_iter();
        let of_project = of_project.map(|(_, file)| (file.path.clone(), Trust::of(&file, &self.home).is_given()));
        let of_claude = ClaudeFile::all(&self.project, &self.home).into_iter();
        let of_claude = of_claude.map(|file| (file.path.clone(), file.is_trusted || file.needs_trust_for().is_empty()));
        let named = self.settings.mcp_config.iter().map(|path| (path.clone(), true));
        let mut files: Vec<_> = of_project.chain(own).chain(of_claude).chain(named).collect();
        let mut seen = std::collections::HashSet::new();
        files.retain(|(path, _)| path.exists() && seen.insert(path.clone()));
        if files.is_empty() {
            return vec![Finding::new("config", "no file", [""; 0])];
        }
        let finding = |(path, holds): (std::path::PathBuf, bool)| {
            Finding::new("config", path.display().to_string(), (!holds).then_some(UNTRUSTED))
        };
        files.into_iter().map(finding).collect()
    }

    fn skills_and_servers(&self) -> (Vec<Finding>, McpServers) {
        let mut found = match self.discover() {
            Ok(found) => found,
            Err(fault) => return (vec![Finding::new("skills", "none", [fault])], McpServers::default()),
        };
        let mut consent = self.consent(&mut found);
        let is_off = |notice: &&crate::Notice| matches!(notice, crate::Notice::NotApproved { .. });
        let mut problems: Vec<_> = consent.notices.iter().filter(is_off).map(ToString::to_string).collect();
        if !found.problems.is_empty() {
            problems.push(format!("{} faults or warnings: `rolecast check` lists them", found.problems.len()));
        }
        let mut findings = vec![Finding::new("skills", format!("{} found", found.skills.len()), problems)];
        let servers = self.with_own_servers(std::mem::take(&mut consent.servers)).unwrap_or_default();
        let runtime = self.builder_for(found, consent, &Models::new(self)).and_then(|it| self.build_checked(it));
        findings.extend(runtime.err().map(|fault| Finding::new("config", "no run can start", [fault])));
        (findings, servers)
    }
}

async fn server(servers: &McpServers, name: &str) -> Finding {
    let problem = match tokio::time::timeout(MAX_START_TIME, servers.shared(name)).await {
        Ok(Ok(tools)) => return Finding::new("server", format!("{name}, with {} tools", tools.len()), [""; 0]),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it did not answer in {} seconds", MAX_START_TIME.as_secs()),
    };
    Finding::new("server", name, [problem])
}
