//! What became of requests that had an id, so that a repeat has no second effect.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use foldhash::HashMap;

use super::recovery::MEMO_KEYS;
use super::waiters::Arrival;
use super::{Answer, CallerId, Space};
use crate::codec::{Decoder, put_bytes, put_entry, put_number};
use crate::entry::Entry;
use crate::error::{Code, Error, invalid, refuse};
use crate::json::write_array;
use crate::record::{Action, Damaged};
use crate::request::{Request, RequestId, Verb};
use crate::time::{Now, Span, Time};
use crate::token::{Id, TxnToken};

const WINDOW: Span = Span::seconds(120);

/// What `cancel` needs to take a request back.
#[derive(Debug, Default)]
pub(super) struct Undo {
    pub taken: Vec<Entry>,
    /// With their fences.
    pub claimed: Vec<(Id, u64)>,
    /// A reader, and the turns that it was given.
    pub read: Option<(ArcStr, Vec<u64>)>,
    /// The takes were inside this transaction.
    pub txn: Option<TxnToken>,
}

#[derive(Debug)]
pub(super) enum Fate {
    /// Nothing came of it, so a repeat runs afresh.
    Open,
    Waiting(Arrival),
    Done(Kept, Option<Box<Undo>>),
    /// A read was answered. A repeat reads again, but must not wait: its client has stopped listening for it.
    Seen,
    NoMatch,
    Refused(Error),
    Cancelled,
}

/// A result, as it is remembered.
#[derive(Debug)]
pub(super) enum Kept {
    Text(Box<[u8]>),
    /// The entries in its `Undo`. Keeping their text too would make a space grow as it is drained.
    Taken {
        as_array: bool,
    },
}

impl Kept {
    fn show(&self, undo: Option<&Undo>, now: Now, out: &mut Vec<u8>) {
        let taken = undo.iter().flat_map(|undo| &undo.taken);
        match self {
            Kept::Text(text) => out.extend_from_slice(text),
            Kept::Taken { as_array: true } => write_array(taken, out, |entry, out| entry.show(now, out)),
            Kept::Taken { as_array: false } => taken.for_each(|entry| entry.show(now, out)),
        }
    }
}

/// The latest request under one id or slot.
#[derive(Debug)]
pub(super) struct Memo {
    /// Its key in the journal; 0 if it has never been stored.
    key: u64,
    pub counter: u64,
    fingerprint: u64,
    pub fate: Fate,
    /// Whether the journal holds this very fate.
    stored: bool,
    until: Time,
    /// Its time in `Repeats::deadlines`, which is only moved when it comes up.
    queued: Time,
}

#[derive(Debug, Default)]
pub(super) struct Repeats {
    pub memos: HashMap<ArcStr, Memo>,
    deadlines: BTreeSet<(Time, ArcStr)>,
    pub bytes: usize,
}

impl Fate {
    fn weight(&self) -> usize {
        match self {
            Fate::Done(kept, undo) => {
                let text = if let Kept::Text(text) = kept { text.len() } else { 0 };
                text + undo.iter().flat_map(|undo| &undo.taken).map(Entry::weight).sum::<usize>()
            }
            _ => 0,
        }
    }
}

fn weight(name: &str) -> usize {
    2 * size_of::<Memo>() + name.len()
}

impl Repeats {
    pub fn is_empty(&self) -> bool {
        self.memos.is_empty()
    }

    #[inline]
    pub fn next_deadline(&self) -> Time {
        self.deadlines.first().map_or(Time::NEVER, |(time, _)| *time)
    }

    fn set(&mut self, id: &RequestId, fate: Fate, now: Time) -> &mut Memo {
        let until = now.after(WINDOW);
        let memo = self.memos.entry(id.name.clone()).or_insert_with(|| {
            self.bytes += weight(&id.name);
            self.deadlines.insert((until, id.name.clone()));
            Memo { key: 0, counter: 0, fingerprint: 0, fate: Fate::Open, stored: false, until, queued: until }
        });
        self.bytes = self.bytes + fate.weight() - memo.fate.weight();
        *memo =
            Memo { counter: id.counter.unwrap_or(0), fingerprint: id.fingerprint, fate, stored: false, until, ..*memo };
        memo
    }

    pub fn remove(&mut self, name: &ArcStr) -> Option<Memo> {
        let memo = self.memos.remove(name)?;
        self.deadlines.remove(&(memo.queued, name.clone()));
        self.bytes -= weight(name) + memo.fate.weight();
        Some(memo)
    }

