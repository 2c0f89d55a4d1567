//! The Temporal server that the settings name.

use rolecast_temporal::Options;

use crate::Setup;
use crate::error::Result;

impl Setup {
    /// How a client or a worker reaches the Temporal server.
    pub fn temporal_options(&self) -> Result<Options> {
        let settings = &self.settings;
        let address = settings.temporal.clone().ok_or("name the server, as in --temporal 127.0.0.1:7233")?;
        let folder = settings.temporal_folder.clone().unwrap_or_else(|| self.home.join("temporal"));
        let mut options = Options::new(address, folder);
        if let Some(namespace) = &settings.temporal_namespace {
            options.namespace = namespace.clone();
        }
        if let Some(queue) = &settings.temporal_queue {
            options.task_queue = queue.clone();
        }
        Ok(options)
    }
}
