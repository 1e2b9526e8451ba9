//! Shows a layer each committed change to entries of one type, while it can still add to the same chunk.

use tupled_model::entry::Entry;
use tupled_model::event::EventKind;

use crate::change::Change;

pub enum Tapped {
    /// Neither entry is a record.
    Changed { event: EventKind, before: Option<Entry>, after: Option<Entry> },
    /// The space was dropped, and its metadata with it.
    Dropped,
}

pub(crate) struct Tap {
    pub type_name: &'static str,
    pub changes: Vec<Tapped>,
}

impl Tap {
    pub fn notice(&mut self, change: &Change) {
        let is_tapped =
            change.after.as_ref().or(change.before.as_ref()).is_some_and(|it| it.type_name() == self.type_name);
        if let Some(event) = change.kind.event().filter(|_| is_tapped) {
            let [before, after] =
                [&change.before, &change.after].map(|it| it.clone().filter(|it| !it.state().is_record()));
            self.changes.push(Tapped::Changed { event, before, after });
        }
    }
}