    /// From then on the request cannot be taken back, though a repeat still gets its result.
    pub fn take_undo(&mut self, name: &str, now: Now) -> Option<Box<Undo>> {
        let fate = &mut self.memos.get_mut(name)?.fate;
        let before = fate.weight();
        let Fate::Done(kept, undo) = fate else { return None };
        let (undo, mut text) = (undo.take()?, Vec::new());
        kept.show(Some(&undo), now, &mut text);
        *kept = Kept::Text(text.into());
        self.bytes = self.bytes + fate.weight() - before;
        Some(undo)
    }

    /// The window counts serving time, so it starts again with a restart.
    pub fn restart_windows(&mut self, now: Time) {
        self.memos.values_mut().for_each(|memo| memo.until = now.after(WINDOW));
    }

    /// The key and value of each stored memo.
    pub fn records(&self) -> impl Iterator<Item = (u64, Vec<u8>)> {
        self.memos.iter().filter(|(_, memo)| memo.stored).map(|(name, memo)| {
            let mut value = Vec::new();
            memo.encode(name, &mut value);
            (memo.key, value)
        })
    }

    pub fn restore(&mut self, key: u64, value: &[u8], now: Time) -> Result<(), Damaged> {
        let mut from = Decoder(value);
        let id = RequestId { name: from.text()?.into(), counter: Some(from.number()?), fingerprint: from.number()? };
        let fate = match from.number()? {
            0 => Fate::Cancelled,
            1 => Fate::Done(Kept::Text(from.bytes()?.into()), None),
            2 => Fate::Done(Kept::Text(from.bytes()?.into()), Some(Box::new(Undo::decode(&mut from)?))),
            form @ (3 | 4) => Fate::Done(Kept::Taken { as_array: form == 4 }, Some(Box::new(Undo::decode(&mut from)?))),
            _ => return Err(Damaged("a remembered request has an unknown outcome")),
        };
        let memo = self.set(&id, fate, now);
        (memo.key, memo.stored) = (key, true);
        Ok(())
    }
}

impl Memo {
    fn encode(&self, name: &str, out: &mut Vec<u8>) {
        put_bytes(out, name);
        put_number(out, self.counter);
        put_number(out, self.fingerprint);
        let Fate::Done(kept, undo) = &self.fate else { return out.push(0) };
        match kept {
            Kept::Text(text) => {
                out.push(1 + u8::from(undo.is_some()));
                put_bytes(out, text);
            }
            Kept::Taken { as_array } => out.push(3 + u8::from(*as_array)),
        }
        undo.iter().for_each(|undo| undo.encode(out));
    }
}

impl Undo {
    fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.claimed.is_empty() && self.read.is_none()
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_number(out, self.taken.len() as u64);
        for entry in &self.taken {
            put_number(out, entry.id.0);
            put_entry(out, entry);
        }
        put_number(out, self.claimed.len() as u64);
        self.claimed.iter().flat_map(|(id, fence)| [id.0, *fence]).for_each(|number| put_number(out, number));
        let (reader, turns) = self.read.as_ref().map_or(("", &[][..]), |(reader, turns)| (reader, turns));
        put_bytes(out, reader);
        put_number(out, turns.len() as u64);
        turns.iter().for_each(|turn| put_number(out, *turn));
    }

    fn decode(from: &mut Decoder<'_>) -> Result<Undo, Damaged> {
        let taken = (0..from.number()?)
            .map(|_| from.number().and_then(|id| from.entry(Id(id), |name| name.into())))
            .collect::<Result<_, _>>()?;
        let claimed =
            (0..from.number()?).map(|_| Ok((Id(from.number()?), from.number()?))).collect::<Result<_, _>>()?;
        let reader = from.text()?;
        let turns = (0..from.number()?).map(|_| from.number()).collect::<Result<_, _>>()?;
        Ok(Undo { taken, claimed, read: (!reader.is_empty()).then(|| (reader.into(), turns)), txn: None })
    }
}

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
        let in_transaction = request.txn.is_some() || request.op == crate::operation::Op::Begin;
        let kept = match request.action.fetch().filter(|fetch| fetch.verb == Verb::Take) {
            Some(take) => Kept::Taken { as_array: take.limit.is_some() },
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
        let now = self.now.time;
        for _ in 0..most {
            let Some((_, name)) = self.repeats.deadlines.first().filter(|(time, _)| *time <= now).cloned() else {
                return;
            };
            self.repeats.deadlines.pop_first();
            let Some(memo) = self.repeats.memos.get_mut(&name) else { continue };
            memo.queued = if matches!(memo.fate, Fate::Waiting(_)) { now.after(WINDOW) } else { memo.until };
            if memo.queued > now {
                self.repeats.deadlines.insert((memo.queued, name));
            } else if let Some(memo) = self.repeats.remove(&name).filter(|memo| memo.key != 0) {
                self.log.record(Action::Delete, memo.key, |out| put_bytes(out, &name));
            }
        }
    }
}
