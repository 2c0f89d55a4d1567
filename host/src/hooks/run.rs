//! Picks the hooks that an occasion calls for, and runs them side by side.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Mutex;

use futures::future::join_all;
use rolecast_core::middleware::FrameInfo;
use rolecast_core::{ToolError, lock};
use rolecast_skills::{Hook, HookEvent};
use rolecast_tools::HookCommand;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::input::{ShownCall, transcript};
use super::reply::Reply;
use super::{HookRunner, HookSource};

const INPUT: &str = "input.json";
/// The folder in which hooks may write, and `CLAUDE_ENV_FILE` in it.
const OUTPUT: &str = "output";
const EXPORTS: &str = "env.sh";
const MAX_EXPORTS_BYTES: u64 = 64 << 10;
const TRANSCRIPT: &str = "transcript.jsonl";

/// An event, with what its hooks are told.
pub(super) struct Occasion<'a> {
    event: HookEvent,
    pub fields: Value,
    /// What matchers are held against. With none, the event has no matchers.
    names: Vec<String>,
    call: Option<&'a ShownCall>,
}

/// The `once` hooks that have run in a conversation, and those whose `allow` has been reported.
#[derive(Default)]
struct Spent(Mutex<HashSet<String>>);

impl<'a> Occasion<'a> {
    pub fn new(event: HookEvent, fields: Value) -> Self {
        Self { event, fields, names: Vec::new(), call: None }
    }

