//! What can happen to an entry.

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
}

impl EventKind {
    pub const ALL: [EventKind; 11] = {
        use EventKind::*;
        [Written, Updated, Ready, Claimed, Released, Dead, Taken, Acked, Deleted, Expired, Moved]
    };

    pub fn name(self) -> &'static str {
        ["written", "updated", "ready", "claimed", "released", "dead", "taken", "acked", "deleted", "expired", "moved"]
            [self as usize - 1]
    }

    pub fn removes(self) -> bool {
        match self {
            Self::Written | Self::Updated | Self::Ready | Self::Claimed | Self::Released | Self::Dead => false,
            Self::Taken | Self::Acked | Self::Deleted | Self::Expired | Self::Moved => true,
        }
    }
}
