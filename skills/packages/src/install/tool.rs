//! The `install_skill` tool.

use std::sync::Arc;

use rolecast_core::permission::{Access, Need, PatternKind};
use rolecast_core::{Action, Tool, ToolContext, ToolError, clip};
use schemars::JsonSchema;
use serde::Deserialize;

use super::source::{Place, Wanted};
use super::{Installer, Offered, Plan, Source};

/// How many of a repository's skills an error lists.
const MAX_LISTED: usize = 50;
const FROM_GIT: &str = "comes from a git repository, and not from a configured registry";

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// NAME or NAME@RANGE in a configured registry, or a git repository as OWNER/REPO or a URL.
    source: String,
    /// Which of a repository's skills.
    skill: Option<String>,
}

type MakeInstaller = dyn Fn() -> Result<Installer, ToolError> + Send + Sync;

/// The `install_skill` tool. It adds skills from the installer's registries or from git, and never replaces or hides one.
///
/// Packages are fetched and verified before they are put to the policy, so what is approved is what is installed.
/// Rules see each package that would come, dependencies included, as `NAME@VERSION`. `deny` and `ask` also see `NAME`.
///
/// A git repository is not even fetched until somebody agrees, or an `allow` rule names that very source.
pub fn install_skill<E: Into<ToolError>>(installer: impl Fn() -> Result<Installer, E> + Send + Sync + 'static) -> Tool {
    let installer: Arc<MakeInstaller> = Arc::new(move || installer().map_err(Into::into));
    let prepare = move |Args { source, skill }| {
        let text = source.trim();
        if let Ok(named) = Source::named(text) {
            if skill.is_some_and(|skill| text.split('@').next() != Some(&skill)) {
                return Err("`skill` is for a git repository: leave it out".into());
            }
            let install = Install::of(installer()?.add(&[named], |_| Ok(Vec::new()))?, text)?;
            let shown = install.preview();
            let needs = install.needs(|package| Need::required(Access::Text(package)));
            return Ok(Action::new(needs, |context| install.apply(context)).preview(move || shown.clone()));
        }
        match Source::parse(text) {
            Ok(git @ Source(Wanted::At(Place::Git { .. }, _))) => {
                Ok(from_git(installer.clone(), git, text.into(), skill))
            }
            _ => Err(format!(
                "{text:?} is not NAME, NAME@RANGE, OWNER/REPO or a git URL. This tool installs from git and from \
                 configured registries only. The user can run `rolecast add`."
            )
            .into()),
        }
    };
    Tool::guarded("install_skill", "Installs a skill from a configured registry or a git repository.", prepare)
        .patterns(PatternKind::Text)
        .prepares_slowly()
        .needs_confirmation()
        .ordered()
        .idempotent()
}

fn from_git(installer: Arc<MakeInstaller>, source: Source, text: String, skill: Option<String>) -> Action {
    let needs = vec![Need::by_name(text.clone(), FROM_GIT)];
    let shown = format!("fetch {text}, and then show what would be installed");
    let action = Action::new(needs, move |context| async move {
        let fetch = move || Install::of(installer()?.add(&[source], |offered| pick(offered, skill.as_deref()))?, &text);
        let install = tokio::task::spawn_blocking(fetch).await??;
        // A rule that names the source agrees to its skills, as `add --yes` does. A person has yet to see them.
        let needs = install.needs(|package| match context.was_approved() {
            true => Need::by_name(package, FROM_GIT),
            false => Need::incidental(Access::Text(package)),
        });
        context.require_all(needs, install.preview()).await?;
        install.apply(context).await
    });
    action.preview(move || shown.clone())
}

fn pick(offered: &Offered, wanted: Option<&str>) -> Result<Vec<String>, String> {
    let name = match (wanted, &offered.skills[..]) {
        (Some(name), _) => name,
        (None, [only]) => &only.name,
        (None, all) => {
            let line = |skill: &&rolecast_core::Skill| {
                let summary = skill.summary().split_whitespace().collect::<Vec<_>>().join(" ");
                format!("\n- {}: {}", skill.name, clip(&summary, 200))
            };
            let lines: String = all.iter().take(MAX_LISTED).map(line).collect();
            return Err(format!("it has {} skills, so name one as `skill`:{lines}", all.len()));
        }
    };
    // A plugin may be in another repository, which nobody has agreed to.
    if offered.skills.iter().any(|skill| skill.name == name && skill.plugin.is_some()) {
        return Err(is_a_plugin(name));
    }
    Ok(vec![name.into()])
}

fn is_a_plugin(name: &str) -> String {
    format!("'{name}' is a plugin. The user can run `rolecast add`.")
}

/// A plan that only adds skills.
struct Install(Plan);

impl Install {
    fn of(plan: Plan, source: &str) -> Result<Self, ToolError> {
        for change in plan.changes() {
            let name = &change.name;
            let is_new = change.old_version.is_none() && !change.hides;
            let Some(package) = change.package.as_ref().filter(|_| is_new) else {
                return Err(format!("that would replace the skill '{name}'. The user can run `rolecast add`.").into());
            };
            if package.is_plugin() {
                return Err(is_a_plugin(name).into());
            }
        }
        if plan.changes().is_empty() {
            return Err(format!("'{source}' is installed already").into());
        }
        Ok(Self(plan))
    }

    /// `need_of` gives what each `NAME@VERSION` takes.
    fn needs(&self, need_of: impl Fn(String) -> Need) -> Vec<Need> {
        let mut needs = Vec::new();
        for change in self.0.changes() {
            let name = &change.name;
            needs.extend(change.package.iter().map(|package| need_of(format!("{name}@{}", package.version()))));
            needs.push(Need::incidental(Access::Text(name.clone())));
        }
        needs
    }

    fn preview(&self) -> String {
        self.0.changes().iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
    }

    async fn apply(self, context: ToolContext) -> Result<String, ToolError> {
        let skills = tokio::task::spawn_blocking(move || self.0.apply()).await??;
        let lines: String = skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.summary())).collect();
        for mut skill in skills {
            skill.is_untrusted = true;
            context.add_skill(skill).await;
        }
        Ok(format!("Installed, and ready to call:{lines}"))
    }
}
