//! A built-in skill answers a question about the current folder, and its answer streams.

mod common;

use futures::StreamExt;
use rolecast::{EventKind, Runtime, Workspace, builtin};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let question = std::env::args().nth(1).unwrap_or("Read rustfmt.toml. How wide may a line be?".into());
    let runtime = Runtime::builder(common::model()?).tools(Workspace::new(".")?.reading_tools()).build()?;

    let mut events = runtime.run(question).skill(builtin::researcher()).stream().await?;
    while let Some(event) = events.next().await {
        match event.kind {
            EventKind::Text { text } => print!("{text}"),
            EventKind::CallStarted { name, arguments, .. } => eprintln!("[{name} {arguments}]"),
            EventKind::RunEnded { result } => println!("\n[{} tokens]", result.done()?.usage.total()),
            _ => {}
        }
    }
    Ok(())
}
