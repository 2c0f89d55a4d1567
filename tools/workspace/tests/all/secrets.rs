//! Secrets that are known by their content, and the files that other tools run. Every secret is made up.

use crate::kit::*;

fn key() -> String {
    format!("-----BEGIN RSA PRIVATE KEY-----\n{}\nhidden==\n-----END RSA PRIVATE KEY-----\n", "hidden00".repeat(8))
}

async fn every_view(folder: &Folder, file: &str) -> String {
    let mut text = folder.text("read", path(file)).await;
    text += &folder.text("read", json!({ "file_path": file, "offset": 3 })).await;
    text += &folder.text("grep", json!({ "pattern": ".", "path": file })).await;
    if cfg!(target_os = "linux") {
        text += &folder.bash(&format!("cat {file}; head -2 {file}")).await.1;
    }
    text
}

#[tokio::test]
async fn a_private_key_is_blanked_under_any_name() {
    let in_json = json!({ "private_key": key(), "port": 80 }).to_string();
    for content in [key() + "port: 80\n", in_json] {
        let folder = Folder::with(&[("f", &content)]);
        let text = every_view(&folder, "f").await;
        assert!(!text.contains("hidden") && text.contains("[redacted]") && text.contains("80"), "{text}");
        assert!(folder.text("grep", json!({ "pattern": "hidden" })).await.contains("No line"));

        let edit = |old, new| ("edit", json!({ "file_path": "f", "old_string": old, "new_string": new }));
        let write = ("write", json!({ "file_path": "f", "content": "port: 81" }));
        let results = folder.in_turn([("read", path("f")), write, edit("BEGIN RSA", ""), edit("80", "81")]).await;
        assert_eq!(results.iter().map(|result| result.0).collect::<Vec<_>>(), [Fine, Error, Error, Fine]);
        assert_eq!(folder.get("f"), content.replace("80", "81"));
    }
}

#[tokio::test]
async fn code_that_only_speaks_of_keys_is_shown() {
    let code =
        "a = '-----BEGIN PRIVATE KEY-----'\nb = '-----END PRIVATE KEY-----'\nc = 'https://user:pass@example.com'\n";
    assert!(!Folder::with(&[("f", code)]).text("read", path("f")).await.contains("[redacted]"));
}

#[tokio::test]
async fn gits_tokens_are_blanked() {
    for setting in [
        "url = https://bot:hidden@example.com/x.git",
        "url = https://hidden0123456789abcdefghij@example.com/x.git",
        "extraheader = AUTHORIZATION: basic hidden0123==",
        "token = hidden-0123",
        "proxy = me:hidden@example.com:8080",
        "url = https://ghp_hidden@example.com/x.git",
    ] {
        let config = format!("[remote \"origin\"]\n\t{setting}\n\tfetch = plain\n");
        let folder = Folder::with(&[(".git/config", &config), (".git/HEAD", ""), (".git/objects/a", "")]);
        let text = every_view(&folder, ".git/config").await;
        assert!(!text.contains("hidden") && text.contains("fetch = plain"), "{text}");
    }
}

#[tokio::test]
async fn the_files_that_other_tools_run_are_protected() {
    let config = "[core]\n\thooksPath = \"my hooks\" # ours\n[includeIf \"onbranch:x\"]\n\tpath = ../shared.ini\n";
    let files = [(".git/config", config), (".git/HEAD", ""), (".git/objects/a", ""), (".git/hooks/a", "")];
    let names =
        [".claude/settings.local.json", ".mcp.json", ".vscode/tasks.json", "my hooks/a", "shared.ini", "check.sh"];
    for (name, exists) in names.into_iter().flat_map(|name| [(name, false), (name, true)]) {
        let folder = Folder::with(&files);
        folder.link(".git/hooks/pre-commit", "../../check.sh");
        if exists {
            folder.put(name, "");
        }
        assert_eq!(folder.call("write", json!({ "file_path": name, "content": "new" })).await.0, Denied, "{name}");
        if cfg!(target_os = "linux") {
            let (status, said) =
                folder.bash(&format!("mkdir -p \"$(dirname '{name}')\"; echo new | tee '{name}'")).await;
            assert!(status == Error && folder.get(name) != "new\n", "{name}: {said}");
        }
    }
}

#[tokio::test]
async fn a_search_leaves_out_copies_link_targets_and_agents_tokens() {
    let servers = json!({ "a": { "env": { "URL": "${URL}", "A_TOKEN": "hidden-a", "DB": "pg://a:hidden-b@c/d" } } });
    let folder = Folder::with(&[".env~", "secrets.yaml", "conf/dev", "web/.env copy"].map(|name| (name, "hidden")));
    folder.put(".mcp.json", servers.to_string());
    folder.put("locales/en/auth.json", "Sign in");
    folder.link("web/.env", "../conf/dev");
    let text = folder.text("grep", json!({ "pattern": "." })).await + &every_view(&folder, ".mcp.json").await;
    assert!(!text.contains("hidden") && text.contains("${URL}") && text.contains("Sign in"), "{text}");
    assert!(folder.allow("read(.env)").text("read", path("web/.env")).await.contains("hidden"));
}

