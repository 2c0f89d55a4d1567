use std::collections::HashMap;

use llguidance::toktrie::TokTrie;
use tokenizers::{AddedVocabulary, DecoderWrapper, Tokenizer};

use super::Piece;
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
    /// `size` is how many tokens the decoder knows.
    pub fn read(source: &Source<'_>, size: usize) -> Result<Self> {
        let tokenizer = source.tokenizer()?;
        if !matches!(tokenizer.get_decoder(), Some(DecoderWrapper::ByteLevel(_))) {
            return Err(source.unsupported("its tokenizer does not work on bytes"));
        }
        let vocabulary = Self::new(tokenizer)?;
        if vocabulary.plain.get_vocab_size(false) > size || vocabulary.meanings.keys().any(|&id| id as usize >= size) {
            return Err(source.unsupported("its tokenizer has more tokens than its weights"));
        }
        Ok(vocabulary)
    }

    fn new(mut plain: Tokenizer) -> Result<Self> {
        let added = plain.get_added_tokens_decoder();
        plain.with_added_vocabulary(AddedVocabulary::new()).with_padding(None).with_truncation(None)?;
        let controls = added.iter().map(|(&id, token)| (token.content.clone(), id)).collect();
        let tag = |content: String| Some(content).filter(|content| !content.starts_with("<|"));
        let meanings = added.into_iter().map(|(id, token)| (id, tag(token.content))).collect();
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
                    for (before, control) in self.split(markup) {
                        text.push_str(before);
                        if let Some(control) = control {
                            tokens.extend(self.encode_plain(&std::mem::take(&mut text))?);
                            tokens.push(control);
                        }
                    }
                }
            }
        }
        tokens.extend(self.encode_plain(&text)?);
        Ok(tokens)
    }

    pub fn encode_plain(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.plain.encode_fast(text, false)?.get_ids().into())
    }

    /// Cuts markup into stretches of text, each with the control token that follows it.
    pub fn split(&self, markup: &'static str) -> impl Iterator<Item = (&'static str, Option<u32>)> {
        markup.split_inclusive('>').map(|part| {
            let (before, tag) = part.split_at(part.rfind('<').unwrap_or(0));
            self.control(tag).map_or((part, None), |control| (before, Some(control)))
        })
    }

    /// The bytes of each of `size` tokens, with control tokens marked as llguidance expects.
    pub fn bytes(&self, size: usize) -> Vec<Vec<u8>> {
        // A tokenizer on bytes spells each as a letter: a visible one as itself, and the others from U+0100 on.
        let is_visible = |byte: u8| matches!(byte, b'!'..=b'~' | 0xA1..=0xAC | 0xAE..);
        let hidden: Vec<u8> = (0..=u8::MAX).filter(|&byte| !is_visible(byte)).collect();
        let byte = |letter: char| u8::try_from(letter).ok().or_else(|| hidden.get(letter as usize - 0x100).copied());
        let of_token = |token: u32| match self.plain.id_to_token(token) {
            Some(spelling) if !self.meanings.contains_key(&token) => spelling.chars().filter_map(byte).collect(),
            _ => [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<{token}>").as_bytes()].concat(),
        };
        (0..size as u32).map(of_token).collect()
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
        tokenizer.add_tokens([AddedToken::from("<|im_end|>", true), AddedToken::from("<tool_call>", false)]).unwrap();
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
