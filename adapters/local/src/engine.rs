use std::sync::Arc;

use rolecast_core::model::{Reply, Request, Usage};

use crate::chat::{Dialect, Grammars, Parser, Vocabulary};
use crate::conversations::Conversations;
use crate::files::Source;
use crate::network::{Config, Decoder};
use crate::prefixes::Prefixes;
use crate::writer::{Outcome, Sink, Writer};
use crate::{DEFAULT_MODEL, Error, Options, Result, Stage};

/// Low, because small models stray from their sources as it rises.
const DEFAULT_TEMPERATURE: f64 = 0.3;
/// Fewer tokens are read before anyone would wonder.
const PROGRESS_FROM_TOKENS: usize = 400;

/// Whoever waits for a reply.
pub(crate) trait Listener {
    fn text(&self, text: &str);
    fn is_gone(&self) -> bool;
}

/// Answers one request at a time.
pub(crate) struct Engine {
    dialect: Dialect,
    vocabulary: Arc<Vocabulary>,
    /// Made for the first request that needs them.
    grammars: Option<Grammars>,
    decoder: Decoder,
    conversations: Conversations,
    prefixes: Prefixes,
    context_tokens: usize,
    options: Options,
}

/// Turns a reply's tokens into its text and its calls.
struct Transcriber<'a, L, D> {
    listener: &'a L,
    vocabulary: &'a Vocabulary,
    decode: D,
    parser: Parser,
    temperature: f32,
    report: &'a dyn Fn(usize),
}

impl Engine {
    pub fn open(name: &str, options: &Options) -> Result<Self> {
        // The small files come first, so that a model that cannot run is refused before its weights are fetched.
        let source = Source::new(name, DEFAULT_MODEL, options)?;
        let config = Config::read(&source)?;
        let vocabulary = Vocabulary::read(&source, config.vocab_size)?;
        let dialect = Dialect::of(&config.model_type, &vocabulary);
        let dialect = dialect.ok_or_else(|| source.unsupported("it chats neither in ChatML nor as Llama 3 does"))?;
        let weights = source.weights(options)?;
        let context_tokens = options.context_tokens.min(config.max_position_embeddings);
        let (layers, width) = config.cache_shape();
        let model = weights.path.to_string_lossy().into();
        Ok(Self {
            dialect,
            vocabulary: Arc::new(vocabulary),
            grammars: None,
            decoder: Decoder::new(config, &weights)?,
            conversations: Conversations::new(context_tokens),
            prefixes: Prefixes { folder: options.prompt_cache(), model, layers, width },
            context_tokens,
            options: options.clone(),
        })
    }

    /// `None` if the listener left before the end.
    pub fn answer(&mut self, request: Request<'_>, listener: &impl Listener) -> Result<Option<Reply>> {
        let prompt = self.vocabulary.encode(&self.dialect.render(request))?;
        let length = prompt.len();
        if length >= self.context_tokens {
            return Err(Error::ContextFull { tokens: length, limit: self.context_tokens });
        }
        let matcher = self.matcher(request)?;
        let mut cache = self.conversations.take(&prompt);
        let system = self.system_turn(&prompt);
        self.prefixes.load(system, &mut cache);
        let (cached, system_length) = (cache.tokens.len(), system.len());

        let report = |read: usize| {
            if length - cached >= PROGRESS_FROM_TOKENS {
                self.options.report(Stage::Reading, (read - cached) as u64, (length - cached) as u64);
            }
        };
        let mut transcriber = Transcriber {
            listener,
            vocabulary: &self.vocabulary,
            decode: self.vocabulary.decoder(),
            parser: Parser::new(request.tools.iter().map(|tool| self.dialect.call_start(&tool.name))),
            temperature: request.temperature.unwrap_or(DEFAULT_TEMPERATURE) as f32,
            report: &report,
        };
        let limit = self.context_tokens.min(length.saturating_add(self.options.output_tokens));
        let decoder = &self.decoder;
        let mut writer = Writer { decoder, cache: &mut cache, matcher, tokens: prompt, prompt_length: length, limit };
        let outcome = writer.write(&mut transcriber)?;
        let mut usage = Usage::new(length as u64, (writer.tokens.len() - length) as u64);
        usage.cached_tokens = cached as u64;

        // A caller's prompt may hold their data, which has to be erasable.
        if request.caller.is_none() {
            let _ = self.prefixes.store(&cache, system_length);
        }
        self.conversations.keep(cache, length);
        let truncated = match outcome {
            Outcome::Ended => false,
            Outcome::Cut => true,
            Outcome::Abandoned => return Ok(None),
        };
        let (rest, message) = transcriber.parser.finish(truncated);
        listener.text(&rest);
        Ok(Some(Reply { message, usage, truncated }))
    }

    fn matcher(&mut self, request: Request<'_>) -> Result<Option<llguidance::Matcher>> {
        if request.tools.is_empty() && request.output_schema.is_none() {
            return Ok(None);
        }
        let grammars = match &mut self.grammars {
            Some(grammars) => grammars,
            none => none.insert(Grammars::new(self.vocabulary.clone(), self.dialect, self.decoder.vocabulary_size())?),
        };
        grammars.matcher(request).map(Some)
    }

    fn system_turn<'a>(&self, prompt: &'a [u32]) -> &'a [u32] {
        let end = self.vocabulary.control(self.dialect.turn_end());
        prompt.split(|&token| Some(token) == end).next().unwrap_or_default()
    }
}

impl<L: Listener, D: FnMut(u32) -> Result<String>> Sink for Transcriber<'_, L, D> {
    fn push(&mut self, token: u32) -> Result<bool> {
        self.listener.text(self.parser.push(&(self.decode)(token)?));
        Ok(self.vocabulary.ends_turn(token))
    }

    /// Chance adds nothing to a call but wrong arguments.
    fn temperature(&self) -> f32 {
        if self.parser.in_call() { 0.0 } else { self.temperature }
    }

    fn is_gone(&self) -> bool {
        self.listener.is_gone()
    }

    fn has_read(&self, tokens: usize) {
        (self.report)(tokens);
    }
}
