//! All that is known of the log up to some committed entry, apart from the spaces themselves.

use tupled_journal::{Entry, Store, StoreError};

use super::access::{MARK, damaged, load, save};
use crate::types::{LogId, Place, StoredMembership, position};
use crate::wire::{Wire, wire_struct};

/// With the checkpoint and the log up to `applied`, it makes a snapshot. So taking one costs a single small write.
#[derive(Clone, Debug, Default)]
pub(crate) struct Mark {
    pub applied: Option<LogId>,
    pub membership: StoredMembership,
    /// Of the last batch accepted.
    pub place: Place,
    /// The positions of batches that were not, in order, until they are folded.
    pub skipped: Vec<u64>,
    /// The cluster was seeded with data that may lack acknowledged changes, and no hub has yet allowed for that.
    pub new_history: bool,
}

wire_struct!(Mark: applied, membership, place, skipped, new_history);

impl Mark {
    pub fn read(store: &Store) -> Result<Mark, StoreError> {
        let (mark, folded) = (load::<Mark>(store, MARK)?.unwrap_or_default(), store.folded());
        // Folding never passes the stored mark, so only a snapshot can have, and that brings its own.
        if folded.position > position(mark.applied) { Mark::decode(&folded.note).map_err(damaged) } else { Ok(mark) }
    }

    pub fn write(&self, store: &Store) {
        save(store, MARK, Some(self));
    }

    /// Decides whether the next committed batch counts. Every node decides alike.
    pub fn admit(&mut self, id: LogId, place: Place) -> bool {
        let accepted = place.follows(self.place);
        if accepted {
            self.place = place;
            self.new_history &= place.sequence == 0;
        } else {
            self.skipped.push(position(Some(id)));
        }
        accepted
    }

    pub fn counts(&self, entry: Entry<'_>) -> bool {
        self.skipped.binary_search(&entry.position).is_err()
    }
}
