use std::error::Error;
use std::sync::Arc;

use rolecast::{Model, Provider};

/// The model that `ROLECAST_MODEL` names, else a provider whose key is set, else the embedded one.
pub fn model() -> Result<Arc<dyn Model>, Box<dyn Error>> {
    let named = std::env::var("ROLECAST_MODEL").ok().map(|name| Provider::named(&name)).transpose()?;
    match named.or_else(Provider::from_env) {
        Some(provider) => Ok(Arc::new(provider.connect()?)),
        #[cfg(feature = "local")]
        None => {
            use rolecast::local::{DEFAULT_MODEL, LocalModel, Options};
            eprintln!("Opening {DEFAULT_MODEL}. The first time, this downloads 6 GB.");
            let cache = std::env::home_dir().unwrap_or_default().join(".rolecast/models");
            Ok(Arc::new(LocalModel::open(DEFAULT_MODEL, &Options::new(cache))?))
        }
        #[cfg(not(feature = "local"))]
        None => Err("set ROLECAST_MODEL or a provider's key, or build with --features local".into()),
    }
}
