//! Asks a person before `purge` or `drop` removes anything.

use std::io::{self, IsTerminal, Write};

use clap::{Arg, ArgAction, ArgMatches};
use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::connection::{Connection, Link};
use crate::failure::{Failure, Outcome};
use crate::output;

const YES: &str = "yes";

pub fn flag(op: Op) -> Option<Arg> {
    let flag = Arg::new(YES).long(YES).short('y').action(ArgAction::SetTrue).help("Do not ask first on a terminal");
    matches!(op, Op::Purge | Op::Drop).then_some(flag)
}

/// Succeeds if the call may go ahead. A purge is narrowed to spare what comes or changes while the person thinks.
pub async fn ask(link: &Link, call: &mut Call<'static>, matches: &ArgMatches, connection: &Connection) -> Outcome {
    let removes = flag(call.op).is_some() && call.get(Param::DryRun) != Some("true");
    if !removes || matches.get_flag(YES) || !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(());
    }
    let url = connection.full_url()?;
    let question = match call.op {
        Op::Drop => {
            let everything = Call::new(Op::Purge, "").with(Param::Type, "*");
            format!("Drop {url}, with its {} and its configuration?", doomed(link, everything).await?)
        }
        _ => {
            if let Some(cursor) = present(link, call).await {
                call.set(Param::UnchangedSince, cursor);
            }
            format!("Remove {} from {url}?", doomed(link, call.clone()).await?)
        }
    };
    let mut answer = String::new();
    let asked = write!(io::stderr(), "{question} [y/N] ").and_then(|()| io::stdin().read_line(&mut answer));
    asked.map_err(|error| Failure::local("cannot ask", &error))?;
    if ["y", "yes"].contains(&answer.trim().to_ascii_lowercase().as_str()) {
        Ok(())
    } else {
        Err(Failure::Local("nothing was removed".into()))
    }
}

/// `None` if the purge has a cursor of its own or crosses links, or if the token may not follow.
async fn present(link: &Link, purge: &Call<'static>) -> Option<String> {
    let name =
        purge.get(Param::Type).filter(|_| purge.get(Param::Scope).or(purge.get(Param::UnchangedSince)).is_none())?;
    let reply = link.ask(Call::new(Op::Follow, "").with(Param::Type, name.to_owned())).await.ok()?;
    Some(Json::new(&reply).field("cursor")?.string()?.into())
}

/// A dry run and not a count, which would need another permission.
async fn doomed(link: &Link, mut purge: Call<'static>) -> Outcome<String> {
    purge.remove(Param::RequestId);
    let reply = link.ask(purge.with(Param::DryRun, "true")).await?;
    Ok(output::entries(Json::new(&reply).field("count").and_then(Json::integer).unwrap_or_default()))
}
