/// A tool that steers the run: it calls or loads skills, or makes other calls, and touches nothing itself.
#[derive(Clone)]
pub(crate) enum Control {
    Delegate(String),
    Handoff(String),
    Skill,
    Task,
    ParallelTask,
    Team,
    Load,
    Activate,
    Batch,
    Message,
    Output,
    Stop,
    Todos,
    List(ListTool),
}

/// A tool of the shared task list.
#[derive(Clone, Copy)]
pub(crate) enum ListTool {
    Create,
    Update,
    Get,
    List,
    CreateTeam,
    DeleteTeam,
}

impl Control {
    /// Whether a call starts a new child.
    pub fn spawns(&self) -> bool {
        matches!(self, Self::Delegate(_) | Self::Skill) || self.has_default_skill()
    }

    /// Whether the model names the skill in the call's arguments.
    pub fn takes_any_skill(&self) -> bool {
        matches!(self, Self::Skill | Self::Load | Self::Activate) || self.has_default_skill()
    }

    /// Whether a call that names no skill starts a general child.
    pub fn has_default_skill(&self) -> bool {
        matches!(self, Self::Task | Self::ParallelTask | Self::Team)
    }

    /// The skill that the tool is for, if it is for one.
    pub fn declared_skill(&self) -> Option<&String> {
        if let Self::Delegate(skill) | Self::Handoff(skill) = self { Some(skill) } else { None }
    }
}
