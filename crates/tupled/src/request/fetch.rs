//! Reading, taking and claiming by template.

use std::panic::Location;

use serde::de::DeserializeOwned;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::claim;
use super::options::{awaited, options, request};
use super::shape::{Many, Shape};
use crate::draft::{Draft, Values};
use crate::entry::{Entry, RawEntry};
use crate::error::Result;
use crate::lease::{DEFAULT_LEASE, OnDrop};
use crate::payload::Payload;
use crate::space::Space;

request! {
    /// From [`Space::read`].
    Read<T, [S]>: template rdf order reader ttl scope format txn request_id
}
awaited!(Read<T, [S]> -> S::Of<Entry<T>>, |draft| entries::<T, S>(draft));

request! {
    /// From [`Space::take`].
    Take<T, [S]>: template rdf order scope format record_ttl txn request_id
}
awaited!(Take<T, [S]> -> S::Of<Entry<T>>, |draft| entries::<T, S>(draft));

request! {
    /// From [`Space::claim`].
    Claim<T, [S]>: template rdf order lease counted scope format request_id
}
awaited!(Claim<T, [S]> -> S::Of<claim::Claim<T>>, |draft| async {
    let on_drop = OnDrop::Fail(draft.place);
    S::gather(claims(draft, on_drop).await?)
});

request! {
    /// From [`Space::hold`].
    Hold<[S]>: matching key lease scope
}
awaited!(Hold<[S]> -> S::Of<claim::Hold>, |draft| async {
    S::gather(claims(draft, OnDrop::Release).await?.into_iter().map(claim::Hold::new).collect())
});

macro_rules! in_batches {
    ($($name:ident)*) => {$(
        impl<T, S> $name<T, S> {
            /// Gives a vector of up to this many.
            pub fn limit(self, limit: u32) -> $name<T, Many> {
                $name::new(self.edit(|values| values.text(Param::Limit, limit.to_string())).draft)
            }
        }

        impl<T> $name<T, Many> {
            options!(min);
        }
    )*};
}
in_batches!(Read Take Claim);

pub(super) fn raw_entries(reply: Option<Payload>) -> Result<Vec<RawEntry>> {
    match reply {
        None => Ok(Vec::new()),
        Some(many) if many.is_array() => many.decode(),
        Some(one) => Ok(vec![one.decode()?]),
    }
}

async fn entries<T: DeserializeOwned + Send, S: Shape>(draft: Draft) -> Result<S::Of<Entry<T>>> {
    let typed = |reply| raw_entries(reply)?.into_iter().map(RawEntry::typed).collect();
    S::gather(draft.send(typed).await?)
}

async fn claims<T: DeserializeOwned>(draft: Draft, on_drop: OnDrop) -> Result<Vec<claim::Claim<T>>> {
    let (space, lease) = (draft.space.clone(), draft.values.duration(Param::Lease, DEFAULT_LEASE)?);
    claim::Claim::keep_all(&space, draft.send(raw_entries).await?, lease, on_drop)
}

/// # Reading, taking and claiming
///
/// The type `job` matches `job` and its subtypes, such as `job.resize`. `=job` matches only `job`, `a,b` either,
/// and `*` all but `sys.*`. These requests wait until there is a match, unless given a `wait`.
impl Space {
    /// Gets a matching entry and leaves it in place.
    ///
    /// ```
    /// # use serde_json::json;
    /// # tupled::example(async |space| {
    /// space.write("point", (3, 4)).await?;
    /// let point = space.read::<(i32, i32)>("point").matching(json!([3, {}])).await?;
    /// assert_eq!(point.data, (3, 4));
    /// # Ok(()) });
    /// ```
    pub fn read<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Read<T> {
        Read::new(self.waiting(Op::Read, kind))
    }

    /// Removes a matching entry and gives it.
    ///
    /// No entry is lost if the future is dropped, or if the data does not fit `T`: the take is undone.
    ///
    /// ```
    /// # tupled::example(async |space| {
    /// for n in 1..=3 {
    ///     space.write("number", [n]).await?;
    /// }
    /// assert_eq!(space.take::<[u32; 1]>("number").await?.data, [1]);
    /// assert_eq!(space.take::<[u32; 1]>("number").limit(10).await?.len(), 2);
    /// assert_eq!(space.take::<[u32; 1]>("number").wait("10ms").await?, None);
    /// # Ok(()) });
    /// ```
    pub fn take<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Take<T> {
        Take::new(self.waiting(Op::Take, kind))
    }

    /// Hides a matching entry while you work on it. The [`Claim`](crate::Claim) renews itself.
    ///
    /// An entry whose data does not fit `T` fails its attempt, with the reason, and the request gives `INVALID`.
    ///
    /// ```
    /// # tupled::example(async |space| {
    /// space.write("sum", [2, 3]).await?;
    /// let job = space.claim::<Vec<u32>>("sum").await?;
    /// assert_eq!(job.data.iter().sum::<u32>(), 5);
    /// job.ack().await?;
    /// assert_eq!(space.count("sum").await?.count, 0);
    /// # Ok(()) });
    /// ```
    #[track_caller]
    pub fn claim<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Claim<T> {
        Claim::new(Draft { place: Some(Location::caller()), ..self.waiting(Op::Claim, kind) })
    }

    /// Takes a lock: claims an entry of this type, renews it, and releases it when the [`Hold`](crate::Hold) is
    /// dropped.
    ///
    /// Write that entry once. Holding it counts no attempt, so crashed holders never make it dead. Several entries
    /// make a semaphore.
    ///
    /// ```
    /// # use serde_json::json;
    /// # use tupled::OnConflict;
    /// # tupled::example(async |space| {
    /// space.write("microscope", json!({})).key("only").on_conflict(OnConflict::Keep).await?;
    /// let first = space.hold("microscope").await?;
    /// assert!(space.hold("microscope").wait("0").await?.is_none());
    /// drop(first);
    /// let _second = space.hold("microscope").await?;
    /// # Ok(()) });
    /// ```
    pub fn hold(&self, name: impl Into<String>) -> Hold {
        // A subtype would be a different lock.
        Hold::new(self.waiting(Op::Claim, format!("={}", name.into())))
            .edit(|values| values.text(Param::Counted, "false"))
    }

    /// Ends the wait that has this `request_id`, or undoes the take or claim that it made.
    ///
    /// Dropping a future does this by itself.
    pub async fn cancel(&self, request_id: impl Into<String>) -> Result<()> {
        Draft::new(self, Values::new(Op::Cancel).text(Param::RequestId, request_id)).done().await
    }

    fn waiting(&self, op: Op, kind: impl Into<String>) -> Draft {
        let mut draft = self.template(op, kind);
        draft.values = draft.values.text(Param::Wait, "forever");
        draft
    }
}
