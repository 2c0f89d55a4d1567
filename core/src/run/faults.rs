use std::fmt;
use std::path::PathBuf;

use crate::Skill;
use crate::journal::JournalError;

/// Everything that keeps a runtime or a run from starting.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Faults(Vec<Fault>);

/// One of the [`Faults`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Fault {
    /// What is wrong, and the remedy.
    pub message: String,
    /// The file of the skill at fault.
    pub source: Option<PathBuf>,
    /// The field at fault, by its JSON name.
    pub field: Option<&'static str>,
    /// The item of that field.
    pub item: Option<String>,
}

impl Faults {
    /// Each fault.
    pub fn iter(&self) -> impl Iterator<Item = &Fault> {
        self.0.iter()
    }

    pub(crate) fn unless_empty(faults: Vec<impl Into<Fault>>) -> Result<(), Self> {
        let faults: indexmap::IndexSet<_> = faults.into_iter().map(Into::into).collect();
        if faults.is_empty() { Ok(()) } else { Err(Self(faults.into_iter().collect())) }
    }

    pub(crate) fn of_definition(skill: &Skill) -> impl Iterator<Item = Fault> {
        skill.faults().into_iter().map(|(field, message)| Fault::in_field(skill, field, message))
    }
}

impl Fault {
    pub(super) fn in_field(skill: &Skill, field: &'static str, message: impl fmt::Display) -> Self {
        let message = format!("skill '{}', {field}: {message}", skill.name);
        Self { message, source: skill.source.clone(), field: Some(field), item: None }
    }

    pub(super) fn about(self, item: &str) -> Self {
        Self { item: Some(item.into()), ..self }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.iter().try_for_each(|path| write!(f, "{}: ", path.display()))?;
        f.write_str(&self.message)
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Fault::to_string).collect::<Vec<_>>().join("\n"))
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { message, ..Self::default() }
    }
}

impl From<String> for Faults {
    fn from(message: String) -> Self {
        Self(vec![message.into()])
    }
}

impl From<&str> for Faults {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl From<JournalError> for Faults {
    fn from(error: JournalError) -> Self {
        error.to_string().into()
    }
}
