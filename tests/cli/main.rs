//! The real binary, run as people run it, against real servers.

mod admin;
mod bench;
mod commands;
mod configure;
mod export;
mod farm;
mod flows;
mod formats;
mod harness;
mod import;
mod interruptions;
mod jobs;
mod mcp;
mod operations;
mod reference;
mod rooms;
mod safekeeping;
mod secrets;
mod slips;
mod tables;
mod terminal;
mod unset;
mod work;
