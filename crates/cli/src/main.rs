//! The `tupled` program: the server, and a command for every operation.

mod admin;
mod announce;
mod bench;
mod body;
mod command_line;
mod configure;
mod connection;
mod discover;
mod display;
mod endpoint;
mod exit;
mod export;
mod failure;
mod formulas;
mod http;
mod import;
mod links;
mod mcp;
mod operations;
mod output;
mod pairs;
mod secret;
mod served;
mod signals;
mod slips;
mod submit;
mod text;
mod values;
mod work;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::exit::{block_on, conclude};
use crate::failure::Outcome;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EXAMPLES: &str = r#"Examples:
  tupled serve &
  tupled write job.resize w=640 file=cat.png
  tupled take job '{"w":{"$lte":1024}}'
  tupled work job --result done -- ./resize.sh

Exit status: 0 done, 1 no match, 2 bad input, 3 refused, 4 server unavailable, 5 not allowed, 6 job failed.
Each command's --help has its options and examples."#;

/// A durable tuple space: write JSON entries, and read, take, claim or follow them by content
#[derive(Parser)]
#[command(name = "tupled", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Admin(admin::Command),
    #[command(flatten)]
    Operation(operations::Invocation),
    Submit(submit::Submit),
    Body(body::Body),
    Import(import::Import),
    Export(export::Export),
    Work(work::Work),
    #[command(flatten)]
    Configure(configure::Command),
    /// Join this space to others, and see how its links are doing
    #[command(after_help = links::EXAMPLES)]
    Link(connection::Connected<links::Action>),
    Display(display::Display),
    Discover(discover::Discover),
    Bench(bench::Bench),
    Mcp(mcp::Mcp),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Examples:\n  source <(tupled completions bash)\n  tupled completions fish | source")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    // Only tupled itself runs these, so they are kept out of the help and the completions.
    match std::env::args_os().nth(1) {
        Some(word) if word == tupled_rdf::WORKER_COMMAND => return tupled_rdf::worker::run().into(),
        Some(word) if word == import::upload::COMMAND => return block_on(import::Import::run_for_server()),
        Some(word) if word == work::guard::COMMAND => return work::guard::run(),
        _ => {}
    }
    match Cli::parse_from(command_line::normalize(std::env::args_os().collect())).command {
        Command::Admin(command) => admin::run(command),
        Command::Operation(invocation) => block_on(invocation.run()),
        Command::Submit(submit) => block_on(submit.run()),
        Command::Body(body) => block_on(body.run()),
        Command::Import(import) => block_on(import.run()),
        Command::Export(export) => block_on(export.run()),
        Command::Work(work) => block_on(work.run()),
        Command::Configure(command) => block_on(command.run()),
        Command::Link(links) => block_on(links.run()),
        Command::Display(display) => block_on(display.run()),
        Command::Discover(discover) => conclude(discover.run()),
        Command::Bench(bench) => block_on(bench.run()),
        Command::Mcp(mcp) => block_on(mcp.run()),
        Command::Completions { shell } => conclude(completions(shell)),
    }
}

fn completions(shell: clap_complete::Shell) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tupled", &mut script);
    output::print(&String::from_utf8_lossy(&script))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_commands_or_options_clash() {
        Cli::command().debug_assert();
    }
}
