//! Times discovery beside a plain walk that reads the same files.
//!
//! `cargo run --release -p rolecast-skills --example discovery [COUNT...]`

use std::error::Error;
use std::fs;
use std::hint::black_box;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rolecast_core::Scope;
use rolecast_skills::{builtin, discover};

const ROUNDS: usize = 15;

fn main() -> Result<(), Box<dyn Error>> {
    println!("built-in skills: {:.2?} on the first call", time(builtin::all));
    let counts = std::env::args().skip(1).map(|count| count.parse()).collect::<Result<Vec<usize>, _>>()?;
    for count in if counts.is_empty() { vec![10, 1_000, 10_000] } else { counts } {
        let root = tempfile::tempdir()?;
        generate(root.path(), count)?;
        let find = || discover([(root.path().into(), Scope::Workspace)]);
        let found = find();
        assert_eq!((found.skills.len(), found.problems.len()), (count, 0));
        assert_eq!(read_all(root.path())?.len(), count);
        let (reading, finding): (Vec<_>, Vec<_>) =
            (0..ROUNDS).map(|_| (time(|| read_all(root.path())), time(find))).unzip();
        let (reading, finding) = (median(reading), median(finding));
        let ratio = finding.div_duration_f64(reading);
        println!("{count} skills: read in {reading:.2?}, discovered in {finding:.2?}, ratio {ratio:.2}");
    }
    Ok(())
}

fn time<T>(work: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    let _result = black_box(work());
    start.elapsed()
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

/// The least that any loader does, on one thread: list each folder, and read each Markdown file.
fn read_all(root: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(root)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            files.extend(read_all(&entry.path())?);
        } else if entry.file_name().as_encoded_bytes().ends_with(b".md") {
            files.push(fs::read(entry.path())?);
        }
    }
    Ok(files)
}

/// Skills of 2 to 12 KB with varied front matter. One in sixteen needs repair, and one in four bundles a script.
fn generate(root: &Path, count: usize) -> io::Result<()> {
    let vocabulary =
        ["review", "the", "ledger", "entries", "and", "report", "each", "mismatch", "with", "its", "cause"];
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = |range: std::ops::Range<usize>| {
        (0..random.usize(range)).filter_map(|_| random.choice(vocabulary)).collect::<Vec<_>>().join(" ")
    };
    for n in 0..count {
        let description = format!("{}{}", words(20..60), if n % 16 == 0 { ". Use when: asked" } else { "." });
        let more = match n % 4 {
            0 => "",
            1 => "allowed-tools: Read, Grep, Bash(git log *)\nmodel: sonnet\ncolor: blue\n",
            2 => "license: MIT\nmetadata:\n  author: Finance team\n  version: \"1.2\"\n",
            _ => "tools:\n  - Read\n  - Write\nargument-hint: \"[file]\"\n",
        };
        let body: String = (0..12).map(|step| format!("## Step {step}\n\n{}.\n\n", words(30..180))).collect();
        let folder = root.join(format!("skill-{n}"));
        fs::create_dir(&folder)?;
        fs::write(
            folder.join("SKILL.md"),
            format!("---\nname: skill-{n}\ndescription: {description}\n{more}---\n\n{body}"),
        )?;
        if n % 4 == 0 {
            fs::write(folder.join("run.py"), "print('done')\n")?;
        }
    }
    Ok(())
}
