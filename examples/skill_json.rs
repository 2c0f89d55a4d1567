//! A skill is data: compose one, save it as JSON, load it again and run it.

mod common;

use rolecast::{Runtime, SkillDefinition};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let triage =
        SkillDefinition::new("triage", "Routes a ticket.", "Name the team for the ticket: billing, facilities or it.")
            .example("I was charged twice.", "billing")
            .no_tools();
    let terse = SkillDefinition::new("terse", "Keeps answers short.", "Answer in one word.").temperature(0.0);

    let folder = tempfile::tempdir()?;
    let file = folder.path().join("router.json");
    std::fs::write(&file, serde_json::to_string_pretty(&SkillDefinition::compose("router", [&triage, &terse]))?)?;

    let json = std::fs::read_to_string(&file)?;
    let router: SkillDefinition = serde_json::from_str(&json)?;
    let result =
        Runtime::builder(common::model()?).build()?.run("The heating in room 4 is broken.").skill(router).await?;
    println!("{json}\n{}", result.content);
    Ok(())
}
