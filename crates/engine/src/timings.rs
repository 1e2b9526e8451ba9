//! For each type, since this process began: its events, and histograms of how long its entries wait and run.

use arcstr::ArcStr;
use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::event::EventKind;
use tupled_model::json::Object;
use tupled_model::time::{Span, Time};

use crate::change::{Change, Kind};

/// The upper bounds of the buckets, in milliseconds.
const BOUNDS: [u64; 11] = [1, 5, 25, 100, 500, 2_500, 10_000, 60_000, 300_000, 1_800_000, 10_800_000];
/// Later types go unmeasured.
const MOST_TYPES: usize = 1000;

#[derive(Debug, Default)]
struct Histogram {
    counts: [u64; BOUNDS.len() + 1],
    sum: u64,
}

impl Histogram {
    #[inline]
    fn add(&mut self, Span(time): Span) {
        self.counts[BOUNDS.iter().position(|bound| time <= *bound).unwrap_or(BOUNDS.len())] += 1;
        self.sum = self.sum.saturating_add(time);
    }

    fn render(&self, mut object: Object<'_>) {
        object.integer("count", self.counts.iter().sum::<u64>()).integer("sum_ms", self.sum);
        let mut total = 0;
        object.array("buckets", BOUNDS.into_iter().zip(self.counts), |(bound, count), out| {
            total += count;
            Object::new(out).integer("up_to_ms", bound).integer("count", total);
        });
    }
}

#[derive(Debug, Default)]
pub(crate) struct TypeTimings {
    pub name: ArcStr,
    waiting: Histogram,
    running: Histogram,
    /// By kind.
    pub events: [u64; EventKind::ALL.len()],
}

impl TypeTimings {
    pub fn has_times(&self) -> bool {
        self.waiting.counts.iter().chain(&self.running.counts).any(|count| *count > 0)
    }

    pub fn render(&self, out: &mut Vec<u8>) {
        let mut object = Object::new(out);
        self.waiting.render(object.word("type", &self.name).object("waiting"));
        self.running.render(object.object("running"));
    }
}

#[derive(Debug, Default)]
pub(crate) struct Timings {
    pub types: Vec<TypeTimings>,
    positions: HashMap<ArcStr, usize>,
    /// The type last measured, which is usually the next.
    last: usize,
}

impl Timings {
    #[inline]
    pub fn observe(&mut self, change: &Change, now: Time) {
        if let Some((kind, entry)) = change.kind.event().zip(change.after.as_ref().or(change.before.as_ref())) {
            self.of(entry).into_iter().for_each(|own| own.events[kind as usize - 1] += 1);
        }
        let Some(before) = &change.before else { return };
        if let Kind::Event(EventKind::Claimed | EventKind::Taken) = change.kind {
            self.of(before).into_iter().for_each(|own| own.waiting.add(now.since(before.ready_since())));
        } else if let Some(claim) = &before.status().claim
            && change.after.as_ref().is_none_or(|after| after.fence().is_none())
        {
            self.of(before).into_iter().for_each(|own| own.running.add(now.since(claim.since)));
        }
    }

    #[inline]
    fn of(&mut self, entry: &Entry) -> Option<&mut TypeTimings> {
        let name = entry.type_name();
        if self.types.get(self.last).is_none_or(|last| last.name != *name) {
            self.last = match self.positions.get(name) {
                Some(position) => *position,
                None if self.types.len() == MOST_TYPES => return None,
                None => {
                    self.positions.insert(name.clone(), self.types.len());
                    self.types.reserve_exact(1);
                    self.types.push(TypeTimings { name: name.clone(), ..TypeTimings::default() });
                    self.types.len() - 1
                }
            };
        }
        self.types.get_mut(self.last)
    }
}
