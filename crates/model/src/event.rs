//! What can happen to an entry.

use crate::state::State;

/// The numbers are stored, and 0 stands for a change that is no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Written = 1,
    Updated = 2,
    Ready = 3,
    Claimed = 4,
    Released = 5,
    Dead = 6,
    Taken = 7,
    Acked = 8,
    Deleted = 9,
    Expired = 10,
    Moved = 11,
    Progress = 12,
}

impl EventKind {
    pub const ALL: [EventKind; 12] = {
        use EventKind::*;
        [Written, Updated, Ready, Claimed, Released, Dead, Taken, Acked, Deleted, Expired, Moved, Progress]
    };

    pub fn name(self) -> &'static str {
        [
            "written", "updated", "ready", "claimed", "released", "dead", "taken", "acked", "deleted", "expired",
            "moved", "progress",
        ][self as usize - 1]
    }

    pub fn removes(self) -> bool {
        self.record_state().is_some()
    }

    /// The state of the record that it leaves.
    pub fn record_state(self) -> Option<State> {
        match self {
            Self::Acked => Some(State::Done),
            Self::Taken => Some(State::Taken),
            Self::Deleted => Some(State::Deleted),
            Self::Expired => Some(State::Expired),
            Self::Moved => Some(State::Moved),
            _ => None,
        }
    }
}
