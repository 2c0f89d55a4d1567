use std::fmt;

use crate::Skill;
use crate::error::{Fault, Faults};

impl Faults {
    pub(crate) fn of_definition(skill: &Skill) -> impl Iterator<Item = Fault> {
        skill.faults().into_iter().map(|(field, message)| Fault::in_field(skill, field, message))
    }
}

impl Fault {
    pub(super) fn in_field(skill: &Skill, field: &'static str, message: impl fmt::Display) -> Self {
        let message = format!("skill '{}', {field}: {message}", skill.name);
        Self { message, source: skill.source.clone(), field: Some(field), ..Self::default() }
    }
}
