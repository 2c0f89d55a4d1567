//! One runtime serves two users at once. A hook binds each one's tool to their own token, which no model sees.

mod common;

use rolecast::{Activation, Caller, Runtime, SkillDefinition, Tool, ToolError};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

/// Stands in for a service that takes a user's token.
fn bank(token: &str) -> Result<String, ToolError> {
    match token {
        "token-for-1" => Ok("120 EUR".into()),
        "token-for-2" => Ok("7 EUR".into()),
        _ => Err("the bank does not know this token".into()),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt = "Call the balance tool, then tell the user the result in one sentence.";
    let teller = SkillDefinition::new("teller", "Answers questions about an account.", prompt)
        .tools(["balance"])
        .on_activate("account");
    let account = async |activation: Activation| {
        let token = activation.credential("bank")?;
        Ok(vec![Tool::new("balance", "The user's balance.", move |NoArguments {}| std::future::ready(bank(&token)))])
    };
    let runtime =
        Runtime::builder(common::model()?).skill(teller.clone()).hook("account", [teller], account).build()?;

    let ask = |n: u32| {
        let caller = Caller::new(format!("user-{n}")).with_credential("bank", format!("token-for-{n}"));
        runtime.run("What is my balance?").skill("teller").caller(caller).into_future()
    };
    let (first, second) = tokio::try_join!(ask(1), ask(2))?;
    println!("user-1: {}\nuser-2: {}", first.content, second.content);
    Ok(())
}
