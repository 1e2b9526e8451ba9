//! Finds the intervals that hold a point, in time that follows how many do.
//!
//! An interval's level is the highest bit in which its ends differ. All the intervals of one level that share the bits above it
//! cross the same midpoint, so a point below that need only be compared with their low ends, and one above with their high ends.

use std::collections::BTreeSet;

#[derive(Debug)]
pub(crate) struct Intervals<T> {
    lows: BTreeSet<(u32, u64, Option<T>)>,
    highs: BTreeSet<(u32, u64, Option<T>)>,
}

impl<T> Default for Intervals<T> {
    fn default() -> Intervals<T> {
        Intervals { lows: BTreeSet::new(), highs: BTreeSet::new() }
    }
}

fn level(low: u64, high: u64) -> u32 {
    u64::BITS - (low ^ high).leading_zeros()
}

impl<T: Copy + Ord> Intervals<T> {
    pub fn is_empty(&self) -> bool {
        self.lows.is_empty()
    }

    pub fn insert(&mut self, low: u64, high: u64, item: T) {
        self.lows.insert((level(low, high), low, Some(item)));
        self.highs.insert((level(low, high), high, Some(item)));
    }

    pub fn remove(&mut self, low: u64, high: u64, item: T) {
        self.lows.remove(&(level(low, high), low, Some(item)));
        self.highs.remove(&(level(low, high), high, Some(item)));
    }

    pub fn all(&self) -> impl Iterator<Item = T> {
        self.lows.iter().filter_map(|(_, _, item)| *item)
    }

    pub fn holding(&self, point: u64) -> impl Iterator<Item = T> {
        let level_from = |level: u32| self.lows.range((level, 0, None)..).next().map(|(level, ..)| *level);
        std::iter::successors(level_from(0), move |level| level_from(level + 1)).flat_map(move |level| {
            let below = u64::MAX.checked_shr(u64::BITS - level).unwrap_or(0);
            let is_in_lower_half = point & below <= below / 2;
            let (ends, first, last) = if is_in_lower_half {
                (&self.lows, point & !below, point)
            } else {
                (&self.highs, point, point | below)
            };
            let from = ends.range((level, first, None)..);
            from.take_while(move |(own, end, _)| *own == level && *end <= last).filter_map(|(_, _, item)| *item)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_intervals_that_hold_a_point_are_found() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut point = || if random.u8(..20) == 0 { u64::MAX - random.u64(..3) } else { random.u64(..200) };
        let all: Vec<_> = (0..300).map(|_| (point(), point())).map(|(a, b)| (a.min(b), a.max(b))).collect();
        let mut intervals = Intervals::default();
        all.iter().enumerate().for_each(|(item, (low, high))| intervals.insert(*low, *high, item));
        for point in (0..500).map(|_| point()) {
            let expected = (0..all.len()).filter(|item| (all[*item].0..=all[*item].1).contains(&point));
            assert!(intervals.holding(point).collect::<BTreeSet<_>>().into_iter().eq(expected), "{point}");
        }
    }
}
