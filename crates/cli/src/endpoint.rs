//! Which server a command talks to, and with what token.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use tupled_model::time::Span;
use tupled_net::Address;

use crate::failure::{Failure, Outcome};
use crate::values;

const DEFAULT_URL: &str = "tupled://127.0.0.1:8875";

/// Long enough for a server that was started a moment ago, and short enough for a person who forgot to.
pub const FIRST_CONTACT: Duration = Duration::from_millis(1500);

pub const IF_UNREACHABLE: &str = "; start a server with `tupled serve`, or name one with --url or TUPLED_URL";

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Endpoint {
    /// The server, as tupled://host:port/space; several hosts with commas, and tupleds:// for TLS
    /// [default: TUPLED_URL, or else tupled://127.0.0.1:8875]
    #[arg(long, global = true)]
    url: Option<String>,
    /// A file that holds the access token, in place of TUPLED_TOKEN
    #[arg(long, alias = "token_file", global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, alias = "ca_file", global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// How long to keep trying a server that cannot be reached
    #[arg(long, global = true, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Span>,
    /// The file may be a pipe, which can be read only once.
    #[arg(skip)]
    token_from_file: OnceLock<String>,
}

impl Endpoint {
    pub fn url(&self) -> Outcome<String> {
        match self.url.as_deref().map(str::trim) {
            Some("") => Err(Failure::invalid("--url is empty, as from a variable that is not set")),
            Some(url) => Ok(url.to_owned()),
            None => match std::env::var_os("TUPLED_URL").unwrap_or_default().to_string_lossy().trim() {
                "" => Ok(DEFAULT_URL.to_owned()),
                url => Ok(url.to_owned()),
            },
        }
    }

    #[must_use]
    pub fn at(&self, url: String) -> Endpoint {
        Endpoint { url: Some(url), ..self.clone() }
    }

    pub fn address(&self) -> Outcome<Address> {
        let address = self.url()?.parse::<Address>()?;
        Ok(self.ca_file.iter().fold(address, Address::with_ca_file))
    }

    /// From the file, or else `TUPLED_TOKEN`. It is refused if certificates are named and the URL has no TLS.
    pub fn token(&self) -> Outcome<Option<String>> {
        if let (Some(path), None) = (&self.token_file, self.token_from_file.get()) {
            let _ = self.token_from_file.set(read_token(path)?);
        }
        Ok(self.address()?.token(self.token_from_file.get().cloned())?)
    }

    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.map(|timeout| timeout.to_duration().unwrap_or(Duration::MAX))
    }
}

pub fn read_token(path: &Path) -> Outcome<String> {
    Ok(values::text("--token-file", &format!("@{}", path.display()))?.trim().to_owned())
}