#[tokio::test]
async fn a_token_of_a_known_shape_is_blanked_in_any_file_and_a_sample_is_not() {
    let body = "hidden0A".repeat(5);
    let tokens =
        format!("ghp_{body}\nkey = 'sk-proj-{body}'\nxoxb-1-{body}\npostgres://app:{body}@db/x\ncurl -u a:{body}2\n");
    let samples =
        "AKIAIOSFODNN7EXAMPLE sk-learn-is-a-long-name-of-a-style-class pg://app:secret@db token = 'test-token-12345'";
    let folder = Folder::with(&[("f", &format!("{tokens}{samples}\n"))]);
    let text = every_view(&folder, "f").await;
    assert!(!text.contains("hidden") && text.matches(samples).count() >= 3, "{text}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_commands_output_is_blanked_by_name_and_also_in_its_tmp() {
    let folder = Folder::with(&[("old", "-  \"A_TOKEN\": \"hidden9f8a7s6d5f\"\nhttps://u:hidden@a.test/\n")]);
    let copy = ("bash", json!({ "command": "tee /tmp/copy < old" }));
    for (status, text) in folder.in_turn([copy, ("read", path("/tmp/copy"))]).await {
        assert!(status == Fine && !text.contains("hidden") && text.contains("A_TOKEN"), "{text}");
    }
}

#[tokio::test]
async fn a_named_key_is_blanked_in_any_file_and_the_models_own_sample_can_be_changed() {
    let folder = Folder::with(&[("a.yml", "env:\n  API_KEY: hidden9f8a7s6d5f\n  PORT: 80\n")]);
    let text = every_view(&folder, "a.yml").await;
    assert!(!text.contains("hidden") && text.contains("PORT: 80"), "{text}");
    let edit = json!({ "file_path": "a.yml", "old_string": "hidden9f8a7s6d5f", "new_string": "${API_KEY}" });
    folder.text("edit", edit).await;
}

#[tokio::test]
async fn what_a_secret_file_holds_is_blanked_in_its_copies() {
    let folder =
        Folder::with(&[("api/.env", "PORT=3000\nDB_PASS=Hidden!pw\n"), ("log", "port 3000, with Hidden!pw\n")]);
    let text = every_view(&folder, "log").await;
    assert!(!text.contains("Hidden") && text.contains("port 3000, with [redacted]"), "{text}");
    if cfg!(target_os = "linux") {
        assert!(folder.allow("read(api/.env)").bash("cut -d= -f2 api/.env").await.1.contains("Hidden!pw"));
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_secret_file_in_gits_history_comes_out_by_no_route() {
    let folder = Folder::with(&[(".env", "A=Hidden_1\n"), ("a", "plain\n")]);
    let commit = "git add -A; git -c user.name=t -c user.email=t@example.com commit -qm a";
    folder.host(&format!("git init -q; {commit}; rm .env; {commit}; echo more > b; {commit}"));
    let copies =
        ["archive HEAD~2 | tar -xO", "diff --binary HEAD~2", "format-patch --stdout -2", "clone -q . $TMPDIR/a"];
    for command in copies.into_iter().chain(["cat-file --batch --batch-all-objects"]) {
        let said = folder.bash(&format!("git {command}")).await.1;
        assert!(said.contains("would copy '.env'"), "{command}: {said}");
    }
    for command in ["archive HEAD~2 -- . ':!.env' | tar -xO", "format-patch --stdout HEAD~", "diff --binary HEAD~"] {
        folder.text("bash", json!({ "command": format!("git {command}") })).await;
    }
    // Any other program gets the text, and cannot show it.
    for command in
        ["archive HEAD~2 | tar -xO", "cat-file --batch --batch-all-objects | strings", "diff --binary HEAD~2"]
    {
        let said = folder.bash(&format!("\"$(type -ap git | tail -1)\" {command}")).await.1;
        assert!(said.contains("[redacted]") && !said.contains("Hidden"), "{command}: {said}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_new_protected_file_stays_if_the_person_says_so() {
    for (answer, left) in [(Approval::Once, "mine\n"), (Approval::No, "(missing)")] {
        let folder = Folder::with(&[("notes", "mine\n")]);
        let runtime = folder.builder(ScriptedModel::new([])).approver(move |request: ApprovalRequest| async move {
            assert!(request.preview.unwrap().ends_with("mine\n"));
            answer
        });
        outcome(runtime.build().unwrap().call("bash", json!({ "command": "cp notes .mcp.json" }))).await;
        assert_eq!(folder.get(".mcp.json"), left);
    }
}
