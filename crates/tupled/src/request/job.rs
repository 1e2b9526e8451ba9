//! Submitting jobs, and learning how they ended.

use std::fmt;
use std::marker::PhantomData;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::inspect::Show;
use super::options::{awaited, options, request};
use crate::choice::State;
use crate::draft::{Draft, Values};
use crate::encode::from_json;
use crate::entry::{Entry, RawEntry};
use crate::error::{Code, Error, Result};
use crate::inputs::{HANDLE, with_markers};
use crate::members::Json;
use crate::outcome::Written;
use crate::space::Space;

request! {
    /// From [`Space::submit`].
    Submit<T>: entry txn request_id
}
awaited!(Submit<T, []> -> Job<T>, |draft| submit(draft));

request! {
    /// From [`Space::outcome`].
    Outcome<T, [S]>: format mediation
}
awaited!(Outcome<T, [S]> -> S::Of<Entry<T>>, |draft| async {
    S::gather(draft.found().await?.into_iter().map(RawEntry::typed).collect::<Result<_>>()?)
});

request! {
    /// From [`Job::result`].
    JobResult<T, [S]>:
}
awaited!(JobResult<T, [S]> -> S::Of<T>, |draft| async {
    S::gather(draft.found().await?.into_iter().map(result_of).collect::<Result<_>>()?)
});

async fn submit<R>(mut draft: Draft) -> Result<Job<R>> {
    let listed = serde_json::from_str(draft.values.get(Param::Needs).unwrap_or("[]"));
    let mut needs: Vec<String> = listed.map_err(|_| Error::invalid("needs must be a list of ids, as from Job::id"))?;
    let data = with_markers(draft.values.get(Param::Data).unwrap_or_default(), &mut needs);
    draft.values = draft.values.checked(Param::Data, data);
    if !needs.is_empty() {
        draft.values = draft.values.json(Param::Needs, needs);
    }
    let space = draft.space.clone();
    Ok(space.job(draft.result::<Written>().await?.id))
}

fn result_of<R: DeserializeOwned>(entry: RawEntry) -> Result<R> {
    let fate = match entry.state {
        State::Done => return from_json(entry.result.as_ref().map_or("null", Json::text)),
        State::Dead => format!("failed: {}", entry.error.as_deref().unwrap_or("no reason was given")),
        state => format!("was {state}"),
    };
    Err(Error::new(Code::Failed, format!("the job {} ({}) {fate}", entry.id, entry.kind)))
}

/// A job whose result is an `R`. Dropping the handle leaves the job as it is.
///
/// In the data of another [`submit`](Space::submit) to the same space, it becomes a need, and arrives as its result.
pub struct Job<R = Value> {
    space: Space,
    id: String,
    result: PhantomData<fn() -> R>,
}

impl<R> Job<R> {
    /// Its entry's id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Waits for its result. If it ends in any state but `done`, this gives `FAILED`, with the reason.
    pub fn result(&self) -> JobResult<R> {
        JobResult::new(self.space.outcome::<Value>(&self.id).draft)
    }

    /// Gets its entry or record as it is now.
    pub fn show(&self) -> Show<Value> {
        self.space.show(&self.id)
    }

    /// Removes it, even while it runs. Gives `false` if it had gone already, and then leaves its record.
    pub async fn cancel(&self) -> Result<bool> {
        Ok(self.space.purge("*").id(&self.id).await?.count > 0)
    }
}

impl<R> Clone for Job<R> {
    fn clone(&self) -> Job<R> {
        self.space.job(&self.id)
    }
}

impl<R> fmt::Debug for Job<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.id).finish()
    }
}

impl<R> Serialize for Job<R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([(HANDLE, &self.id)])
    }
}

/// # Jobs
impl Space {
    /// Writes a job for a [worker](Space::work) in any language. Unless told otherwise it has 3 attempts, and its
    /// record lasts a day. `R` is the type of its result.
    pub fn submit<R: DeserializeOwned>(&self, kind: impl Into<String>, data: impl Serialize) -> Submit<R> {
        let values = Values::new(Op::Write).text(Param::Type, kind).json(Param::Data, data);
        Submit::new(Draft::new(self, values)).max_attempts(3).record_ttl("1d")
    }

    /// The handle of a job that was submitted elsewhere.
    pub fn job<R>(&self, id: impl Into<String>) -> Job<R> {
        Job { space: self.clone(), id: id.into(), result: PhantomData }
    }

    /// Waits until an entry that has a `record_ttl` has gone or is dead, and gives its record or the dead entry.
    pub fn outcome<T: DeserializeOwned>(&self, id: impl Into<String>) -> Outcome<T> {
        Outcome::new(Draft::new(self, Values::new(Op::Outcome).text(Param::Id, id).text(Param::Wait, "forever")))
    }
}
