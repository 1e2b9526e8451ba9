//! The flags of `tupled serve`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, Command, FromArgMatches};
use tupled_journal::Sync;
use tupled_model::json::DEEPEST;
use tupled_model::limits::Limits;
use tupled_server::{DEFAULT_LISTEN, PublicUrl, TlsFiles};

use super::logging::Logging;
use super::parsers::{between, period, request_size, size, sync};
use crate::failure::{Failure, Outcome};

pub const DEFAULT_DATA: &str = "./tupled-data";

const EXAMPLES: &str = "Examples:
  tupled serve
  tupled serve --demo
  tupled serve --listen 0.0.0.0:8875 --data /var/lib/tupled --auth tokens --tls-cert cert.pem --tls-key key.pem";

/// Run the server: RESP, HTTP and the dashboard on one port
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Settings {
    // First, since reading a flag removes it from the matches.
    #[command(flatten)]
    typed: Typed,
    /// Where to listen; port 0 picks a free one
    #[arg(long, env = "TUPLED_LISTEN", value_name = "HOST:PORT", default_value = DEFAULT_LISTEN)]
    listen: String,
    /// The data folder [default: ./tupled-data]
    #[arg(long, env = "TUPLED_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep nothing on disk
    #[arg(long, env = "TUPLED_MEMORY", value_parser = BoolishValueParser::new())]
    memory: bool,
    /// Run a small job farm and a room of devices, in memory
    #[arg(long, env = "TUPLED_DEMO", value_parser = BoolishValueParser::new())]
    pub demo: bool,
    /// Let `tupled discover` find this server on the local network, by mDNS
    #[arg(long, env = "TUPLED_ANNOUNCE", value_parser = BoolishValueParser::new())]
    pub announce: bool,
    /// `always` syncs before each reply; a duration such as 1s is how much a crash may lose
    #[arg(long, env = "TUPLED_SYNC", value_name = "WHEN", default_value = "always", value_parser = sync)]
    pub sync: Sync,
    /// Threads that serve connections [default: one fewer than the cores, from 1 to 8]
    #[arg(long, env = "TUPLED_THREADS", value_name = "N", value_parser = between(1, 1024))]
    threads: Option<usize>,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    pub cluster: super::cluster_node::ClusterFlags,
    #[command(flatten)]
    pub mqtt: super::mqtt::MqttFlags,
    #[command(flatten)]
    pub rdf: super::rdf::RdfFlags,
    #[command(flatten)]
    pub logging: Logging,
}

/// Which of two settings that clash were on the command line, and so win over a variable.
struct Typed {
    data: bool,
    memory: bool,
}

impl FromArgMatches for Typed {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Typed, clap::Error> {
        let is_typed = |flag| matches.value_source(flag) == Some(ValueSource::CommandLine);
        Ok(Typed { data: is_typed("data"), memory: is_typed("memory") || is_typed("demo") })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Typed::from_arg_matches(matches).map(|typed| *self = typed)
    }
}