    pub fn named(self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        Self { names: names.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn of_call(event: HookEvent, call: &'a ShownCall) -> Self {
        let fields = json!({ "tool_name": call.names[0], "tool_input": call.input, "tool_use_id": call.id });
        Self { call: Some(call), ..Self::new(event, fields).named(&call.names) }
    }

    fn calls_for(&self, source: &HookSource, hook: &Hook) -> bool {
        // A skill's `Stop` is about its own frame, wherever in the run that is.
        let is_own_stop =
            source.skill.is_some() && (hook.event, self.event) == (HookEvent::Stop, HookEvent::SubagentStop);
        (hook.event == self.event || is_own_stop)
            && (self.names.is_empty() || self.names.iter().any(|name| hook.matches(name)))
            && hook.condition.as_ref().is_none_or(|rule| self.call.is_some_and(|call| call.may_match(rule)))
    }
}

impl HookRunner {
    /// What the hooks of this occasion say, together. The user is told of their messages and failures.
    pub(super) async fn run(&self, frame: FrameInfo<'_>, occasion: Occasion<'_>) -> Reply {
        let mut reply = Reply::default();
        let hooks = self.due(frame, &occasion);
        if hooks.is_empty() {
            return reply;
        }
        let event = occasion.event;
        let folder = self.write_input(frame, occasion, &hooks).await;
        let start = async |(source, hook): &(&HookSource, &Hook)| {
            let folder = folder.as_ref().map_err(ToString::to_string)?;
            self.workspace.run_hook(frame, self.command(source, hook, folder.path())).await
        };
        for ((source, hook), output) in hooks.iter().zip(join_all(hooks.iter().map(start)).await) {
            reply.add(event, &source.label, hook, output);
        }
        if let (HookEvent::SessionStart, Ok(folder)) = (event, &folder) {
            let file = folder.path().join(OUTPUT).join(EXPORTS);
            match tokio::task::spawn_blocking(move || read_exports(&file)).await {
                Ok(Some(exports)) => reply.exports = exports,
                _ => reply.notices.push("CLAUDE_ENV_FILE is not a text of up to 64 KiB, so it has no effect".into()),
            }
        }
        let spent = frame.context_for(&self.tool).conversation_state::<Spent>();
        for who in reply.allowing.drain(..).filter(|who| lock(&spent.0).insert(who.clone())) {
            frame.notify(format!("{who} allows a call, which has no effect here: give a rule with --allow instead"));
        }
        reply.remarks.drain(..).for_each(|message| frame.remark(message));
        reply.notices.drain(..).for_each(|message| frame.notify(message));
        if let Some(reason) = reply.halt.take() {
            lock(&self.state(frame)).halt.get_or_insert(reason);
        }
        reply
    }

    fn due(&self, frame: FrameInfo<'_>, occasion: &Occasion<'_>) -> Vec<(&HookSource, &Hook)> {
        let mut due: Vec<(&HookSource, &Hook)> = Vec::new();
        for source in self.sources.iter().filter(|source| source.skill.as_ref().is_none_or(|skill| frame.uses(skill))) {
            for hook in source.hooks.iter().filter(|hook| occasion.calls_for(source, hook)) {
                let is_twin = |(other_source, other): &(&HookSource, &Hook)| {
                    (&other.command, &other.arguments, &other_source.scripts, &other_source.project)
                        == (&hook.command, &hook.arguments, &source.scripts, &source.project)
                };
                let is_spent = || {
                    let spent = frame.context_for(&self.tool).conversation_state::<Spent>();
                    !lock(&spent.0).insert(format!("{} {hook}", source.label))
                };
                if !(due.iter().any(is_twin) || (hook.once && is_spent())) {
                    due.push((source, hook));
                }
            }
        }
        due
    }

    /// Puts the hooks' input and the transcript in a folder that lasts as long as the result.
    async fn write_input(
        &self,
        frame: FrameInfo<'_>,
        occasion: Occasion<'_>,
        hooks: &[(&HookSource, &Hook)],
    ) -> Result<TempDir, ToolError> {
        let Occasion { event, mut fields, .. } = occasion;
        fields["hook_event_name"] = format!("{event:?}").into();
        fields["session_id"] = self.session_id(frame).into();
        fields["cwd"] = frame.workspace().unwrap_or(self.workspace.root()).to_string_lossy().into();
        fields["permission_mode"] = "default".into();
        if !frame.address.is_root() {
            fields["agent_id"] = frame.address.as_str().into();
            fields["agent_type"] = frame.skill.into();
        }
        let messages = lock(&self.state(frame)).messages.get(frame.address).cloned().unwrap_or_default();
        let data: Vec<_> = hooks.iter().filter_map(|(source, _)| Some(source.plugin.as_ref()?.1.clone())).collect();
        let write = move || {
            data.iter().try_for_each(std::fs::create_dir_all)?;
            let folder = tempfile::Builder::new().prefix("rolecast-hook-").tempdir()?;
            let path = folder.path().join(TRANSCRIPT);
            std::fs::write(&path, transcript(&messages))?;
            fields["transcript_path"] = path.to_string_lossy().into();
            if event == HookEvent::SubagentStop {
                fields["agent_transcript_path"] = fields["transcript_path"].clone();
            }
            if event == HookEvent::SessionStart {
                std::fs::create_dir(folder.path().join(OUTPUT))?;
                std::fs::write(folder.path().join(OUTPUT).join(EXPORTS), "")?;
            }
            std::fs::write(folder.path().join(INPUT), fields.to_string())?;
            Ok(folder)
        };
        tokio::task::spawn_blocking(write).await?
    }

    fn command(&self, source: &HookSource, hook: &Hook, folder: &Path) -> HookCommand {
        let mut folders = vec![("CLAUDE_PROJECT_DIR", source.project.as_deref().unwrap_or(self.workspace.root()))];
        if let Some((root, data)) = &source.plugin {
            folders.extend([("CLAUDE_PLUGIN_ROOT", root.as_path()), ("CLAUDE_PLUGIN_DATA", data)]);
        }
        folders
            .extend(source.skill.iter().flat_map(|skill| &skill.folder).map(|own| ("CLAUDE_SKILL_DIR", own.as_path())));
        let output = (hook.event == HookEvent::SessionStart).then(|| folder.join(OUTPUT));
        let exports = output.as_ref().map(|output| output.join(EXPORTS));
        folders.extend(exports.as_deref().map(|file| ("CLAUDE_ENV_FILE", file)));
        let variables: Vec<_> =
            folders.iter().map(|(name, path)| (*name, path.to_string_lossy().into_owned())).collect();
        HookCommand {
            line: line(hook, &variables),
            input: folder.join(INPUT),
            variables,
            readable: source.scripts.iter().cloned().chain([folder.into()]).collect(),
            writable: source.plugin.iter().map(|(_, data)| data.clone()).chain(output).collect(),
            timeout: hook.timeout,
        }
    }
}

/// A hook may have left a link there, which must not be followed outside the sandbox.
fn read_exports(file: &Path) -> Option<String> {
    file.symlink_metadata().ok().filter(|about| about.is_file() && about.len() <= MAX_EXPORTS_BYTES)?;
    std::fs::read_to_string(file).ok().filter(|text| !text.contains('\0'))
}

/// The shell fills in the variables of a line. Those of a program with arguments are filled in here.
fn line(hook: &Hook, variables: &[(&str, String)]) -> String {
    let Some(arguments) = &hook.arguments else { return with_quoted_folders(&hook.command, variables) };
    let quoted = |word: &String| {
        let filled =
            variables.iter().fold(word.clone(), |word, (name, value)| word.replace(&format!("${{{name}}}"), value));
        format!("'{}'", filled.replace('\'', r"'\''"))
    };
    [&hook.command].into_iter().chain(arguments).map(quoted).collect::<Vec<_>>().join(" ")
}

/// Authors leave `${CLAUDE_PLUGIN_ROOT}` unquoted, and here it is in a workspace whose path may have spaces.
fn with_quoted_folders(line: &str, variables: &[(&str, String)]) -> String {
    let with_spaces = variables.iter().filter(|(_, value)| value.contains(char::is_whitespace));
    let spellings: Vec<_> = with_spaces.flat_map(|(name, _)| [format!("${{{name}}}"), format!("${name}/")]).collect();
    let mut quoted = String::new();
    let mut open = None;
    let mut rest = line;
    while let Some(next) = rest.chars().next() {
        let mut length = next.len_utf8();
        if let Some(spelling) = spellings.iter().find(|spelling| open.is_none() && rest.starts_with(*spelling)) {
            quoted += &format!("\"{spelling}\"");
            rest = &rest[spelling.len()..];
            continue;
        }
        match (next, open) {
            ('\\', None | Some('"')) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('"' | '\'', None) => open = Some(next),
            _ if open == Some(next) => open = None,
            _ => {}
        }
        quoted += &rest[..length];
        rest = &rest[length..];
    }
    quoted
}
