//! A temporary home and workspace, and short ways to run a script there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rolecast_sandbox::{Child, Sandbox};
use tokio::io::AsyncReadExt;

pub struct World {
    pub root: tempfile::TempDir,
    pub home: PathBuf,
    pub workspace: PathBuf,
}

impl World {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let world = Self { home: root.path().join("home"), workspace: root.path().join("work"), root };
        fs::create_dir(&world.workspace).unwrap();
        world.file("../home/.gitconfig", "[user]\nname = Ada\nemail = ada@example.com\n");
        world
    }

    /// The toolchain's own folder comes first, since rustup's proxies do not work from another home.
    pub fn env(&self) -> Vec<(&str, String)> {
        let toolchain = Path::new(env!("CARGO")).parent().unwrap().display();
        vec![
            ("HOME", self.home.display().to_string()),
            ("PATH", format!("{toolchain}:{}", std::env::var("PATH").unwrap())),
            ("LC_ALL", "C".into()),
            ("API_TOKEN", "hidden".into()),
        ]
    }

    pub fn sandbox(&self) -> Sandbox {
        self.sandbox_in(".")
    }

    pub fn sandbox_in(&self, folder: &str) -> Sandbox {
        Sandbox::new(self.workspace.join(folder)).unwrap().host_env(self.env())
    }

    pub fn file(&self, path: &str, text: &str) -> PathBuf {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn exists(&self, path: &str) -> bool {
        self.workspace.join(path).exists()
    }

    /// Runs a script in the workspace, outside any sandbox.
    pub fn host(&self, script: &str) -> String {
        let mut command = Command::new("bash");
        let output = command.args(["-ec", script]).current_dir(&self.workspace).env_clear().envs(self.env()).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }
}

pub fn start(sandbox: &Sandbox, script: &str) -> Child {
    sandbox.spawn("bash", ["-ec", script]).unwrap()
}

pub async fn finish(mut child: Child) -> (i32, String) {
    let mut output = String::new();
    let reading = child.output().read_to_string(&mut output);
    tokio::time::timeout(Duration::from_secs(120), reading).await.expect("the output never ended").unwrap();
    (child.wait().await.unwrap().code().unwrap(), output)
}

/// Waits for the script's first byte of output.
pub async fn started(mut child: Child) -> Child {
    child.output().read_u8().await.unwrap();
    child
}

pub async fn passes(sandbox: &Sandbox, script: &str) -> String {
    let (code, output) = finish(start(sandbox, script)).await;
    assert_eq!(code, 0, "{script}: {output}");
    output
}

pub async fn fails(sandbox: &Sandbox, script: &str, message: &str) -> String {
    let (code, output) = finish(start(sandbox, script)).await;
    assert!(code != 0 && output.contains(message), "{script}: exit {code}: {output}");
    output
}

pub const DENIED: &str = "Permission denied";
pub const READ_ONLY: &str = "Read-only file system";
pub const BUSY: &str = "Device or resource busy";
