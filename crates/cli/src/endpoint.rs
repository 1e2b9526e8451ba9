//! Which server a command talks to, and with what token.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tupled::Address;
use tupled_engine::error::Error;
use tupled_engine::time::Span;

use crate::failure::Outcome;
use crate::values;

const DEFAULT_URL: &str = "tupled://127.0.0.1:8875";

/// Long enough for a server that was started a moment ago, and short enough for a person who forgot to.
pub const FIRST_CONTACT: Duration = Duration::from_millis(1500);

pub const IF_UNREACHABLE: &str = "; start a server with `tupled serve`, or name one with --url or TUPLED_URL";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Endpoint {
    /// The server, as tupled://host:port/space; several hosts with commas, and tupleds:// for TLS
    #[arg(long, global = true, env = "TUPLED_URL", hide_env_values = true, default_value = DEFAULT_URL)]
    url: String,
    /// A file that holds the access token, in place of TUPLED_TOKEN
    #[arg(long, alias = "token_file", global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, alias = "ca_file", global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// How long to keep trying a server that cannot be reached
    #[arg(long, global = true, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Span>,
}

impl Endpoint {
    pub fn url(&self) -> &str {
        if self.url.is_empty() { DEFAULT_URL } else { &self.url }
    }

    pub fn address(&self) -> Outcome<Address> {
        let address = self.url().parse::<Address>().map_err(Error::from)?;
        Ok(self.ca_file.iter().fold(address, Address::with_ca_file))
    }

    /// `None` leaves it to `TUPLED_TOKEN`.
    pub fn token(&self) -> Outcome<Option<String>> {
        self.token_file.as_deref().map(read_token).transpose()
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.to_duration().unwrap_or(Duration::MAX))
    }
}

pub fn read_token(path: &Path) -> Outcome<String> {
    Ok(values::text("--token-file", &format!("@{}", path.display()))?.trim().to_owned())
}
