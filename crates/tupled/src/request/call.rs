//! Request and answer.

use std::marker::PhantomData;
use std::time::Duration;

use futures_util::future::{Either, select};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::atomic::Step;
use super::options::options;
use super::shape::{Maybe, One, Shape};
use crate::background::runtime;
use crate::choice::State;
use crate::draft::{Draft, Running, Values};
use crate::entry::Entry;
use crate::error::{Code, Error, Result};
use crate::outcome::{Answer, Written};
use crate::space::Space;
use crate::time::IntoDuration;

/// How long a result may trail the end of its request.
const GRACE: Duration = Duration::from_secs(1);

/// From [`Space::call`]. Its options are those of the request entry.
#[must_use = "a request does nothing until it is awaited"]
pub struct Call<T, S = One> {
    write: Draft,
    result: String,
    wait: String,
    types: PhantomData<fn() -> (T, S)>,
}

impl<T, S> Call<T, S> {
    fn edit(mut self, change: impl FnOnce(Values) -> Values) -> Self {
        self.write.values = change(self.write.values);
        self
    }

    /// Gives up after this long, with `None`.
    pub fn wait(self, wait: impl IntoDuration) -> Call<T, Maybe> {
        Call { write: self.write, result: self.result, wait: wait.into_text(), types: PhantomData }
    }

    options!(ttl delay priority lane max_attempts to job);
}

impl<T: DeserializeOwned + Send + 'static, S: Shape> IntoFuture for Call<T, S> {
    type Output = Result<S::Of<Entry<Answer<T>>>>;
    type IntoFuture = Running<S::Of<Entry<Answer<T>>>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { S::gather(Vec::from_iter(ask(self.write, self.result, self.wait).await?)) })
    }
}

/// A request entry, which is deleted if its caller stops waiting.
struct Asked {
    space: Space,
    id: String,
    is_waited_for: bool,
}

impl Drop for Asked {
    fn drop(&mut self) {
        if self.is_waited_for {
            self.space.send_later(tupled_model::call::Call::new(Op::Delete, "").with(Param::Id, self.id.clone()));
        }
    }
}

async fn ask<T: DeserializeOwned + Send + 'static>(
    write: Draft,
    result: String,
    wait: String,
) -> Result<Option<Entry<Answer<T>>>> {
    wait.parse::<tupled_model::time::Span>().map_err(|error| error.within("wait"))?;
    let kind = write.values.get(Param::Type).unwrap_or_default().to_owned();
    let asked = write_to_the_end(write).await?;
    collect(asked, kind, result, wait).await.map_err(|error| match error.code() {
        // The request has been written, so calling again could have it done twice.
        Code::TryAgain => Error::new(Code::InDoubt, error.message()),
        _ => error,
    })
}

async fn collect<T: DeserializeOwned + Send + 'static>(
    mut asked: Asked,
    kind: String,
    result: String,
    wait: String,
) -> Result<Option<Entry<Answer<T>>>> {
    let (space, id) = (asked.space.clone(), asked.id.clone());
    // Neither wait consumes anything, so it does not matter which of their replies comes first.
    let pattern = json!({"job": id});
    let answered = space.read::<IgnoredAny>(&result).matching(&pattern).wait(wait).into_future();
    let ended = space.atomic([Step::absent(kind).id(&id)]).into_future();
    let take = space.take::<Answer<T>>(result).matching(pattern);
    match select(answered, ended).await {
        Either::Left((answer, ended)) => {
            if answer?.is_none() {
                drop(ended);
                // A worker may have finished just as the time ran out.
                return match withdraw(&mut asked).await {
                    Err(error) if error.code() == Code::NotFound => {
                        asked.is_waited_for = false;
                        take.wait("0").await
                    }
                    withdrawn => withdrawn.map(|()| None),
                };
            }
            let_finish(ended);
        }
        Either::Right((ended, answered)) => {
            ended?;
            let_finish(answered);
        }
    }
    let answer = take.wait(GRACE).await?;
    // A dead request stays, for someone to look into.
    asked.is_waited_for = false;
    if answer.is_some() { Ok(answer) } else { Err(failure(&space, &id).await) }
}

/// The two waits nearly always end together, and dropping the second would cost its connection.
fn let_finish<T: 'static>(wait: Running<T>) {
    runtime().spawn(async { drop(tokio::time::timeout(GRACE / 10, wait).await) });
}

/// A write cannot be undone, so it runs on even if its caller goes, to learn which entry to delete.
async fn write_to_the_end(write: Draft) -> Result<Asked> {
    let space = write.space.clone();
    let writing = async move {
        let space = write.space.clone();
        Ok(Asked { space, id: write.result::<Written>().await?.id, is_waited_for: true })
    };
    space.run_to_the_end(writing).await
}

/// Ends a call whose time has run out. `NOTFOUND` means that its request has already gone.
async fn withdraw(asked: &mut Asked) -> Result<()> {
    let request = asked.space.show::<IgnoredAny>(&asked.id).await?;
    // A dead request stays, for someone to look into.
    if request.state != State::Dead {
        asked.space.delete(&asked.id).await?;
    }
    asked.is_waited_for = false;
    if request.state == State::Dead || request.error.is_some() { Err(failed(&request)) } else { Ok(()) }
}

fn failed(request: &Entry<IgnoredAny>) -> Error {
    let reason = request.error.as_deref().unwrap_or("no reason was given");
    Error::new(Code::Failed, format!("the request {} failed: {reason}", request.id))
}

async fn failure(space: &Space, id: &str) -> Error {
    match space.show::<IgnoredAny>(id).await {
        Ok(dead) => failed(&dead),
        Err(error) if error.code() == Code::NotFound => {
            Error::new(Code::Failed, format!("the request {id} was removed or expired without a result"))
        }
        Err(error) => error,
    }
}

/// # Request and answer
impl Space {
    /// Writes a request, and takes its result entry from the type `result`.
    ///
    /// A worker replies with [`Claim::reply`](crate::Claim::reply), or is run by `tupled work --result`. A request
    /// has one attempt unless given `max_attempts`. If it goes dead, expires or is deleted, or has failed an attempt
    /// when the `wait` runs out, the call gives `FAILED`, with the reason. A dead request stays; any other is deleted
    /// when its call times out or is dropped.
    ///
    /// ```
    /// # tupled::example(async |space| {
    /// let worker = space.clone();
    /// tokio::spawn(async move {
    ///     let job = worker.claim::<Vec<u32>>("sum").await?;
    ///     let sum: u32 = job.data.iter().sum();
    ///     job.reply("answer", sum).await
    /// });
    /// assert_eq!(space.call::<u32>("sum", [2, 3], "answer").await?.data.output, 5);
    /// # Ok(()) });
    /// ```
    pub fn call<T: DeserializeOwned>(
        &self,
        kind: impl Into<String>,
        data: impl Serialize,
        result: impl Into<String>,
    ) -> Call<T> {
        let values = Values::new(Op::Write).text(Param::Type, kind).json(Param::Data, data);
        let write = Draft::new(self, values.text(Param::MaxAttempts, "1"));
        Call { write, result: result.into(), wait: "forever".to_owned(), types: PhantomData }
    }
}
