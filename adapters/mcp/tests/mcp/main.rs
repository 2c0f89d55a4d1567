//! The tests of this crate, in one binary.
#![cfg(unix)]

mod asking;
mod config;
mod http;
mod kit;
mod lifetime;
mod reference;
mod server;
mod tools;
