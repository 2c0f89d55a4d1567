//! Black-box tests: make a folder, run the command, compare.
#![cfg(unix)]

mod catalog;
mod config;
mod durable;
#[cfg(feature = "local")]
mod embedded;
mod evals;
mod examples;
mod kit;
mod packages;
mod run;
#[cfg(target_os = "linux")]
mod secrets;
mod serve;
mod slips;
#[cfg(feature = "temporal")]
mod temporal;
