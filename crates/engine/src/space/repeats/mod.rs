//! What became of requests that had an id, so that a repeat has no second effect.

mod memos;
mod stored;

use self::memos::Kept;
pub(super) use self::memos::{Fate, Repeats, Undo};
use super::recovery::MEMO_KEYS;
use super::waiters::Arrival;
use super::{Answer, CallerId, Space};
use crate::codec::put_bytes;
use crate::error::{Code, Error, invalid, refuse};
use crate::operation::Op;
use crate::record::Action;
use crate::request::{Request, RequestId, Verb};
use crate::time::Span;

impl Space {
    /// Answers a request that has been seen before, or is stale. `None` means that it should run.
    pub(super) fn recognise(
        &mut self,
        caller: CallerId,
        request: &mut Request,
        out: &mut Vec<u8>,
    ) -> Option<Result<Answer, Error>> {
        let Request { id: Some(id), .. } = request else { return None };
        let memo = self.repeats.memos.get(&id.name)?;
        let counter = id.counter.unwrap_or(0);
        if counter > memo.counter {
            if let Fate::Waiting(arrival) = memo.fate {
                self.waiters.take(arrival).into_iter().for_each(|waiter| self.time_out(waiter));
            }
            return None;
        }
        Some(match &memo.fate {
            _ if counter < memo.counter => {
                Err(refuse!(TryAgain, "the client has since sent a newer request on this slot, so this copy is stale"))
            }
            Fate::Cancelled if request.op.may_not_match() => Ok(Answer::NoMatch),
            Fate::Cancelled => Err(refuse!(Conflict, "the request with this id was cancelled; use a new id")),
            Fate::Open => return None,
            _ if memo.fingerprint != id.fingerprint => {
                Err(invalid!("request_id: it has been used for a different request; use a new id"))
            }
            Fate::NoMatch => Ok(Answer::NoMatch),
            Fate::Refused(error) => Err(error.clone()),
            Fate::Seen => {
                request.wait = Span::ZERO;
                return None;
            }
            Fate::Done(kept, undo) => {
                kept.show(undo.as_deref(), self.now, out);
                Ok(Answer::Done)
            }
            Fate::Waiting(arrival) => {
                let replaced = self.waiters.take_over(*arrival, caller, self.now.time.after(request.wait))?;
                self.replies
                    .push((replaced, Err(refuse!(TryAgain, "a repeat of this request has taken over its wait"))));
                Ok(Answer::Later)
            }
        })
    }

    #[inline]
    pub(super) fn remember(&mut self, request: &Request, reply: &[u8]) {
        let Some(id) = &request.id else { return };
        let undo = self.undo.take();
        if !request.has_effect() {
            return self.note_fruitless(request, if request.op.may_not_match() { Fate::Seen } else { Fate::Open });
        }
        let undo = undo.filter(|undo| !undo.is_empty()).map(|undo| Box::new(Undo { txn: request.txn, ..undo }));
        // A restart ends every transaction, and a repeat must then be told so.
        let in_transaction = request.txn.is_some() || request.op == Op::Begin;
        let kept = match request.action.fetch().filter(|fetch| fetch.verb == Verb::Take) {
            Some(take) => Kept::Taken { as_array: take.limit.is_some() },
            None if undo.is_none() => Kept::of(reply),
            None => Kept::Text(reply.into()),
        };
        self.settle_memo(id, Fate::Done(kept, undo), !in_transaction);
    }

    pub(super) fn settle_memo(&mut self, id: &RequestId, fate: Fate, durable: bool) {
        let memo = self.repeats.set(id, fate, self.now.time);
        if durable && self.log.is_enabled() {
            if memo.key == 0 {
                self.serial += 1;
                memo.key = MEMO_KEYS | self.serial;
            }
            memo.stored = true;
            self.log.record(Action::Put, memo.key, |out| memo.encode(&id.name, out));
        }
    }

    pub(super) fn note_waiting(&mut self, request: &Request, arrival: Arrival) {
        request.id.iter().for_each(|id| self.settle_memo(id, Fate::Waiting(arrival), false));
    }

    pub(super) fn note_abandoned(&mut self, request: &Request) {
        self.note_fruitless(request, Fate::Open);
    }

    pub(super) fn note_no_match(&mut self, request: &Request) {
        self.note_fruitless(request, Fate::NoMatch);
    }

    pub(super) fn note_refusal(&mut self, request: &Request, error: Error) -> Error {
        if request.id.is_some() {
            self.note_fruitless(
                request,
                if error.code == Code::TryAgain { Fate::Open } else { Fate::Refused(error.clone()) },
            );
        }
        error
    }

    /// Only a slot remembers a request that had no effect.
    fn note_fruitless(&mut self, request: &Request, fate: Fate) {
        match &request.id {
            Some(id) if id.counter.is_some() => self.settle_memo(id, fate, false),
            Some(id) => _ = self.repeats.remove(&id.name),
            None => {}
        }
    }

    pub(super) fn forget_old_requests(&mut self, most: usize) {
        self.repeats.forget_old(self.now.time, most, |key, name| {
            self.log.record(Action::Delete, key, |out| put_bytes(out, name));
        });
    }
}
