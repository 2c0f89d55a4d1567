use super::names::has_own_skill_rules;
use super::{Command, Destination, NET, PatternKind, Place, SECRET, Zone};

/// What the permission check knows of the tool that is called.
#[derive(Clone, Copy)]
pub(crate) struct ToolTraits<'a> {
    pub name: &'a str,
    /// The kind of pattern that the tool declared. Without one, a pattern is read to suit each access.
    pub patterns: Option<PatternKind>,
    pub needs_confirmation: bool,
    pub is_in_workspace: bool,
}

impl<'a> ToolTraits<'a> {
    /// For a question about a name, such as whether `read` may see a file.
    pub fn named(name: &'a str) -> Self {
        Self { name, patterns: None, needs_confirmation: false, is_in_workspace: false }
    }

    pub(super) fn has_patterns_for(self, access: &Access) -> bool {
        self.patterns.is_none() || self.patterns == PatternKind::of(access)
    }
}

/// One thing that a call would touch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Access {
    /// The tool as a whole: only a rule without a pattern permits it.
    Call,
    /// Showing a file or folder.
    Read(Place),
    /// Changing a file.
    Write(Place),
    /// An argument that patterns match as text, such as a search pattern.
    Text(String),
    /// One simple command of a shell line.
    Command(Command),
    /// Shell code whose effect cannot be told from its text.
    Opaque(String),
    /// A request to a host and port.
    Host(String, u16),
    /// Calling or loading a skill.
    Skill(String),
    /// A command's connection, which `net` rules decide.
    Net(Destination),
    /// Giving a command an environment variable, which `secret` rules decide.
    Secret(String),
}

impl Access {
    /// The name of its rules, if they belong to no tool.
    pub(super) fn reach(&self) -> Option<&'static str> {
        match self {
            Self::Net(_) => Some(NET),
            Self::Secret(_) => Some(SECRET),
            _ => None,
        }
    }
}

/// An [`Access`], and how much permission it takes.
#[derive(Clone, Debug)]
pub struct Need {
    pub(crate) access: Access,
    pub(crate) weight: Weight,
    pub(crate) only_looks: bool,
    /// Another name for the same thing, by which rules can match it too.
    pub(crate) alias: Option<Box<Access>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weight {
    Required,
    /// Required, and it asks unless an `allow` rule has this very text for its pattern. It holds the reason.
    ByName(&'static str),
    Free,
    Incidental,
    Redirection,
}

impl Need {
    fn new(access: Access, weight: Weight) -> Self {
        Self { access, weight, only_looks: false, alias: None }
    }

    /// Every layer must permit it.
    pub fn required(access: Access) -> Self {
        Self::new(access, Weight::Required)
    }

    /// No broad rule or default permits it, but only one that names it. `why` ends a sentence about it, as in
    /// "is not signed".
    pub fn by_name(name: String, why: &'static str) -> Self {
        Self::new(Access::Text(name), Weight::ByName(why))
    }

    /// A harmless command: it needs no rule of its own beside a permitted one.
    pub fn free(command: Command) -> Self {
        Self::new(Access::Command(command), Weight::Free)
    }

    /// Needs no rule, but `deny` and `ask` rules and protected paths still hold. An edit reads its file this way.
    pub fn incidental(access: Access) -> Self {
        Self::new(access, Weight::Incidental)
    }

    /// A shell redirection: permitted by a bare rule for the shell, or as a `read` or `write` of its target.
    pub fn redirection(access: Access) -> Self {
        Self::new(access, Weight::Redirection)
    }

    /// Says that the tool will keep this from changing anything, so that it does not ask although it
    /// [needs confirmation](crate::Tool::needs_confirmation). The grant, the rules and an operator's default still hold.
    #[must_use]
    pub fn only_looking(self) -> Self {
        Self { only_looks: true, ..self }
    }

    /// Calling or loading a skill, which may also be known as `PLUGIN:NAME`.
    pub(crate) fn skill(name: &str, name_in_plugin: Option<String>) -> Self {
        let alias = name_in_plugin.map(|name| Box::new(Access::Skill(name)));
        Self { alias, ..Self::required(Access::Skill(name.into())) }
    }

    /// What would be touched.
    pub fn access(&self) -> &Access {
        &self.access
    }

    pub(crate) fn stands_for_call(&self) -> bool {
        matches!(self.weight, Weight::Required | Weight::ByName(_) | Weight::Free)
    }

    pub(crate) fn place(&self) -> Option<&Place> {
        match &self.access {
            Access::Read(place) | Access::Write(place) => Some(place),
            _ => None,
        }
    }

    /// The same need, with its place spelled by the first of its paths that has `name` in it.
    pub(crate) fn by_path_with(&self, name: &str) -> Self {
        let mut need = self.clone();
        if let Access::Read(place) | Access::Write(place) = &mut need.access {
            let mut paths = std::iter::once(&place.real).chain(&place.aliases);
            if let Some(path) = paths.find(|path| path.ancestors().any(|part| part.ends_with(name))) {
                place.real = path.clone();
            }
        }
        need
    }

    /// The tool whose rules apply to this need, when `tool` makes the call.
    pub(crate) fn judged_as<'a>(&self, tool: &'a str) -> &'a str {
        match (&self.access, self.weight) {
            (Access::Read(_), Weight::Redirection | Weight::Incidental) => "read",
            (Access::Write(_), Weight::Redirection | Weight::Incidental) => "write",
            (Access::Skill(_), _) if !has_own_skill_rules(tool) => "Skill",
            (access, _) => access.reach().unwrap_or(tool),
        }
    }

    /// The narrowest rule that permits this need.
    pub(crate) fn rule(&self, tool: &str, anchor: Option<&std::path::Path>) -> String {
        let tool = self.judged_as(tool);
        match &self.access {
            Access::Call | Access::Opaque(_) => tool.to_owned(),
            Access::Read(place) | Access::Write(place) => format!("{tool}({})", place.pattern(anchor)),
            Access::Net(Destination { host, port, zone: Zone::Local }) => format!("{tool}({host}:{port})"),
            Access::Net(Destination { host, .. }) => format!("{tool}({host})"),
            Access::Text(text) | Access::Skill(text) | Access::Secret(text) => format!("{tool}({text})"),
            Access::Command(command) => format!("{tool}({command})"),
            Access::Host(host, _) => format!("{tool}(domain:{host})"),
        }
    }
}

/// The needs that a layer leaves unpermitted, given its verdict on each one alone.
pub(super) fn unpermitted(needs: &[Need], permits: impl Fn(&Need) -> bool) -> Vec<&Need> {
    let weighs = |need: &&Need| matches!(need.weight, Weight::Required | Weight::ByName(_) | Weight::Redirection);
    let mut missing: Vec<_> = needs.iter().filter(weighs).filter(|need| !permits(need)).collect();
    let mut free = needs.iter().filter(|need| need.weight == Weight::Free);
    if !needs.iter().any(|need| need.weight == Weight::Required) && !free.clone().any(&permits) {
        missing.extend(free.next());
    }
    missing
}
