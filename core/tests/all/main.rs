//! The runtime through its public API, on scripted models.

mod activation;
mod arguments;
mod delegation;
mod durable;
mod invariants;
mod joining;
mod kit;
mod layers;
mod long_runs;
mod messages;
mod middleware;
mod non_answers;
mod permissions;
mod properties;
mod remote;
mod task_list;
mod teams;
mod waiting;
