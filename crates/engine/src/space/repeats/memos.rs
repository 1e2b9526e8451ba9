//! The remembered requests, each kept until its window has passed.

use std::collections::BTreeSet;

use arcstr::ArcStr;
use foldhash::HashMap;

use crate::entry::Entry;
use crate::error::Error;
use crate::json::write_array;
use crate::request::RequestId;
use crate::space::waiters::Arrival;
use crate::time::{Now, Span, Time};
use crate::token::{Id, TxnToken};

const WINDOW: Span = Span::seconds(120);

/// What `cancel` needs to take a request back.
#[derive(Debug, Default)]
pub(in crate::space) struct Undo {
    pub taken: Vec<Entry>,
    /// With their fences.
    pub claimed: Vec<(Id, u64)>,
    /// A reader, and the turns that it was given.
    pub read: Option<(ArcStr, Vec<u64>)>,
    /// The takes were inside this transaction.
    pub txn: Option<TxnToken>,
}

impl Undo {
    pub(super) fn is_empty(&self) -> bool {
        self.taken.is_empty() && self.claimed.is_empty() && self.read.is_none()
    }
}

#[derive(Debug)]
pub(in crate::space) enum Fate {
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
pub(in crate::space) enum Kept {
    Text(Box<[u8]>),
    /// The entries in its `Undo`. Keeping their text too would make a space grow as it is drained.
    Taken {
        as_array: bool,
    },
    /// The result of writing a new entry, which as text would be a sixth of all that such a write stores.
    Written(Id),
}

const AROUND_ID: [&str; 2] = [r#"{"id":""#, r#"","version":1}"#];

impl Kept {
    pub(super) fn of(reply: &[u8]) -> Kept {
        let id =
            reply.strip_prefix(AROUND_ID[0].as_bytes()).and_then(|rest| rest.strip_suffix(AROUND_ID[1].as_bytes()));
        let id = id.and_then(|id| str::from_utf8(id).ok()).map(Id::parse).filter(|id| *id != Id(0));
        id.map_or_else(|| Kept::Text(reply.into()), Kept::Written)
    }

    pub(super) fn show(&self, undo: Option<&Undo>, now: Now, out: &mut Vec<u8>) {
        let taken = undo.iter().flat_map(|undo| &undo.taken);
        match self {
            Kept::Text(text) => out.extend_from_slice(text),
            Kept::Written(id) => {
                out.extend([AROUND_ID[0].as_bytes(), id.spelled().as_ref(), AROUND_ID[1].as_bytes()].concat())
            }
            Kept::Taken { as_array: true } => write_array(taken, out, |entry, out| entry.show(now, out)),
            Kept::Taken { as_array: false } => taken.for_each(|entry| entry.show(now, out)),
        }
    }
}

/// The latest request under one id or slot.
#[derive(Debug)]
pub(in crate::space) struct Memo {
    /// Its key in the journal; 0 if it has never been stored.
    pub(super) key: u64,
    pub counter: u64,
    pub(super) fingerprint: u64,
    pub fate: Fate,
    /// Whether the journal holds this very fate.
    pub(super) stored: bool,
    until: Time,
    /// Its time in `Repeats::deadlines`, which is only moved when it comes up.
    queued: Time,
}

#[derive(Debug, Default)]
pub(in crate::space) struct Repeats {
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

    pub(super) fn set(&mut self, id: &RequestId, fate: Fate, now: Time) -> &mut Memo {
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

    /// Makes every request so far final, as [`Repeats::take_undo`] does.
    pub fn discard_undos(&mut self, now: Now) {
        let names: Vec<ArcStr> = self.memos.keys().cloned().collect();
        names.iter().for_each(|name| _ = self.take_undo(name, now));
    }

    /// Looks at up to `most` memos whose window may have passed. `unstore` gets the key and name of each stored one that goes.
    pub(super) fn forget_old(&mut self, now: Time, most: usize, mut unstore: impl FnMut(u64, &str)) {
        for _ in 0..most {
            let Some((_, name)) = self.deadlines.first().filter(|(time, _)| *time <= now).cloned() else { return };
            self.deadlines.pop_first();
            let Some(memo) = self.memos.get_mut(&name) else { continue };
            memo.queued = if matches!(memo.fate, Fate::Waiting(_)) { now.after(WINDOW) } else { memo.until };
            if memo.queued > now {
                self.deadlines.insert((memo.queued, name));
            } else if let Some(memo) = self.remove(&name).filter(|memo| memo.key != 0) {
                unstore(memo.key, &name);
            }
        }
    }
}
