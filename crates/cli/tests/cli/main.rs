//! The real binary, run as people run it, against real servers.

mod admin;
mod bench;
mod configure;
mod farm;
mod harness;
mod import;
mod interruptions;
mod mcp;
mod operations;
mod reference;
mod terminal;
mod work;
