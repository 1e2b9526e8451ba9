//! The flags of `tupled serve` that bound SPARQL and RDF.

use std::time::Duration;

use clap::Args;
use tupled_rdf::{Config, Rdf};

use super::parsers::{between, period, size};

#[derive(Args)]
#[command(next_help_heading = "RDF")]
pub struct RdfFlags {
    /// How long one SPARQL query, update, `where` or RDF document may take
    #[arg(long, env = "TUPLED_QUERY_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = period)]
    query_timeout: Duration,
    /// The memory that one of those may use
    #[arg(long, env = "TUPLED_QUERY_MEMORY", value_name = "SIZE", default_value = "1GiB", value_parser = size)]
    query_memory: u64,
    /// How many slow queries may run at once, each in a process with its own index
    #[arg(long, env = "TUPLED_QUERY_WORKERS", value_name = "N", default_value = "4", value_parser = between(1, 256))]
    query_workers: usize,
}

impl RdfFlags {
    pub fn build(&self, server: &tupled_server::Config) -> Rdf {
        let (timeout, memory, workers) = (self.query_timeout, self.query_memory, self.query_workers);
        let (tls, public_url) = (server.tls.is_some(), server.public_url.clone());
        Rdf::new(Config { timeout, memory, workers, tls, public_url, ..Config::default() })
    }
}
