//! Runs the library's examples against the scripted server.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use crate::kit::*;

#[test]
#[ignore = "needs the examples, which are built only when the whole workspace is tested"]
fn the_examples_run() {
    let case = Case::scripted(|asked| {
        let offers = |name: &str| asked.body["tools"].to_string().contains(&format!("\"name\":\"{name}\""));
        let wanted = ["delegate_coder", "write", "read", "balance", "orders"].into_iter().find(|name| offers(name));
        match (wanted, asked.texts("tool").pop()) {
            (Some(tool), None) => call(tool, json!({ "task": "go", "file_path": "a.txt", "content": "hello" })),
            (_, result) => say(result.unwrap_or("facilities")),
        }
    });
    let start = |name: &str, args: &[&str]| -> Child {
        let mut command =
            Command::new(std::path::Path::new(env!("CARGO_BIN_EXE_rolecast")).with_file_name("examples").join(name));
        command
            .args(args)
            .env("ROLECAST_MODEL", "openai:m")
            .env("OPENAI_BASE_URL", &case.url)
            .env("TMPDIR", &case.home);
        command.current_dir(&case.workspace).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    case.file("a.txt", "herons");
    let outputs = [
        ("researcher", "herons"),
        ("planner", "coder called write (Ok)"),
        ("credentials", "user-1: 120 EUR\nuser-2: 7 EUR"),
        ("skill_json", "}\nfacilities"),
    ];
    outputs.into_iter().for_each(|(name, wanted)| drop(Outcome::of(start(name, &[])).exits(0).prints(wanted)));

    let mut server = start("support_server", &["127.0.0.1:0"]);
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let replies = ["demo-2", "wrong"].map(|token| {
        let (mut stream, mut reply) =
            (std::net::TcpStream::connect(url.split('/').nth(2).unwrap()).unwrap(), String::new());
        write!(
            stream,
            "POST /chat HTTP/1.1\r\nauthorization: Bearer {token}\r\nconnection: close\r\ncontent-length: 2\r\n\r\nHi"
        )
        .unwrap();
        stream.read_to_string(&mut reply).map(|_| reply).unwrap()
    });
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(replies[0].contains("kettle") && replies[1].contains("401"), "{replies:?}");
}
