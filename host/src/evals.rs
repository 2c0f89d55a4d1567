//! Sets up the bench that runs skills' evals under the user's settings.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rolecast_core::{Limits, Model, Rule, Runtime, Skill, ToolError, lock};
use rolecast_evals::{Bench, Improver, Mode, Stage, anchored};
use rolecast_packages::Installer;
use serde_json::json;

use crate::Setup;
use crate::error::{Result, prefixed};
use crate::models::Models;
use crate::runtime::SHORTEST_KEY;
use crate::settings::parse_rules;

/// The part of the home folder that holds the logs of `improve`.
pub(crate) const IMPROVEMENTS: &str = "improve";

/// The build caches that the temporary workspaces of a bench leave in the home folder.
#[derive(Clone, Default)]
pub struct BuildCaches(Arc<Mutex<Vec<PathBuf>>>);

impl BuildCaches {
    /// Removes them. Call it when the bench has finished.
    pub fn remove(&self) {
        for folder in lock(&self.0).drain(..) {
            // A case that ran no command has no cache.
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}

impl Setup {
    /// A bench on which each case runs in a temporary workspace, under these settings.
    ///
    /// `catalog` is the [preview runtime](Setup::preview_runtime_with) of `skills`. `compare` names more models to run
    /// each case on, and `judge` names the model that judges assertions.
    pub fn bench(
        &self,
        catalog: Runtime,
        skills: Vec<Skill>,
        mode: Mode,
        compare: &[String],
        judge: Option<&str>,
    ) -> Result<(Bench, BuildCaches)> {
        let models = Models::new(self);
        let models = if mode == Mode::Replay { models } else { models.checked()? };
        self.bench_on(&models, catalog, skills, mode, compare, judge)
    }

    /// An improver that runs the cases as [`Setup::bench`] does. The limits on calls, tokens and cost are its budget.
    pub fn improver(
        &self,
        catalog: Runtime,
        skills: Vec<Skill>,
        proposer: Option<&str>,
        judge: Option<&str>,
    ) -> Result<(Improver, BuildCaches)> {
        let models = Models::new(self).checked()?;
        let (bench, caches) = self.bench_on(&models, catalog, skills, Mode::Live, &[], judge)?;
        let mut improver = Improver::new(bench);
        if let Some(name) = proposer {
            improver.proposer = Some(models.checked_by_name(name).map_err(|faults| prefixed("--proposer", &faults))?);
        }
        improver.budget = self.settings.limits(Limits::default());
        if self.settings.no_journal != Some(true) {
            improver.logs = Some(self.home.join(IMPROVEMENTS));
        }
        // A larger budget goes on with the same work.
        let mut conditions = self.settings.clone();
        conditions.max_calls = None;
        conditions.max_tokens = None;
        conditions.max_cost = None;
        improver.conditions = json!(conditions).to_string();
        Ok((improver, caches))
    }

    /// Fails unless the skill's file is the user's own to edit.
    pub fn check_is_editable(&self, skill: &Skill) -> Result<()> {
        let name = &skill.name;
        let Some(folder) = &skill.folder else {
            return Err(format!("'{name}' is built in: save `rolecast show {name}` as a skill of your own").into());
        };
        let package = skill.plugin.as_ref().unwrap_or(name);
        let installs = [(self.workspace()?, ".agents/skills"), (self.home.as_path(), "skills")];
        if installs.iter().any(|(base, skills)| folder.starts_with(base.join(skills)) && Installer::pins(base, package))
        {
            return Err(format!("'{name}' is an installed package, whose files are pinned: improve its source").into());
        }
        Ok(())
    }

    pub(crate) fn bench_on(
        &self,
        models: &Models,
        catalog: Runtime,
        skills: Vec<Skill>,
        mode: Mode,
        compare: &[String],
        judge: Option<&str>,
    ) -> Result<(Bench, BuildCaches)> {
        let needs_model = mode != Mode::Replay;
        let caches = BuildCaches::default();
        let mut bench = Bench::new(catalog, self.stage_runtimes(skills, models.clone(), caches.clone()));
        if needs_model {
            bench.models = models_to_compare(models, compare)?;
            if let Some(name) = judge {
                bench.judge = Some(models.checked_by_name(name).map_err(|faults| prefixed("--judge", &faults))?);
            }
        }
        bench.mode = mode;
        bench.deny = self.rules_for_copied_files()?;
        bench.secrets = self.secrets(models);
        bench.search = self.search();
        bench.caller = self.caller()?;
        bench.judge_limits = self.settings.limits(Limits::default());
        bench.recordings = self.workspace()?.join(".rolecast/evals");
        Ok((bench, caches))
    }

    /// Gives the function that builds the runtime of one case.
    fn stage_runtimes(
        &self,
        skills: Vec<Skill>,
        models: Models,
        caches: BuildCaches,
    ) -> impl Fn(&Stage) -> std::result::Result<Runtime, ToolError> + use<> {
        let tiers: Vec<_> = self.settings.models.keys().map(|name| (name.clone(), models.shared(name))).collect();
        let mut template = self.clone();
        // Writing is safe to allow as long as the temporary workspace is the only folder that can be written.
        if template.settings.default.is_none() && template.settings.add_dir.is_empty() {
            template.settings.allow.push("write, edit, patch".into());
        }
        move |stage| {
            let mut setup = Setup { workspace: Some(stage.workspace.clone()), ..template.clone() };
            if stage.is_for_setup && setup.confines_commands_to_workspace() {
                setup.settings.allow.push("bash".into());
            }
            lock(&caches.0).push(setup.build_cache(&stage.workspace));
            let mut builder = setup.runtime_builder(
                skills.clone(),
                Default::default(),
                &models.clone().with_root(stage.model.clone()),
            )?;
            for (name, model) in &tiers {
                builder = builder.model(name, stage.taped(model.clone()));
            }
            Ok(builder.build()?)
        }
    }

    /// Whether a command can change nothing but the workspace, and can send nothing out.
    fn confines_commands_to_workspace(&self) -> bool {
        let settings = &self.settings;
        let is_open = settings.no_sandbox == Some(true) || settings.net == Some(true) || !settings.add_dir.is_empty();
        settings.default.is_none() && !is_open
    }

    /// A case may not copy a file that a run in the real workspace could not read unasked.
    fn rules_for_copied_files(&self) -> Result<Vec<Rule>> {
        let rules = parse_rules(self.settings.restrictions())?;
        let workspace = self.workspace()?;
        Ok(rules.iter().filter_map(|rule| anchored(rule, workspace)).collect())
    }

    /// The values that must stay out of recordings and reports.
    fn secrets(&self, models: &Models) -> Vec<String> {
        let credentials = self.settings.credential.iter().filter_map(|pair| Some(pair.split_once('=')?.1));
        let variables = credentials.chain(self.settings.env.iter().map(String::as_str));
        let secrets = variables.filter_map(|name| std::env::var(name).ok()).chain(models.keys());
        secrets.filter(|secret| secret.len() >= SHORTEST_KEY).collect()
    }
}

fn models_to_compare(models: &Models, others: &[String]) -> Result<Vec<Arc<dyn Model>>> {
    let mut all = vec![models.shared(&models.name)];
    for name in others {
        let model = models.checked_by_name(name).map_err(|faults| prefixed(format!("--compare {name}"), &faults))?;
        if all.iter().any(|other| other.name() == model.name()) {
            return Err(format!("--compare {name}: it runs already").into());
        }
        all.push(model);
    }
    Ok(all)
}
