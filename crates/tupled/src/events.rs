//! A space's changes, as a stream.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tupled_model::parameter::Param;
use tupled_model::response::Response;
use tupled_model::time::Now;

use crate::call_state::Resend;
use crate::draft::{Draft, Running, Values};
use crate::entry::{Entry, RawEntry};
use crate::error::{Error, Result};
use crate::payload::{FromResponse, named};
use crate::space::Space;
use crate::time::Timestamp;

/// What happened to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EventKind {
    /// It was there when following began.
    Current,
    /// All that was there has been listed. This event has no entry.
    Synced,
    /// With a scope: some changes of this event's space are lost, or it has left. A copy should drop that space's entries,
    /// and if following began with `current`, those that it still has are listed again. This event has no entry.
    Gap,
    /// It is new.
    Written,
    /// It was updated or replaced.
    Updated,
    /// Its delay ended, or it was retried.
    Ready,
    /// It was claimed.
    Claimed,
    /// Its holder stored its progress.
    Progress,
    /// Its claim was released, failed or lapsed.
    Released,
    /// It will not be tried again.
    Dead,
    /// It was taken.
    Taken,
    /// Its claim was acked.
    Acked,
    /// It was deleted or purged.
    Deleted,
    /// Its `ttl` ended.
    Expired,
    /// It went to a linked space.
    Moved,
    /// Something that only a newer server knows of.
    #[serde(other)]
    Other,
}

/// One change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event<T = Value> {
    /// What happened.
    pub event: EventKind,
    /// When it happened.
    pub at: Timestamp,
    /// The entry as it is after the change.
    pub entry: Option<Entry<T>>,
    /// `false` if an update took the entry out of the template.
    #[serde(default = "yes")]
    pub matches: bool,
    /// With a scope: the space that it happened in. This one is `local`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub space: Option<String>,
}

fn yes() -> bool {
    true
}

impl<T> Event<T> {
    /// Whether a copy of the matching entries should now lose this one. Otherwise it should hold it as shown.
    pub fn is_removal(&self) -> bool {
        use EventKind::*;
        !self.matches || matches!(self.event, Taken | Acked | Deleted | Expired | Moved)
    }
}

#[derive(Deserialize)]
struct Batch {
    events: VecDeque<RawEvent>,
    cursor: String,
    #[serde(default)]
    unreachable: Vec<String>,
}

#[derive(Deserialize)]
struct RawEvent {
    event: EventKind,
    at: Timestamp,
    entry: Option<RawEntry>,
    #[serde(default = "yes")]
    matches: bool,
    cursor: Option<String>,
    space: Option<String>,
}

impl FromResponse for Batch {
    fn from_response(response: &Response, now: Now) -> Option<Batch> {
        let Response::Events(batch) = response else { return None };
        let events = batch.events.iter().map(|event| {
            Some(RawEvent {
                event: named(event.name())?,
                at: Timestamp::of(event.at, now),
                entry: match &event.entry {
                    Some(entry) => Some(RawEntry::of(entry, now)?),
                    None => None,
                },
                matches: event.matches,
                cursor: event.cursor.map(|cursor| cursor.spelled().to_string()),
                space: None,
            })
        });
        Some(Batch {
            events: events.collect::<Option<_>>()?,
            cursor: batch.cursor.spelled().to_string(),
            unreachable: Vec::new(),
        })
    }
}

/// The changes from [`Space::follow`]. It is a [`Stream`], and has [`next`](Events::next) for plain loops.
///
/// It outlasts broken connections and restarts, for however long the server is away, and fetches only as fast as it
/// is read. An event that does not fit `T` gives an error, and the stream goes on. Any other error ends it, such as
/// `TOOOLD` once it has fallen behind the history that the space keeps.
pub struct Events<T = Value> {
    space: Space,
    values: Values,
    batch: Batch,
    cursor: String,
    fetching: Option<Running<Batch>>,
    failure: Option<Error>,
    data: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Events<T> {
    pub(crate) async fn start(space: Space, values: Values) -> Result<Events<T>> {
        let values = values.text(Param::Cursors, "true");
        let batch: Batch = Draft::new(&space, values.clone()).result().await?;
        let cursor = match values.get(Param::After) {
            _ if batch.events.is_empty() => batch.cursor.clone(),
            after => after.unwrap_or_default().to_owned(),
        };
        let values = values.text(Param::Wait, "forever");
        Ok(Events { space, values, batch, cursor, fetching: None, failure: None, data: PhantomData })
    }

    /// Waits for the next change. Dropping the future loses none.
    pub async fn next(&mut self) -> Result<Event<T>> {
        std::future::poll_fn(|context| self.poll_event(context)).await
    }

    /// Pass this as `after`, even in another process, to go on after the last event given.
    ///
    /// It is `None` only at the start, while the first events are still to be read.
    pub fn cursor(&self) -> Option<&str> {
        Some(self.cursor.as_str()).filter(|cursor| !cursor.is_empty())
    }

    /// With a scope: the spaces that the latest reply left out. Their changes come once they are back.
    pub fn unreachable(&self) -> &[String] {
        &self.batch.unreachable
    }

    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Result<Event<T>>> {
        loop {
            if let Some(failure) = &self.failure {
                return Poll::Ready(Err(failure.clone()));
            }
            if let Some(event) = self.batch.events.pop_front() {
                return Poll::Ready(self.open(event));
            }
            self.cursor.clone_from(&self.batch.cursor);
            let fetching = self.fetching.get_or_insert_with(|| {
                let draft = Draft::new(&self.space, self.values.clone().text(Param::After, &self.cursor));
                Box::pin(Draft { resend: Resend::QUIETLY, ..draft }.result())
            });
            match ready!(fetching.as_mut().poll(context)) {
                Ok(batch) => self.batch = batch,
                Err(error) => self.failure = Some(error),
            }
            self.fetching = None;
        }
    }

    fn open(&mut self, RawEvent { event, at, entry, matches, cursor, space }: RawEvent) -> Result<Event<T>> {
        if let Some(cursor) = cursor {
            self.cursor = cursor;
        }
        Ok(Event { event, at, entry: entry.map(RawEntry::typed).transpose()?, matches, space })
    }
}

impl<T: DeserializeOwned> Stream for Events<T> {
    type Item = Result<Event<T>>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.failure.is_some() { Poll::Ready(None) } else { self.poll_event(context).map(Some) }
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Events").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
