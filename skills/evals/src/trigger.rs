//! The cases that test whether a skill is chosen for a prompt, among the skills that are installed.

use std::sync::Arc;

use rolecast_core::{Model, Runtime, Skill, ToolError};
use rolecast_skills::Search;

use crate::{Bench, Mode, Trial};

impl Bench {
    /// Makes the choice that `--auto-skill` would.
    pub(crate) async fn try_trigger(
        &self,
        skill: &Skill,
        prompt: &str,
        should_trigger: bool,
        model: Arc<dyn Model>,
    ) -> Result<Trial, ToolError> {
        // A recording must fit on a machine that has no embedding models.
        let search = if self.mode == Mode::Live { self.search.clone() } else { Search::default() };
        let shortlist = search.shortlist(&self.installed_with(skill)?, prompt, None);
        let is_among = |skills: &[Arc<Skill>]| skills.iter().any(|other| other.name == skill.name);
        if !is_among(shortlist.skills()) {
            let failure = format!("the search did not list '{}', so no model could choose it", skill.name);
            return Ok(Trial { failures: Vec::from_iter(should_trigger.then_some(failure)), ..Trial::default() });
        }

        let runtime = Runtime::builder(model).limits(self.judge_limits).build()?;
        let result = shortlist.prepare(runtime.run(shortlist.question())).finish().await?;
        let failures = match shortlist.chosen(&result) {
            Err(error) => vec![format!("the model made no choice: {error}")],
            Ok(chosen) if is_among(&chosen) == should_trigger => Vec::new(),
            Ok(_) if !should_trigger => vec![format!("'{}' was chosen, and should not be", skill.name)],
            Ok(chosen) => {
                let names: Vec<_> = chosen.iter().map(|other| other.name.as_str()).collect();
                let instead = if names.is_empty() { "none".into() } else { names.join(", ") };
                vec![format!("'{}' was not chosen. The model chose: {instead}", skill.name)]
            }
        };
        Ok(Trial::of(result, failures))
    }

    /// The skills that could be chosen, with this one in its namesake's place.
    fn installed_with(&self, skill: &Skill) -> Result<Vec<Arc<Skill>>, ToolError> {
        let mut run = self.held(self.catalog.run(""));
        if self.catalog.skill(&skill.name, &self.caller).is_none() {
            run = run.with_skill(skill.clone());
        }
        let mut skills = run.freely_callable_skills()?;
        let own = skills.iter_mut().find(|other| other.name == skill.name);
        let never = "can never be chosen here: it has `disable-model-invocation`, or a rule refuses or asks about it";
        *own.ok_or_else(|| format!("'{}' {never}", skill.name))? = Arc::new(skill.clone());
        Ok(skills)
    }
}
