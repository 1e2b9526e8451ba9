//! The packets that wait for one connection's socket, in order. Each goes only once its round is durable.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use bytes::Bytes;
use parking_lot::Mutex;

/// A larger payload is shared between outboxes, and not copied into each.
pub(crate) const LARGEST_COPIED: usize = 2 << 10;
const LARGEST_PIECE: usize = 64 << 10;

/// A batch of changes that become durable together. Round zero always is.
pub(crate) type Round = u64;

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub bytes: usize,
    pub messages: usize,
    /// The bytes of packets that are not messages.
    pub replies: usize,
}

impl Tally {
    fn change(&mut self, by: Tally, apply: fn(usize, usize) -> usize) {
        *self = Tally {
            bytes: apply(self.bytes, by.bytes),
            messages: apply(self.messages, by.messages),
            replies: apply(self.replies, by.replies),
        };
    }
}

pub(crate) struct Outbox {
    inner: Mutex<Inner>,
    /// The bytes in all outboxes.
    backlog: Arc<AtomicUsize>,
}

#[derive(Default)]
struct Inner {
    pieces: VecDeque<(Round, Bytes, Tally)>,
    /// The last piece, which is still growing.
    tail: Vec<u8>,
    in_tail: Tally,
    round: Round,
    /// Of all that is here, or that the connection has taken and not yet sent.
    total: Tally,
    taken: Tally,
    waker: Option<Waker>,
    is_closed: bool,
    has_more: bool,
}

impl Inner {
    fn seal(&mut self) {
        if !self.tail.is_empty() {
            let (bytes, tally) = (std::mem::take(&mut self.tail), std::mem::take(&mut self.in_tail));
            self.pieces.push_back((self.round, bytes.into(), tally));
        }
    }

    /// Says whether it was not yet waiting for this round.
    fn hold_until(&mut self, round: Round) -> bool {
        let is_later = round > self.round;
        if is_later {
            self.seal();
            self.round = round;
        }
        is_later
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

/// What a connection learns as it takes what it may send.
pub(crate) struct Status {
    pub is_empty: bool,
    /// The broker has retained messages to add.
    pub has_more: bool,
}

impl Outbox {
    pub fn new(backlog: Arc<AtomicUsize>) -> Arc<Outbox> {
        Arc::new(Outbox { inner: Mutex::default(), backlog })
    }

    pub fn tally(&self) -> Tally {
        self.inner.lock().total
    }

    /// The messages and bytes that count against a queue's limits. A burst is no backlog until the socket is full.
    pub fn backlog(&self) -> (usize, usize) {
        let inner = self.inner.lock();
        (if inner.taken.bytes > 0 { inner.total.messages } else { 0 }, inner.total.bytes)
    }

    /// Adds a packet, which is a message if it has a payload. Says whether the outbox has begun to wait for `round`.
    #[inline]
    pub fn push(&self, round: Round, payload: Option<&Bytes>, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let inner = &mut *self.inner.lock();
        let (begins_wait, start) = (inner.hold_until(round), inner.tail.len());
        if start == 0 {
            inner.tail.reserve(256);
        }
        write(&mut inner.tail);
        let shared = payload.filter(|payload| payload.len() > LARGEST_COPIED);
        if let (Some(payload), None) = (payload, shared) {
            inner.tail.extend_from_slice(payload);
        }
        let bytes = inner.tail.len() - start + shared.map_or(0, Bytes::len);
        let tally =
            Tally { bytes, messages: payload.is_some().into(), replies: if payload.is_some() { 0 } else { bytes } };
        inner.in_tail.change(tally, usize::wrapping_add);
        inner.total.change(tally, usize::wrapping_add);
        self.backlog.fetch_add(bytes, Relaxed);
        if shared.is_some() || inner.tail.len() >= LARGEST_PIECE {
            inner.seal();
            inner.pieces.extend(shared.map(|payload| (inner.round, payload.clone(), Tally::default())));
        }
        if round == 0 {
            inner.wake();
        }
        begins_wait
    }

    /// Moves what may be sent to `sending`, which the connection has emptied. It is woken when there is more.
    pub fn take(&self, durable: impl FnOnce() -> Round, sending: &mut VecDeque<Bytes>, waker: &Waker) -> Status {
        let inner = &mut *self.inner.lock();
        // Read under the lock, or the wake-up for a round that has just ended could be missed.
        let (durable, sent) = (durable(), std::mem::take(&mut inner.taken));
        inner.total.change(sent, usize::wrapping_sub);
        self.backlog.fetch_sub(sent.bytes, Relaxed);
        while let Some((_, bytes, tally)) = inner.pieces.pop_front_if(|(round, ..)| *round <= durable) {
            inner.taken.change(tally, usize::wrapping_add);
            sending.push_back(bytes);
        }
        if inner.round <= durable && !inner.tail.is_empty() {
            inner.taken.change(std::mem::take(&mut inner.in_tail), usize::wrapping_add);
            sending.push_back(std::mem::take(&mut inner.tail).into());
        }
        let is_empty = inner.total.bytes == 0;
        if is_empty {
            (inner.pieces, *sending) = Default::default();
        }
        inner.waker.get_or_insert_with(|| waker.clone()).clone_from(waker);
        Status { is_empty, has_more: is_empty && std::mem::take(&mut inner.has_more) }
    }

    /// The connection is woken when it comes to be, even while its socket is full.
    pub fn is_closed(&self, waker: &Waker) -> bool {
        let inner = &mut *self.inner.lock();
        inner.waker.get_or_insert_with(|| waker.clone()).clone_from(waker);
        inner.is_closed
    }

    pub fn wake(&self) {
        self.inner.lock().wake();
    }

    /// Has the connection call on the broker once all of this has been sent.
    pub fn promise_more(&self) {
        let inner = &mut *self.inner.lock();
        inner.has_more = true;
        inner.wake();
    }

    /// Has the connection end once all of this has been sent.
    pub fn close(&self) {
        let inner = &mut *self.inner.lock();
        inner.is_closed = true;
        inner.wake();
    }

    /// Drops what waits for a round that will never be durable.
    pub fn abandon(&self, durable: Round) {
        let inner = &mut *self.inner.lock();
        inner.seal();
        while let Some((_, _, tally)) = inner.pieces.pop_back_if(|(round, ..)| *round > durable) {
            inner.taken.change(tally, usize::wrapping_add);
        }
        inner.round = 0;
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        self.backlog.fetch_sub(self.inner.get_mut().total.bytes, Relaxed);
    }
}