impl Args for Typed {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

#[derive(Args)]
#[command(next_help_heading = "Access")]
struct AccessFlags {
    /// Require the tokens in this file, made by `tupled token add`
    #[arg(long, env = "TUPLED_AUTH", value_name = "FILE")]
    auth: Option<PathBuf>,
    /// Listen beyond loopback without --auth, so that anyone who can connect is an admin
    #[arg(long, env = "TUPLED_INSECURE", value_parser = BoolishValueParser::new())]
    insecure: bool,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, env = "TUPLED_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, env = "TUPLED_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let web pages from these origins use the server, such as https://app.example
    #[arg(long, env = "TUPLED_ALLOW_ORIGIN", value_name = "ORIGIN", value_delimiter = ',')]
    allow_origin: Vec<String>,
    /// Without --auth, also answer HTTP requests for these host names
    #[arg(long, env = "TUPLED_ALLOW_HOST", value_name = "NAME", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Where a reverse proxy serves this server, such as https://example.org/queue
    #[arg(long, env = "TUPLED_PUBLIC_URL", value_name = "URL")]
    public_url: Option<PublicUrl>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// One entry's data
    #[arg(long, env = "TUPLED_MAX_ENTRY", value_name = "SIZE", default_value = "1MiB", value_parser = request_size)]
    max_entry: usize,
    /// One request, graph, reply or transaction
    #[arg(long, env = "TUPLED_MAX_REQUEST", value_name = "SIZE", default_value = "64MiB", value_parser = request_size)]
    max_request: usize,
    /// One pattern
    #[arg(long, env = "TUPLED_MAX_PATTERN", value_name = "SIZE", default_value = "64KiB", value_parser = request_size)]
    max_pattern: usize,
    /// Levels of JSON
    #[arg(long, env = "TUPLED_MAX_NESTING", value_name = "N", default_value = "64", value_parser = between(1, DEEPEST))]
    max_nesting: usize,
    /// The highest `limit`, and the most steps, or commands in a MULTI
    #[arg(long, env = "TUPLED_MAX_BATCH", value_name = "N", default_value = "10000", value_parser = between(1, 1 << 30))]
    max_batch: usize,
    /// Open connections
    #[arg(long, env = "TUPLED_MAX_CONNECTIONS", value_name = "N", default_value = "20000")]
    max_connections: NonZeroUsize,
    /// Refuse writes near this much memory [default: 75% of the machine's or cgroup's]
    #[arg(long, env = "TUPLED_MAX_MEMORY", value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    /// Refuse writes with less disk free [default: 256MiB, or a quarter of a small volume]
    #[arg(long, env = "TUPLED_MIN_FREE_DISK", value_name = "SIZE", value_parser = size)]
    min_free_disk: Option<u64>,
    /// The changes that each space keeps for `follow`
    #[arg(long, env = "TUPLED_HISTORY", value_name = "SIZE", default_value = "64MiB", value_parser = size)]
    history: u64,
    /// How long a request or a login may take to arrive
    #[arg(long, env = "TUPLED_REQUEST_TIMEOUT", value_name = "DURATION", default_value = "30s", value_parser = period)]
    request_timeout: Duration,
}

impl Settings {
    /// `None` for a server in memory.
    pub fn data(&self) -> Outcome<Option<PathBuf>> {
        match (self.memory || self.demo, &self.data) {
            (true, Some(folder)) if self.typed.data && !self.typed.memory && !self.demo => Ok(Some(folder.clone())),
            (true, Some(_)) if self.typed.data || !self.typed.memory => Err(Failure::invalid(
                "--memory and --demo keep nothing on disk, yet --data or TUPLED_DATA is set; leave out one of them",
            )),
            (true, _) => Ok(None),
            (false, data) => Ok(Some(data.clone().unwrap_or_else(|| DEFAULT_DATA.into()))),
        }
    }

    /// One core is left for the journal and the kernel's networking.
    pub fn threads(&self) -> usize {
        let cores = std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
        self.threads.unwrap_or((cores - 1).clamp(1, 8))
    }

    pub fn server(&self) -> tupled_server::Config {
        let AccessFlags { auth, insecure, tls_cert, tls_key, allow_origin, allow_host, public_url } = &self.access;
        let given = |names: &[String]| {
            names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
        };
        tupled_server::Config {
            listen: self.listen.clone(),
            mqtt_space: self.mqtt.mqtt.clone(),
            mqtt_listen: self.mqtt.mqtt_listen.clone(),
            auth: auth.clone(),
            insecure: *insecure,
            tls: tls_cert.clone().zip(tls_key.clone()).map(|(certificate, key)| TlsFiles { certificate, key }),
            allow_origins: given(allow_origin),
            allow_hosts: given(allow_host),
            public_url: public_url.clone(),
            max_connections: self.limits.max_connections.get(),
            max_request: self.limits.max_request,
            max_batch: self.limits.max_batch,
            request_timeout: self.limits.request_timeout,
        }
    }

    pub fn hub(&self) -> tupled_hub::Config {
        let flags = &self.limits;
        let limits = Limits {
            entry: flags.max_entry,
            request: flags.max_request,
            nesting: flags.max_nesting,
            pattern: flags.max_pattern,
            batch: flags.max_batch,
            history: usize::try_from(flags.history).unwrap_or(usize::MAX),
        };
        tupled_hub::Config {
            limits,
            max_memory: flags.max_memory,
            tap: self.mqtt.mqtt.as_deref().map(tupled_mqtt::Config::tap),
        }
    }

    pub fn journal(&self) -> tupled_journal::Options {
        let LimitFlags { history, min_free_disk, .. } = self.limits;
        tupled_journal::Options { sync: self.sync, history, min_free_disk, ..Default::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_binary_and_decimal_units() {
        for (text, bytes) in
            [("7", 7), ("7B", 7), ("64KiB", 65_536), ("2m", 2 << 20), ("2MB", 2_000_000), ("1.5Gi", 3 << 29)]
        {
            assert_eq!(size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1i", "1ib", "1XB", "1.2.3", "99999999TiB"] {
            assert!(size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_flags_default_to_the_stated_limits_and_each_has_a_variable() {
        let command = Settings::augment_args(Command::new("serve"));
        for flag in command.get_arguments() {
            let variable = format!("TUPLED_{}", flag.get_long().unwrap().replace('-', "_").to_uppercase());
            assert_eq!(flag.get_env().unwrap(), variable.as_str());
        }
        let matches = command.mut_args(|flag| flag.env(None)).get_matches_from(["serve"]);
        assert_eq!(Settings::from_arg_matches(&matches).unwrap().hub().limits, Limits::default());
    }
}
