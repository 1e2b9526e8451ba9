//! The recent changes of a space, for `follow`.

use std::collections::VecDeque;

use crate::entry::Entry;
use crate::time::Time;

/// The numbers are stored, and 0 stands for a change that is no event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    Written = 1,
    Updated = 2,
    Ready = 3,
    Claimed = 4,
    Released = 5,
    Dead = 6,
    Taken = 7,
    Acked = 8,
    Deleted = 9,
    Expired = 10,
    Moved = 11,
}

impl EventKind {
    pub const ALL: [EventKind; 11] = {
        use EventKind::*;
        [Written, Updated, Ready, Claimed, Released, Dead, Taken, Acked, Deleted, Expired, Moved]
    };

    pub fn name(self) -> &'static str {
        ["written", "updated", "ready", "claimed", "released", "dead", "taken", "acked", "deleted", "expired", "moved"]
            [self as usize - 1]
    }

    pub fn removes(self) -> bool {
        match self {
            Self::Written | Self::Updated | Self::Ready | Self::Claimed | Self::Released | Self::Dead => false,
            Self::Taken | Self::Acked | Self::Deleted | Self::Expired | Self::Moved => true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub kind: EventKind,
    pub at: Time,
    /// As it is after the change, or as it last was.
    pub entry: Entry,
    /// For an update, which may take the entry out of a follower's template.
    pub before: Option<Box<Entry>>,
}

impl Event {
    fn weight(&self) -> usize {
        size_of::<Event>() - size_of::<Entry>()
            + self.entry.weight()
            + self.before.as_ref().map_or(0, |before| before.weight())
    }
}

#[derive(Debug, Default)]
pub struct History {
    /// Random, and in every cursor and claim. It changes whenever changes may have been lost.
    pub(crate) id: u64,
    /// The number of the next event.
    pub(crate) next: u64,
    events: VecDeque<Event>,
    pub(crate) bytes: usize,
    /// Since this process began, by kind.
    pub(crate) totals: [u64; EventKind::ALL.len()],
}

impl History {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The numbers of the events kept.
    pub fn kept(&self) -> std::ops::Range<u64> {
        self.next.saturating_sub(self.events.len() as u64)..self.next
    }

    /// `None` if some of those events are no longer kept, or `number` was never reached.
    pub fn since(&self, number: u64) -> Option<impl Iterator<Item = &Event>> {
        let newer = usize::try_from(self.next.checked_sub(number)?).ok()?;
        Some(self.events.range(self.events.len().checked_sub(newer)?..))
    }

    /// Gives the event's weight.
    pub(crate) fn push(&mut self, event: Event) -> usize {
        let weight = event.weight();
        self.bytes += weight;
        self.next += 1;
        self.totals[event.kind as usize - 1] += 1;
        self.events.push_back(event);
        weight
    }

    #[inline]
    pub(crate) fn trim(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes
            && let Some(event) = self.events.pop_front()
        {
            self.bytes -= event.weight();
        }
    }

    pub(crate) fn shed(&mut self, most_bytes: usize) {
        self.trim(most_bytes);
        if self.events.len() < self.events.capacity() / 4 {
            self.events.shrink_to_fit();
        }
    }
}
