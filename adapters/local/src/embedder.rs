use candle_core::{DType, Device};
use candle_nn::VarBuilder;
use rayon::prelude::*;
use tokenizers::{Tokenizer, TruncationParams};

use crate::files::Source;
use crate::network::{Bert, BertConfig};
use crate::{DEFAULT_EMBEDDER, Error, Options, Result};

/// Sentence models are trained on short texts, and do no better with more of a long one.
const MAX_TOKENS: usize = 256;
const MIN_TOKENS: usize = 8;
const BATCH: usize = 8;

/// Turns texts into vectors whose dot product measures how alike their meanings are.
///
/// Every method blocks. In async code, call them through `spawn_blocking`.
pub struct Embedder {
    tokenizer: Tokenizer,
    bert: Bert,
}

impl Embedder {
    /// Opens a sentence-transformers BERT model by hub name or folder, downloading what is missing.
    pub fn open(name: &str, options: &Options) -> Result<Self> {
        let source = Source::new(name, DEFAULT_EMBEDDER, options)?;
        let config: BertConfig = source.config(&["bert"])?;
        let mut tokenizer = source.tokenizer()?;
        let max_length = config.max_position_embeddings.clamp(MIN_TOKENS, MAX_TOKENS);
        tokenizer.with_padding(None).with_truncation(Some(TruncationParams { max_length, ..Default::default() }))?;
        let Ok([shard]) = <[_; 1]>::try_from(source.shards()?) else {
            return Err(source.unsupported("its weights are split over several files"));
        };
        let weights = VarBuilder::from_backend(Box::new(shard.tensors), DType::F32, Device::Cpu);
        Ok(Self { tokenizer, bert: Bert::new(config, &weights)? })
    }

    /// Like [`Embedder::open`], but never uses the network. `None` if the model has not been downloaded.
    pub fn open_cached(name: &str, options: &Options) -> Result<Option<Self>> {
        let mut options = options.clone();
        options.hub.offline = true;
        match Self::open(name, &options) {
            Err(Error::Offline { .. }) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// One vector of length 1 for each text, in order. Only a text's first 256 tokens count.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        let encoded = self.tokenizer.encode_batch_fast(texts.to_vec(), true)?;
        // Texts of like length share a batch, so that little of it is padding.
        let mut order: Vec<usize> = (0..texts.len()).collect();
        order.sort_by_key(|&text| encoded[text].len());
        let batches = order.par_chunks(BATCH).map(|batch| {
            let tokens: Vec<_> = batch.iter().map(|&text| encoded[text].get_ids()).collect();
            Ok(self.bert.embed(&tokens)?)
        });
        let mut vectors = vec![Vec::new(); texts.len()];
        for (&text, vector) in order.iter().zip(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten()) {
            vectors[text] = vector;
        }
        Ok(vectors)
    }
}
