//! Announcing that something is there.

use serde::Serialize;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use super::options::{awaited, options, request};
use crate::draft::{Draft, Values};
use crate::space::Space;

request! {
    /// From [`Space::presence`].
    Presence: ttl priority to
}
awaited!(Presence -> crate::presence::Presence, |draft| crate::presence::Presence::start(draft.space, draft.values));

/// # Presence
impl Space {
    /// Writes a keyed entry with a `ttl` (30 s unless given), and keeps rewriting it for as long as the
    /// [`Presence`](crate::Presence) lives. If this process dies, the entry expires.
    ///
    /// ```
    /// # use serde_json::json;
    /// # tupled::example(async |space| {
    /// let here = space.presence("device", "projector", json!({"busy": false})).ttl("10s").await?;
    /// here.update(json!({"busy": true})).await?;
    /// assert_eq!(space.count("device").matching(json!({"busy": true})).await?.count, 1);
    /// here.leave().await?;
    /// assert_eq!(space.count("device").await?.count, 0);
    /// # Ok(()) });
    /// ```
    pub fn presence(&self, kind: impl Into<String>, key: impl Into<String>, data: impl Serialize) -> Presence {
        let values = Values::new(Op::Write).text(Param::Type, kind).json(Param::Data, data);
        Presence::new(Draft::new(self, values.text(Param::Key, key).text(Param::Ttl, "30s")))
    }
}
