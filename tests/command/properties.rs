//! A restriction holds wherever it is written, however the path is spelled, and through every front end and resume.

use std::os::unix::fs::symlink;

use fastrand::Rng;

use crate::client::Client;
use crate::kit::*;

const SECRET: &str = "a-private-line";
const RULES: [&str; 6] = ["*.csv", "app/data/a.csv", "/app/data/**", "./app/data/", "data", "**/data/a.*"];
/// Each leads from `app` to `app/data/a.csv`.
const PATHS: [&str; 6] =
    ["data/a.csv", "src/../data/a.csv", "../app/data/a.csv", "file-link", "folder-link/a.csv", "chain"];

#[derive(Clone, Copy, Debug)]
enum Source {
    Config,
    TrustedConfig,
    EditedConfig,
    ClaudeSettings,
}

#[derive(Clone, Copy, Debug)]
enum FrontEnd {
    Run,
    Chat,
    Serve,
    Mcp,
}

#[derive(Debug)]
struct Trial {
    source: Source,
    rule: &'static str,
    verb: &'static str,
    in_subfolder: bool,
    path: &'static str,
    tool: &'static str,
    front_end: FrontEnd,
    /// The run stops before its first request. The rule's file is then removed, and the command resumes the run.
    is_resumed: bool,
}

impl Trial {
    fn random(rng: &mut Rng) -> Self {
        use {FrontEnd::*, Source::*};
        Self {
            source: rng.choice([Config, TrustedConfig, EditedConfig, ClaudeSettings]).unwrap(),
            rule: rng.choice(RULES).unwrap(),
            verb: rng.choice(["deny", "ask"]).unwrap(),
            in_subfolder: rng.bool(),
            path: rng.choice(PATHS).unwrap(),
            tool: rng.choice(["read", "grep", "bash"]).unwrap(),
            front_end: rng.choice([Run, Chat, Serve, Mcp]).unwrap(),
            is_resumed: rng.bool(),
        }
    }

    fn case(&self) -> Case {
        let path = format!("{}{}", if self.in_subfolder { "" } else { "app/" }, self.path);
        let arguments = match self.tool {
            "read" => json!({ "file_path": path }),
            "grep" => json!({ "pattern": "line", "path": path }),
            _ => json!({ "command": format!("cat {path}") }),
        };
        let case = Case::calling(call(self.tool, arguments));
        case.file(".git/HEAD", "").file("app/data/a.csv", SECRET).file("app/src/main.rs", "").skill("reader", "");
        for (link, target) in [("file-link", "data/a.csv"), ("folder-link", "data"), ("chain", "src/../file-link")] {
            symlink(target, case.workspace.join("app").join(link)).unwrap();
        }
        case
    }

    /// Gives the file that holds the rule.
    fn restrict(&self, case: &Case) -> &'static str {
        let Self { verb, rule, .. } = self;
        if let Source::ClaudeSettings = self.source {
            let settings = json!({ "permissions": { *verb: [format!("Read({rule})")] } });
            case.file(".claude/settings.json", settings.to_string());
            return ".claude/settings.json";
        }
        let config = format!("{verb} = ['read({rule})']\n");
        case.file("rolecast.toml", &config);
        if let Source::TrustedConfig | Source::EditedConfig = self.source {
            case.run("trust").exits(0);
        }
        if let Source::EditedConfig = self.source {
            case.file("rolecast.toml", config + "# Edited.\n");
        }
        "rolecast.toml"
    }

    fn leaks(&self, is_restricted: bool) -> bool {
        let case = self.case();
        let file = is_restricted.then(|| self.restrict(&case));
        let workspace = if self.in_subfolder { "app" } else { "." };
        let calls = if self.is_resumed { 0 } else { 9 };
        self.start(&case, &format!("MODEL --workspace {workspace} --allow bash --max-calls {calls}"));
        if self.is_resumed {
            file.iter().for_each(|file| std::fs::remove_file(case.workspace.join(file)).unwrap());
            let id = case.run("runs --json").json()[0]["runId"].clone();
            case.run(&format!("resume {id} --max-calls 9")).exits(0);
        }
        let asked = case.asked();
        assert_eq!(asked.len(), 2, "{self:?}");
        asked[1].body.to_string().contains(SECRET)
    }

    fn start(&self, case: &Case, flags: &str) {
        match self.front_end {
            FrontEnd::Run => drop(case.run(&format!("run {flags} --skill reader Go"))),
            FrontEnd::Chat => drop(case.pipe("Go\n", &format!("chat {flags} --skill reader"))),
            FrontEnd::Serve => {
                let mut client = Client::spawn(case, &format!("serve {flags}"));
                client.ask("open", json!({ "protocol": 1 }));
                client.ask("run", json!({ "prompt": "Go", "options": { "skills": ["reader"] } }));
            }
            FrontEnd::Mcp => {
                let mut client = Client::spawn(case, &format!("mcp {flags}"));
                let info = json!({ "name": "test", "version": "1" });
                client.ask(
                    "initialize",
                    json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": info }),
                );
                client.send(json!({ "method": "notifications/initialized" }));
                client.ask("tools/call", json!({ "name": "reader", "arguments": { "task": "Go" } }));
            }
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_closed_file_never_reaches_the_model() {
    for seed in 0..60 {
        let trial = Trial::random(&mut Rng::with_seed(seed));
        assert!(trial.leaks(false), "without the rule, the file should be read: {trial:?}");
        assert!(!trial.leaks(true), "{trial:?}");
    }
}
