//! Times a lexical search, index included, beside the time to read the skills' files and to discover them.
//!
//! `cargo run --release -p rolecast-skills --example search`

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;
use std::{fs, io};

use rolecast_core::Scope;
use rolecast_skills::{Search, discover};

const ROUNDS: usize = 15;
const VOCABULARY: f64 = 20_000.0;

fn main() -> Result<(), Box<dyn Error>> {
    for count in [1_000, 10_000] {
        let root = tempfile::tempdir()?;
        let query = generate(root.path(), count)?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let (files, read) = timed(|| read(root.path()));
            let (found, discovery) = timed(|| discover([(root.path().into(), Scope::Workspace)]));
            let (skills, search) = (found.skills.into_iter().map(Arc::new).collect::<Vec<_>>(), Search::default());
            let [(hits, first), (_, again)] = [(); 2].map(|()| timed(|| search.rank(&skills, &[&query], 5)));
            assert_eq!((files?.len(), skills.len(), hits[0].len()), (count, count, 5));
            rounds.push([read, discovery, first, again]);
        }
        let [read, discovery, first, again] = std::array::from_fn(|column| {
            rounds.sort_by(|a, b| a[column].total_cmp(&b[column]));
            rounds[ROUNDS / 2][column]
        });
        println!("{count} skills: read {read:.1} ms, discovery {discovery:.1}, search {first:.1}, again {again:.2}");
        println!("  over read: search {:.2}, discovery and search {:.2}", first / read, (discovery + first) / read);
    }
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64() * 1e3)
}

fn read(root: &Path) -> io::Result<Vec<Vec<u8>>> {
    let mut files = Vec::new();
    for folder in fs::read_dir(root)? {
        for file in fs::read_dir(folder?.path())? {
            files.push(fs::read(file?.path())?);
        }
    }
    Ok(files)
}

/// Writes skills of 2 to 12 KB whose words follow Zipf's law, as a language's do, and gives a query.
fn generate(root: &Path, count: usize) -> io::Result<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let word = |_| (0..random.usize(3..10)).map(|_| random.lowercase()).collect();
    let vocabulary: Vec<String> = (0..VOCABULARY as usize).map(word).collect();
    let mut text = |words: std::ops::Range<usize>| {
        let words = (0..random.usize(words)).map(|_| &*vocabulary[VOCABULARY.powf(random.f64()) as usize - 1]);
        words.collect::<Vec<_>>().join(" ")
    };
    for n in 0..count {
        let name = format!("{}-{n}", text(1..2));
        let skill = format!("---\nname: {name}\ndescription: {}.\n---\n\n{}\n", text(20..60), text(300..1700));
        fs::create_dir(root.join(&name))?;
        fs::write(root.join(name).join("SKILL.md"), skill)?;
    }
    Ok(text(10..11))
}
