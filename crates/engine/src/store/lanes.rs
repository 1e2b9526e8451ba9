//! Lanes: entries that go one at a time, in the order written.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use foldhash::HashMap;

use crate::entry::{Entry, State};
use crate::token::Id;

#[derive(Debug, Default)]
pub(super) struct Lanes(HashMap<ArcStr, Lane>);

#[derive(Debug, Default)]
struct Lane {
    live: BTreeMap<u64, Id>,
    /// Usually only the oldest, but a cancelled take can put an older one back in front of it.
    held: usize,
}

fn seat(entry: &Entry) -> Option<(&ArcStr, u64)> {
    let lane = entry.labels().lane.as_ref().filter(|_| entry.state() != State::Dead)?;
    Some((lane, entry.status().lane_place.issued().unwrap_or(entry.id.0)))
}

impl Lanes {
    pub fn add(&mut self, entry: &Entry) {
        let Some((name, place)) = seat(entry) else { return };
        let lane = self.0.entry(name.clone()).or_default();
        lane.live.insert(place, entry.id);
        lane.held += usize::from(entry.is_held());
    }

    pub fn remove(&mut self, entry: &Entry) {
        let Some((name, place)) = seat(entry) else { return };
        let Some(lane) = self.0.get_mut(name) else { return };
        lane.live.remove(&place);
        lane.held -= usize::from(entry.is_held());
        if lane.live.is_empty() {
            self.0.remove(name);
        }
    }

    /// The one member that may go next.
    pub fn front(&self, name: &str) -> Option<Id> {
        self.0.get(name).filter(|lane| lane.held == 0)?.live.values().next().copied()
    }

    #[inline]
    pub fn lets_through(&self, entry: &Entry) -> bool {
        entry.labels().lane.as_ref().is_none_or(|name| self.front(name) == Some(entry.id))
    }
}
