use std::collections::VecDeque;

use crate::network::AttentionCache;

const MAX_KEPT: usize = 8;

/// The attention caches of recent conversations, the least recently used first.
pub(crate) struct Conversations {
    kept: VecDeque<Conversation>,
    /// The most tokens kept for conversations other than the latest.
    budget: usize,
}

struct Conversation {
    cache: AttentionCache,
    /// How much of the cache was prompt. The reply after it may come back in other tokens.
    prompt_tokens: usize,
}

impl Conversations {
    pub fn new(budget: usize) -> Self {
        Self { kept: VecDeque::new(), budget }
    }

    /// The cache with the longest start of `prompt`, short of its last token, which must be read for its scores.
    /// A prompt that continues a conversation takes its cache; one that only begins alike gets a copy.
    pub fn take(&mut self, prompt: &[u32]) -> AttentionCache {
        let matches = self.kept.iter().enumerate().map(|(index, kept)| {
            let shared = kept.cache.shared_with(prompt);
            (shared, shared >= kept.prompt_tokens, index)
        });
        let Some((shared, continues, index)) = matches.max() else { return AttentionCache::default() };
        let reused = shared.min(prompt.len().saturating_sub(1));
        if continues && let Some(Conversation { mut cache, .. }) = self.kept.remove(index) {
            cache.tokens.truncate(reused);
            return cache;
        }
        self.kept[index].cache.fork(reused)
    }

    pub fn keep(&mut self, cache: AttentionCache, prompt_tokens: usize) {
        while self.kept.len() >= MAX_KEPT || self.tokens() > self.budget {
            self.kept.pop_front();
        }
        self.kept.push_back(Conversation { prompt_tokens: prompt_tokens.min(cache.tokens.len()), cache });
    }

    fn tokens(&self) -> usize {
        self.kept.iter().map(|kept| kept.cache.tokens.len()).sum()
    }
}
