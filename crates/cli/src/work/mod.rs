//! `tupled work`: runs a command for each matching entry.

mod backlog;
mod descriptors;
mod files;
pub mod guard;
mod job;
mod process;
mod program;
mod relay;
mod server;
mod session;
mod stand_ins;

use std::ffi::OsString;
use std::num::NonZeroUsize;

use futures_util::StreamExt;
use futures_util::future::{Fuse, FusedFuture, FutureExt};
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::{Kind, Param};
use tupled_model::time::Span;
use tupled_model::type_name::check_type_name;
use tupled_model::type_set::TypeSet;

use self::backlog::Backlog;
use self::descriptors::Descriptors;
use self::guard::Guard;
use self::job::{Shared, Tally};
use self::process::Launcher;
use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::signals::Signals;
use crate::{output, slips, values};

const EXAMPLES: &str = r#"The command gets the entry's data on standard input, and TUPLED_ID, TUPLED_TYPE, TUPLED_CLAIM, TUPLED_ATTEMPT and TUPLED_URL in its environment. Where the entry has them, TUPLED_INPUTS, TUPLED_PROGRESS, TUPLED_META and TUPLED_BODY name files that hold them. No shell is involved.

Exit status 0 acks the entry, with standard output as its result; any other fails the attempt, with the end of standard error as the reason. Deleting the entry, or the end of its time_limit, stops the command. The command can report progress with `tupled renew --progress VALUE`.

Ctrl-C or SIGTERM lets running commands finish. A second one, or SIGHUP, stops them and releases their entries.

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
    /// `all` also fetches entries from linked spaces, and a linked space's name only from there
    #[arg(long)]
    scope: Option<String>,
    /// With each ack, write {"job","input","output"} as an entry of this type; output is standard output
    #[arg(long, value_name = "TYPE")]
    result: Option<String>,
    /// How long a result lives
    #[arg(long, alias = "result_ttl", value_name = "DURATION", requires = "result", value_parser = values::duration)]
    result_ttl: Option<Span>,
    /// Exit once every matching entry is gone or dead, with status 3 if any died meanwhile
    #[arg(long, alias = "until_empty")]
    until_empty: bool,
    #[command(flatten)]
    connection: Connection,
    /// The program and its arguments
    #[arg(last = true, required = true, help_heading = None::<&str>)]
    command: Vec<OsString>,
}

/// The options that could be mistaken for pairs of the pattern.
const OPTIONS: [(&str, Kind); 6] = [
    ("concurrency", Kind::Integer),
    ("lease", Kind::Duration),
    ("order", Kind::Text),
    ("scope", Kind::Text),
    ("result_ttl", Kind::Duration),
    ("until_empty", Kind::Boolean),
];

impl Work {
    pub async fn run(self) -> Outcome {
        let pattern = values::pattern("pattern", &self.pattern)?;
        self.check(&pattern)?;
        let (claim, environment) = (self.claim(pattern), self.connection.environment()?);
        let link = server::connect(&self.connection).await?;
        if let Some(doubt) = slips::check(&link, &claim, OPTIONS.into_iter(), slips::as_flag).await? {
            output::note(&doubt);
        }
        let backlog = if self.until_empty { Some(Backlog::of(&link, &claim).await?) } else { None };
        let Descriptors { room, first_limit: file_limit } = Descriptors::fit(self.concurrency.get());
        if room < self.concurrency.get() {
            output::note(&format!(
                "the limit on open files leaves room for a concurrency of {room}; raise `ulimit -n`"
            ));
        }
        let (relays, is_alone, guard) = (self.result.is_none(), room == 1, Guard::start()?);
        let worker = Shared {
            link: &link,
            launcher: Launcher { words: &self.command, environment, relays, is_alone, file_limit, guard },
            lease: self.lease,
            result_type: self.result.as_deref(),
            result_ttl: self.result_ttl,
            abandon: watch::Sender::new(false),
            tally: Tally::default(),
        };
        output::hint(&format!("working on {}; Ctrl-C to stop", self.types));
        let outcome = serve(&worker, &claim, room, backlog.as_ref()).await;
        link.close().await;
        output::hint(&format!("{} done, {} failed", worker.tally.done.get(), worker.tally.failed.get()));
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
        if self.result.is_none() {
            output::check_is_open()?;
        }
        self.connection.check_space_is_not_blank()?;
        program::check(&self.command[0])
    }

    fn claim(&self, pattern: String) -> Call<'static> {
        let given = [
            (Param::Type, Some(self.types.clone())),
            (Param::Pattern, Some(pattern)),
            (Param::Lease, Some(self.lease.to_string())),
            (Param::Order, self.order.clone()),
            (Param::Scope, self.scope.clone()),
        ];
        let given = given.into_iter().filter_map(|(param, value)| Some((param, value?)));
        given.fold(Call::new(Op::Claim, ""), |call, (param, value)| call.with(param, value))
    }
}

async fn serve(
    worker: &Shared<'_>,
    claim: &Call<'static>,
    concurrency: usize,
    backlog: Option<&Backlog<'_>>,
) -> Outcome {
    let mut signals = Signals::catch_all()?;
    let mut jobs = FuturesUnordered::new();
    let mut claiming = std::pin::pin!(Fuse::terminated());
    let mut emptied = std::pin::pin!(async { Some(backlog?.emptied().await) }.fuse());
    // Set once no more is to be claimed.
    let mut ending: Option<Outcome> = None;
    let (mut signalled, mut is_empty) = (false, false);
    let outcome = loop {
        if ending.is_some() {
            // Dropping a claim that is under way cancels it.
            claiming.set(Fuse::terminated());
        } else if claiming.is_terminated() && jobs.len() < concurrency {
            claiming.set(worker.link.ask(claim.clone().with(Param::Wait, "forever")).fuse());
        }
        if let Some(outcome) = ending.take_if(|_| jobs.is_empty()) {
            break outcome;
        }
        tokio::select! {
            claimed = &mut claiming => match claimed {
                Ok(entry) => jobs.push(job::run(worker, entry)),
                Err(error) => ending = Some(Err(error.into())),
            },
            Some(ended) = jobs.next() => if ended.is_err() && !matches!(ending, Some(Err(_))) {
                ending = Some(ended);
            },
            Some(emptied) = &mut emptied, if ending.is_none() => (ending, is_empty) = (Some(emptied), true),
            interrupted = signals.next() => if std::mem::replace(&mut signalled, true) || !is_polite(&interrupted) {
                worker.abandon.send_replace(true);
                ending = Some(Err(interrupted));
            } else {
                if !jobs.is_empty() {
                    output::hint("letting running commands finish; Ctrl-C again to stop them");
                }
                ending.get_or_insert(Ok(()));
            },
        }
    };
    match backlog.filter(|_| is_empty && outcome.is_ok()) {
        Some(backlog) => signals.unless_interrupted(backlog.verdict(worker.tally.died.get())).await,
        None => outcome,
    }
}

/// After a hang-up nobody is left to send a second signal, and Ctrl-\ means at once.
fn is_polite(interrupted: &Failure) -> bool {
    matches!(interrupted, Failure::Interrupted(number) if [libc::SIGINT, libc::SIGTERM].contains(&(*number).into()))
}
