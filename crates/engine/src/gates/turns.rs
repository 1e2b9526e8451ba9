//! The order in which the values of a `fair` limit are served.
//!
//! A value stands in line from its last turn, or from when its first entry became ready if that is later. So newcomers
//! cannot keep a waiting value back for ever, however many they are.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::limit::Gate;

/// A newcomer goes ahead of the values that had this many turns before it came, so that its first entry is prompt.
const HEAD_START: usize = 8;
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Debug, Default)]
pub(super) struct Turns {
    by_gate: HashMap<Gate, u64>,
    /// The latest turns, each with the space's serial at that moment.
    recent: VecDeque<(u64, u64)>,
    pub last: u64,
    /// Turns up to this are forgotten at the next tidying.
    old: u64,
}

impl Turns {
    /// For the entry that has this place among the ready ones. Lower goes first.
    #[inline]
    pub fn position(&self, takers: &[Gate], place: u64) -> u64 {
        let before_it = self.recent.partition_point(|(_, serial)| *serial < place);
        let arrival = before_it.checked_sub(HEAD_START + 1).map_or(0, |index| self.recent[index].0);
        takers.iter().filter_map(|gate| self.by_gate.get(gate).copied()).fold(arrival, u64::max)
    }

    pub fn begin(&mut self, serial: u64) {
        if self.recent.len() == MOST_REMEMBERED {
            self.recent.pop_front();
        }
        self.last += 1;
        self.recent.push_back((self.last, serial));
    }

    /// Its number is not used again.
    pub fn undo_begin(&mut self) {
        self.recent.pop_back();
    }

    /// Gives the turn that the gate had before.
    pub fn set(&mut self, gate: Gate, turn: u64) -> u64 {
        self.by_gate.insert(gate, turn).unwrap_or(0)
    }

    pub fn weight(&self) -> usize {
        64 * self.by_gate.len() + 16 * self.recent.len()
    }

    /// A value that has not had a turn for long is at the front of the line either way, unless turns are slow to come.
    pub fn tidy(&mut self) {
        if self.by_gate.len() > MOST_REMEMBERED {
            let old = std::mem::replace(&mut self.old, self.last);
            self.by_gate.retain(|_, turn| *turn > old);
        }
    }
}
