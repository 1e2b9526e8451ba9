//! The commands of whoever runs a server.

mod backend;
mod backup;
mod cluster;
mod cluster_node;
mod logging;
mod offline;
mod rdf;
mod serve;
mod settings;
mod token;

use std::process::ExitCode;

use clap::Subcommand;

use crate::failure;

#[derive(Subcommand)]
pub enum Command {
    Serve(Box<settings::Settings>),
    /// Add, list and remove access tokens
    #[command(subcommand)]
    Token(token::Command),
    Cluster(cluster::Cluster),
    Backup(backup::Backup),
    Restore(offline::Restore),
    Check(offline::Check),
}

pub fn run(command: Command) -> ExitCode {
    match command {
        Command::Serve(settings) => failure::conclude(serve::run(&settings)),
        Command::Token(command) => failure::conclude(command.run()),
        Command::Cluster(cluster) => crate::block_on(cluster.run()),
        Command::Backup(backup) => crate::block_on(backup.run()),
        Command::Restore(restore) => failure::conclude(restore.run()),
        Command::Check(check) => failure::conclude(check.run()),
    }
}
