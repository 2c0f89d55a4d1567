//! The arithmetic: a decoder that writes text and an encoder that embeds it.

mod attention_cache;
mod bert;
mod config;
mod decoder;
mod math;
#[cfg(test)]
mod reference;

pub(crate) use attention_cache::AttentionCache;
pub(crate) use bert::{Bert, BertConfig};
pub(crate) use config::Config;
pub(crate) use decoder::{CHUNK, Decoder};
pub(crate) use math::vectorized;
