/// A tool that steers the run: it calls or loads skills, or makes other calls, and touches nothing itself.
#[derive(Clone)]
pub(crate) enum Control {
    Delegate(String),
    Skill,
    Task,
    ParallelTask,
    Team,
    Load,
    Batch,
}

impl Control {
    pub fn spawns(&self) -> bool {
        !matches!(self, Self::Load | Self::Batch)
    }

    /// Whether the model names the skill in the call's arguments.
    pub fn takes_any_skill(&self) -> bool {
        !matches!(self, Self::Delegate(_) | Self::Batch)
    }

    /// Whether a call that names no skill starts a general child.
    pub fn has_default_skill(&self) -> bool {
        matches!(self, Self::Task | Self::ParallelTask | Self::Team)
    }
}
