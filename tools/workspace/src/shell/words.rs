//! Takes the quotes off a shell word, and finds the commands inside it.

use brush_parser::ast;
use brush_parser::word::{self, Parameter, ParameterExpr, TildeExpr, WordPiece, WordPieceWithSource};
use rolecast_core::permission::Word;

use super::parse::{Reader, options};

impl Reader<'_> {
    pub fn word(&mut self, word: &ast::Word) -> Word {
        let mut unquoted = Word { text: String::new(), literal: true };
        match word::parse(&word.value, &options()) {
            Ok(pieces) => self.pieces(&word.value, &pieces, false, &mut unquoted),
            Err(_) => {
                self.opaque(&word.value);
                unquoted = Word { text: word.value.clone(), literal: false };
            }
        }
        unquoted
    }

    pub fn here_document(&mut self, text: &str) {
        match word::parse_heredoc(text, &options()) {
            Ok(pieces) => self.pieces(text, &pieces, true, &mut Word { text: String::new(), literal: true }),
            Err(_) => self.opaque(text),
        }
    }

    fn pieces(&mut self, source: &str, pieces: &[WordPieceWithSource], quoted: bool, word: &mut Word) {
        for WordPieceWithSource { piece, start_index, end_index } in pieces {
            let written = source.get(*start_index..*end_index).unwrap_or(source);
            let known = match piece {
                WordPiece::Text(text) => {
                    // The parser gives up on an expansion that it cannot read, and calls it text.
                    if ["$(", "${", "$[", "`"].iter().any(|opening| text.contains(opening))
                        || (text.ends_with('$') && written_next(source, *end_index))
                    {
                        self.opaque(source);
                    }
                    word.literal &= quoted || !expands(text, source);
                    Some(text.as_str())
                }
                WordPiece::SingleQuotedText(text) => Some(text.as_str()),
                WordPiece::AnsiCQuotedText(text) => Some(text.as_str()).filter(|text| !text.contains('\\')),
                WordPiece::EscapeSequence(escape) => escape.strip_prefix('\\').map(|text| text.trim_matches('\n')),
                WordPiece::DoubleQuotedSequence(inner) | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    self.pieces(source, inner, true, word);
                    Some("")
                }
                WordPiece::TildeExpansion(TildeExpr::Home) => {
                    word.text += self.home().unwrap_or_default();
                    self.home().map(|_| "")
                }
                WordPiece::TildeExpansion(_) => None,
                WordPiece::CommandSubstitution(line) => {
                    self.line(line);
                    None
                }
                WordPiece::BackquotedCommandSubstitution(line) if !written.contains('\\') => {
                    self.line(line);
                    None
                }
                WordPiece::ParameterExpansion(expansion) if is_plain(expansion, written) => None,
                WordPiece::ArithmeticExpression(sum)
                    if !sum.value.contains(|c: char| c.is_alphabetic() || "_$`[".contains(c)) =>
                {
                    None
                }
                // These can assign variables, or evaluate a variable's value as code.
                _ => {
                    self.opaque(written);
                    None
                }
            };
            word.literal &= known.is_some();
            word.text += known.unwrap_or(written);
        }
    }
}

fn written_next(source: &str, at: usize) -> bool {
    source.get(at..).is_some_and(|rest| rest.starts_with(['(', '{', '[']))
}

/// Whether unquoted text holds a glob or braces. `[` alone is the test command, and `{}` is no expansion.
fn expands(text: &str, word: &str) -> bool {
    text.contains(['*', '?'])
        || (text.contains('[') && word.contains(']'))
        || (text.contains('{') && (word.contains(',') || word.contains("..")))
}

/// A variable's value, perhaps trimmed or with a default, with no further expansion inside.
fn is_plain(expansion: &ParameterExpr, written: &str) -> bool {
    use ParameterExpr as E;
    let (E::Parameter { parameter, indirect }
    | E::UseDefaultValues { parameter, indirect, .. }
    | E::UseAlternativeValue { parameter, indirect, .. }
    | E::ParameterLength { parameter, indirect }
    | E::RemoveSmallestSuffixPattern { parameter, indirect, .. }
    | E::RemoveLargestSuffixPattern { parameter, indirect, .. }
    | E::RemoveSmallestPrefixPattern { parameter, indirect, .. }
    | E::RemoveLargestPrefixPattern { parameter, indirect, .. }) = expansion
    else {
        return false;
    };
    let nested = written.len() > 2 && written.get(1..).is_none_or(|inside| inside.contains(['$', '`', '(']));
    !indirect && !nested && !matches!(parameter, Parameter::NamedWithIndex { .. })
}

/// How deep brackets nest inside `$(…)` and `${…}`, counted without parsing.
pub(super) fn nesting(line: &str) -> usize {
    let depths = line.as_bytes().windows(2).scan(0usize, |depth, pair| {
        match pair {
            [b'$', b'(' | b'{' | b'['] => *depth += 1,
            [_, b'(' | b'{' | b'['] if *depth > 0 => *depth += 1,
            [_, b')' | b'}' | b']'] => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}
