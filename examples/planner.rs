//! A planner with no tools of its own delegates. Its coder works in a scratch folder, under a lower step limit.

mod common;

use rolecast::{Delegate, Policy, Runtime, Workspace, builtin};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let goal = std::env::args().nth(1).unwrap_or("Have the coder write index.html, a page that says hello.".into());
    let site = tempfile::tempdir()?.keep();
    let scratch = Workspace::new(&site)?;
    let runtime = Runtime::builder(common::model()?)
        .tools(scratch.reading_tools())
        .skills(builtin::all())
        .policy(Policy::default().allow("write, edit, patch")?)
        .build()?;

    let coder = Delegate::to("coder").tools([scratch.reading_tools(), scratch.writing_tools()].concat()).max_steps(8);
    let result = runtime.run(goal).skill("planner").delegate(coder).await?;

    for call in &result.tool_calls {
        println!("{:6} {} called {} ({:?})", call.frame, call.skill, call.name, call.status);
    }
    println!("\n{}\n\nThe files are in {}.", result.content, site.display());
    Ok(())
}
