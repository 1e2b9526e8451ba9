//! Why an attempt at a request gave no result, and how it is named until it has one.

use tupled_model::error::Error;

/// Names a request until it is answered. Each request to a space has a higher one than the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallerId(pub u64);

/// The work ran out of budget. Its progress is kept, and it goes on when tried again.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stalled;

/// What a request was short of when it found no match.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Shortfall {
    /// The position of the step that failed.
    pub step: usize,
    /// How many more entries it needed.
    pub entries: usize,
}

/// Whatever the attempt changed is put back.
#[derive(Debug)]
pub(crate) enum Halt {
    NoMatch(Shortfall),
    Stalled,
    Refused(Error),
}

pub(crate) type Attempt<T = ()> = Result<T, Halt>;

impl Halt {
    pub const NO_MATCH: Halt = Halt::NoMatch(Shortfall { step: 0, entries: 0 });

    pub fn within(self, place: impl std::fmt::Display) -> Halt {
        if let Halt::Refused(error) = self { Halt::Refused(error.within(place)) } else { self }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Refused(error)
    }
}

impl From<Stalled> for Halt {
    fn from(_: Stalled) -> Halt {
        Halt::Stalled
    }
}
