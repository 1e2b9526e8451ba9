//! `tupled submit`: writes a job and waits for its outcome.

use clap::{ArgMatches, Args, Command, FromArgMatches};
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use crate::connection::Connection;
use crate::failure::{Failure, Outcome};
use crate::operations::{arguments, outcome};
use crate::output::{self, Output};
use crate::values::{self, field};

const RECORD_TTL: &str = "24h";

const EXAMPLES: &str =
    "Result: the job's record, or the dead entry. The exit status is 0 if the job is done, 6 if it ended in \
another way, and 1 if --wait ran out. Giving up the wait leaves the job in the space.

Examples:
  tupled submit job.resize file=cat.png w=640 | jq .result
  tupled submit job.deploy version=7 --key v7 --on-conflict once --max-attempts 1 && echo deployed";

/// Write a job and wait for its outcome
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Submit {
    #[command(flatten)]
    job: Job,
    /// How long to wait; until the job has ended unless given
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    wait: Option<Span>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Submit {
    pub async fn run(self) -> Outcome {
        let write = arguments::call(Op::Write, &self.job.0)?;
        if write.get(Param::RecordTtl).is_some_and(|ttl| values::duration(ttl) == Ok(Span::ZERO)) {
            return Err(Failure::invalid("with --record-ttl 0 there is no outcome to wait for; use `tupled write`"));
        }
        let link = self.connection.open().await?;
        let written = output::progress::noting("waiting for the server", link.ask(write)).await?;
        let written = Json::new(&written);
        if written.field("consumed").is_some() {
            return Err(Failure::NotDone("a rule consumed the job, so it has no outcome".into()));
        }
        let id = field(written, "id");
        let wait = self.wait.unwrap_or(Span::FOREVER).to_string();
        let call = Call::new(Op::Outcome, "").with(Param::Id, id.clone()).with(Param::Wait, wait);
        let ended = outcome::run(&link, call, self.output).await;
        if let Err(Failure::NoMatch | Failure::Refused(_)) = ended {
            output::note(&format!("the job is written as {id}; `tupled outcome {id}` waits for it again"));
        }
        ended
    }
}

/// The arguments and options of `write`.
struct Job(ArgMatches);

impl Args for Job {
    fn augment_args(command: Command) -> Command {
        // Nobody could work on a job in a transaction that is still open.
        let offered =
            arguments::all(Op::Write.describe()).filter(|arg| !["txn", "imported"].contains(&arg.get_id().as_str()));
        command.args(offered.map(|arg| match arg.get_id().as_str() {
            "record_ttl" => arg.default_value(RECORD_TTL),
            _ => arg,
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Job::augment_args(command)
    }
}

impl FromArgMatches for Job {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Job, clap::Error> {
        Ok(Job(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
