//! Sends steps in batches, one at a time so that the file's order is kept.

use tokio::sync::mpsc;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::json::Json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::token::Id;

use super::step::{Step, Steps};
use super::target::Target;
use crate::failure::{Failure, Outcome};
use crate::{output, values};

/// A batch holds the space's lock, so it is kept to a few milliseconds of work.
const MOST_STEPS: usize = 1000;
const MOST_BYTES: usize = 1 << 20;

/// What a step's result says when the entry was not stored.
const NOT_STORED: [&str; 3] = ["kept", "consumed", "expired"];

/// Parses the next batch on another thread while the server has this one.
pub fn read_ahead(mut steps: Steps) -> mpsc::Receiver<Outcome<Vec<Step>>> {
    let (sender, receiver) = mpsc::channel(1);
    tokio::task::spawn_blocking(move || {
        loop {
            let batch = next_batch(&mut steps);
            let is_last = !batch.as_ref().is_ok_and(|(_, is_full)| *is_full);
            let is_empty = batch.as_ref().is_ok_and(|(batch, _)| batch.is_empty());
            if is_empty || sender.blocking_send(batch.map(|(batch, _)| batch)).is_err() || is_last {
                return;
            }
        }
    });
    receiver
}

/// Also says whether it is full.
pub fn next_batch(steps: &mut impl Iterator<Item = Outcome<Step>>) -> Outcome<(Vec<Step>, bool)> {
    let (mut batch, mut bytes) = (Vec::with_capacity(MOST_STEPS), 0);
    for step in steps {
        let step = step?;
        bytes += step.text.len();
        batch.push(step);
        if batch.len() == MOST_STEPS || bytes >= MOST_BYTES {
            return Ok((batch, true));
        }
    }
    Ok((batch, false))
}

/// Has the server try the steps and apply none, by ending them with one that fails and needs no further permission.
pub async fn rehearse(link: &impl Target, batch: &[Step]) -> Outcome {
    const FAILS: &str = r#"{"op":"update","id":"e0"}"#;
    let is_last = |error: &Error| error.message.starts_with(&format!("step {}:", batch.len() + 1));
    let error = match link.request(atomic(batch, Some(FAILS))).await {
        Err(error) if error.code != Code::NotFound || !is_last(&error) => error,
        _ => return Ok(()),
    };
    let (first, second) = halves(batch, &error)?;
    Box::pin(rehearse(link, first)).await?;
    Box::pin(rehearse(link, second)).await?;
    if error.code == Code::Limit {
        return Ok(());
    }
    // Each half is sound alone, so they clash with one another.
    Err(error.within(format_args!("lines {} to {}", batch[0].line, batch[batch.len() - 1].line)).into())
}

/// Tells `written` of each step and its result.
pub async fn write(link: &impl Target, batch: &[Step], written: &mut dyn FnMut(&Step, Json<'_>)) -> Outcome {
    let undone = || Error::new(Code::TryAgain, "the server did not carry out the atomic");
    match link.request(atomic(batch, None)).await.and_then(|results| results.ok_or_else(undone)) {
        Ok(results) => Json::new(&results).elements().zip(batch).for_each(|(result, step)| written(step, result)),
        Err(error) => {
            let (first, second) = halves(batch, &error)?;
            Box::pin(write(link, first, written)).await?;
            Box::pin(write(link, second, written)).await?;
        }
    }
    Ok(())
}

/// Halving a refused batch finds the entry at fault, and suits a server that takes fewer steps at once.
fn halves<'a>(batch: &'a [Step], error: &Error) -> Outcome<(&'a [Step], &'a [Step])> {
    match (error.code, batch) {
        (Code::Invalid | Code::Limit | Code::Conflict | Code::NoPerm, [_, _, ..]) => {
            Ok(batch.split_at(batch.len() / 2))
        }
        (_, [Step { line: 0, .. }, ..]) => Err(error.clone().into()),
        (Code::InDoubt, [first, .., last]) => {
            Err(error.clone().within(format_args!("lines {} to {}", first.line, last.line)).into())
        }
        _ => {
            let cause = error.message.split_once(": ").filter(|(place, _)| place.starts_with("step 1"));
            let message = format!("line {}: {}", batch[0].line, cause.map_or(&*error.message, |(_, cause)| cause));
            Err(Failure::from(Error { message, ..*error }))
        }
    }
}

fn atomic(batch: &[Step], last: Option<&str>) -> Call<'static> {
    let mut steps = String::with_capacity(batch.iter().map(|step| step.text.len() + 1).sum::<usize>() + 1);
    for step in batch.iter().map(|step| step.text.as_str()).chain(last) {
        steps.push(if steps.is_empty() { '[' } else { ',' });
        steps += step;
    }
    Call::new(Op::Atomic, "").with(Param::Steps, steps + "]").with(Param::Wait, "0")
}

#[derive(Default)]
pub struct Tally {
    pub steps: u64,
    not_stored: [u64; NOT_STORED.len()],
    /// Steps that took the place of an entry with the same key or graph, and the line of the first.
    replaced: u64,
    first_replacement: u64,
    links: u64,
    newest: Id,
}

impl Tally {
    pub fn add(&mut self, step: &Step, result: Json<'_>) {
        self.steps += 1;
        let (mut id, mut version) = (Id(0), None);
        for (name, value) in result.members() {
            match name.text().trim_matches('"') {
                "id" => id = Id::parse(value.text().trim_matches('"')),
                "version" => version = value.integer(),
                name => {
                    if let Some(reason) = NOT_STORED.iter().position(|reason| *reason == name) {
                        self.not_stored[reason] += 1;
                        return;
                    }
                }
            }
        }
        // A replacement keeps the id, and goes on from the version, of what it replaces.
        if id <= self.newest || version != Some(step.version) {
            self.replaced += 1;
            if self.replaced == 1 {
                self.first_replacement = step.line;
            }
        }
        self.newest = self.newest.max(id);
        self.links += u64::from(step.is_link);
    }

    /// What was done that the user may not expect.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let replaced = match (self.replaced, self.first_replacement) {
            (0, _) => None,
            (count, 0) => Some(format!("{count} of the graphs replaced one with the same IRI")),
            (count, line) => Some(format!(
                "{count} of the records replaced an entry with the same key, from this file or before it; \
                 the first is on line {line}"
            )),
        };
        let paused =
            "the imported links are paused; `tupled link list` shows them, and `tupled link confirm` starts them";
        replaced.into_iter().chain((self.links > 0).then(|| paused.into()))
    }

    fn stored(&self) -> u64 {
        self.steps - self.not_stored.iter().sum::<u64>()
    }

    fn exceptions(&self) -> impl Iterator<Item = (&'static str, u64)> {
        NOT_STORED.into_iter().zip(self.not_stored).filter(|(_, count)| *count > 0)
    }

    pub fn to_json(&self) -> String {
        let counts = std::iter::once(("count", self.stored())).chain(self.exceptions());
        values::members(counts.map(|(name, count)| (name, count.to_string())))
    }

    pub fn to_sentence(&self) -> String {
        let exceptions: String = self.exceptions().map(|(reason, count)| format!("; {count} {reason}")).collect();
        format!("imported {}{exceptions}\n", output::entries(self.stored()))
    }
}
