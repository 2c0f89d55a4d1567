//! Leaves out the images and the reasoning that a server has refused in a conversation.
//!
//! The reply that follows a refusal notes what was left out. Later requests leave out the same, also after a resume, so
//! the refusal is not repeated and what comes later still reaches the model.

use std::borrow::Cow;

use rolecast_core::model::{Cached, Message, Role};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::wire::{self, Extra};

/// The key of an [`Omitted`] in a reply's `native`.
const KEY: &str = "omitted";

/// What a request left out.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Omitted {
    reasoning: bool,
    images: bool,
    /// The images since the model's last reply.
    new_images: bool,
}

impl Omitted {
    pub fn of(refused: u32) -> Self {
        let has = |extra: Extra| refused & extra.bit() != 0;
        Self { reasoning: has(Extra::Reasoning), images: has(Extra::Images), new_images: has(Extra::NewImages) }
    }

    /// The note is for one model, since another may take what this one refused.
    pub fn note_in(self, reply: &mut Message, model: &str) {
        if self != Self::default() {
            wire::add_native(reply, KEY, json!({ model: self }));
        }
    }

    fn noted_in(reply: &Message, model: &str) -> Option<Self> {
        Self::deserialize(reply.native.as_ref()?.get(KEY)?.get(model)?).ok()
    }

    /// The messages without what this request leaves out, or an earlier one did.
    pub fn apply<'a>(mut self, messages: &'a [Cached<Message>], model: &str) -> Cow<'a, [Cached<Message>]> {
        let mut sent = Cow::Borrowed(messages);
        for (at, message) in messages.iter().enumerate().rev() {
            if let Some(plain) = self.strip(message) {
                sent.to_mut()[at] = Cached::new(plain);
            }
            if message.role == Role::Assistant {
                let noted = Self::noted_in(message, model).unwrap_or_default();
                self.reasoning |= noted.reasoning;
                self.images |= noted.images;
                self.new_images = noted.new_images;
            }
        }
        sent
    }

    fn strip(self, message: &Message) -> Option<Message> {
        let drops_images = (self.images || self.new_images) && !message.images.is_empty();
        let drops_reasoning = self.reasoning && message.native.is_some();
        if !drops_images && !drops_reasoning {
            return None;
        }
        let mut plain = message.clone();
        if drops_reasoning {
            plain.native = None;
        }
        if drops_images {
            plain.images.clear();
            plain.content += "\n[An image is left out: this model did not accept it.]";
        }
        Some(plain)
    }
}
