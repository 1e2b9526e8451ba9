//! The commands of whoever runs a server.

mod backend;
mod backup;
mod cluster;
mod cluster_node;
mod logging;
mod mqtt;
mod offline;
mod parsers;
mod rdf;
mod serve;
mod settings;
mod token;

use std::process::ExitCode;

use clap::Subcommand;

use crate::exit::{block_on, conclude};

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
        Command::Serve(settings) => conclude(serve::run(&settings)),
        Command::Token(command) => conclude(command.run()),
        Command::Cluster(cluster) => block_on(cluster.run()),
        Command::Backup(backup) => block_on(backup.run()),
        Command::Restore(restore) => conclude(restore.run()),
        Command::Check(check) => conclude(check.run()),
    }
}
