//! The journal of a leader's hub.
//!
//! A reply waits for the first round that begins after it was made. A round commits the changes that have piled up,
//! or, if there are none, asks a majority whether this node still leads. Either way it proves that no other leader
//! had taken over when the reply was made, so a reply's ticket does not matter.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, SetOnce};
use tupled_journal::{DiskGuard, Journal, LogPosition, Settling, push_chunk};
use tupled_model::error::{Code, Error};
use tupled_model::log_record::Chunk;

/// A larger round is split, so that no one message holds up a follower for long.
const BATCH_BYTES: usize = 512 << 10;

/// A round costs each node a sync however small it is, so only a large one sets off behind another.
const WORTH_OVERLAPPING: usize = 32 << 10;
const MOST_IN_FLIGHT: usize = 4;

/// Whether a round's replies may be sent.
pub(super) type Verdict = Arc<SetOnce<bool>>;

pub(super) struct Rounds {
    next: Mutex<Next>,
    /// Rung when a round may have become due.
    pub bell: Notify,
    guard: Arc<DiskGuard>,
}

#[derive(Default)]
struct Next {
    round: Round,
    bytes: usize,
    is_awaited: bool,
    /// The first round may begin a new history, which must happen in every space or in none.
    may_split: bool,
}

#[derive(Default)]
pub(super) struct Round {
    pub batches: Vec<Vec<u8>>,
    pub verdict: Verdict,
}

impl Rounds {
    pub fn new(guard: Arc<DiskGuard>) -> Rounds {
        Rounds { next: Mutex::default(), bell: Notify::new(), guard }
    }

    /// Begins the next round if it is due. With `strays`, changes that nobody waits for make it so.
    pub fn begin(&self, in_flight: usize, strays: bool) -> Option<Round> {
        let mut next = self.next.lock();
        let is_due = match in_flight {
            0 => next.is_awaited || (strays && next.bytes > 0) || next.bytes >= WORTH_OVERLAPPING,
            _ => in_flight < MOST_IN_FLIGHT && next.bytes >= WORTH_OVERLAPPING,
        };
        is_due.then(|| std::mem::replace(&mut *next, Next { may_split: true, ..Next::default() }).round)
    }

    /// Fails the round that has not begun, and with it every later reply.
    pub fn close(&self) {
        _ = self.next.lock().round.verdict.set(false);
    }
}

impl Journal for Rounds {
    fn append(&self, chunk: Chunk<'_>) -> LogPosition {
        let Next { round, bytes, may_split, .. } = &mut *self.next.lock();
        if round.batches.last().is_none_or(|batch| batch.len() >= BATCH_BYTES && *may_split) {
            round.batches.push(Vec::with_capacity(1 << 10));
        }
        if let Some(batch) = round.batches.last_mut() {
            push_chunk(batch, chunk);
        }
        let before = std::mem::replace(bytes, *bytes + chunk.records.len().max(1));
        if before < WORTH_OVERLAPPING && *bytes >= WORTH_OVERLAPPING {
            self.bell.notify_one();
        }
        LogPosition::default()
    }

    fn settle(&self, _: LogPosition) -> Settling<'_> {
        let mut next = self.next.lock();
        let (verdict, was_awaited) = (next.round.verdict.clone(), std::mem::replace(&mut next.is_awaited, true));
        drop(next);
        if !was_awaited {
            self.bell.notify_one();
        }
        Box::pin(async move {
            let message = "this node stopped leading before a majority had confirmed the request; \
                           repeat it with the same request_id";
            if *verdict.wait().await { Ok(()) } else { Err(Error::new(Code::InDoubt, message)) }
        })
    }

    fn is_replicated(&self) -> bool {
        true
    }

    fn shortage(&self) -> Option<Error> {
        self.guard.shortage()
    }
}
