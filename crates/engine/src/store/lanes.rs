//! Lanes: entries that go one at a time, in the order written.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use foldhash::HashMap;
use smallvec::SmallVec;

use tupled_model::entry::Entry;
use tupled_model::token::Id;
use tupled_model::type_name::is_within;

#[derive(Debug, Default)]
pub(super) struct Lanes(HashMap<ArcStr, SmallVec<[Queue; 1]>>);

/// The members of a lane that hold up the same types. Without tokens that are bound to types, a lane has one.
#[derive(Debug, Default)]
struct Queue {
    types: Option<ArcStr>,
    live: BTreeMap<u64, Id>,
    /// Usually only the oldest, but a cancelled take can put an older one back in front of it.
    held: usize,
}

impl Queue {
    fn holds_up(&self, entry: &Entry) -> bool {
        (self.held > 0 || self.live.keys().next().is_some_and(|first| *first < place(entry)))
            && self.types.as_ref().is_none_or(|types| types.split(',').any(|name| is_within(entry.type_name(), name)))
    }
}

fn place(entry: &Entry) -> u64 {
    entry.status().lane_place.issued().unwrap_or(entry.id.0)
}

impl Lanes {
    pub fn add(&mut self, entry: &Entry) {
        self.change(entry, |queue, is_member| {
            queue.live.extend(is_member.then_some((place(entry), entry.id)));
            queue.held += usize::from(entry.is_held());
        });
    }

    pub fn remove(&mut self, entry: &Entry) {
        self.change(entry, |queue, is_member| {
            if is_member {
                queue.live.remove(&place(entry));
            }
            queue.held -= usize::from(entry.is_held());
        });
    }

    fn change(&mut self, entry: &Entry, change: impl Fn(&mut Queue, bool)) {
        let labels = entry.labels();
        for name in entry.lanes().filter(|_| entry.state().is_pending()) {
            let queues = match self.0.get_mut(name) {
                Some(queues) => queues,
                None => self.0.entry(name.into()).or_default(),
            };
            let position = queues.iter().position(|queue| queue.types == labels.lane_types).unwrap_or_else(|| {
                queues.push(Queue { types: labels.lane_types.clone(), ..Queue::default() });
                queues.len() - 1
            });
            change(&mut queues[position], entry.lane() == Some(name));
            queues.retain(|queue| queue.held > 0 || !queue.live.is_empty());
            if queues.is_empty() {
                self.0.remove(name);
            }
        }
    }

    /// Most of it is a tree's first node.
    pub fn weight(&self) -> usize {
        self.0.len() * 320
    }

    pub fn heads(&self, name: &str) -> impl Iterator<Item = Id> + use<'_> {
        self.0.get(name).into_iter().flatten().filter_map(|queue| queue.live.values().next().copied())
    }

    /// The only members that might go next.
    pub fn fronts(&self, name: &str) -> impl Iterator<Item = Id> + use<'_> {
        let free = self.0.get(name).into_iter().flatten().filter(|queue| queue.held == 0);
        free.filter_map(|queue| queue.live.values().next().copied())
    }

    #[inline]
    pub fn lets_through(&self, entry: &Entry) -> bool {
        let queues = entry.lane().and_then(|name| self.0.get(name));
        queues.is_none_or(|queues| !queues.iter().any(|queue| queue.holds_up(entry)))
    }
}
