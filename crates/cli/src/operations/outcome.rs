//! `outcome`, whose exit status says whether the job succeeded.

use tupled_model::call::Call;
use tupled_model::json::Json;
use tupled_model::parameter::Param;
use tupled_model::state::State;

use crate::connection::Link;
use crate::failure::{Failure, Outcome};
use crate::output::{self, Output, progress, views};
use crate::values::field;

/// It waits on when nobody reads its output, and prints a failed job too.
pub async fn run(link: &Link, mut call: Call<'static>, output: Output) -> Outcome {
    if call.get(Param::Wait).is_none() {
        call.set(Param::Wait, "forever");
    }
    let id = call.get(Param::Id).unwrap_or_default().to_owned();
    let note = format!("waiting for the outcome of {id}; Ctrl-C to stop waiting");
    let ended = progress::noting(&note, link.request(call)).await?.ok_or(Failure::NoMatch)?;
    let ended = Json::new(&ended);
    let printed = output::print(&output.render(ended, views::pretty));
    let state = field(ended, "state");
    match State::from_name(&state) {
        Some(State::Done) => printed,
        Some(State::Dead) => {
            let reason = ended.field("error").map(|_| format!(": {}", field(ended, "error")));
            Err(Failure::NotDone(format!("{id} is dead{}", reason.unwrap_or_default())))
        }
        _ => Err(Failure::NotDone(format!("{id} was not done: it ended as {state}"))),
    }
}
