use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::kit::*;

/// Serves the folder above the workspace. `/loop` redirects to itself.
fn serve(case: &Case) -> String {
    let (listener, root) = (TcpListener::bind("127.0.0.1:0").unwrap(), case.workspace.join(".."));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let (status, body) = match std::fs::read(root.join(&head[0].split(' ').nth(1).unwrap()[1..])) {
                Ok(body) => ("200 OK", body),
                Err(_) if head[0].contains("/loop") => ("302 Found\r\nlocation: /loop", Vec::new()),
                Err(_) => ("404 Not Found", Vec::new()),
            };
            let _ =
                write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n").and_then(|()| stream.write_all(&body));
        }
    });
    url
}

#[test]
fn a_source_with_many_skills_is_picked_from_and_supplies_dependencies() {
    let case = Case::new();
    case.source("a", "1.0.0", "delegates: [b]").source("b", "1.0.0", "").source("c", "1.0.0", "");
    case.file("../src/CONTRIBUTING.md", "Be kind.").file("../src/agents/d.md", "ROLE:d");
    case.run("add ../src --yes").exits(2).says("it has 4 skills: choose with --only");
    case.run("add ../src --yes --only e").exits(2).says("has no skill 'e'");
    case.run("add ../src --yes --only a,d").exits(0);
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0, d");
    case.run("remove b").exits(2).says("'a' needs 'b'");
    case.run("remove a").exits(0).prints("removed b");
    assert_eq!(case.installed(), "d");
}

#[test]
fn git_gives_a_ref_and_a_folder_as_they_were_committed() {
    let case = Case::new();
    case.source("a", "1.0.0", "").source("b", "1.0.0", "").file("../src/.gitattributes", "* text eol=crlf filter=mark");
    case.shell("cd ../src; git init -q; COMMIT; git tag v1").source("a", "2.0.0", "").shell("cd ../src; COMMIT");
    case.shell(
        "mkdir ~/hooks; echo \"touch $PWD/ran\" > ~/hooks/reference-transaction; chmod +x ~/hooks/*
         git config --global core.hooksPath ~/hooks; git config --global filter.mark.smudge \"touch $PWD/ran\"",
    );
    let url = format!("file://{}/../src", case.workspace.display());
    case.run(&format!("add {url}#v1:a --yes")).exits(0);
    case.shell("rm -r .agents").run("sync --locked").exits(0);
    case.run("update").exits(0);
    assert_eq!(case.installed(), "a 1.0.0");
    assert!(!case.read(".agents/skills/a/SKILL.md").contains('\r') && !case.workspace.join("ran").exists());
    case.run(&format!("add {url}#nowhere --yes")).exits(2).says("nowhere");

    let lock = case.shell("rm -r .agents").read("rolecast.lock");
    for (from, to) in [(&*url, "ext::true"), (&url, "--upload-pack=true"), ("\"commit\": \"", "\"commit\": \"--")] {
        case.file("rolecast.lock", lock.replace(from, to)).run("sync").exits(2).says(if from == url {
            "give a git URL"
        } else {
            "is not a branch"
        });
    }
}

#[test]
fn a_download_is_pinned_by_its_content() {
    let case = Case::new();
    let url = serve(&case);
    case.source("a", "1.0.0", "").run("pack ../src/a -o ../a.skill").exits(0);
    case.run(&format!("add {url}/a.skill --yes")).exits(0);
    case.file("../src/a/more.txt", "").shell("rm -r .agents").run("pack ../src/a -o ../a.skill").exits(0);
    case.run("sync").exits(2).says("is not what rolecast.lock pins");
    assert_eq!(case.installed(), "");
    case.file("../page", "<html>").run(&format!("add {url}/page --yes")).exits(2).says("is not a package");
    case.run(&format!("add {url}/b.skill --yes")).exits(2).says("404");
    case.run(&format!("add {url}/loop --yes")).exits(2).says("redirects too often");
}

#[test]
fn a_registry_can_be_served_or_kept_in_git() {
    let case = Case::new();
    case.publish("a", "1.0.0", "").shell("cd ../registry; git init -q; COMMIT");
    for location in [format!("{}/registry/", serve(&case)), format!("file://{}/../registry", case.workspace.display())]
    {
        case.config(&format!("registries.team = '{location}'")).run("add a --yes").exits(0);
        case.shell("rm -r .agents").run("sync --locked").exits(0);
        case.run("remove a").exits(0).prints("removed a");
    }
}

#[test]
fn an_envelope_keeps_its_outer_fields_out_of_the_skill() {
    let case = Case::new();
    let skill = json!({ "name": "a", "description": "A.", "systemPrompt": "Act." });
    case.file("it.json", json!({ "version": "1.4.0", "publisher": "p", "tags": ["t"], "skill": skill }).to_string());
    case.run("add it.json --yes").exits(0).prints("a 1.4.0");
    assert_eq!(case.run("show a --json").json(), skill);
}

#[test]
fn install_skill_fetches_from_git_only_after_consent_and_then_shows_what_would_come() {
    let url = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
    let source = url.clone();
    let case = Case::scripted(move |asked| match asked.step {
        0 => call("install_skill", json!({ "source": source.get(), "skill": "a" })),
        _ => say("ok"),
    });
    let url = url.get_or_init(|| format!("file://{}/../src", case.workspace.display()));
    // The repository does not exist yet, so a fetch would fail.
    assert_eq!(case.run("run go MODEL --json --allow '*' --default allow").statuses(), "denied");
    let waiting = case.run("run go MODEL --json --on-ask wait").exits(4).json();

    case.source("a", "1.0.0", "allowed-tools: bash").source("b", "1.0.0", "").shell("cd ../src; git init -q; COMMIT");
    let approve = |result: &Value| {
        let (id, call) = (result["runId"].as_str().unwrap(), result["approval"]["call"].as_str().unwrap());
        case.run(&format!("resume {id} --json --approve={call}"))
    };
    let again = approve(&waiting).exits(4).prints("+ may call bash").json();
    assert_eq!(case.installed(), "");
    assert_eq!(approve(&again).exits(0).statuses(), "ok");
    assert_eq!(case.installed(), "a 1.0.0");

    let install = |skill: Option<&str>, flags: &str| {
        let arguments = json!({ "source": url, "skill": skill });
        case.run(&format!("tool install_skill '{arguments}' --json --allow 'install_skill({url})' {flags}"))
    };
    install(None, "").exits(1).prints("- b: The b skill.");
    install(Some("b"), "--deny 'install_skill(b)'").exits(1);
    install(Some("b"), "").exits(0);
    assert_eq!(case.installed(), "a 1.0.0, b 1.0.0");
}
