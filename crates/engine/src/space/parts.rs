//! The parts of a space, and how a commit reaches each.

use std::collections::BTreeMap;

use arcstr::ArcStr;

use tupled_model::entry::Entry;
use tupled_model::error::Error;
use tupled_model::event::EventKind;
use tupled_model::limits::Limits;
use tupled_model::log_record::Chunk;
use tupled_model::response::{Reply, Response};
use tupled_model::time::{Now, Time};
use tupled_model::token::Id;

use crate::budget::{SLICE, SlowMatch};
use crate::change::Change;
use crate::config::Settings;
use crate::draft::Draft;
use crate::halt::CallerId;
use crate::history::{Event, History};
use crate::log::Log;
use crate::operations::readers::Hints;
use crate::operations::rules;
use crate::requests::{Finished, RequestLog};
use crate::shares::Shares;
use crate::tap::Tap;
use crate::timings::Timings;
use crate::transactions::Transactions;
use crate::waiters::Waiters;

#[derive(Clone, Debug)]
pub enum Answer {
    Done(Response),
    NoMatch,
    /// It will come from [`Space::replies`].
    Later,
}

/// Work that would hold up the space, for another thread to do.
pub enum Chore {
    /// Its verdict goes to [`Space::resume_with`], with the caller.
    Match(CallerId, Box<SlowMatch>),
    /// Dropping it frees much memory.
    Free(Box<dyn Send>),
}

pub struct Space {
    pub(super) draft: Draft,
    pub(super) log: Log,
    pub(super) history: History,
    pub(super) waiters: Waiters,
    pub(super) transactions: Transactions,
    pub(super) requests: RequestLog,
    pub(super) finished: Finished,
    pub(super) reader_hints: Hints,
    /// Durable values that a layer keeps beside the entries.
    pub(super) metadata: BTreeMap<u64, Box<[u8]>>,
    pub(super) metadata_bytes: usize,
    pub(super) tap: Option<Tap>,
    /// The memory that a layer holds on this space's behalf.
    pub layer_bytes: usize,
    /// Likewise its map of the linked spaces.
    pub map_bytes: usize,
    pub(super) replies: Vec<(CallerId, Reply)>,
    pub(super) chores: Vec<Chore>,
    pub(super) tidy_at: Time,
    /// How far the history had come when the timers last ran.
    pub(super) timers_ran_at: u64,
    pub(super) timings: Timings,
    /// How many records have gone early for want of memory, since this process began.
    pub(super) records_shed: u64,
    /// Even a request that adds no entry gets the shortage, if its result would have to be remembered under a new plain id.
    pub(super) is_exhausted: bool,
    /// Why callers may not change this space, if they may not.
    pub read_only: Option<ArcStr>,
    /// What requests that add data get while a layer has closed the space to them, as in a shortage.
    pub closure: Option<Box<Error>>,
}

impl Space {
    /// An empty space. `seed` must be random, since it keeps this history apart from all others.
    /// Unless `logged`, it makes no records.
    pub fn new(name: &str, limits: Limits, now: Now, seed: u64, logged: bool, shares: Shares) -> Space {
        let mut draft = Draft::new(name.into(), limits, now, seed, shares);
        let mut space = Space {
            transactions: Transactions::new(&mut draft.random),
            draft,
            log: Log::new(logged),
            history: History::default(),
            waiters: Waiters::default(),
            requests: RequestLog::default(),
            finished: Finished::default(),
            reader_hints: Hints::default(),
            metadata: BTreeMap::new(),
            metadata_bytes: 0,
            tap: None,
            layer_bytes: 0,
            map_bytes: 0,
            replies: Vec::new(),
            chores: Vec::new(),
            tidy_at: Time::NEVER,
            timers_ran_at: 0,
            timings: Timings::default(),
            records_shed: 0,
            is_exhausted: false,
            read_only: None,
            closure: None,
        };
        space.begin_history();
        space
    }

    /// Ids and fences start from the clock, which never goes back and runs faster than they are
    /// issued. So they stay above all earlier ones even when the record of those is gone.
    pub(super) fn begin_history(&mut self) {
        // A later time than the year 3000 would not fit in an id.
        let now = self.now().time.0.clamp(1, 1 << 45);
        let Draft { counters, random, .. } = &mut self.draft;
        counters.history = random.u64(1..1 << 40);
        counters.serial = counters.serial.max((now << 14) + random.u64(..1 << 13));
        // Below 2^53 for two centuries, so that every language reads a fence exactly.
        counters.fence = counters.fence.max(now * 1000);
        self.history.renumber(counters.history, self.history.kept().end);
        self.history.shed(0);
    }

    /// Sets what requests that add data get while memory or disk is short, and whether memory is wholly used up.
    #[inline]
    pub fn set_shortage(&mut self, shortage: Option<Error>, is_exhausted: bool) {
        (self.draft.shortage, self.is_exhausted) = (self.closure.as_deref().cloned().or(shortage), is_exhausted);
    }

