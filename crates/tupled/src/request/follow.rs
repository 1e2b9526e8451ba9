//! Starting to follow a space's changes.

use serde::de::DeserializeOwned;
use tupled_model::operation::Op;

use super::options::{awaited, options, request};
use crate::events::Events;
use crate::space::Space;

request! {
    /// From [`Space::follow`].
    Follow<T>: template rdf after current limit bodies scope format
}
awaited!(Follow<T, []> -> Events<T>, |draft| Events::start(draft.space, draft.values));

/// # Following
impl Space {
    /// Gives the changes to matching entries, in order and with no gap, as a stream that resumes by itself.
    ///
    /// It starts when it is awaited, unless given `after` a cursor, or `after("start")` for the oldest change kept.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # use tupled::EventKind;
    /// # tupled::example(async |space| {
    /// let mut events = space.follow::<Value>("light").await?;
    /// space.write("light", json!({"on": true})).await?;
    /// let event = events.next().await?;
    /// assert_eq!(event.event, EventKind::Written);
    /// assert_eq!(event.entry.unwrap().data["on"], true);
    /// # Ok(()) });
    /// ```
    pub fn follow<T: DeserializeOwned>(&self, kind: impl Into<String>) -> Follow<T> {
        Follow::new(self.template(Op::Follow, kind))
    }
}
