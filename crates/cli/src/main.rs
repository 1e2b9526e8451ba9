//! The `tupled` program: the server, and a command for every operation.

mod admin;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A durable tuple space: write JSON entries, and read, take, claim or follow them by content.
#[derive(Parser)]
#[command(name = "tupled", version)]
struct Cli {
    #[command(subcommand)]
    command: admin::Command,
}

fn main() -> ExitCode {
    admin::run(Cli::parse().command)
}
