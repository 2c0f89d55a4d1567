/// Text in which `*` alone is special.
pub(super) type Wildcard = wildmatch::WildMatchPattern<'*', '\u{10FFFF}'>;

/// How sure it is that a restriction applies to a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    Maybe,
    Yes,
}

impl From<bool> for Match {
    fn from(matched: bool) -> Self {
        if matched { Self::Yes } else { Self::No }
    }
}
