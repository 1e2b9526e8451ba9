//! How far a space's history has been followed.

use serde::{Deserialize, Serialize};
use tupled_engine::{Event, Space};

/// A place in a space's history.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    history: u64,
    pub event: u64,
}

impl Position {
    pub fn end_of(space: &Space) -> Position {
        Position { history: space.history().id(), event: space.history().kept().end }
    }

    /// `None` if they are no longer known.
    pub fn later_events(self, space: &Space) -> Option<impl Iterator<Item = &Event>> {
        // A space that nothing has happened in may be forgotten, and then has a new history with the same start.
        (self.history == space.history().id() || self.event == 0).then(|| space.history().since(self.event))?
    }
}
