//! `tupled work`: runs a command for each matching entry.

mod job;
mod process;
mod server;

use std::cell::Cell;
use std::ffi::OsString;
use std::num::NonZeroUsize;

use futures_util::StreamExt;
use futures_util::future::{Fuse, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tupled_engine::call::Call;
use tupled_engine::operation::Op;
use tupled_engine::parameter::Param;
use tupled_engine::time::Span;
use tupled_engine::type_name::{TypeSet, check_type_name};

use self::server::Server;
use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::output;
use crate::signals::Signals;
use crate::values::{self, quoted};

const EXAMPLES: &str = r#"The command gets the entry's data on standard input, and TUPLED_ID, TUPLED_TYPE, TUPLED_CLAIM, TUPLED_ATTEMPT and TUPLED_URL in its environment. No shell is involved. Exit status 0 acks the entry; any other fails the attempt, with the end of standard error as the reason. Deleting the entry stops the command.

Ctrl-C or SIGTERM lets running commands finish. A second one stops them and releases their entries.

Examples:
  tupled work job.resize --concurrency 4 -- ./resize.py
  tupled work quake --result done --until-empty -- jq .properties.mag
  tupled work job '{"needs":{"$subset":["cuda"]}}' -- sh -c 'jq -r .file | xargs ./train'"#;

/// Run a command for each matching entry
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Work {
    /// The types of entry to work on
    #[arg(value_name = "TYPE")]
    types: String,
    /// Only entries that match: JSON, name=value pairs or @file
    pattern: Vec<String>,
    /// How many commands to run at once
    #[arg(long, value_name = "N", default_value = "1")]
    concurrency: NonZeroUsize,
    /// How soon an entry returns if this worker dies; it is renewed while the command runs
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = values::duration)]
    lease: Span,
    /// Which entry goes first: oldest, newest, random, data.FIELD or -data.FIELD
    #[arg(long, allow_hyphen_values = true)]
    order: Option<String>,
    /// `all` also fetches entries from linked spaces
    #[arg(long, value_parser = ["local", "all"])]
    scope: Option<String>,
    /// With each ack, write {"job","input","output"} as an entry of this type; output is standard output
    #[arg(long, value_name = "TYPE")]
    result: Option<String>,
    /// How long a result lives
    #[arg(long, alias = "result_ttl", value_name = "DURATION", requires = "result", value_parser = values::duration)]
    result_ttl: Option<Span>,
    /// Exit once every matching entry is gone or dead
    #[arg(long, alias = "until_empty")]
    until_empty: bool,
    #[command(flatten)]
    connection: Connection,
    /// The program and its arguments
    #[arg(last = true, required = true, help_heading = None::<&str>)]
    command: Vec<OsString>,
}

/// What every job shares.
struct Worker<'a> {
    options: &'a Work,
    server: Server,
    /// What lets a command reach the space as the worker does.
    environment: Vec<(&'static str, String)>,
    /// Set when running commands are to be stopped, not waited for.
    abandon: watch::Sender<bool>,
    done: Cell<u64>,
    failed: Cell<u64>,
}

impl Work {
    pub async fn run(self) -> Outcome {
        let pattern = values::json("pattern", &self.pattern)?;
        self.check(&pattern)?;
        let environment = self.connection.environment()?;
        let server = Server::connect(&self.connection).await?;
        let (done, failed) = Default::default();
        let worker = Worker { options: &self, server, environment, abandon: watch::Sender::new(false), done, failed };
        output::hint(&format!("working on {}; Ctrl-C to stop", self.types));
        let outcome = worker.serve(&pattern).await;
        worker.server.link.close().await;
        output::hint(&format!("{} done, {} failed", worker.done.get(), worker.failed.get()));
        outcome
    }

    fn check(&self, pattern: &str) -> Outcome {
        let types = TypeSet::parse(&self.types)?;
        if let Some(result) = &self.result {
            check_type_name(result).map_err(|error| error.within("--result"))?;
            if types.matches(result) && pattern == "{}" {
                return Err(Failure::invalid(format!(
                    "every result of type {result} would be claimed as a new job; choose a type outside {}, \
                     or work on one exact type, as in =job",
                    self.types
                )));
            }
        }
        process::check_program(&self.command[0])
    }

    fn claim(&self, pattern: &str) -> Call<'static> {
        let given = [
            (Param::Type, Some(self.types.clone())),
            (Param::Pattern, Some(pattern.to_owned())),
            (Param::Lease, Some(self.lease.to_string())),
            (Param::Order, self.order.clone()),
            (Param::Scope, self.scope.clone()),
        ];
        let given = given.into_iter().filter_map(|(param, value)| Some((param, value?)));
        given.fold(Call::new(Op::Claim, ""), |call, (param, value)| call.with(param, value))
    }

    fn absence(&self, pattern: &str) -> Call<'static> {
        let steps = format!(r#"[{{"op":"absent","type":{},"pattern":{pattern}}}]"#, quoted(&self.types));
        Call::new(Op::Atomic, "").with(Param::Steps, steps)
    }
}

impl Worker<'_> {
    async fn serve(&self, pattern: &str) -> Outcome {
        let (options, mut signals) = (self.options, Signals::catch()?);
        let mut jobs = FuturesUnordered::new();
        let mut claiming = std::pin::pin!(Fuse::terminated());
        let mut emptied = std::pin::pin!(self.server.wait_for(options.absence(pattern)));
        // Set once no more is to be claimed.
        let mut ending: Option<Outcome> = None;
        let mut signalled = false;
        loop {
            if ending.is_some() {
                // Dropping a claim that is under way cancels it.
                claiming.set(Fuse::terminated());
            } else if claiming.is_terminated() && jobs.len() < options.concurrency.get() {
                claiming.set(self.server.wait_for(options.claim(pattern)).fuse());
            }
            if let Some(outcome) = ending.take_if(|_| jobs.is_empty()) {
                return outcome;
            }
            tokio::select! {
                claimed = &mut claiming => match claimed {
                    Ok(entry) => jobs.push(job::run(self, entry)),
                    Err(failure) => ending = Some(Err(failure)),
                },
                Some(ended) = jobs.next() => if ended.is_err() && !matches!(ending, Some(Err(_))) {
                    ending = Some(ended);
                },
                empty = &mut emptied, if options.until_empty && ending.is_none() => ending = Some(empty.map(drop)),
                interrupted = signals.next() => if std::mem::replace(&mut signalled, true) {
                    self.abandon.send_replace(true);
                    ending = Some(Err(interrupted));
                } else {
                    if !jobs.is_empty() {
                        output::hint("letting running commands finish; Ctrl-C again to stop them");
                    }
                    ending.get_or_insert(Ok(()));
                },
            }
        }
    }
}
