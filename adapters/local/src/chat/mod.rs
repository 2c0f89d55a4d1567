//! From a request to tokens, and from tokens to a reply.

mod grammar;
mod parser;
mod template;
mod vocabulary;

pub(crate) use grammar::Grammars;
pub(crate) use parser::Parser;
pub(crate) use template::Dialect;
pub(crate) use vocabulary::Vocabulary;

const CALL_START: &str = "<tool_call>";
const CALL_END: &str = "</tool_call>";
const THOUGHT_START: &str = "<think>";
const THOUGHT_END: &str = "</think>";

/// A stretch of a prompt.
#[derive(Debug)]
pub(crate) enum Piece {
    /// The template's own words, in which tags become control tokens.
    Markup(&'static str),
    /// Anyone else's words, which never do.
    Text(String),
}
