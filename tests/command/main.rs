//! Black-box tests: make a folder, run the command, compare.
#![cfg(unix)]

mod acp;
mod auto_skill;
mod callers;
mod catalog;
mod checkout;
mod client;
mod completion;
mod config;
mod conversations;
mod delegation;
mod durable;
#[cfg(feature = "local")]
mod embedded;
mod evals;
mod examples;
mod foreign;
mod hooks;
mod http;
mod improve;
mod kit;
mod mcp_client;
mod mcp_server;
mod models;
mod no_workspace;
mod packages;
mod plugins;
#[cfg(feature = "postgres")]
mod postgres;
mod processes;
mod prompt;
mod properties;
mod reach;
mod resume;
mod run;
#[cfg(target_os = "linux")]
mod secrets;
mod serve;
#[cfg(feature = "temporal")]
mod temporal;
mod tenants;
mod terminal;
mod typos;
mod undo;
mod waiting;
