//! Which server and space a command talks to, and as whom.

use std::path::PathBuf;
use std::time::Duration;

use tupled::{Address, Builder, Space};
use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::json::Json;
use tupled_engine::operation::Op;
use tupled_engine::time::Span;

use crate::failure::{Failure, Outcome};
use crate::values;

/// The long names of [`Connection`]'s options, each of which takes a value.
pub const OPTIONS: [&str; 6] = ["url", "space", "as", "token-file", "ca-file", "timeout"];

pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

const DEFAULT_URL: &str = "tupled://127.0.0.1:8875";

/// Long enough for a server that was started a moment ago, and short enough for a person who forgot to.
const FIRST_CONTACT: Duration = Duration::from_millis(1500);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Connection {
    /// The server, as tupled://host:port/space; several hosts with commas, and tupleds:// for TLS
    #[arg(long, global = true, env = "TUPLED_URL", hide_env_values = true, default_value = DEFAULT_URL)]
    url: String,
    /// The space, in place of the one in the URL; main unless either names one
    #[arg(long, global = true, value_name = "NAME")]
    pub space: Option<String>,
    /// Who is calling: any of instance, app, device, person and group, as JSON or name=value
    #[arg(long = "as", global = true, value_name = "JSON", env = "TUPLED_AS", hide_env_values = true)]
    identity: Vec<String>,
    /// A file that holds the access token, in place of TUPLED_TOKEN
    #[arg(long, alias = "token_file", global = true, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// Trust the certificates in this PEM file, in place of TUPLED_CA or the system's
    #[arg(long, alias = "ca_file", global = true, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// How long to keep trying a server that cannot be reached. For a match, see --wait
    #[arg(long, global = true, value_name = "DURATION", value_parser = values::duration)]
    timeout: Option<Span>,
}

impl Connection {
    pub async fn open(&self) -> Outcome<Link> {
        let builder = self.builder()?;
        let space = match self.timeout {
            Some(timeout) => builder.timeout(timeout.to_duration().unwrap_or(Duration::MAX)).connect().await,
            // Calls keep the library's longer time-out, so that they outlast a restart.
            None => match tokio::time::timeout(FIRST_CONTACT, builder.clone().connect()).await {
                Ok(connected) => connected,
                Err(_) => match builder.clone().timeout(Duration::ZERO).connect().await {
                    Ok(_) => builder.connect().await,
                    Err(error) => Err(error),
                },
            },
        };
        space.map(Link).map_err(|error| {
            let mut error = Error::from(error);
            if is_outage(&error) {
                error.message += "; start a server with `tupled serve`, or name one with --url or TUPLED_URL";
            }
            error.into()
        })
    }

    pub fn has_timeout(&self) -> bool {
        self.timeout.is_some()
    }

    /// Finds what is wrong with the options, with no need of a server.
    pub fn check(&self) -> Outcome {
        self.builder().and(self.address()).map(drop)
    }

    /// The variables that lead another program to the same space, as the same caller.
    pub fn environment(&self) -> Outcome<Vec<(&'static str, String)>> {
        let ca_file = self.ca_file.as_ref().and_then(|path| std::path::absolute(path).ok()?.to_str().map(String::from));
        let given = [
            ("TUPLED_URL", Some(self.full_url()?)),
            ("TUPLED_AS", self.identity()?),
            ("TUPLED_TOKEN", self.token()?),
            ("TUPLED_CA", ca_file),
        ];
        Ok(given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    fn identity(&self) -> Outcome<Option<String>> {
        let given = self.identity.iter().any(|word| !word.is_empty());
        given.then(|| values::json("--as or TUPLED_AS", &self.identity)).transpose()
    }

    fn token(&self) -> Outcome<Option<String>> {
        let read =
            |path: &PathBuf| Ok(values::text("--token-file", &format!("@{}", path.display()))?.trim().to_owned());
        self.token_file.as_ref().map(read).transpose()
    }

    /// A URL that leads another program to the same space.
    pub fn full_url(&self) -> Outcome<String> {
        let address = self.address()?;
        let scheme = if address.is_tls() { "tupleds" } else { "tupled" };
        Ok(format!("{scheme}://{}/{}", address.hosts().join(","), self.space.as_deref().unwrap_or(address.space())))
    }

    fn url(&self) -> &str {
        if self.url.is_empty() { DEFAULT_URL } else { &self.url }
    }

    fn address(&self) -> Outcome<Address> {
        Ok(self.url().parse::<Address>().map_err(Error::from)?)
    }

    fn builder(&self) -> Outcome<Builder> {
        let mut builder = Space::builder(self.url());
        if let Some(space) = &self.space {
            tupled_engine::call::check_space_name(space)?;
            builder = builder.space(space);
        }
        if let Some(identity) = self.identity()? {
            builder = builder.identity(identity);
        }
        if let Some(token) = self.token()? {
            builder = builder.token(token);
        }
        if let Some(path) = &self.ca_file {
            builder = builder.ca_file(path);
        }
        Ok(builder)
    }
}

/// A space, spoken to in JSON text so that data passes through untouched.
#[derive(Clone)]
pub struct Link(Space);

impl Link {
    /// `None` is no match.
    pub async fn request(&self, call: Call<'static>) -> Result<Option<String>, Error> {
        Ok(self.0.request(call).await?)
    }

    /// For a call that always has a result.
    pub async fn ask(&self, call: Call<'static>) -> Result<String, Error> {
        let op = call.op;
        let reply = self.request(call).await?;
        reply.ok_or_else(|| Error::new(Code::TryAgain, format!("the server did not carry out the {}", op.name())))
    }

    /// Counts what a call's template matches.
    pub async fn count(&self, mut call: Call<'static>) -> Outcome<u64> {
        call.op = Op::Count;
        let reply = self.ask(call).await?;
        let count = Json::new(&reply).field("count").and_then(Json::integer);
        count.ok_or_else(|| Failure::Local(format!("the server's reply has no count: {reply}")))
    }

    /// Lets the calls that were dropped tell the server so.
    pub async fn close(&self) {
        self.0.close().await;
    }
}

/// Whether the same request may succeed once the server is back.
pub fn is_outage(error: &Error) -> bool {
    matches!(error.code, Code::TryAgain | Code::InDoubt)
}

pub fn unique_name(prefix: &str) -> String {
    // The system's randomness, as processes that start together must not agree.
    let mut random = [0; 16];
    let number = getrandom::fill(&mut random).map_or_else(|_| fastrand::u128(..), |()| u128::from_le_bytes(random));
    format!("{prefix}-{number:032x}")
}
