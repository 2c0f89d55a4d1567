use std::sync::Arc;

use rolecast_core::permission::{Access, Need};
use rolecast_core::{Action, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::bash;
use crate::Workspace;
use crate::blocking::blocking;

const FOLDER: &str = ".worktrees";

#[derive(Deserialize, JsonSchema)]
struct Args {
    command: Verb,
    /// The branch, which is made if it is new.
    branch: Option<String>,
    /// Default: .worktrees/BRANCH
    path: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Verb {
    Create,
    List,
    Remove,
}

pub(crate) fn tool(workspace: Arc<Workspace>) -> Tool {
    let prepare = move |Args { command, branch, path }| {
        let mut needs = vec![Need::required(Access::Text(format!("{command:?}").to_lowercase()))];
        if branch.as_ref().is_some_and(|branch| branch.is_empty() || branch.starts_with('-')) {
            return Err("that is not a branch name".into());
        }
        let path = path.or_else(|| Some(format!("{FOLDER}/{}", branch.as_ref()?.replace('/', "-"))));
        let place = path.filter(|_| command != Verb::List).map(|path| workspace.locate(path)).transpose()?;
        needs.extend(place.iter().map(|place| Need::incidental(workspace.writing(place))));
        let workspace = workspace.clone();
        Ok(Action::new(needs, move |context| async move {
            let git = |args: &[&str]| {
                let args = args.iter().map(|arg| arg.to_string()).collect();
                bash::run(workspace.clone(), context.clone(), "git", args, bash::DEFAULT_TIMEOUT)
            };
            let Some(place) = place else {
                return if command == Verb::List {
                    git(&["worktree", "list"]).await
                } else {
                    Err("give a branch or a path".into())
                };
            };
            let (folder, shown) = (place.real.to_string_lossy(), workspace.shown(&place.real));
            if command == Verb::Remove {
                return git(&["worktree", "remove", "--", &folder]).await.map(|_| format!("Removed {shown}."));
            }
            match &branch {
                Some(branch)
                    if git(&["show-ref", "--verify", "--quiet", &format!("refs/heads/{branch}")]).await.is_ok() =>
                {
                    git(&["worktree", "add", "--", &folder, branch]).await?
                }
                Some(branch) => git(&["worktree", "add", "-b", branch, "--", &folder]).await?,
                None => git(&["worktree", "add", "--", &folder]).await?,
            };
            let (ignore, workspace) = (workspace.root().join(FOLDER).join(".gitignore"), workspace.clone());
            if place.real.parent() == ignore.parent() && !ignore.exists() {
                blocking(move |stop| Ok(workspace.replace_file(&ignore, b"*\n", stop)?)).await?;
            }
            Ok(format!("Created the worktree {shown}."))
        }))
    };
    Tool::guarded("git_worktree", "Creates, lists or removes git worktrees.", prepare).needs_confirmation().ordered()
}
