//! Times opening a model, reading a prompt, writing a reply, and embedding.
//!
//! `cargo run --release -p rolecast-local --example speed -- CACHE_DIR [MODEL]`

use std::sync::OnceLock;
use std::time::Instant;

use futures::executor::block_on;
use rolecast_core::model::{Cached, Delta, Message, Model, Request};
use rolecast_local::{DEFAULT_EMBEDDER, DEFAULT_MODEL, Embedder, LocalModel, Options};

const SENTENCE: &str = "The keeper climbed the stairs of the lighthouse, lit the lamp and looked out over the sea. ";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let mut options = Options::new(arguments.next().ok_or("usage: speed CACHE_DIR [MODEL]")?);
    options.output_tokens = 65;
    let start = Instant::now();
    let options = options.on_progress(move |at| {
        if at.done == at.total {
            println!("{} done at {:.1?}", at.stage, start.elapsed());
        }
    });
    let model = LocalModel::open(&arguments.next().unwrap_or(DEFAULT_MODEL.into()), &options)?;

    let system = Cached::new(String::new());
    let messages = [Cached::new(Message::user(SENTENCE.repeat(50) + "\n\nWrite a long story about this keeper."))];
    let (start, first_text) = (Instant::now(), OnceLock::new());
    let note_first = |_: Delta<'_>| _ = first_text.set(start.elapsed());
    let usage = block_on(model.complete(Request::new(&system, &[], &messages), &note_first))?.usage;
    let reading = *first_text.get().ok_or("the model wrote nothing")?;
    let steps = [("read", usage.input_tokens, reading), ("wrote", usage.output_tokens - 1, start.elapsed() - reading)];
    for (verb, tokens, time) in steps {
        println!("{verb} {tokens} tokens at {:.1} a second", tokens as f64 / time.as_secs_f64());
    }

    let start = Instant::now();
    let embedder = Embedder::open(DEFAULT_EMBEDDER, &options)?;
    let opening = start.elapsed();
    embedder.embed(&[SENTENCE; 200])?;
    println!("opened the embedder in {opening:.0?} and embedded 200 sentences in {:.0?}", start.elapsed() - opening);
    Ok(())
}
