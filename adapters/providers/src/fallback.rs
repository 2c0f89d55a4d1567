use std::sync::{Arc, Mutex};
use std::time::Duration;

use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};
use rolecast_core::{Model, lock};
use tokio::time::Instant;

/// Giving up on a model takes all its retries, which not every step should wait for.
const REST: Duration = Duration::from_secs(60);

/// A list of models. Each request goes to the first, and to the next when one has failed for good. One that has
/// failed goes last for a minute.
pub struct Fallback(Vec<Member>);

struct Member {
    model: Arc<dyn Model>,
    failed: Mutex<Option<Instant>>,
}

impl Fallback {
    /// Starts the list.
    pub fn new(first: impl Model) -> Self {
        Self(Vec::new()).or(first)
    }

    /// Adds a model to its end.
    #[must_use]
    pub fn or(mut self, next: impl Model) -> Self {
        self.0.push(Member { model: Arc::new(next), failed: Mutex::default() });
        self
    }
}

impl Model for Fallback {
    fn name(&self) -> &str {
        self.0[0].model.name()
    }

    fn context_window(&self) -> Option<u64> {
        self.0[0].model.context_window()
    }

    fn secrets(&self) -> Vec<String> {
        self.0.iter().flat_map(|member| member.model.secrets()).collect()
    }

    fn tier(&self, name: &str) -> Option<Arc<dyn Model>> {
        let tiers: Vec<_> = self.0.iter().map(|member| member.model.tier(name)).collect();
        if tiers.iter().all(Option::is_none) {
            return None;
        }
        let members = self.0.iter().zip(tiers).map(|(member, tier)| Member {
            model: tier.unwrap_or_else(|| member.model.clone()),
            failed: Mutex::new(*lock(&member.failed)),
        });
        Some(Arc::new(Self(members.collect())))
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let mut failures = Vec::<ModelError>::new();
            let mut order: Vec<_> = self.0.iter().collect();
            order.sort_by_cached_key(|member| lock(&member.failed).is_some_and(|at| at.elapsed() < REST));
            for Member { model, failed } in order {
                if let Some(failure) = failures.last() {
                    progress(Delta::Retry(&format!("{failure} Trying {}.", model.name())));
                }
                match model.complete(request, progress).await {
                    Err(error) if !error.is_overflow() => {
                        *lock(failed) = Some(Instant::now());
                        failures.push(error);
                    }
                    outcome => return outcome,
                }
            }
            let messages: Vec<_> = failures.iter().map(ModelError::to_string).collect();
            let kind = failures.last().map(ModelError::kind).unwrap_or_default();
            Err(ModelError::new(messages.join(" ")).with_kind(kind))
        })
    }
}
