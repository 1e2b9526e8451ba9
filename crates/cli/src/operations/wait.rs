//! The operations that wait for a match. What they take is either printed or put back.

use std::time::{Duration, Instant};

use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use super::list::warn_of_unreachable;
use crate::connection::{self, Link};
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, progress, views};
use crate::signals::Signals;
use crate::values::field;

/// A result that is printed in this time after a signal counts as delivered and is not put back.
const PRINT_GRACE: Duration = Duration::from_secs(2);

pub async fn run(link: &Link, call: Call<'static>, output: Output) -> Outcome {
    // *No match* has no room to say which spaces it leaves out, and a count of nothing has.
    let nothing = |scope: &str| Call::new(Op::Count, "").with(Param::Id, "none").with(Param::Scope, scope.to_owned());
    let probe = call.get(Param::Scope).map(nothing).zip(call.get(Param::Type).map(str::to_owned));
    let outcome = fetch(link, call, output).await;
    if let (Err(Failure::NoMatch), Some((probe, types))) = (&outcome, probe)
        && let Ok(Some(reply)) = link.request(probe.with(Param::Type, types)).await
    {
        warn_of_unreachable(Json::new(&reply));
    }
    outcome
}

async fn fetch(link: &Link, mut call: Call<'static>, output: Output) -> Outcome {
    // An empty answer to a query is still an answer, so a query waits only when told to.
    if call.get(Param::Wait).is_none() && call.op != Op::Query {
        call.set(Param::Wait, "forever");
    }
    if !call.op.changes() && call.get(Param::Reader).is_none() {
        let reply = wait(link, &call).await?;
        super::list::warn_of_unreachable(Json::new(&reply));
        return output::print(&render(call.op, &reply, output));
    }
    if hands_out(&call) {
        output::check_is_open()?;
    }
    if call.op != Op::Atomic && output::is_closed() {
        return Err(Failure::OutputClosed);
    }
    let mut signals = Signals::catch_all()?;
    let (reply, failure) = match signals.unless_interrupted(wait_with_id(link, &mut call)).await {
        Ok(reply) => match print(render(call.op, &reply, output), &mut signals).await {
            Ok(()) => return Ok(()),
            Err(failure) => (Some(reply), failure),
        },
        Err(failure @ (Failure::Interrupted(_) | Failure::OutputClosed)) => (None, failure),
        Err(failure) => return Err(failure),
    };
    let undo = progress::noting("cancelling; Ctrl-C again to leave at once", undo(link, &call, reply.as_deref()));
    match (signals.unless_interrupted(undo).await, reply) {
        (Ok(Some(applied)), None) => {
            output::print(&render(call.op, &applied, output)).map_err(|_| undelivered(&applied))
        }
        (Ok(Some(applied)), Some(_)) | (Err(_), Some(applied)) => Err(undelivered(&applied)),
        (Ok(None), _) => Err(failure),
        (Err(unconfirmed), None) => Err(unconfirmed.within("the server did not confirm the cancellation")),
    }
}

/// Whether the result of a call that changes something is the only way to what it got.
fn hands_out(call: &Call<'_>) -> bool {
    let gets = |step: Json<'_>| {
        matches!(Op::from_name(field(step, "op").as_bytes()), Some(Op::Take | Op::Claim))
            || step.field("reader").is_some()
    };
    call.get(Param::Steps).is_none_or(|steps| Json::new(steps).elements().any(gets))
}

/// Leaves the last id used in the call. It is made here, not by the library, so that the request can
/// still be undone after its reply.
async fn wait_with_id(link: &Link, call: &mut Call<'static>) -> Outcome<String> {
    if call.get(Param::RequestId).is_some() {
        return wait(link, call).await;
    }
    let patience = call.get(Param::Wait).map_or(Ok(Span::ZERO), str::parse)?.to_duration();
    let (slot, started, mut number) = (connection::unique_name("~cli"), Instant::now(), 0u64);
    loop {
        number += 1;
        call.set(Param::RequestId, format!("{slot}.{number}"));
        let outcome = wait(link, call).await;
        let left = patience.map_or(Span::FOREVER, |patience| patience.saturating_sub(started.elapsed()).into());
        match outcome {
            // The wait ran out at the server while this process was suspended, and the slot remembers that.
            Err(Failure::NoMatch) if left != Span::ZERO => call.set(Param::Wait, left.to_string()),
            outcome => return outcome,
        }
    }
}

async fn wait(link: &Link, call: &Call<'static>) -> Outcome<String> {
    let note = match (call.get(Param::Type), call.get(Param::Pattern)) {
        (Some(types), Some("{}")) => format!("waiting for {types}; Ctrl-C to stop"),
        (Some(types), Some(pattern)) => format!("waiting for {types} {pattern}; Ctrl-C to stop"),
        _ => "waiting for a match; Ctrl-C to stop".to_owned(),
    };
    tokio::select! {
        biased;
        reply = progress::noting(&note, link.request(call.clone())) => reply?.ok_or(Failure::NoMatch),
        // Steps are wanted for their effect, whether or not anyone reads their results.
        () = output::closed(), if call.op != Op::Atomic => Err(Failure::OutputClosed),
    }
}

fn render(op: Op, reply: &str, output: Output) -> String {
    output.render(Json::new(reply), |reply| views::result(op, reply))
}

/// On another thread, so that a signal is heard while a full pipe holds up the write.
async fn print(text: String, signals: &mut Signals) -> Outcome {
    let mut printing = tokio::task::spawn_blocking(move || output::print(&text));
    let printed = tokio::select! {
        printed = &mut printing => printed,
        interrupted = signals.next() => tokio::time::timeout(PRINT_GRACE, printing).await.or(Err(interrupted))?,
    };
    printed.map_err(|error| Failure::Local(error.to_string()))?
}

/// Cancels the request. Steps that were applied cannot be undone, so it gives their results.
async fn undo(link: &Link, call: &Call<'static>, reply: Option<&str>) -> Outcome<Option<String>> {
    if call.op == Op::Atomic && reply.is_some() {
        return Ok(reply.map(str::to_owned));
    }
    let id = call.get(Param::RequestId).unwrap_or_default().to_owned();
    link.ask(Call::new(Op::Cancel, "").with(Param::RequestId, id)).await?;
    // A repeat gives the first result if there was one, and is barred if there was not.
    Ok(if call.op == Op::Atomic { link.request(call.clone().with(Param::Wait, "0")).await? } else { None })
}

fn undelivered(reply: &str) -> Failure {
    Failure::Local(format!("the request took effect, but its result could not be printed. It was: {reply}"))
}
