//! What a host tells its user, outside any run.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use rolecast_skills::Diagnostic;

use crate::LikelyTypo;
use crate::no_workspace::NAME_A_WORKSPACE;

/// Something that the user should know, but that stops nothing. It displays as a message for them.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants' docs cover their fields")]
pub enum Notice {
    /// A checkout's skill that is not trusted takes the place of a built-in skill, or of the user's at `replaced`.
    SkillReplaced { name: String, by: PathBuf, replaced: Option<PathBuf> },
    /// A checkout's skill that is not trusted names a model, and runs on the one that was given instead.
    SkillModelIgnored { name: String, model: String },
    /// The workspace's config is not trusted, so the `ignored` keys have no effect.
    UntrustedConfig { path: PathBuf, ignored: Vec<String> },
    /// A subfolder's settings cannot be read. They may restrict its files, so all of those are closed.
    FolderClosed { folder: PathBuf, error: String },
    /// The settings of a subfolder or an added folder deny all commands, which holds for the whole run.
    CommandsDenied { folder: PathBuf },
    /// There are too many folders below this one to search them all for settings.
    SettingsSearchCut { folder: PathBuf },
    /// A plugin is not approved as its files stand, so what it runs by itself is `off`.
    NotApproved { name: String, off: Vec<String> },
    /// A skill file did not load, or loaded with a warning.
    SkillProblem(Diagnostic),
    /// A config's `allow-for` names a skill of the checkout that is not trusted, and so has no effect.
    NotAllowedFor { name: String },
    /// Something has happened to a command in the background.
    Command { message: String },
    /// A rule or setting names something that does not exist.
    LikelyTypo(LikelyTypo),
    /// There is no workspace, so `what` has no effect.
    NeedsWorkspace { what: String },
    /// A key of `[prices]` lacks its provider, so no model has that price.
    UnusedPrice { name: String },
    /// The model did not choose among the skills that a search found, so the search's own choice stands.
    SkillsChosenBySearch { reason: String },
    /// A skill that was chosen for a run cannot start, or not beside the others.
    ChosenSkillLeftOut { name: String, reason: String },
    /// No model was given, so the host chose this one.
    ModelChosen { name: String, source: ModelSource },
    /// The embedding models failed, so search matches by words alone.
    LexicalSearch { error: String },
    /// An embedded model is being downloaded or converted. `done` and `total` count bytes.
    Progress { stage: String, done: u64, total: u64 },
    /// The embedded model has read so many tokens of a long prompt.
    Reading { done: u64, total: u64 },
    /// A download of gigabytes begins.
    LargeDownload,
}

/// Where the model came from, when none was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ModelSource {
    /// A config names it.
    Config,
    /// Its provider's key is in the environment.
    ApiKey,
    /// It is the embedded model, which is the last resort.
    Embedded,
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SkillReplaced { name, by, replaced } => {
                let replaced = match replaced {
                    Some(path) => format!("your skill '{name}' in {}", path.display()),
                    None => format!("the built-in skill '{name}'"),
                };
                write!(f, "{} replaces {replaced}. Read it, then run `rolecast trust`.", by.display())
            }
            Self::SkillModelIgnored { name, model } => write!(
                f,
                "the skill '{name}' is not trusted, so it runs on the model that was given and not on '{model}'. \
                 Read it, then run `rolecast trust`."
            ),
            Self::UntrustedConfig { path, ignored } => write!(
                f,
                "{} is not trusted as it stands, so these are ignored: {}. Read it, then run `rolecast trust` there.",
                path.display(),
                ignored.join(", ")
            ),
            Self::FolderClosed { folder, error } => {
                write!(f, "{} is closed to tools until its settings can be read: {error}", folder.display())
            }
            Self::CommandsDenied { folder } => {
                write!(f, "no command runs, as the settings in {} deny them and any could go there", folder.display())
            }
            Self::SettingsSearchCut { folder } => write!(
                f,
                "only the nearest {} folders of {} were searched for rules: copy those of deeper ones to its rolecast.toml",
                crate::project::MAX_SEARCHED_FOLDERS,
                folder.display()
            ),
            Self::NotApproved { name, off } => {
                write!(
                    f,
                    "the {} of the plugin '{name}' are off. `rolecast approve {name}` shows them.",
                    off.join(" and ")
                )
            }
            Self::SkillProblem(problem) => write!(f, "{problem}"),
            Self::NotAllowedFor { name } => write!(
                f,
                "the skill '{name}' is not trusted, so the config's allow-for does not hold for it. Read it, then run `rolecast trust`."
            ),
            Self::Command { message } => f.write_str(message),
            Self::LikelyTypo(typo) => write!(f, "{typo}"),
            Self::NeedsWorkspace { what } => write!(f, "{what} has no effect without a workspace. {NAME_A_WORKSPACE}"),
            Self::SkillsChosenBySearch { reason } => {
                write!(f, "the search chose the skills, and not the model: {reason}")
            }
            Self::ChosenSkillLeftOut { name, reason } => write!(f, "'{name}' was chosen, and is left out: {reason}"),
            Self::UnusedPrice { name } => {
                write!(f, "[prices] has '{name}', which is never looked up: write it as PROVIDER:NAME")
            }
            Self::ModelChosen { name, source } => {
                let reason = match source {
                    ModelSource::Config => "from the config",
                    ModelSource::ApiKey => "as its key is set",
                    ModelSource::Embedded => {
                        "as no model is configured and no key is set. It is small, so check what it says"
                    }
                };
                write!(f, "Using {name}, {reason}. --model picks another.")
            }
            Self::LexicalSearch { error } => write!(f, "search matches by words alone: {error}"),
            Self::Progress { stage, done, total } => write!(f, "{stage}: {done} of {total} bytes"),
            Self::Reading { done, total } => write!(f, "reading the prompt: {done} of {total} tokens"),
            Self::LargeDownload => f.write_str(
                "This downloads gigabytes, once. To do without, stop now and set a key such as OPENAI_API_KEY, or name \
                 a local server, as in --model ollama:qwen3.",
            ),
        }
    }
}

/// Passes notices to the application. The default drops them.
#[derive(Clone, Default)]
pub(crate) struct Notifier(Option<Arc<dyn Fn(Notice) + Send + Sync>>);

impl Notifier {
    pub fn new(listener: impl Fn(Notice) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub fn send(&self, notice: Notice) {
        if let Some(listener) = &self.0 {
            listener(notice);
        }
    }
}
