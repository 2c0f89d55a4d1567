use std::collections::BTreeMap;
use std::fmt;

/// Who a run is for. The default is anonymous, with no role.
#[derive(Clone, Default)]
pub struct Caller {
    pub(crate) id: Option<String>,
    pub(crate) role: Option<String>,
    pub(crate) credentials: BTreeMap<String, String>,
}

impl Caller {
    /// A user or agent. Hooks get this id, and skills can belong to it.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: Some(id.into()), ..Self::default() }
    }

    /// Holds the run to a named policy as well.
    #[must_use]
    pub fn with_role(self, role: impl Into<String>) -> Self {
        Self { role: Some(role.into()), ..self }
    }

    /// Adds a secret for hooks. It is never stored, and is blanked out of all that tools return.
    #[must_use]
    pub fn with_credential(mut self, name: impl Into<String>, secret: impl Into<String>) -> Self {
        self.credentials.insert(name.into(), secret.into());
        self
    }

    /// The id, unless the caller is anonymous.
    pub fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// The role, if there is one.
    pub fn role(&self) -> Option<&str> {
        self.role.as_deref()
    }
}

impl fmt::Debug for Caller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller").field("id", &self.id).field("role", &self.role).finish_non_exhaustive()
    }
}
