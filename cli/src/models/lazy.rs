//! A model that is opened at its first request, and tried again at the next if that fails.

use std::sync::Arc;

use anyhow::Result;
use rolecast::Model;
use rolecast::model::{BoxFuture, ModelError, Progress, Reply, Request};
use tokio::sync::OnceCell;

type Open = dyn Fn() -> Result<Arc<dyn Model>> + Send + Sync;

pub struct Lazy {
    name: String,
    open: Arc<Open>,
    model: Arc<OnceCell<Arc<dyn Model>>>,
}

impl Lazy {
    pub fn new(name: &str, open: impl Fn() -> Result<Arc<dyn Model>> + Send + Sync + 'static) -> Self {
        Self { name: name.into(), open: Arc::new(open), model: Arc::default() }
    }

    async fn opened(&self) -> Result<Arc<dyn Model>> {
        if let Some(model) = self.model.get() {
            return Ok(model.clone());
        }
        let (open, model) = (self.open.clone(), self.model.clone());
        let open = async || tokio::task::spawn_blocking(move || open()).await?;
        // In a task of its own, so that a run which is not being polled cannot keep other runs waiting.
        tokio::spawn(async move { model.get_or_try_init(open).await.cloned() }).await?
    }
}

impl Model for Lazy {
    fn name(&self) -> &str {
        &self.name
    }

    fn context_window(&self) -> Option<u64> {
        self.model.get()?.context_window()
    }

    fn complete<'a>(
        &'a self,
        request: Request<'a>,
        progress: Progress<'a>,
    ) -> BoxFuture<'a, Result<Reply, ModelError>> {
        Box::pin(async move {
            let model = self.opened().await.map_err(|error| ModelError::new(format!("{error:#}")))?;
            model.complete(request, progress).await
        })
    }
}
