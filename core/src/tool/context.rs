use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Tool, ToolError};
use crate::effects::{Call, CallResult};
use crate::permission::{Access, Decision, Need, Objection, refusal};
use crate::run::{Caller, Frame};
use crate::{Skill, SkillDefinition, lock};

/// A running call's view of its frame.
#[derive(Clone)]
pub struct ToolContext {
    pub(crate) frame: Arc<Frame>,
    pub(crate) call: Arc<Call>,
    pub(crate) tool: Tool,
    /// What somebody approved for this call.
    pub(crate) approved: Vec<Objection>,
}

impl ToolContext {
    /// Who started the run.
    pub fn caller(&self) -> &Caller {
        &self.frame.tree.caller
    }

    /// Whether the call may also touch something that it came across, such as a file that a search found.
    pub fn may_touch(&self, access: Access) -> bool {
        fn path(objection: &Objection) -> Option<&Path> {
            Some(Path::new(objection.subject.split_once('(')?.1.strip_suffix(')')?))
        }
        let waived = |objection: &Objection| {
            let for_whole_tool = objection.rule.as_ref().is_some_and(|rule| !rule.contains('('));
            // A protected path is opened along with the protected folder above it, or the files below it.
            let on_one_branch = |(a, b): (&Path, &Path)| a.starts_with(b) || b.starts_with(a);
            let same = |approved: &Objection| match objection.rule {
                Some(_) => for_whole_tool || approved.rule == objection.rule,
                None => {
                    approved.reason == objection.reason
                        && path(approved).zip(path(objection)).is_some_and(on_one_branch)
                }
            };
            objection.decision == Decision::Ask && self.approved.iter().any(same)
        };
        self.frame.guard.restrictions(self.tool.name(), &Need::incidental(access)).iter().all(waived)
    }

    /// Checks one more access, such as the host of a redirect, and asks if the policy says so.
    pub async fn require(&self, access: Access) -> Result<(), ToolError> {
        self.frame.permit(&self.call, &self.tool, &[Need::required(access)], None).await?;
        Ok(())
    }

    /// An error that ends the call as refused, for a check that only the tool can make.
    pub fn refusal(&self, reason: &str) -> ToolError {
        Box::new(CallResult::denied(refusal(self.tool.name(), [reason])))
    }

    /// Whether an `allow` rule of the operator names this host literally.
    pub fn is_named_host(&self, host: &str, port: u16) -> bool {
        self.frame.guard.opens(self.tool.name(), &Need::required(Access::Host(host.into(), port)), host)
    }

    /// The path patterns of the rules in force, so that a sandbox knows which paths to ask [`Self::may_touch`] about.
    pub fn path_patterns(&self) -> Vec<&str> {
        self.frame.guard.closing_patterns().chain(self.frame.guard.opening_patterns()).collect()
    }

    /// Whether a rule in force closes paths by a pattern, which may then match anywhere.
    pub fn closes_paths(&self) -> bool {
        self.frame.guard.closing_patterns().next().is_some()
    }

    /// The rule that keeps the call from touching something, unless that is open or only a protected path.
    pub fn rule_against(&self, access: Access) -> Option<String> {
        let objections = self.frame.guard.restrictions(self.tool.name(), &Need::incidental(access));
        let approved = |rule: &String| self.approved.iter().any(|approved| approved.rule.as_ref() == Some(rule));
        objections.into_iter().filter_map(|objection| objection.rule).find(|rule| !approved(rule))
    }

    /// The path of the call's frame, such as `0/2`, for state that frames must not share.
    pub fn frame(&self) -> &str {
        &self.frame.path
    }

    /// The folders of the frame's active and loaded skills.
    pub fn skill_folders(&self) -> Vec<PathBuf> {
        lock(&self.frame.guard.folders).clone()
    }

    /// A value that all calls of this run share, and that is dropped with the run.
    pub fn run_state<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let mut states = lock(&self.frame.tree.tool_states);
        states.iter().find_map(|state| state.clone().downcast().ok()).unwrap_or_else(|| {
            let state = Arc::<T>::default();
            states.push(state.clone());
            state
        })
    }

    /// The skills that the frame may call or load.
    pub fn skills(&self) -> Vec<Arc<Skill>> {
        self.frame.callable_skills().into_iter().map(|entry| entry.skill.clone()).collect()
    }

    /// Cuts a new skill's grant down to what the frame holds, and checks that it could run.
    pub fn confine(&self, definition: SkillDefinition) -> Result<SkillDefinition, ToolError> {
        Ok(self.frame.confine(definition)?)
    }

    /// Makes a skill available at once: to this run, and to later ones unless its scope is the run.
    pub async fn add_skill(&self, skill: Skill) {
        self.frame.add_skill(skill).await;
    }
}
