//! Runs the cases in a skill's `evals/evals.json`, each in a fresh workspace, and records them for replay.
//!
//! ```
//! # use rolecast_core::{Runtime, ScriptedModel, model::Reply};
//! # use rolecast_evals::{Bench, Suite};
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let model = ScriptedModel::from_fn(|_| Reply::say("No idea."));
//! let suite = Suite::of(&rolecast_skills::builtin::summarizer())?.ok_or("no evals")?;
//! let catalog = Runtime::builder(model.clone()).build()?;
//! let mut bench = Bench::new(catalog, |stage| Ok(Runtime::builder(stage.model.clone()).build()?));
//! bench.models.push(std::sync::Arc::new(model));
//! assert!(!bench.run(&[suite]).await.passed());
//! # Ok(()) }
//! ```

mod bench;
mod check;
mod files;
mod fingerprint;
mod improve;
mod judge;
mod junit;
mod meter;
mod recording;
mod report;
mod rules;
mod suite;
mod tape;
mod trial;
mod trigger;

pub use bench::{Bench, Mode};
pub use improve::{Improvement, Improver, Score, Try, Verdict};
pub use meter::Spent;
pub use report::{CaseResult, Report, Status, Trial};
use rolecast_core::lock;
pub use rules::anchored;
pub use suite::Suite;
pub use trial::Stage;

/// The folder of a skill that holds its evals.
const EVALS: &str = "evals";
