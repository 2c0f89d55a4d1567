//! Tells a frame where it works: the environment, the project's instructions and its skills' notes.

use std::fmt::Write;
use std::io::Read;
use std::path::{Path, PathBuf};

use rolecast_core::encoding::Encoding;
use rolecast_core::model::Surroundings;
use rolecast_core::{Findings, Survey, ToolContext, mentions};
use rolecast_sandbox::Form;

use crate::Workspace;
use crate::shell::confine::project_top;
use crate::workspace::repository_top;

/// Of each folder, the first of these that exists counts.
const INSTRUCTION_FILES: [&str; 3] = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md"];
/// The most that all instructions take of a prompt.
const MAX_INSTRUCTION_BYTES: usize = 64 << 10;
/// How deep files bring in others by `@path`.
const MAX_IMPORT_DEPTH: usize = 5;
const MAX_MEMORY_BYTES: usize = 25_000;
const MAX_MEMORY_LINES: usize = 200;
/// How far past a limit a file is read, so that a secret which lies across it is seen whole.
const LONGEST_SECRET: usize = 16 << 10;

pub(crate) fn survey(workspace: &Workspace, context: &ToolContext, survey: &Survey) -> Findings {
    let for_caller = workspace.for_caller(context, []).ok().flatten();
    let workspace = for_caller.as_ref().unwrap_or(workspace);
    let mut reader = Reader { workspace, context, seen: Vec::new(), notices: Vec::new() };
    let mut findings = Findings::default();
    if survey.wants_surroundings {
        findings.surroundings = Some(Surroundings {
            workspace: workspace.root().into(),
            environment: environment(workspace, context),
            instructions: reader.instructions(),
            memory: reader.memory(&survey.memory_folders),
            memory_folders: survey.memory_folders.clone(),
        });
    }
    for mention in &survey.mentions {
        let is_file = workspace.locate(mention).is_ok_and(|place| place.real.is_file());
        if is_file && !findings.files.contains(mention) {
            findings.files.push(mention.clone());
        }
    }
    findings.notices = reader.notices;
    findings
}

fn environment(workspace: &Workspace, context: &ToolContext) -> String {
    let root = workspace.root();
    let git = match repository_top(root) {
        Some(top) if top == root => "It is a git repository.".into(),
        Some(top) => format!("It is part of the git repository at {}.", top.display()),
        None => "It is not a git repository.".to_owned(),
    };
    let mut facts = vec![
        format!("Workspace: {} (paths and commands start there). {git}", root.display()),
        format!("Date: {}", jiff::ZonedDateTime::now().date()),
        format!("System: {} on {}", std::env::consts::OS, std::env::consts::ARCH),
    ];
    facts.extend(workspace.anchors.added.iter().map(|folder| format!("Also open to you: {}", folder.display())));
    facts.push(reach_of_commands(workspace, context));
    format!("- {}", facts.join("\n- "))
}

fn reach_of_commands(workspace: &Workspace, context: &ToolContext) -> String {
    if workspace.shell.unconfined {
        return "Commands run with no sandbox, and with all of the user's access.".into();
    }
    let mut hosts = context.open_hosts();
    hosts.sort_unstable();
    hosts.dedup();
    let network = match (workspace.shell.has_whole_network(context), &hosts[..]) {
        (true, _) => "The network is open to them.".into(),
        (false, []) => "The network is closed to them, apart from a private loopback. A download, as by pip or npm, works only if the user allows its host.".into(),
        (false, hosts) => format!("The network is closed to them, apart from a private loopback and a proxy for the hosts that the user allows. They may ask for {}.", hosts.join(", ")),
    };
    let (tmp, placeholders) = match Form::of_this_system() {
        Form::Namespaces => {
            ("a private /tmp", " An empty folder such as rolecast.toml is the sandbox's, and no part of the project.")
        }
        _ => ("$TMPDIR, but not /tmp", ""),
    };
    format!(
        "Commands run in a sandbox. They can write to the workspace and {tmp}, and cannot read secrets or most of the \
         home folder.{placeholders} {network}"
    )
}

struct Reader<'a> {
    workspace: &'a Workspace,
    context: &'a ToolContext,
    /// The real paths of the files that have been read.
    seen: Vec<PathBuf>,
    notices: Vec<String>,
}

