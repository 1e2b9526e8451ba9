//! Writing, changing and removing entries.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::options::{awaited, options, request};
use crate::choice::Format;
use crate::draft::{Draft, Values};
use crate::entry::{Entry, RawEntry};
use crate::error::Result;
use crate::outcome::{Count, Written};
use crate::space::Space;

request! {
    /// From [`Space::write`] and [`Space::write_graph`].
    Write: entry graph scope txn request_id
}
awaited!(Write -> Written, |draft| draft.result());

request! {
    /// From [`Space::update`].
    Update<T>: if_version under_claim ttl delay priority ready_at expires_at record_ttl needs txn request_id
}
awaited!(Update<T, []> -> Entry<T>, |draft| async { draft.result::<RawEntry>().await?.typed() });

request! {
    /// From [`Space::delete`].
    Delete: if_version txn request_id
}
awaited!(Delete -> (), |draft| draft.done());

request! {
    /// From [`Space::purge`].
    Purge: template rdf scan dry_run unchanged_since scope request_id
}
awaited!(Purge -> Count, |draft| draft.result());

request! {
    /// From [`Space::retry`].
    Retry: template rdf scan unchanged_since request_id
}
awaited!(Retry -> Count, |draft| draft.result());

/// # Writing
impl Space {
    /// Puts an entry into the space. Its data must be a JSON object or array, such as a struct or a tuple.
    ///
    /// ```
    /// # use serde_json::json;
    /// # tupled::example(async |space| {
    /// space.write("point", (3, 4)).await?;
    /// space.write("light", json!({"on": false})).key("hall").await?;
    /// let written = space.write("light", json!({"on": true})).key("hall").ttl("5m").await?;
    /// assert_eq!(written.version, 2);
    /// # Ok(()) });
    /// ```
    pub fn write(&self, kind: impl Into<String>, data: impl Serialize) -> Write {
        Write::new(Draft::new(self, Values::new(Op::Write).text(Param::Type, kind).json(Param::Data, data)))
    }

    /// Stores RDF text as a named graph, under the IRI in [`graph`](Write::graph) or a generated one.
    pub fn write_graph(&self, kind: impl Into<String>, rdf: impl Into<String>, format: Format) -> Write {
        let values = Values::new(Op::Write).text(Param::Type, kind).text(Param::Data, rdf);
        Write::new(Draft::new(self, values.text(Param::Format, format.to_string())))
    }

    /// Changes an entry's data with a JSON Merge Patch, and gives the entry as it then is.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # tupled::example(async |space| {
    /// let written = space.write("job", json!({"w": 640, "h": 480})).await?;
    /// let job = space.update::<Value>(written.id, json!({"w": 800, "h": null})).if_version(1).await?;
    /// assert_eq!(job.data, json!({"w": 800}));
    /// # Ok(()) });
    /// ```
    pub fn update<T: DeserializeOwned>(&self, id: impl Into<String>, patch: impl Serialize) -> Update<T> {
        Update::new(Draft::new(self, Values::new(Op::Update).text(Param::Id, id).json(Param::Patch, patch)))
    }

    /// Removes an entry, even while it is claimed. That is how a running job is cancelled.
    pub fn delete(&self, id: impl Into<String>) -> Delete {
        Delete::new(Draft::new(self, Values::new(Op::Delete).text(Param::Id, id)))
    }

    /// Removes every matching entry.
    pub fn purge(&self, kind: impl Into<String>) -> Purge {
        Purge::new(self.template(Op::Purge, kind))
    }

    /// Makes matching dead entries ready again.
    pub fn retry(&self, kind: impl Into<String>) -> Retry {
        Retry::new(self.template(Op::Retry, kind))
    }

    /// Removes the space and all that is in it. It is refused unless the URL or the builder named the space.
    pub async fn drop(&self) -> Result<()> {
        Draft::new(self, Values::new(Op::Drop)).done().await
    }

    pub(super) fn template(&self, op: Op, kind: impl Into<String>) -> Draft {
        Draft::new(self, Values::new(op).text(Param::Type, kind).text(Param::Pattern, "{}"))
    }
}
