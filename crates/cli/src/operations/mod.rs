//! A subcommand for each row of the operation table.

pub mod arguments;
mod confirm;
mod examples;
mod follow;
pub mod list;
pub mod outcome;
mod wait;

use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::{OPERATIONS, Op, Operation};

use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, views};
use crate::slips;

pub struct Invocation {
    op: Op,
    matches: ArgMatches,
    connection: Connection,
    output: Output,
}

impl Invocation {
    pub async fn run(self) -> Outcome {
        let mut call = arguments::call(self.op, &self.matches)?;
        self.check_space()?;
        let link = self.connection.open().await?;
        let options = arguments::options(self.op.describe()).map(|param| (param.name(), param.kind()));
        if let Some(doubt) = slips::check(&link, &call, options, slips::as_flag).await? {
            output::note(&doubt);
        }
        confirm::ask(&link, &mut call, &self.matches, &self.connection).await?;
        match self.op {
            Op::List => list::run(&link, call, self.output).await,
            Op::Follow => follow::run(&link, call, self.output).await,
            Op::Outcome => outcome::run(&link, call, self.output).await,
            op if op.may_not_match() => wait::run(&link, call, self.output).await,
            _ => once(&link, call, self.output).await,
        }
    }

    fn check_space(&self) -> Outcome {
        match self.op {
            Op::Drop if self.connection.named_space()?.is_none() => Err(Failure::invalid(
                "drop removes a whole space, so it has no default; name one with --space, or in the URL",
            )),
            op if op.removes_or_hands_out() || matches!(op, Op::Atomic | Op::Delete) => {
                self.connection.check_space_is_not_blank()
            }
            _ => Ok(()),
        }
    }
}

async fn once(link: &Link, call: Call<'static>, output: Output) -> Outcome {
    let op = call.op;
    let reply = output::progress::noting("waiting for the server", link.ask(call)).await?;
    list::warn_of_unreachable(Json::new(&reply));
    output::print(&output.render(Json::new(&reply), |reply| views::result(op, reply)))
}

fn subcommand(operation: &Operation) -> Command {
    let command = Command::new(operation.name).args(arguments::all(operation)).args(confirm::flag(operation.op));
    Connection::augment_args(Output::augment_args(command))
        .about(operation.summary)
        .after_help(examples::help(operation))
}

impl Subcommand for Invocation {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(OPERATIONS.iter().map(subcommand))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Invocation::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        OPERATIONS.iter().any(|operation| operation.name == name)
    }
}

impl FromArgMatches for Invocation {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Invocation, clap::Error> {
        let named = matches.subcommand().and_then(|(name, matches)| Some((Op::from_name(name.as_bytes())?, matches)));
        let (op, matches) = named.ok_or_else(|| clap::Error::new(clap::error::ErrorKind::MissingSubcommand))?;
        let (connection, output) = (Connection::from_arg_matches(matches)?, Output::from_arg_matches(matches)?);
        Ok(Invocation { op, matches: matches.clone(), connection, output })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Invocation::from_arg_matches(matches).map(|invocation| *self = invocation)
    }
}
