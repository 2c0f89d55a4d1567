use std::path::PathBuf;

pub use rolecast_core::CallStatus::{Denied, Error, Ok as Fine};
pub use rolecast_core::*;
pub use rolecast_tools::Workspace;
pub use serde_json::{Value, json};

pub struct Folder {
    _guard: tempfile::TempDir,
    pub root: PathBuf,
    pub policy: Policy,
}

impl Folder {
    /// A workspace with these files, in which everything is allowed.
    pub fn with(files: &[(&str, &str)]) -> Self {
        let guard = tempfile::tempdir().unwrap();
        let root = guard.path().canonicalize().unwrap().join("workspace");
        std::fs::create_dir(&root).unwrap();
        let folder = Self { _guard: guard, root, policy: Policy::default().allow("*").unwrap() };
        files.iter().for_each(|(path, content)| folder.put(path, content));
        folder
    }

    pub fn deny(mut self, rules: &str) -> Self {
        self.policy = self.policy.deny(rules).unwrap();
        self
    }

    pub fn allow(mut self, rules: &str) -> Self {
        self.policy = self.policy.allow(rules).unwrap();
        self
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn link(&self, path: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.root.join(path)).unwrap();
    }

    pub fn get(&self, path: &str) -> String {
        std::fs::read_to_string(self.root.join(path)).unwrap_or_else(|_| "(missing)".into())
    }

    pub fn builder(&self, model: ScriptedModel) -> RuntimeBuilder {
        Runtime::builder(model).tools(Workspace::new(&self.root).unwrap().tools()).policy(self.policy.clone())
    }

    pub fn runtime(&self) -> Runtime {
        self.builder(ScriptedModel::new([])).build().unwrap()
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> (CallStatus, String) {
        outcome(self.runtime().call(tool, arguments)).await
    }

    pub async fn text(&self, tool: &str, arguments: Value) -> String {
        let (status, text) = self.call(tool, arguments).await;
        assert_eq!(status, Fine, "{text}");
        text
    }

    /// Makes the calls in one frame, one in each reply.
    pub async fn in_turn<'a>(&self, calls: impl IntoIterator<Item = (&'a str, Value)>) -> Vec<(CallStatus, String)> {
        let replies: Vec<_> = calls.into_iter().map(|(tool, arguments)| model::Reply::call(tool, arguments)).collect();
        let model = ScriptedModel::new(replies.into_iter().chain([model::Reply::say("ok")]));
        let result = self.builder(model).build().unwrap().run("Go.").await.unwrap();
        let texts = result.messages.iter().skip(2).step_by(2).map(|message| message.content.clone());
        result.tool_calls.iter().map(|call| call.status).zip(texts).collect()
    }

    /// Runs a script in the workspace, outside the sandbox.
    pub fn host(&self, script: &str) {
        let mut shell = std::process::Command::new("sh");
        let output =
            shell.args(["-ec", script]).env("HOME", self.root.with_file_name("home")).current_dir(&self.root).output();
        assert!(output.as_ref().unwrap().status.success(), "{script}: {output:?}");
    }

    pub async fn bash(&self, command: &str) -> (CallStatus, String) {
        self.call("bash", json!({ "command": command })).await
    }
}

pub async fn outcome(run: Run) -> (CallStatus, String) {
    let result = run.finish().await.unwrap();
    (result.tool_calls[0].status, result.content)
}

pub fn path(path: &str) -> Value {
    json!({ "file_path": path })
}
