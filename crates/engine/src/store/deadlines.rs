//! Entries in the order of some time of theirs.

use std::cmp::Reverse;

use tupled_model::time::Time;
use tupled_model::token::Id;

use crate::ranks::{Rank, RankSet};

/// Neighbours that are written or claimed together fall due together, and then take a bit each.
#[derive(Debug, Default)]
pub(super) struct Deadlines(RankSet);

fn rank(time: Time, id: Id) -> Rank {
    Rank { priority: Reverse(i64::MAX.wrapping_sub_unsigned(time.0)), place: id.0 }
}

impl Deadlines {
    #[inline]
    pub fn insert(&mut self, time: Time, id: Id) {
        self.0.insert(rank(time, id));
    }

    #[inline]
    pub fn remove(&mut self, time: Time, id: Id) {
        self.0.remove(rank(time, id));
    }

    /// Earliest first.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (Time, Id)> {
        self.0.walk(None).map(|rank| (Time(i64::MAX.abs_diff(rank.priority.0)), Id(rank.place)))
    }

    pub fn weight(&self) -> usize {
        self.0.weight()
    }
}
