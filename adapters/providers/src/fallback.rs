use std::sync::Arc;

use rolecast_core::Model;
use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};

/// A list of models. Each request goes to the first, and to the next when one has failed for good.
pub struct Fallback(Vec<Arc<dyn Model>>);

impl Fallback {
    /// Starts the list.
    pub fn new(first: impl Model) -> Self {
        Self(vec![Arc::new(first)])
    }

    /// Adds a model to its end.
    #[must_use]
    pub fn or(mut self, next: impl Model) -> Self {
        self.0.push(Arc::new(next));
        self
    }
}

impl Model for Fallback {
    fn name(&self) -> &str {
        self.0[0].name()
    }

    fn context_window(&self) -> Option<u64> {
        self.0[0].context_window()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let mut failures = Vec::<String>::new();
            for model in &self.0 {
                if let Some(failure) = failures.last() {
                    progress(Delta::Retry(&format!("{failure} Trying {}.", model.name())));
                }
                match model.complete(request, progress).await {
                    Err(error) if !error.is_overflow() => failures.push(error.to_string()),
                    outcome => return outcome,
                }
            }
            Err(ModelError::new(failures.join(" ")))
        })
    }
}
