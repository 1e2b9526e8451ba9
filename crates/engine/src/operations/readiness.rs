//! How an entry comes on offer.

use tupled_model::entry::{Entry, Serial, State, Status};
use tupled_model::error::{Error, invalid};
use tupled_model::time::Time;

use crate::draft::Draft;

/// An entry gets its place when it first becomes ready, and keeps it from then on.
pub(crate) fn make_ready(draft: &mut Draft, status: &mut Status) {
    if !matches!(status.state, State::Ready | State::Claimed) || status.reader_position == Serial::PENDING {
        status.ready_since = draft.now().time;
    }
    (status.state, status.claim, status.ready_at) = (State::Ready, None, Time(0));
    let pending = [&mut status.place, &mut status.reader_position].into_iter().filter(|it| **it == Serial::PENDING);
    pending.for_each(|serial| *serial = Serial(draft.next_serial()));
}

/// An entry that expires while it is delayed would go without anyone having been offered it.
pub(super) fn require_outlasts(entry: &Entry, delay_end: Time) -> Result<(), Error> {
    if entry.expires_at() <= delay_end && entry.expires_at() != Time::NEVER {
        return Err(invalid!("the entry would expire before its delay ends; give it a longer ttl, or a shorter delay"));
    }
    Ok(())
}
