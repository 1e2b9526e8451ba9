//! The flags of `tupled serve` that make it a node of a cluster.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use tupled_cluster::{Options, parse_addresses};
use tupled_journal::Sync;
use tupled_server::Config;

use super::parsers::period;
use crate::failure::{Failure, Outcome};

const SHORTEST_SECRET: usize = 16;

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct ClusterFlags {
    /// Be one node of a replicated server; give every node the same list, this one included
    #[arg(long, env = "TUPLED_CLUSTER", value_name = "HOST:PORT,...")]
    cluster: Option<String>,
    /// Nodes prove themselves by the secret in this file; required with --auth
    #[arg(long, env = "TUPLED_CLUSTER_SECRET_FILE", value_name = "FILE", requires = "cluster")]
    cluster_secret_file: Option<PathBuf>,
    /// With TLS, trust the nodes' certificates by this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, env = "TUPLED_CLUSTER_CA_FILE", value_name = "FILE", requires = "cluster")]
    cluster_ca_file: Option<PathBuf>,
    /// How long the leader may be silent; at least 6 times the round trip between nodes
    #[arg(long, env = "TUPLED_ELECTION_TIMEOUT", value_name = "DURATION", default_value = "1s", value_parser = period)]
    election_timeout: Duration,
}

impl ClusterFlags {
    /// `None` for a single server. It also has the server answer to the members' names.
    pub fn options(
        &self,
        data: Option<PathBuf>,
        hub: tupled_hub::Config,
        journal: tupled_journal::Options,
        config: &mut Config,
    ) -> Outcome<Option<Options>> {
        let Some(list) = &self.cluster else { return Ok(None) };
        let members = parse_addresses(list).map_err(|error| error.within("--cluster"))?;
        let Some(data) = data.filter(|_| journal.sync == Sync::Always) else {
            return Err(Failure::invalid("a cluster's node syncs to disk; leave out --memory, --demo and --sync"));
        };
        if !(Duration::from_millis(100)..=Duration::from_secs(20)).contains(&self.election_timeout) {
            return Err(Failure::invalid("--election-timeout must be from 100ms to 20s"));
        }
        let secret = match &self.cluster_secret_file {
            Some(path) => read_secret(path)?,
            None if config.auth.is_none() => Vec::new(),
            None => {
                return Err(Failure::invalid("with --auth, nodes must prove themselves; add --cluster-secret-file"));
            }
        };
        let names = members.iter().filter_map(|address| address.rsplit_once(':'));
        config.allow_hosts.extend(names.map(|(name, _)| name.to_owned()));
        Ok(Some(Options {
            members,
            listen: config.listen.to_ascii_lowercase(),
            data,
            secret,
            tls: config.tls.is_some(),
            ca_file: self.cluster_ca_file.clone(),
            election_timeout: self.election_timeout,
            hub,
            journal,
        }))
    }
}

fn read_secret(path: &Path) -> Outcome<Vec<u8>> {
    use std::io::Read;
    let mut secret = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(4096).read_to_end(&mut secret));
    read.map_err(|error| Failure::invalid(format!("cannot read --cluster-secret-file {}: {error}", path.display())))?;
    if secret.trim_ascii().len() < SHORTEST_SECRET {
        return Err(Failure::invalid(format!(
            "the secret in {} is shorter than {SHORTEST_SECRET} bytes; make one with `openssl rand -hex 32`",
            path.display()
        )));
    }
    Ok(secret.trim_ascii().into())
}
