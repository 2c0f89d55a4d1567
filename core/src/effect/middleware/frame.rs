//! What middleware knows of the frame that it works in.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use crate::effect::Frame;
use crate::helpers::lock;
use crate::permission::Caller;
use crate::report::{Address, EventKind};
use crate::skill::Skill;
use crate::tool::{Tool, ToolContext};

/// The frame in which a step happens.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub struct FrameInfo<'a> {
    /// The run.
    pub run_id: &'a str,
    /// Who the run is for.
    pub caller: &'a Caller,
    /// The frame's address.
    pub address: &'a Address,
    /// The frame's skill.
    pub skill: &'a str,
    frame: &'a Arc<Frame>,
}

impl<'a> FrameInfo<'a> {
    pub(super) fn of(frame: &'a Arc<Frame>) -> Self {
        let run = &frame.run;
        Self { run_id: &run.id, caller: &run.caller, address: &frame.address, skill: &frame.plan.guard.skill, frame }
    }

    /// The folder that the frame works in. For a child in a git worktree, it is that worktree.
    pub fn workspace(&self) -> Option<&'a Path> {
        self.frame.plan.env.anchor.as_deref()
    }

    /// Whether this skill is active in the frame, or has been loaded into it from a folder.
    pub fn uses(&self, skill: &Skill) -> bool {
        let plan = &self.frame.plan;
        let is_active =
            plan.skills.parts.iter().any(|part| part.skill.name == skill.name && part.skill.source == skill.source);
        is_active || skill.folder.as_ref().is_some_and(|folder| lock(&plan.guard.folders).contains(folder))
    }

    /// The view that a call of `tool` would have in this frame, so that middleware can work under the frame's rules.
    pub fn context_for(&self, tool: &Tool) -> ToolContext {
        self.frame.context_for(tool)
    }

    /// Tells the run's observers something that stops nothing. The model does not see it.
    pub fn notify(&self, message: impl Into<String>) {
        let message = self.frame.run.redacted(message.into());
        self.frame.emit(|| EventKind::Notice { message });
    }

    /// Like [`Self::notify`], for words that are no warning.
    pub fn remark(&self, message: impl Into<String>) {
        let message = self.frame.run.redacted(message.into());
        self.frame.emit(|| EventKind::Remark { message });
    }
}

impl fmt::Debug for FrameInfo<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("FrameInfo");
        fields.field("run_id", &self.run_id).field("caller", self.caller);
        fields.field("address", self.address).field("skill", &self.skill).finish_non_exhaustive()
    }
}
