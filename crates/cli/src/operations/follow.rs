//! `follow`: the `tail -f` of a space.

use std::time::{Duration, Instant};

use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::parameter::Param;
use tupled_model::time::Span;

use super::list::{Pager, warn_of_unreachable};
use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, views};
use crate::values;

const LONGEST_WAIT: Duration = Duration::from_secs(10);

pub async fn run(link: &Link, call: Call<'static>, output: Output) -> Outcome {
    tokio::select! {
        outcome = print_events(link, call, output) => outcome,
        () = output::closed() => Err(Failure::OutputClosed),
    }
}

async fn print_events(link: &Link, mut call: Call<'static>, output: Output) -> Outcome {
    let mut pager = Pager::new(&mut call)?;
    let patience = call.get(Param::Wait).map_or(Ok(Span::FOREVER), str::parse)?.to_duration().unwrap_or(Duration::MAX);
    let mut listing = call.get(Param::Current) == Some("true") && call.get(Param::After).is_none();
    // Until there is a cursor, a broken connection would move "now" and skip events.
    call.set(Param::Wait, "0");
    let mut reply = pager.ask(link, &call).await?;
    output::hint("following; Ctrl-C to stop");
    let (mut last_event, mut unreachable) = (Instant::now(), String::new());
    loop {
        let missed = values::field(Json::new(&reply), "unreachable");
        if std::mem::replace(&mut unreachable, missed) != unreachable {
            warn_of_unreachable(Json::new(&reply));
        }
        let events = values::elements(Json::new(&reply), "events");
        output::print(&if output.for_people() {
            events.iter().copied().map(views::event).collect()
        } else {
            output::json_lines(events.iter().copied())
        })?;
        listing &= !events.iter().any(|event| values::field(*event, "event") == "synced");
        let cursor = values::field(Json::new(&reply), "cursor");
        if !events.is_empty() {
            last_event = Instant::now();
        }
        let left = patience.saturating_sub(last_event.elapsed());
        if !pager.wants_more_after(events.len()) || (events.is_empty() && left.is_zero() && !listing) {
            output::hint(&format!("to go on from here, add --after {cursor}"));
            return Ok(());
        }
        call.set(Param::After, cursor);
        call.set(Param::Wait, Span::from(left.min(LONGEST_WAIT)).to_string());
        reply = pager.ask(&link.insistent(report), &call).await?;
    }
}

fn report(trouble: Option<&tupled::Error>) {
    if let Some(error) = trouble {
        output::note(&format!("{}; trying until that passes", error.message()));
    }
}
