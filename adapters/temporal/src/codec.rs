//! Keeps large payloads out of a workflow's history, in the store that clients and workers share.

use std::error::Error;
use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use rolecast_core::remote::Store;
use temporalio_common::data_converters::{PayloadCodec, PayloadConversionError, SerializationContextData};
use temporalio_common::protos::temporal::api::common::v1::Payload;

/// With nothing larger in it, a history reaches Temporal's limit on events before its limit on bytes.
const MOST_INLINE_BYTES: usize = 2048;
/// Marks a payload whose data is a key of the store.
const IN_STORE: &str = "rolecast-folder-1";

#[derive(Clone)]
pub(crate) struct Codec(pub Arc<dyn Store>);

impl Codec {
    async fn stow(self, mut payload: Payload) -> Result<Payload, Box<dyn Error + Send + Sync>> {
        if payload.data.len() > MOST_INLINE_BYTES && str::from_utf8(&payload.data).is_ok() {
            payload.data = self.0.put(String::from_utf8(payload.data)?).await?.into();
            payload.metadata.insert(IN_STORE.into(), Vec::new());
        }
        Ok(payload)
    }

    async fn fetch(self, mut payload: Payload) -> Result<Payload, Box<dyn Error + Send + Sync>> {
        if payload.metadata.remove(IN_STORE).is_some() {
            payload.data = self.0.get(str::from_utf8(&payload.data)?).await?.into();
        }
        Ok(payload)
    }
}

type Converted = BoxFuture<'static, Result<Vec<Payload>, PayloadConversionError>>;

impl PayloadCodec for Codec {
    fn encode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let all = try_join_all(payloads.into_iter().map(|payload| self.clone().stow(payload)));
        Box::pin(async { all.await.map_err(PayloadConversionError::EncodingError) })
    }

    fn decode(&self, _: &SerializationContextData, payloads: Vec<Payload>) -> Converted {
        let all = try_join_all(payloads.into_iter().map(|payload| self.clone().fetch(payload)));
        Box::pin(async { all.await.map_err(PayloadConversionError::EncodingError) })
    }
}
