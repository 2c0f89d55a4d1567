//! Writes one reply, several tokens a pass where it can: those that the grammar forces, and a draft that the model confirms.

use llguidance::Matcher;

use crate::network::{AttentionCache, CHUNK, Decoder};
use crate::sampler::{draft, looping_token, sample};
use crate::{Error, Result};

/// Whoever takes the tokens.
pub(crate) trait Sink {
    /// Gives whether the token ends the reply.
    fn push(&mut self, token: u32) -> Result<bool>;
    fn temperature(&self) -> f32;
    fn is_gone(&self) -> bool;
    /// Hears how many tokens of the prompt have been read.
    fn has_read(&self, tokens: usize);
}

pub(crate) enum Outcome {
    Ended,
    /// It reached the limit of tokens.
    Cut,
    Abandoned,
}

pub(crate) struct Writer<'a> {
    pub decoder: &'a Decoder,
    /// Holds a start of `tokens`, but never all of them.
    pub cache: &'a mut AttentionCache,
    pub matcher: Option<Matcher>,
    /// The prompt, and then what has been written.
    pub tokens: Vec<u32>,
    pub prompt_length: usize,
    /// The most tokens in both together.
    pub limit: usize,
}

impl Writer<'_> {
    pub fn write(&mut self, sink: &mut impl Sink) -> Result<Outcome> {
        let mut random = fastrand::Rng::new();
        loop {
            for token in self.matcher.as_mut().map(Matcher::compute_ff_tokens).unwrap_or_default() {
                if let Some(outcome) = self.accept(token, sink)? {
                    return Ok(outcome);
                }
            }
            let draft = self.draft()?;
            let Some(mut all_scores) = self.read(&draft, sink)? else { return Ok(Outcome::Abandoned) };
            // What the draft put into the cache counts only as far as the model agrees.
            self.cache.tokens.truncate(self.tokens.len());
            for (index, scores) in all_scores.chunks_mut(self.decoder.vocabulary_size()).enumerate() {
                let token = self.choose(scores, sink.temperature(), &mut random)?;
                if let Some(outcome) = self.accept(token, sink)? {
                    return Ok(outcome);
                }
                if draft.get(index) != Some(&token) {
                    break;
                }
                self.cache.tokens.push(token);
            }
        }
    }

    fn draft(&mut self) -> Result<Vec<u32>> {
        let mut draft = draft(&self.tokens).to_vec();
        if let Some(matcher) = &mut self.matcher {
            draft.truncate(matcher.validate_tokens(&draft).map_err(Error::compute)?);
        }
        Ok(draft)
    }

    /// Reads the unread tokens and the draft. It gives the scores after the last of the former, and after each of the latter.
    fn read(&mut self, draft: &[u32], sink: &impl Sink) -> Result<Option<Vec<f32>>> {
        let stop = || sink.is_gone();
        let unread = [&self.tokens[self.cache.tokens.len()..], draft].concat();
        let mut chunks = unread.rchunks(CHUNK).rev();
        let last = chunks.next_back().unwrap_or_default();
        for chunk in chunks {
            if self.decoder.read(chunk, 0, self.cache, &stop)?.is_none() {
                return Ok(None);
            }
            sink.has_read(self.cache.tokens.len().min(self.prompt_length - 1));
        }
        let is_first = self.cache.tokens.len() < self.prompt_length;
        let scores = self.decoder.read(last, draft.len() + 1, self.cache, &stop)?;
        if is_first {
            sink.has_read(self.prompt_length);
        }
        Ok(scores)
    }

    fn choose(&mut self, scores: &mut [f32], temperature: f32, random: &mut fastrand::Rng) -> Result<u32> {
        if let Some(token) = looping_token(&self.tokens[self.prompt_length..]) {
            // Above the tokens that the grammar forbids, as it may be the only other.
            scores[token as usize] = f32::MIN;
        }
        let token = sample(scores, temperature, random);
        let Some(matcher) = &mut self.matcher else { return Ok(token) };
        // The model mostly keeps to the grammar by itself, and checking one token costs far less than checking all.
        if matcher.validate_tokens(&[token]).map_err(Error::compute)? == 1 {
            return Ok(token);
        }
        let allowed = matcher.compute_mask_or_eos().map_err(Error::compute)?;
        allowed.iter_unset_entries(|token| scores[token] = f32::NEG_INFINITY);
        Ok(sample(scores, temperature, random))
    }

    fn accept(&mut self, token: u32, sink: &mut impl Sink) -> Result<Option<Outcome>> {
        self.tokens.push(token);
        if sink.push(token)? {
            return Ok(Some(Outcome::Ended));
        }
        if let Some(matcher) = &mut self.matcher {
            matcher.consume_token(token).map_err(Error::compute)?;
            if matcher.is_stopped() {
                return Ok(Some(Outcome::Ended));
            }
        }
        Ok((self.tokens.len() >= self.limit).then_some(Outcome::Cut))
    }
}