impl Reader<'_> {
    /// The files from the top of the repository down to the workspace, so that the nearest has the last word.
    fn instructions(&mut self) -> Option<String> {
        let top = project_top(self.workspace);
        let mut folders: Vec<_> =
            self.workspace.root().ancestors().take_while(|folder| folder.starts_with(top)).collect();
        folders.reverse();
        let mut text = String::new();
        for folder in folders {
            if let Some(file) = INSTRUCTION_FILES.iter().map(|name| folder.join(name)).find(|file| file.is_file()) {
                self.add_instructions(&file, 0, &mut text);
            }
        }
        if text.is_empty() { None } else { Some(text.trim_start().into()) }
    }

    fn add_instructions(&mut self, file: &Path, depth: usize, all: &mut String) {
        let room = MAX_INSTRUCTION_BYTES.saturating_sub(all.len());
        let Some(text) = self.read(file, project_top(self.workspace), room) else { return };
        let _ = write!(all, "\n\nFrom {}:\n\n{text}", self.workspace.shown(file));
        if depth == MAX_IMPORT_DEPTH {
            return;
        }
        for import in mentions(&text).iter().map(|path| file.with_file_name(path)).filter(|path| path.is_file()) {
            self.add_instructions(&import, depth + 1, all);
        }
    }

    fn memory(&mut self, folders: &[PathBuf]) -> Option<String> {
        let mut text = String::new();
        for folder in folders {
            let _ = write!(
                text,
                "\n\nThe folder {} lasts from one task to the next. Keep what you learn and will need again in its \
                 MEMORY.md, of which you are shown the first {MAX_MEMORY_LINES} lines, and details in files beside it.",
                folder.display()
            );
            if let Some(notes) = self.notes(folder) {
                let lines: Vec<_> = notes.lines().take(MAX_MEMORY_LINES).collect();
                let _ = write!(text, "\n\nMEMORY.md:\n\n{}", lines.join("\n"));
            }
        }
        if text.is_empty() { None } else { Some(text.trim_start().into()) }
    }

    fn notes(&mut self, folder: &Path) -> Option<String> {
        let for_caller = self.workspace.for_caller(self.context, [folder]);
        let for_caller = for_caller.map_err(|error| self.notices.push(format!("no memory is shown: {error}"))).ok()?;
        let workspace = for_caller.as_ref().unwrap_or(self.workspace);
        let own = workspace.private.as_ref().and_then(|private| private.outside(folder));
        let folder = own.as_deref().unwrap_or(folder);
        let file = Some(folder.join("MEMORY.md")).filter(|file| file.is_file())?;
        let mut reader = Reader { workspace, context: self.context, seen: self.seen.clone(), notices: Vec::new() };
        let notes = reader.read(&file, folder, MAX_MEMORY_BYTES);
        self.seen = reader.seen;
        self.notices.append(&mut reader.notices);
        notes
    }

    /// Up to `limit` bytes of a file that is new, lies `within` a folder, and is open to reading. Else it says why not.
    fn read(&mut self, file: &Path, within: &Path, limit: usize) -> Option<String> {
        let shown = self.workspace.shown(file);
        let (text, is_cut) = match self.read_start(file, within, limit) {
            Ok(read) => read?,
            Err(reason) => {
                self.notices.push(format!("{shown} is left out of the prompt: {reason}"));
                return None;
            }
        };
        if is_cut {
            self.notices.push(format!("only the first {limit} bytes of {shown} fit in the prompt: shorten it"));
            return Some(format!("{text}\n[Cut here. Read the file for the rest.]"));
        }
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn read_start(&mut self, file: &Path, within: &Path, limit: usize) -> Result<Option<(String, bool)>, String> {
        let place = self.workspace.locate(file).map_err(|error| error.to_string())?;
        if self.seen.contains(&place.real) {
            return Ok(None);
        }
        self.seen.push(place.real.clone());
        if !place.real.starts_with(within) {
            return Err(format!("it leads out of {}", within.display()));
        }
        if !self.context.policy_lets_read(self.workspace.reading(&place)) {
            return Err("the rules do not allow reading it".into());
        }
        let mut bytes = Vec::new();
        let opened = std::fs::File::open(&place.real);
        opened
            .and_then(|file| file.take((limit + LONGEST_SECRET) as u64).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        let text = Encoding::default().decode(&bytes).text.replace("\r\n", "\n");
        // The cut comes after the blanking, which would not know half of a secret.
        let blanked = self.workspace.secrets_in_file(&place.real).blank(text.as_bytes());
        let mut text = String::from_utf8_lossy(&blanked).into_owned();
        let is_cut = text.len() > limit || bytes.len() == limit + LONGEST_SECRET;
        text.truncate(text.floor_char_boundary(limit));
        Ok(Some((text, is_cut)))
    }
}
