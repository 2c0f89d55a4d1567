//! The ways in which a task can fall short, and what makes up for each.

/// Why a task is not done.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lack {
    Look,
    /// It has guessed at a name.
    List,
    /// It has seen only names.
    Read,
    /// All that it looked at was missing or empty.
    Search,
    /// It would answer with the name of a file that it could read.
    Follow,
    /// Its last command could not even start.
    Start,
    /// It would replace all of a file that it has read.
    Edit,
    /// Its edit named text that the file does not have.
    Copy,
    Command,
    Computation,
    Change,
    Test,
    /// The last command failed, and nothing has changed since.
    Repair,
}

impl Lack {
    pub fn thought(self) -> &'static str {
        match self {
            Self::Look => "I have not looked at any file yet, so I do that now.",
            Self::List => "I must not guess at names, so I list the files that are here.",
            Self::Read => "Names alone do not answer this, so I look into the files.",
            Self::Copy => "That text is not in the file, so I copy the whole line that must change, and rewrite it.",
            Self::Search => "I have found nothing yet, so I search the text of all files for the key word.",
            Self::Follow => "That file points to another one, so I read the other one.",
            Self::Start => "That command could not start, so I run it exactly as it was given, with its interpreter.",
            Self::Edit => "The rest of that file must stay, so I edit only the part that changes.",
            Self::Command => "This takes a shell command, which I run now.",
            Self::Computation => "I never count or add in my head, so I compute the figure with a command.",
            Self::Change => "No file has changed yet, so I make the change now.",
            Self::Test => "I have changed the code, so I run the command that failed, to see whether it passes now.",
            Self::Repair => "The command still fails, so I correct the faulty code.",
        }
    }

    /// The tools that can make up for it. Empty for any.
    pub fn tools(self) -> &'static [&'static str] {
        match self {
            Self::Look => &["read", "ls", "glob", "grep"],
            Self::List => &["ls"],
            Self::Read => &["read", "grep"],
            Self::Search => &["grep"],
            Self::Follow => &["read"],
            Self::Edit | Self::Copy => &["edit"],
            Self::Start | Self::Command | Self::Computation | Self::Test => &["bash"],
            Self::Change | Self::Repair => &[],
        }
    }

    pub fn undone(self) -> &'static str {
        match self {
            Self::Look | Self::List | Self::Read | Self::Search | Self::Follow => "look at the files",
            Self::Start | Self::Command => "run the command",
            Self::Computation => "compute the figure",
            Self::Edit | Self::Copy | Self::Change => "make the change",
            Self::Test | Self::Repair => "get the command to pass",
        }
    }
}
