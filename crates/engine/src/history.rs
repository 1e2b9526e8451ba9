//! The recent changes of a space, for `follow`.

use tupled_model::entry::Entry;
use tupled_model::event::EventKind;
use tupled_model::time::Time;

use crate::blocks::BlockQueue;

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
        size_of::<Event>() - size_of::<Entry>() + self.entry.weight() + self.before.as_deref().map_or(0, Entry::weight)
    }
}

#[derive(Debug, Default)]
pub struct History {
    /// The number of the next event.
    next: u64,
    id: u64,
    events: BlockQueue<Event>,
    bytes: usize,
    /// Since this process began, by kind.
    pub(crate) totals: [u64; EventKind::ALL.len()],
}

impl History {
    /// Random, and in every cursor and claim. It changes whenever changes may have been lost.
    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The numbers of the events kept.
    pub fn kept(&self) -> std::ops::Range<u64> {
        self.next.saturating_sub(self.events.len() as u64)..self.next
    }

    /// `None` if some of those events are no longer kept, or `number` was never reached.
    pub fn since(&self, number: u64) -> Option<impl Iterator<Item = &Event>> {
        let newer = usize::try_from(self.next.checked_sub(number)?).ok()?;
        Some(self.events.from(self.events.len().checked_sub(newer)?))
    }

    pub(crate) fn renumber(&mut self, id: u64, next: u64) {
        (self.id, self.next) = (id, next);
    }

    /// Gives the event's weight.
    #[inline]
    pub(crate) fn push(&mut self, event: Event) -> usize {
        let weight = event.weight();
        self.bytes += weight;
        self.next += 1;
        self.totals[event.kind as usize - 1] += 1;
        self.events.push(event);
        weight
    }

    #[inline]
    pub(crate) fn trim(&mut self, most_bytes: usize) {
        while self.bytes > most_bytes
            && let Some(event) = self.events.pop()
        {
            self.bytes -= event.weight();
        }
    }

    pub(crate) fn shed(&mut self, most_bytes: usize) {
        self.trim(most_bytes);
        self.events.shrink();
    }
}
