//! A transaction that renews itself, and aborts when dropped.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tupled_model::operation::Op;
use tupled_model::parameter::Param;
use tupled_model::response::Response;
use tupled_model::time::Now;

use super::atomic::{Atomic, Step};
use super::change::{Delete, Update, Write};
use super::fetch::{Read, Take};
use super::options::{awaited, options, request};
use super::settle::Ack;
use crate::draft::{Draft, Values};
use crate::error::Result;
use crate::lease::{DEFAULT_LEASE, Lease, OnDrop};
use crate::payload::FromResponse;
use crate::space::Space;

request! {
    /// From [`Space::begin`].
    Begin: lease mode
}
awaited!(Begin -> Transaction, |draft| async {
    let (space, lease) = (draft.space.clone(), draft.values.duration(Param::Lease, DEFAULT_LEASE)?);
    Ok(Transaction(Lease::keep(&space, draft.result::<Begun>().await?.txn, lease, OnDrop::Abort)))
});

#[derive(Deserialize)]
struct Begun {
    txn: String,
}

impl FromResponse for Begun {
    fn from_response(response: &Response, _: Now) -> Option<Begun> {
        let Response::Txn(txn) = response else { return None };
        Some(Begun { txn: txn.spelled().to_string() })
    }
}

/// An open transaction, from [`Space::begin`]. It sees its own changes, and others see them together, at the commit.
///
/// It renews itself, and aborts when dropped. After `CONFLICT` or `LOST` nothing has changed: begin again.
#[must_use = "dropping a transaction aborts it"]
pub struct Transaction(Lease);

impl Transaction {
    /// What the `txn` option takes.
    pub fn token(&self) -> &str {
        self.0.token()
    }

    /// As [`Space::write`].
    pub fn write(&self, kind: impl Into<String>, data: impl Serialize) -> Write {
        self.0.space().write(kind, data).txn(self.token())
    }

    /// As [`Space::read`].
    pub fn read<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Read<T> {
        self.0.space().read(kind).txn(self.token())
    }

    /// As [`Space::take`].
    pub fn take<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Take<T> {
        self.0.space().take(kind).txn(self.token())
    }

    /// As [`Space::update`].
    pub fn update<T: DeserializeOwned>(&self, id: impl Into<String>, patch: impl Serialize) -> Update<T> {
        self.0.space().update(id, patch).txn(self.token())
    }

    /// As [`Space::delete`].
    pub fn delete(&self, id: impl Into<String>) -> Delete {
        self.0.space().delete(id).txn(self.token())
    }

    /// As [`Space::ack`]. Keep the [`Claim`](crate::Claim) until the commit, so that it stays renewed.
    pub fn ack(&self, token: impl Into<String>) -> Ack {
        self.0.space().ack(token).txn(self.token())
    }

    /// As [`Space::atomic`].
    pub fn atomic(&self, steps: impl IntoIterator<Item = Step>) -> Atomic {
        self.0.space().atomic(steps).txn(self.token())
    }

    /// Applies its changes, or gives `CONFLICT` if someone else has changed an entry that it used.
    pub async fn commit(self) -> Result<()> {
        self.end(Op::Commit).await
    }

    /// Puts everything back.
    pub async fn abort(self) -> Result<()> {
        self.end(Op::Abort).await
    }

    /// Stops renewing and leaves it open, for whoever is given the token.
    pub fn detach(self) -> String {
        let token = self.token().to_owned();
        self.0.forget();
        token
    }

    async fn end(self, op: Op) -> Result<()> {
        let draft = Draft::new(self.0.space(), Values::new(op).text(Param::Txn, self.token()));
        Draft { ends: Some(self.0), ..draft }.done().await
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transaction").field(&self.token()).finish()
    }
}

/// # Transactions
impl Space {
    /// Opens a [`Transaction`], which renews itself, and aborts if it is dropped.
    ///
    /// ```
    /// # tupled::example(async |space| {
    /// space.write("counter", [41]).await?;
    /// let txn = space.begin().await?;
    /// let [count] = txn.take::<[u32; 1]>("counter").await?.data;
    /// txn.write("counter", [count + 1]).await?;
    /// txn.commit().await?;
    /// assert_eq!(space.read::<[u32; 1]>("counter").await?.data, [42]);
    /// # Ok(()) });
    /// ```
    #[doc(alias = "transaction")]
    pub fn begin(&self) -> Begin {
        Begin::new(Draft::new(self, Values::new(Op::Begin)))
    }

    /// Commits the transaction with this token.
    pub async fn commit(&self, token: impl Into<String>) -> Result<()> {
        Draft::new(self, Values::new(Op::Commit).text(Param::Txn, token)).done().await
    }

    /// Aborts the transaction with this token.
    pub async fn abort(&self, token: impl Into<String>) -> Result<()> {
        Draft::new(self, Values::new(Op::Abort).text(Param::Txn, token)).done().await
    }
}
