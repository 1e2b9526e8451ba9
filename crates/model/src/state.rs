//! The states of an entry, and of the record that it may leave.

/// The numbers are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum State {
    #[default]
    Ready = 0,
    Delayed = 1,
    Claimed = 2,
    Dead = 3,
    Moving = 4,
    Blocked = 5,
    Done = 6,
    Taken = 7,
    Deleted = 8,
    Expired = 9,
    Moved = 10,
}

/// The name of each state by its number, and then the word for all of them.
pub const STATE_NAMES: [&str; 12] =
    ["ready", "delayed", "claimed", "dead", "moving", "blocked", "done", "taken", "deleted", "expired", "moved", "all"];

impl State {
    pub const ALL: [State; 11] = {
        use State::*;
        [Ready, Delayed, Claimed, Dead, Moving, Blocked, Done, Taken, Deleted, Expired, Moved]
    };

    pub fn name(self) -> &'static str {
        STATE_NAMES[self as usize]
    }

    pub fn from_name(name: &str) -> Option<State> {
        State::ALL.into_iter().find(|state| state.name() == name)
    }

    #[inline]
    pub fn is_record(self) -> bool {
        self as u8 >= State::Done as u8
    }

    /// Whether the entry is still to be done.
    #[inline]
    pub fn is_pending(self) -> bool {
        self != State::Dead && !self.is_record()
    }
}

/// What the option `state` selects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum States {
    #[default]
    Live,
    Only(State),
    All,
}

impl States {
    pub fn has(self, state: State) -> bool {
        match self {
            States::Live => !state.is_record(),
            States::Only(only) => only == state,
            States::All => true,
        }
    }
}
