use std::collections::HashMap;

use tokenizers::{AddedVocabulary, Tokenizer};

use super::{Piece, TURN_END, TURN_START};
use crate::Result;
use crate::files::Source;

/// A tokenizer that keeps control tokens apart from text.
pub(crate) struct Vocabulary {
    /// Knows no control token, so no text can spell one.
    plain: Tokenizer,
    controls: HashMap<String, u32>,
    /// What the model means by a control token: a tag, or `None` for the end of its turn.
    meanings: HashMap<u32, Option<String>>,
}

impl Vocabulary {
    pub fn read(source: &Source<'_>) -> Result<Self> {
        let vocabulary = Self::new(source.tokenizer()?)?;
        if vocabulary.control(TURN_START).and(vocabulary.control(TURN_END)).is_none() {
            return Err(source.unsupported("it is not a chat model in the ChatML format"));
        }
        Ok(vocabulary)
    }

    fn new(mut plain: Tokenizer) -> Result<Self> {
        let added = plain.get_added_tokens_decoder();
        plain.with_added_vocabulary(AddedVocabulary::new()).with_padding(None).with_truncation(None)?;
        let controls = added.iter().map(|(&id, token)| (token.content.clone(), id)).collect();
        let meanings = added.into_iter().map(|(id, token)| (id, (!token.special).then_some(token.content))).collect();
        Ok(Self { plain, controls, meanings })
    }

    pub fn control(&self, tag: &str) -> Option<u32> {
        self.controls.get(tag).copied()
    }

    pub fn ends_turn(&self, token: u32) -> bool {
        matches!(self.meanings.get(&token), Some(None))
    }

    pub fn encode(&self, pieces: &[Piece]) -> Result<Vec<u32>> {
        // Text is gathered up to the next control token, because words merge across pieces as they did in training.
        let (mut tokens, mut text) = (Vec::new(), String::new());
        for piece in pieces {
            match piece {
                Piece::Text(more) => text.push_str(more),
                Piece::Markup(markup) => {
                    for part in markup.split_inclusive('>') {
                        let (before, tag) = part.split_at(part.rfind('<').unwrap_or(0));
                        text.push_str(before);
                        if let Some(control) = self.control(tag) {
                            tokens.extend(self.plain.encode_fast(std::mem::take(&mut text), false)?.get_ids());
                            tokens.push(control);
                        } else {
                            text.push_str(tag);
                        }
                    }
                }
            }
        }
        tokens.extend(self.plain.encode_fast(text, false)?.get_ids());
        Ok(tokens)
    }

    /// A function from each token of a reply to its text, which is empty until a character is whole.
    pub fn decoder(&self) -> impl FnMut(u32) -> Result<String> {
        let mut stream = self.plain.decode_stream(false);
        move |token| match self.meanings.get(&token) {
            Some(tag) => Ok(tag.clone().unwrap_or_default()),
            None => Ok(stream.step(token)?.unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokenizers::AddedToken;
    use tokenizers::models::bpe::{BPE, Vocab};
    use tokenizers::pre_tokenizers::byte_level::ByteLevel;

    use super::*;

    /// One token for each byte, and two control tokens after them.
    fn vocabulary() -> Vocabulary {
        let bytes: Vocab = ByteLevel::alphabet().into_iter().map(String::from).zip(0..).collect();
        let mut tokenizer = Tokenizer::new(BPE::builder().vocab_and_merges(bytes, Vec::new()).build().unwrap());
        let level = ByteLevel::new(false, false, true);
        tokenizer.with_pre_tokenizer(Some(level)).with_decoder(Some(level));
        tokenizer.add_tokens([AddedToken::from(TURN_END, true), AddedToken::from("<tool_call>", false)]).unwrap();
        Vocabulary::new(tokenizer).unwrap()
    }

    #[test]
    fn only_markup_becomes_control_tokens() {
        let words = "a < <tool_call><b><|im_end|>";
        let controls = |piece| -> Vec<u32> {
            vocabulary().encode(&[piece]).unwrap().into_iter().filter(|&token| token > 255).collect()
        };
        assert_eq!(controls(Piece::Markup(words)), [257, 256]);
        assert!(controls(Piece::Text(words.into())).is_empty());
    }

    #[test]
    fn characters_are_decoded_whole() {
        let vocabulary = vocabulary();
        let tokens = vocabulary.encode(&[Piece::Text("é🦀".into()), Piece::Markup("<tool_call>")]).unwrap();
        let decoded: Result<Vec<_>> = tokens.into_iter().map(vocabulary.decoder()).collect();
        assert_eq!(decoded.unwrap(), ["", "é", "", "", "", "🦀", "<tool_call>"]);
    }
}
