//! Works out what a frame is: its skills, its grant, its tools and its prompt.
//!
//! Nothing here waits, opens a file or needs a run. That is why `audit` can give the very answers that a run would,
//! and why a workflow can plan a frame whose tools are on another machine.

mod activation;
mod approved;
pub mod audit;
mod catalog;
mod child;
mod confine;
mod context;
pub(crate) mod control;
mod delegate;
mod frame;
mod offer;
mod planner;
pub(crate) mod prompt;
mod registry;
mod resolve;
pub(crate) mod task_list;

pub(crate) use catalog::{Catalog, CatalogEntry};
pub(crate) use child::Rejection;
pub(crate) use context::RunContext;
pub use delegate::{Delegate, SkillRef};
pub(crate) use frame::{FrameEnv, FramePlan};
pub(crate) use planner::Planner;
pub(crate) use registry::{HookBinding, Registry, Toolbox};
pub(crate) use resolve::{ActiveSkills, faults_of};
