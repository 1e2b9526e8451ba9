//! The sorts of change that waiters wait for.

use tupled_model::request::{Action, Request, Verb};

/// What sort of change could serve a waiter. Those that only look come first, and are served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Interest {
    /// A matching entry on offer, for a `read`.
    Read,
    /// Any change to a matching entry, for a follower, a reader or a read in a transaction.
    Look,
    /// A matching entry on offer, for a `take` or `claim`.
    Take,
    /// Any change to a matching entry, for an `atomic` or a take in a transaction.
    Act,
}

impl Interest {
    pub fn of(request: &Request) -> Interest {
        match (&request.action, request.action.fetch()) {
            (Action::Follow(_), _) => Interest::Look,
            (_, Some(fetch)) => match (fetch.verb == Verb::Read, request.txn.is_none() && fetch.reader.is_none()) {
                (true, true) => Interest::Read,
                (true, false) => Interest::Look,
                (false, true) => Interest::Take,
                (false, false) => Interest::Act,
            },
            _ if request.alters_entries() => Interest::Act,
            _ => Interest::Look,
        }
    }

    pub fn needs_offer(self) -> bool {
        matches!(self, Interest::Read | Interest::Take)
    }

    pub fn consumes(self) -> bool {
        matches!(self, Interest::Take | Interest::Act)
    }
}
