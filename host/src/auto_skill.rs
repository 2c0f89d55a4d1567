//! Chooses a run's skills from its prompt.

use std::sync::Arc;

use rolecast_core::{Run, Skill};
use rolecast_skills::Shortlist;

use crate::error::{Result, blocking};
use crate::{Host, Notice};

impl Host {
    /// Adds the skills that fit the run's prompt, which may be none, and gives their names. The skill for `role` is first.
    ///
    /// A search finds the best hits, and the run's model chooses among them. That is a run of its own, which comes out
    /// of this one's limits. So give the run its caller, model, policy and limits first.
    pub async fn choose_skills(&self, mut run: Run, role: Option<&str>) -> Result<(Run, Vec<String>)> {
        self.runtime().load_caller_skills(run.get_caller()).await?;
        // The root's skills start without approval, so a skill that would need one is left out.
        let mut candidates = run.sibling("").freely_callable_skills()?;
        candidates.retain(|skill| !run.get_skills().contains(&skill.name));

        let search = self.setup().search();
        let prompt = run.get_prompt().to_owned();
        let role = role.map(String::from);
        let (shortlist, by_search) = blocking(move || {
            let role = role.as_deref();
            Ok((search.shortlist(&candidates, &prompt, role), search.choose(&candidates, &prompt, role)))
        })
        .await?;

        let chosen;
        (run, chosen) = self.ask_model(run, &shortlist).await?;
        let chosen = chosen.unwrap_or_else(|reason| {
            self.setup().notify(Notice::SkillsChosenBySearch { reason });
            by_search
        });
        let mut names = Vec::new();
        for skill in chosen {
            let together = run.get_skills().iter().chain([&skill.name]);
            match together.fold(run.sibling(""), |trial, name| trial.skill(name.as_str())).validate() {
                Ok(()) => {
                    run = run.skill(skill.name.as_str());
                    names.push(skill.name.clone());
                }
                Err(faults) => {
                    let notice = Notice::ChosenSkillLeftOut { name: skill.name.clone(), reason: faults.to_string() };
                    self.setup().notify(notice);
                }
            }
        }
        Ok((run, names))
    }

    /// The run with what is left of its limits, and the model's choice or why there is none.
    async fn ask_model(&self, run: Run, shortlist: &Shortlist) -> Result<(Run, Choice)> {
        if shortlist.skills().is_empty() {
            return Ok((run, Ok(Vec::new())));
        }
        if self.options.is_remote {
            return Ok((run, Err("the model is on the workers".into())));
        }
        let result = shortlist.prepare(run.sibling(shortlist.question())).finish().await?;
        let limits = run.get_limits().less(result.steps, result.usage);
        Ok((run.limits(limits), shortlist.chosen(&result).map_err(|error| error.to_string())))
    }
}

type Choice = std::result::Result<Vec<Arc<Skill>>, String>;
