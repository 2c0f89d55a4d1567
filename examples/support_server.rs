//! A support agent inside a web server. Each customer has their own conversation, and a tool for their own orders.
//!
//! ```sh
//! cargo run --release --example support_server
//! curl -H 'authorization: Bearer demo-1' -d 'Where is my lamp?' http://127.0.0.1:3000/chat
//! ```

mod common;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use rolecast::{Activation, Caller, Limits, Runtime, Session, SkillDefinition, Tool, ToolError};
use tokio::sync::Mutex;

/// A token, its customer and their orders. A real server has a login and a database.
const CUSTOMERS: [(&str, &str, &str); 2] = [
    ("demo-1", "customer-1", "Order 1001: desk lamp, shipped, arrives on Friday."),
    ("demo-2", "customer-2", "Order 1002: kettle, waiting for payment."),
];

type Sessions = Arc<HashMap<&'static str, Mutex<Session>>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct NoArguments {}

/// The tool takes no customer id, so nothing that a customer types can point it at another's orders.
async fn own_orders(activation: Activation) -> Result<Vec<Tool>, ToolError> {
    let (.., orders) =
        CUSTOMERS.into_iter().find(|(_, id, _)| Some(*id) == activation.caller().id()).ok_or("unknown customer")?;
    Ok(vec![Tool::new("orders", "Lists the customer's orders.", move |NoArguments {}| async move { Ok(orders) })])
}

/// If the customer hangs up, this future is dropped, and that stops the run.
async fn chat(State(sessions): State<Sessions>, headers: HeaderMap, question: String) -> Result<String, StatusCode> {
    let token = headers.get("authorization").and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let mut session = token.and_then(|token| sessions.get(token)).ok_or(StatusCode::UNAUTHORIZED)?.lock().await;
    let result = session.turn(question).skill("support").await.map_err(|error| {
        eprintln!("{error}");
        StatusCode::BAD_GATEWAY
    })?;
    session.keep(&result);
    Ok(result.content + "\n")
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let prompt =
        "You are a shop's support agent. Call the orders tool before you answer. Answer in one or two sentences.";
    let support = SkillDefinition::new("support", "Helps with orders.", prompt).tools(["orders"]).on_activate("orders");
    let limits = Limits { max_steps: 6, timeout: Some(Duration::from_secs(120)), ..Limits::default() };
    let runtime = Runtime::builder(common::model()?)
        .skill(support.clone())
        .hook("orders", [support], own_orders)
        .limits(limits)
        .build()?;

    let sessions = CUSTOMERS.map(|(token, id, _)| (token, Mutex::new(runtime.session().caller(Caller::new(id)))));
    let listener = tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into())).await?;
    println!("http://{}/chat", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().route("/chat", post(chat)).with_state(Arc::new(sessions.into()))).await?)
}