    #[inline]
    pub(super) fn commit(&mut self) {
        self.commit_keeping(false);
    }

    /// With `keeps_taken`, a stored result is about to refer to each entry that is taken.
    #[inline]
    pub(super) fn commit_keeping(&mut self, keeps_taken: bool) {
        let (now, Space { draft, log, history, waiters, finished, timings, tap, .. }) = (self.now().time, self);
        rules::react_to_rest(draft);
        draft.commit_gates(|gate, templates| waiters.groups.notice_opening(gate, templates));
        draft.budget.left = 64 * SLICE;
        draft.commit(|change, store, budget, counters| {
            log.change(&change, keeps_taken, &mut counters.serial);
            waiters.groups.notice(&change, store, budget);
            timings.observe(&change, now);
            if let Some(tap) = tap {
                tap.notice(&change);
            }
            log.weight += chronicle(change, now, history, finished);
        });
    }

    /// Hands over the records made since the last flush, if there are any. They must be stored whole, and in order.
    #[inline]
    pub fn flush<T>(&mut self, store: impl FnOnce(Chunk<'_>) -> T) -> Option<T> {
        self.log.flush(self.draft.counters, self.history.kept().end, |records, weight| {
            store(Chunk { space: &self.draft.name, now: self.draft.now(), weight, records })
        })
    }

    pub fn has_replies(&self) -> bool {
        !self.replies.is_empty()
    }

    /// The answers to earlier requests that have become ready.
    pub fn replies(&mut self) -> impl Iterator<Item = (CallerId, Reply)> + '_ {
        self.replies.drain(..)
    }

    #[inline]
    pub fn chores(&mut self) -> Vec<Chore> {
        std::mem::take(&mut self.chores)
    }

    /// A running total, in units of at most about a microsecond.
    #[inline]
    pub fn work_done(&self) -> usize {
        self.draft.budget.spent
    }

    pub fn name(&self) -> &str {
        &self.draft.name
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.draft.now()
    }

    pub fn settings(&self) -> &Settings {
        &self.draft.config().settings
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// An entry that has not expired.
    pub fn get(&self, id: Id) -> Option<&Entry> {
        self.draft.get(id)
    }

    pub fn entry_count(&self) -> usize {
        self.draft.store().len()
    }

    /// Roughly the bytes of memory in use.
    #[inline]
    pub fn weight(&self) -> usize {
        let parts =
            self.draft.contents().weight() + self.history.bytes() + self.waiters.weight() + self.log.buffer_bytes();
        // Twice, for the first nodes of its maps and for what holds it.
        let of_layers = self.metadata_bytes + self.layer_bytes + self.map_bytes;
        2 * size_of::<Space>() + 1024 + parts + self.requests.bytes() + self.transactions.bytes() + of_layers
    }

    /// Changes a value with no record of it. Says whether there was one.
    pub(super) fn apply_metadata(&mut self, number: u64, value: Option<&[u8]>) -> bool {
        let weight = |value: Option<&[u8]>| value.map_or(0, |value| 56 + value.len());
        let old = match value {
            Some(value) => self.metadata.insert(number, value.into()),
            None => self.metadata.remove(&number),
        };
        self.metadata_bytes = self.metadata_bytes + weight(value) - weight(old.as_deref());
        old.is_some()
    }

    /// Whether forgetting this space would lose nothing.
    pub fn is_blank(&self) -> bool {
        self.holds_nothing() && !self.log.is_stored()
    }

    pub(super) fn holds_nothing(&self) -> bool {
        self.is_emptied() && self.history.kept().end == 0 && !self.log.followed
    }

    /// Whether nothing but old cursors could tell it from a new space.
    pub(super) fn is_emptied(&self) -> bool {
        self.draft.contents().is_empty()
            && self.metadata.is_empty()
            && self.requests.is_empty()
            && self.waiters.is_empty()
            && self.transactions.len() == 0
            && self.read_only.is_none()
            && self.tap.is_none()
    }
}

/// Adds a change to the history if it is an event, and gives its weight.
#[inline]
pub(super) fn chronicle(change: Change, at: Time, history: &mut History, finished: &mut Finished) -> usize {
    let Change { kind, before, after, .. } = change;
    if let Some(claim) = before.as_ref().filter(|_| kind.is_ack()).and_then(|entry| entry.status().claim.as_ref()) {
        finished.add_ack(claim);
    }
    let after = after.filter(|after| !after.state().is_record() || after.is_shown_record());
    let (kind, entry, before) = match (kind.event(), after, before) {
        (Some(kind), Some(after), before) => (kind, after, before.filter(|_| kind == EventKind::Updated).map(Box::new)),
        (Some(kind), None, Some(before)) => (kind, before, None),
        _ => return 0,
    };
    history.push(Event { kind, at, entry, before })
}
