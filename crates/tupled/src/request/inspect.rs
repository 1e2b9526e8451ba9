//! Looking at a space without changing it.

use serde::de::DeserializeOwned;
use serde_json::Value;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::options::{awaited, options, request};
use crate::draft::{Draft, Values};
use crate::entry::{Entry, RawEntry};
use crate::error::{Error, Result};
use crate::outcome::Page;
use crate::payload::RawJson;
use crate::space::Space;

request! {
    /// From [`Space::show`].
    Show<T>: format mediation
}
awaited!(Show<T, []> -> Entry<T>, |draft| async { draft.result::<RawEntry>().await?.typed() });

request! {
    /// From [`Space::list`].
    List<T>: template rdf scan limit after order bodies scope format
}
awaited!(List<T, []> -> Page<T>, |draft| page(draft));

request! {
    /// From [`Space::count`].
    Count: template rdf scan by scope
}
awaited!(Count -> crate::outcome::Count, |draft| draft.result());

request! {
    /// From [`Space::explain`].
    Explain: template reader
}
awaited!(Explain -> Value, |draft| draft.result());

request! {
    /// From [`Space::query`].
    Query<[S]>: mediation format scope
}
awaited!(Query<[S]> -> S::Of<Value>, |draft| async {
    S::gather(draft.found().await?)
});

async fn page<T: DeserializeOwned>(draft: Draft) -> Result<Page<T>> {
    let Page::<RawJson> { entries, next, unreachable } = draft.result().await?;
    Ok(Page { entries: entries.into_iter().map(RawEntry::typed).collect::<Result<_>>()?, next, unreachable })
}

impl<T: DeserializeOwned> List<T> {
    /// Pages to the end. An entry that stays unchanged throughout is given exactly once.
    pub async fn all(self) -> Result<Vec<Entry<T>>> {
        let Draft { space, mut values, .. } = self.draft;
        let mut entries = Vec::new();
        loop {
            let page = page(Draft::new(&space, values.clone())).await?;
            entries.extend(page.entries);
            let Some(next) = page.next else { return Ok(entries) };
            values = values.text(Param::After, next);
        }
    }
}

/// # Looking
impl Space {
    /// Gets an entry by its id, in any state, or its record, or gives `NOTFOUND`.
    pub fn show<T: DeserializeOwned>(&self, id: impl Into<String>) -> Show<T> {
        Show::new(Draft::new(self, Values::new(Op::Show).text(Param::Id, id)))
    }

    /// Gets a page of matching entries in any state, oldest first, or [all](List::all) of them.
    ///
    /// ```
    /// # tupled::example(async |space| {
    /// for n in 0..150 {
    ///     space.write("number", [n]).await?;
    /// }
    /// assert_eq!(space.list::<[u32; 1]>("number").await?.entries.len(), 100);
    /// assert_eq!(space.list::<[u32; 1]>("number").all().await?.len(), 150);
    /// # Ok(()) });
    /// ```
    pub fn list<T: DeserializeOwned>(&self, kind: impl Into<String>) -> List<T> {
        List::new(self.template(Op::List, kind))
    }

    /// Counts matching entries in any state.
    pub fn count(&self, kind: impl Into<String>) -> Count {
        Count::new(self.template(Op::Count, kind))
    }

    /// Says how many entries match, and what keeps the nearest ones from matching.
    pub fn explain(&self, kind: impl Into<String>) -> Explain {
        Explain::new(self.template(Op::Explain, kind))
    }

    /// Runs a SPARQL query over the space's graphs, and gives SPARQL JSON results, or `{"rdf": …}` for `CONSTRUCT`
    /// and `DESCRIBE`. It answers at once, unless given a `wait` for a solution.
    pub fn query(&self, sparql: impl Into<String>) -> Query {
        Query::new(Draft::new(self, Values::new(Op::Query).text(Param::Sparql, sparql)))
    }

    /// Who waits for what, longest first.
    pub async fn waiters(&self) -> Result<Vec<Value>> {
        self.listing(Op::Waiters).await
    }

    /// The open transactions, each with the `txn` that [`Space::abort`] takes. It needs the permission `admin`.
    pub async fn transactions(&self) -> Result<Vec<Value>> {
        self.listing(Op::Transactions).await
    }

    /// The space's figures: entries and bytes, by state and by type.
    pub async fn stats(&self) -> Result<Value> {
        Draft::new(self, Values::new(Op::Stats)).result().await
    }

    /// The `name`, `entries` and `bytes` of each space beside this one, and of this one.
    pub async fn spaces(&self) -> Result<Vec<Value>> {
        self.listing(Op::Spaces).await
    }

    /// The array that a result has under the operation's own name.
    async fn listing(&self, op: Op) -> Result<Vec<Value>> {
        let mut result: serde_json::Map<String, Value> = Draft::new(self, Values::new(op)).result().await?;
        match result.remove(op.name()) {
            Some(Value::Array(items)) => Ok(items),
            _ => Err(Error::invalid(format!("the result of {0} has no array of {0}", op.name()))),
        }
    }
}
