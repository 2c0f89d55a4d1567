//! Holds many runs to one budget.

use std::sync::{Arc, Mutex, OnceLock};

use rolecast_core::model::{BoxFuture, Delta, ModelError, Progress, Reply, Request};
use rolecast_core::{Ending, ErrorKind, Limit, Limits, Model, Usage};
use serde::{Deserialize, Serialize};

use crate::lock;

/// Model calls, and their tokens.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// The calls.
    pub calls: u32,
    /// Their tokens and cost.
    pub usage: Usage,
}

impl Spent {
    pub(crate) fn add(&mut self, more: Self) {
        self.calls = self.calls.saturating_add(more.calls);
        self.usage += more.usage;
    }
}

pub(crate) struct Meter {
    limits: Limits,
    spent: Mutex<Spent>,
    /// Hears of each addition to `spent`.
    on_spend: Box<dyn Fn(Spent) + Send + Sync>,
    stop: OnceLock<Ending>,
}

impl Meter {
    pub fn new(limits: Limits, spent: Spent, on_spend: impl Fn(Spent) + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { limits, spent: Mutex::new(spent), on_spend: Box::new(on_spend), stop: OnceLock::new() })
    }

    pub fn around(self: &Arc<Self>, model: Arc<dyn Model>) -> Arc<dyn Model> {
        Arc::new(Metered { meter: self.clone(), model })
    }

    pub fn spent(&self) -> Spent {
        *lock(&self.spent)
    }

    /// Fails once a request was refused or a model was out. A run that fails from then on says nothing of its skill.
    pub fn check(&self) -> Result<(), Ending> {
        self.stop.get().cloned().map_or(Ok(()), Err)
    }

    fn begin_call(&self) -> Result<(), Limit> {
        let mut spent = lock(&self.spent);
        let left = self.limits.less(spent.calls, spent.usage);
        if left.max_calls == 0 {
            return Err(Limit::Calls);
        }
        if left.max_tokens == Some(0) {
            return Err(Limit::Tokens);
        }
        if left.max_cost.is_some_and(|cost| cost <= 0.0) {
            return Err(Limit::Cost);
        }
        spent.calls += 1;
        (self.on_spend)(Spent { calls: 1, ..Spent::default() });
        Ok(())
    }

    fn count(&self, usage: Usage) {
        lock(&self.spent).usage += usage;
        (self.on_spend)(Spent { calls: 0, usage });
    }
}

struct Metered {
    meter: Arc<Meter>,
    model: Arc<dyn Model>,
}

impl Model for Metered {
    fn name(&self) -> &str {
        self.model.name()
    }

    fn context_window(&self) -> Option<u64> {
        self.model.context_window()
    }

    fn secrets(&self) -> Vec<String> {
        self.model.secrets()
    }

    fn tier(&self, name: &str) -> Option<Arc<dyn Model>> {
        self.model.tier(name).map(|model| self.meter.around(model))
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let meter = &self.meter;
            if let Err(limit) = meter.begin_call() {
                meter.stop.get_or_init(|| limit.into());
                return Err(ModelError::new(format!("all runs together have reached {limit}")));
            }
            let counting = |delta: Delta<'_>| {
                if let Delta::Spent(usage) = delta {
                    meter.count(usage);
                }
                progress(delta);
            };
            let reply = self.model.complete(request, &counting).await;
            match &reply {
                Ok(reply) => meter.count(reply.usage),
                // These two are about the request, and would come again.
                Err(error) if matches!(error.kind(), ErrorKind::Overflow | ErrorKind::Invalid) => {}
                Err(error) => {
                    meter.stop.get_or_init(|| Ending::Failed { error: error.to_string(), kind: error.kind() });
                }
            }
            reply
        })
    }
}
