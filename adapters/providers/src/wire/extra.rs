//! What a request can do without. No list says which model takes what, so the server's refusal decides.

use rolecast_core::Effort;
use rolecast_core::model::Role;

use super::Options;
use crate::failure::{Failure, Kind};

/// A part or a habit of a request that is given up if the server refuses it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Extra {
    Temperature,
    StreamUsage,
    Caching,
    CacheKey,
    LowEffort,
    MediumEffort,
    HighEffort,
    MaxEffort,
    Summary,
    LongOutput,
    MaxTokensName,
    EncryptedReasoning,
    RepliesWithoutReasoning,
    AnyCallId,
    UserAfterTool,
    /// The images since the model's last reply. It has accepted the earlier ones, so they are given up last.
    NewImages,
    Images,
    Reasoning,
    OutputSchema,
}

const EFFORT_WORDS: &[&str] = &["effort", "thinking level", "thinking_level", "thinkinglevel", "not support thinking"];
const IMAGE_WORDS: &[&str] = &["image", "vision", "multimodal", "content must be a string"];

/// Each extra, what people call it, and the words by which a refusal names it. The vaguest words come last.
const SIGNS: [(Extra, &str, &[&str]); 19] = [
    (Extra::Temperature, "the temperature", &["temperature"]),
    (Extra::StreamUsage, "the request for usage", &["stream_options"]),
    (Extra::Caching, "cache marks", &["cache_control"]),
    (Extra::CacheKey, "the cache key", &["prompt_cache_key", "session_id"]),
    (Extra::LowEffort, "the effort 'low'", EFFORT_WORDS),
    (Extra::MediumEffort, "the effort 'medium'", EFFORT_WORDS),
    (Extra::HighEffort, "the effort 'high'", EFFORT_WORDS),
    (Extra::MaxEffort, "the effort 'max'", EFFORT_WORDS),
    (
        Extra::Summary,
        "the request for a summary of reasoning",
        &["reasoning.summary", "reasoning summar", "adaptive", "display", "include_thoughts", "includethoughts"],
    ),
    (Extra::LongOutput, "long replies", &["max_tokens"]),
    (Extra::MaxTokensName, "the name max_tokens", &["max_completion_tokens"]),
    (Extra::EncryptedReasoning, "the request for reasoning", &["content is not supported", "\"include", "'include"]),
    (Extra::RepliesWithoutReasoning, "replies without reasoning", &["be passed back", "reasoning_content is missing"]),
    (
        Extra::AnyCallId,
        "another provider's call ids",
        &["tool call id was", "call_id': string too", "].id': string too"],
    ),
    (Extra::UserAfterTool, "a user's message after a tool's", &["after role 'tool'"]),
    (Extra::NewImages, "the latest images", IMAGE_WORDS),
    (Extra::Images, "images", IMAGE_WORDS),
    (Extra::Reasoning, "earlier reasoning", &["reasoning", "thinking", "signature", "encrypted"]),
    (
        Extra::OutputSchema,
        "the output schema",
        &["schema", "format", "output_config", "mime type", "json mode", "grammar"],
    ),
];

/// These may be refused for what one request holds, such as a broken image, which says nothing of the next.
pub(crate) const PER_REQUEST: u32 =
    Extra::NewImages.bit() | Extra::Images.bit() | Extra::Reasoning.bit() | Extra::OutputSchema.bit();

impl Extra {
    pub const fn bit(self) -> u32 {
        1 << self as u32
    }

    pub fn of_effort(effort: Effort) -> Self {
        match effort {
            Effort::Low => Self::LowEffort,
            Effort::Medium => Self::MediumEffort,
            Effort::Max => Self::MaxEffort,
            _ => Self::HighEffort,
        }
    }

    /// The extra that a refusal speaks of, and its name. `own` holds those that only this format has.
    pub fn refused_in(failure: &Failure, options: &Options<'_>, own: &[Self]) -> Option<(Self, &'static str)> {
        let messages = options.request.messages;
        let sent = |extra| match extra {
            Self::Temperature => options.temperature().is_some(),
            Self::OutputSchema => options.output_schema().is_some(),
            Self::CacheKey => options.cache_key().is_some(),
            Self::Summary => options.asks_for_summary(),
            _ if options.effort().map(Self::of_effort) == Some(extra) => true,
            Self::NewImages => {
                let mut latest = messages.iter().rev().take_while(|message| message.role != Role::Assistant);
                latest.any(|message| !message.images.is_empty())
            }
            Self::Images => messages.iter().any(|message| !message.images.is_empty()),
            Self::Reasoning => messages.iter().any(|message| message.native.is_some()),
            Self::LongOutput if options.settings.max_output_tokens.is_some() => false,
            Self::MaxTokensName if options.settings.max_output_tokens.is_none() => false,
            _ => own.contains(&extra),
        };
        let says = |words: &[&str]| words.iter().any(|word| failure.detail.contains(word));
        let is_refusal = |extra| match failure.kind {
            // llama.cpp turns images down with 500, and OpenRouter with 404.
            Kind::Passing | Kind::NotFound => {
                matches!(extra, Self::NewImages | Self::Images) && says(&["support"]) && says(&["image input"])
            }
            kind => kind == Kind::Refused,
        };
        SIGNS.into_iter().find_map(|(extra, name, words)| {
            (options.sends(extra) && is_refusal(extra) && says(words) && sent(extra)).then_some((extra, name))
        })
    }
}
