use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rolecast_local::{DEFAULT_EMBEDDER, Embedder, Options};
use sha2::{Digest, Sha256};
use tempfile::{TempDir, tempdir};

use crate::{assert_refused, options, snapshot};

const NAME: &str = "tests/embedder";

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    None,
    Cut,
    Corrupt,
    IgnoresRange,
    HangsUp,
    Status(u16),
}

/// A hub on the loopback that serves the embedding model as `NAME`, and an empty cache.
struct Hub {
    options: Options,
    fault: Arc<Mutex<Fault>>,
    requests: Arc<Mutex<Vec<String>>>,
    _cache: TempDir,
}

impl Hub {
    fn start(fault: Fault) -> Self {
        let mut options = options();
        Embedder::open(DEFAULT_EMBEDDER, &options).unwrap();
        let files = snapshot(DEFAULT_EMBEDDER, &options);
        let (listener, cache) = (TcpListener::bind("127.0.0.1:0").unwrap(), tempdir().unwrap());
        options.hub.endpoint = format!("http://{}", listener.local_addr().unwrap());
        options.hub.cache = cache.path().into();
        options.hub.token = Some("test-token".into());
        options.hub.offline = false;
        let hub = Self { options, fault: Arc::new(fault.into()), requests: Arc::default(), _cache: cache };
        let (fault, requests) = (hub.fault.clone(), hub.requests.clone());
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(request.clone());
                let fault = *fault.lock().unwrap();
                let _ = respond(stream, &request, &files, fault);
            }
        });
        hub
    }

    fn open(&self, fault: Fault) -> Result<(), String> {
        *self.fault.lock().unwrap() = fault;
        Embedder::open(NAME, &self.options).map(drop).map_err(|error| error.to_string())
    }

    fn saw(&self, phrase: &str) -> bool {
        self.requests.lock().unwrap().iter().any(|request| request.contains(phrase))
    }
}

fn respond(mut stream: TcpStream, request: &str, files: &Path, fault: Fault) -> std::io::Result<()> {
    let file = request.split(' ').nth(1).unwrap().rsplit('/').next().unwrap();
    let mut body = match (fault, fs::read(files.join(file))) {
        (Fault::HangsUp, _) => return Ok(()),
        (Fault::Status(status), _) => return write!(stream, "HTTP/1.1 {status} No\r\n\r\n"),
        (_, Err(_)) => return write!(stream, "HTTP/1.1 404 No\r\n\r\n"),
        (_, Ok(body)) => body,
    };
    let size = body.len();
    if request.starts_with("HEAD") {
        // Like the real hub, this describes the file in a redirect to another origin, which must not be followed.
        let described = format!("x-linked-etag: \"{:x}\"\r\nx-linked-size: {size}", Sha256::digest(&body));
        let storage = format!("location: https://{}/", stream.local_addr()?);
        return write!(stream, "HTTP/1.1 302 Found\r\n{storage}\r\nx-repo-commit: abc\r\n{described}\r\n\r\n");
    }
    let range = request.lines().find_map(|line| line.strip_prefix("range: bytes=")?.strip_suffix('-')?.parse().ok());
    let start: usize = range.filter(|_| fault != Fault::IgnoresRange).unwrap_or(0);
    let status = if start > 0 { 206 } else { 200 };
    write!(stream, "HTTP/1.1 {status} OK\r\ncontent-length: {}\r\n\r\n", size - start)?;
    match fault {
        Fault::Cut if file == "model.safetensors" => body.truncate(size / 2),
        Fault::Corrupt if file == "model.safetensors" => body[size / 2] ^= 1,
        _ => {}
    }
    stream.write_all(&body[start..])
}

#[test]
fn a_download_reports_progress_and_is_then_used_without_the_network() {
    let mut hub = Hub::start(Fault::None);
    let finished = Arc::new(Mutex::new(Vec::new()));
    let log = finished.clone();
    hub.options = hub.options.on_progress(move |at| {
        log.lock().unwrap().extend((at.done == at.total).then(|| at.stage.to_string()));
    });
    assert!(Embedder::open_cached(NAME, &hub.options).unwrap().is_none());
    assert!(!hub.saw("HTTP"));

    hub.open(Fault::None).unwrap();
    assert!(hub.saw("authorization: Bearer test-token"));
    let expected = ["config.json", "tokenizer.json", "model.safetensors"].map(|file| format!("downloading {file}"));
    assert_eq!(*finished.lock().unwrap(), expected);

    hub.requests.lock().unwrap().clear();
    hub.open(Fault::None).unwrap();
    assert!(Embedder::open_cached(NAME, &hub.options).unwrap().is_some());
    assert!(!hub.saw("HTTP"));
}

#[test]
fn a_cut_download_is_reported_and_resumed() {
    for then in [Fault::None, Fault::IgnoresRange] {
        let hub = Hub::start(Fault::None);
        let message = hub.open(Fault::Cut).unwrap_err();
        assert!(message.contains("cannot download model.safetensors") && message.contains("run again"), "{message}");
        assert!(Embedder::open_cached(NAME, &hub.options).unwrap().is_none());
        hub.open(then).unwrap();
        assert!(hub.saw("range: bytes="));
    }
}

#[test]
fn a_corrupt_download_is_not_kept() {
    let hub = Hub::start(Fault::None);
    assert!(hub.open(Fault::Corrupt).unwrap_err().contains("checksum is wrong"));
    hub.open(Fault::None).unwrap();
}

#[test]
fn each_failure_of_the_hub_has_its_remedy() {
    for (fault, remedy) in [
        (Fault::Status(404), "Give a hub name"),
        (Fault::Status(401), "set HF_TOKEN"),
        (Fault::Status(503), "run again"),
        (Fault::Status(200), "does not answer as a model hub"),
        (Fault::HangsUp, "Check the connection"),
    ] {
        assert_refused(NAME, &Hub::start(fault).options, &[NAME, remedy]);
    }
}
