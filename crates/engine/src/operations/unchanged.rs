//! `unchanged_since`, which confines `purge` and `retry` to the entries as somebody saw them.

use foldhash::HashSet;
use tupled_model::error::refuse;
use tupled_model::event::EventKind;
use tupled_model::token::{Cursor, Id};

use crate::budget::Budget;
use crate::halt::Attempt;
use crate::history::History;
use crate::search::Sweep;

/// Noting an event is far less work than matching an entry.
const EVENTS_IN_A_UNIT: u64 = 16;

/// Adds to `changed` the entries that a sweep has yet to reach and that have had an event, and moves the cursor to the present.
pub(super) fn note_changes(
    history: &History,
    since: &mut Cursor,
    (sweep, after): (&Sweep<'_>, Id),
    changed: &mut HashSet<Id>,
    budget: &mut Budget,
) -> Attempt {
    let events = history.since(since.event).filter(|_| since.history == history.id()).ok_or_else(|| {
        refuse!(TooOld, "the changes since that cursor are not kept; get a new cursor from follow, and look again")
    })?;
    for event in events {
        if since.event.is_multiple_of(EVENTS_IN_A_UNIT) {
            budget.spend(0)?;
        }
        let id = event.entry.id;
        let is_ahead = after < id && id <= sweep.last && sweep.template.types.matches(event.entry.type_name());
        changed.extend((is_ahead && event.kind != EventKind::Progress).then_some(id));
        since.event += 1;
    }
    Ok(())
}
