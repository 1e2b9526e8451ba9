//! Which space a command talks to, and as whom.

use std::sync::Arc;
use std::time::Duration;

use tupled::{Builder, Report, Space};
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use crate::endpoint::{Endpoint, FIRST_CONTACT, IF_UNREACHABLE};
use crate::failure::{Failure, Outcome};
use crate::output::Output;
use crate::secret::Secret;
use crate::values;

/// The long names of [`Connection`]'s options, each of which takes a value.
pub const OPTIONS: [&str; 6] = ["url", "space", "as", "token-file", "ca-file", "timeout"];

pub const RETRY_PAUSE: Duration = Duration::from_millis(200);

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Connection", about = None, long_about = None)]
pub struct Connection {
    #[command(flatten)]
    pub endpoint: Endpoint,
    /// The space, in place of the one in the URL; main unless either names one
    #[arg(long, global = true, value_name = "NAME")]
    pub space: Option<String>,
    /// Who is calling: any of instance, app, device, person and group, as JSON or name=value
    #[arg(long = "as", global = true, value_name = "JSON", env = "TUPLED_AS", hide_env_values = true)]
    identity: Vec<String>,
}

impl Connection {
    pub async fn open(&self) -> Outcome<Link> {
        let token = self.endpoint.token()?.unwrap_or_default();
        let builder = self.builder()?.token(&token);
        let token = Arc::new(Secret::new(token));
        let space = match self.endpoint.timeout() {
            Some(timeout) => builder.timeout(timeout).connect().await,
            // Calls keep the library's longer time-out, so that they outlast a restart.
            None => match tokio::time::timeout(FIRST_CONTACT, builder.clone().connect()).await {
                Ok(connected) => connected,
                Err(_) => match builder.clone().timeout(Duration::ZERO).connect().await {
                    Ok(_) => builder.connect().await,
                    Err(error) => Err(error),
                },
            },
        };
        space.map(|space| Link { space, token, report: None }).map_err(|error| {
            let mut error = Error::from(error);
            if is_outage(&error) {
                error.message += IF_UNREACHABLE;
            }
            error.into()
        })
    }

    /// Finds what is wrong with the options, with no need of a server.
    pub fn check(&self) -> Outcome {
        self.builder().and(self.endpoint.token()).map(drop)
    }

    /// For a command that removes or hands out entries. `tupled://host/$UNSET` must not lead it to `main`.
    pub fn check_space_is_not_blank(&self) -> Outcome {
        if self.named_space()?.is_none() && self.endpoint.url()?.ends_with('/') {
            return Err(Failure::invalid(
                "the URL has no space after its /, as from a variable that is not set; name one, such as main",
            ));
        }
        Ok(())
    }

    /// `None` if it is left to be `main`.
    pub fn named_space(&self) -> Outcome<Option<String>> {
        let (name, url) = (self.space_name()?, self.endpoint.url()?);
        let path = url.splitn(4, '/').nth(3).unwrap_or_default();
        Ok((self.space.is_some() || !path.trim_matches('/').is_empty()).then_some(name))
    }

    /// The variables that lead another program to the same space, as the same caller.
    pub fn environment(&self) -> Outcome<Vec<(&'static str, String)>> {
        let ca_file = self.endpoint.ca_file.as_ref();
        let ca_file = ca_file.and_then(|path| std::path::absolute(path).ok()?.to_str().map(String::from));
        let given = [
            ("TUPLED_URL", Some(self.full_url()?)),
            ("TUPLED_AS", self.identity()?),
            ("TUPLED_TOKEN", self.endpoint.token()?),
            ("TUPLED_CA", ca_file),
        ];
        Ok(given.into_iter().filter_map(|(name, value)| Some((name, value?))).collect())
    }

    pub fn identity(&self) -> Outcome<Option<String>> {
        let given = self.identity.iter().any(|word| !word.is_empty());
        given.then(|| values::json("--as or TUPLED_AS", &self.identity)).transpose()
    }

    pub fn space_name(&self) -> Outcome<String> {
        let name = self.space.clone().unwrap_or(self.endpoint.address()?.space().to_owned());
        tupled_model::call::check_space_name(&name)?;
        Ok(name)
    }

    pub fn full_url(&self) -> Outcome<String> {
        let address = self.endpoint.address()?;
        let scheme = if address.is_tls() { "tupleds" } else { "tupled" };
        Ok(format!("{scheme}://{}/{}", address.hosts().join(","), self.space_name()?))
    }

    fn builder(&self) -> Outcome<Builder> {
        let mut builder = Space::builder(self.endpoint.url()?).space(self.space_name()?);
        if let Some(identity) = self.identity()? {
            builder = builder.identity(identity);
        }
        if let Some(path) = &self.endpoint.ca_file {
            builder = builder.ca_file(path);
        }
        Ok(builder)
    }
}

/// A space, spoken to in JSON text so that data passes through untouched.
#[derive(Clone)]
pub struct Link {
    space: Space,
    pub token: Arc<Secret>,
    report: Option<Report>,
}

impl Link {
    /// Has its calls go on for as long as the server is away or has no room.
    pub fn insistent(&self, report: Report) -> Link {
        Link { report: Some(report), ..self.clone() }
    }

    /// Ends only when the claim can no longer be counted on.
    pub async fn keep_renewed(&self, claim: String, lease: Span, longest_gap: Duration) -> Error {
        self.space.keep_renewed(claim, lease.to_duration(), longest_gap, self.report.unwrap_or(|_| {})).await.into()
    }

    /// `None` is no match.
    pub async fn request(&self, mut call: Call<'static>) -> Result<Option<String>, Error> {
        // It is often a program's own complaint, and every reader of the entry sees it.
        if let Some(error) = call.remove(Param::Error) {
            call.set(Param::Error, self.token.hide_in(&error).into_owned());
        }
        Ok(match self.report {
            Some(report) => self.space.insist(call, report).await?,
            None => self.space.request(call).await?,
        })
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
        self.space.close().await;
    }
}

/// A command whose subcommands share the options for output and for the connection.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Connected<Action: clap::Subcommand> {
    #[command(subcommand)]
    pub action: Action,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub connection: Connection,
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
