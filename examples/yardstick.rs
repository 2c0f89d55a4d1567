//! A benchmark driver: `yardstick WORKLOAD BASE_URL < plan.json` does a plan's runs and prints their answers.
//!
//! It uses the public API with its defaults, so permission and schema checks are on. Only the step limit is raised.

use std::error::Error;
use std::io::Write;
use std::sync::Arc;

use rolecast::model::ToolSpec;
use rolecast::{Limits, Provider, Runtime, RuntimeBuilder, SkillDefinition, Tool};
use serde::Deserialize;

#[derive(Deserialize)]
struct Plan {
    model: String,
    system: String,
    prompt: String,
    runs: usize,
    concurrent: bool,
    max_steps: u32,
    tools: Vec<ToolSpec>,
    payload: Arc<str>,
    delegate: Option<Worker>,
}

#[derive(Deserialize)]
struct Worker {
    name: String,
    description: String,
}

#[derive(Deserialize)]
struct Lookup {
    key: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    drive(|builder| builder).await
}

/// Does the plan on a runtime that `adjust` may add to.
pub async fn drive(adjust: impl FnOnce(RuntimeBuilder) -> RuntimeBuilder) -> Result<(), Box<dyn Error>> {
    let base_url = std::env::args().skip(2).last().ok_or("usage: yardstick WORKLOAD BASE_URL < plan.json")?;
    let plan: Plan = serde_json::from_str(&std::io::read_to_string(std::io::stdin())?)?;

    let names: Vec<_> = plan.tools.iter().map(|tool| tool.name.clone()).collect();
    let skill = |name: &str, description: &str| SkillDefinition::new(name, description, &plan.system).tools(&names);
    let worker = plan.delegate.as_ref().map(|worker| skill(&worker.name, &worker.description));
    let agent = skill("agent", "Gathers records.").delegates(worker.iter().map(|worker| &worker.name));
    let tools = plan.tools.into_iter().map(|spec| {
        let payload = plan.payload.clone();
        let lookup = move |Lookup { key }| std::future::ready(Ok(format!("{key}\n{payload}")));
        Tool::with_schema(&spec.name, &spec.description, spec.parameters, lookup)
    });
    let model = Provider::named(&format!("openai:{}", plan.model))?.base_url(base_url).connect()?;
    let limits = Limits { max_steps: plan.max_steps, ..Limits::default() };
    let builder = Runtime::builder(model).tools(tools).skill(agent).skills(worker).limits(limits);
    let runtime = adjust(builder).build()?;

    let start = |_| {
        let run = runtime.run(&plan.prompt).skill("agent");
        tokio::spawn(async { run.await.map(|result| result.content) })
    };
    let mut runs: Box<dyn Iterator<Item = _>> = Box::new((0..plan.runs).map(start));
    if plan.concurrent {
        runs = Box::new(runs.collect::<Vec<_>>().into_iter());
    }
    let mut out = std::io::BufWriter::new(std::io::stdout());
    for run in runs {
        writeln!(out, "{}", run.await??)?;
    }
    Ok(out.flush()?)
}
