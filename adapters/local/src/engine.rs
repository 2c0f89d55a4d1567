use rolecast_core::model::{Reply, Request, Usage};

use crate::chat::{Dialect, Parser, Vocabulary};
use crate::conversations::Conversations;
use crate::files::{Source, Weights};
use crate::network::{AttentionCache, Config, Decoder};
use crate::sampler::{looping_token, sample};
use crate::{DEFAULT_MODEL, Error, Options, Result};

/// Low, because small models stray from their sources as it rises.
const DEFAULT_TEMPERATURE: f64 = 0.3;

/// Whoever waits for a reply.
pub(crate) trait Listener {
    fn text(&self, text: &str);
    fn is_gone(&self) -> bool;
}

/// Answers one request at a time, on the caller's thread.
pub(crate) struct Engine {
    dialect: Dialect,
    vocabulary: Vocabulary,
    decoder: Decoder,
    conversations: Conversations,
    context_tokens: usize,
    output_tokens: usize,
}

impl Engine {
    pub fn open(name: &str, options: &Options) -> Result<Self> {
        // The small files come first, so that a model that cannot run is refused before its weights are fetched.
        let source = Source::new(name, DEFAULT_MODEL, options)?;
        let config = Config::read(&source)?;
        let vocabulary = Vocabulary::read(&source)?;
        let weights = Weights::open(name, &source.shards()?, options)?;
        let context_tokens = options.context_tokens.min(config.max_position_embeddings);
        Ok(Self {
            dialect: Dialect::of(&config.model_type),
            vocabulary,
            decoder: Decoder::new(config, &weights)?,
            conversations: Conversations::new(context_tokens),
            context_tokens,
            output_tokens: options.output_tokens,
        })
    }

    /// `None` if the listener left before the end.
    pub fn answer(&mut self, request: Request<'_>, listener: &impl Listener) -> Result<Option<Reply>> {
        let prompt = self.vocabulary.encode(&self.dialect.render(request))?;
        if prompt.len() >= self.context_tokens {
            return Err(Error::ContextFull { tokens: prompt.len(), limit: self.context_tokens });
        }
        let mut cache = self.conversations.take(&prompt)?;
        let reply = self.write(request, &prompt, &mut cache, listener)?;
        self.conversations.keep(cache, prompt.len());
        Ok(reply)
    }

    fn write(
        &self,
        request: Request<'_>,
        prompt: &[u32],
        cache: &mut AttentionCache,
        listener: &impl Listener,
    ) -> Result<Option<Reply>> {
        let cached = cache.tokens().len();
        let limit = self.output_tokens.min(self.context_tokens - prompt.len());
        let temperature = request.temperature.unwrap_or(DEFAULT_TEMPERATURE) as f32;
        let mut parser = Parser::new(request.tools.iter().map(|tool| &*tool.name));
        let (mut decode, mut random) = (self.vocabulary.decoder(), fastrand::Rng::new());
        let (mut written, mut ended) = (Vec::new(), false);

        while !ended && written.len() < limit {
            let unread = written.last().map_or(&prompt[cached..], std::slice::from_ref);
            let Some(mut scores) = self.decoder.read(unread, cache, &|| listener.is_gone())? else { return Ok(None) };
            if let Some(token) = looping_token(&written) {
                scores[token as usize] = f32::NEG_INFINITY;
            }
            // Chance adds nothing to a call but wrong names and broken JSON.
            let token = sample(&scores, if parser.in_call() { 0.0 } else { temperature }, &mut random);
            written.push(token);
            ended = self.vocabulary.ends_turn(token);
            listener.text(parser.push(&decode(token)?));
        }

        let (rest, message) = parser.finish(!ended);
        listener.text(&rest);
        let mut usage = Usage::new(prompt.len() as u64, written.len() as u64);
        usage.cached_tokens = cached as u64;
        Ok(Some(Reply { message, usage, truncated: !ended }))
    }
}
