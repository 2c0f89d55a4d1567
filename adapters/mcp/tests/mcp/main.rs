//! The tests of this crate, in one binary.
#![cfg(unix)]

mod asking;
mod config;
mod features;
mod http;
mod kit;
mod lifetime;
mod oauth;
mod reference;
mod server;
mod tools;
