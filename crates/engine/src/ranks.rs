//! Sets of entries in the order of delivery.
//!
//! Places come from one counter, so neighbours share a 64-bit word: a queue of a million entries is
//! a few thousand words, which stay in the processor's cache.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Bound;

use smallvec::SmallVec;

use tupled_model::entry::Entry;
use tupled_model::token::Id;

/// Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    pub priority: Reverse<i64>,
    pub place: u64,
}

impl Rank {
    #[inline]
    pub fn of(entry: &Entry) -> Rank {
        let status = entry.status();
        Rank { priority: Reverse(status.priority), place: status.place.issued().unwrap_or(entry.id.0) }
    }

    /// For sets that are ordered by a number alone.
    pub fn plain(place: u64) -> Rank {
        Rank { priority: Reverse(0), place }
    }

    fn split(self) -> (Word, u64) {
        ((self.priority, self.place / 64), 1 << (self.place % 64))
    }
}

impl From<Id> for Rank {
    fn from(id: Id) -> Rank {
        Rank::plain(id.0)
    }
}

type Word = (Reverse<i64>, u64);

/// A tree's smallest node is ten times the size of one word, and most posting lists are short.
#[derive(Debug)]
enum Words {
    Few(SmallVec<[(Word, u64); 1]>),
    Many(BTreeMap<Word, u64>),
}

const FEW: usize = 32;

#[derive(Debug)]
pub(crate) struct RankSet {
    words: Words,
    len: usize,
}

impl Default for RankSet {
    fn default() -> RankSet {
        RankSet { words: Words::Few(SmallVec::new()), len: 0 }
    }
}

impl RankSet {
    pub fn len(&self) -> usize {
        self.len
    }

    /// Roughly the bytes of memory in use.
    #[inline]
    pub fn weight(&self) -> usize {
        match &self.words {
            Words::Few(few) => 48 * few.len(),
            Words::Many(many) => 48 * many.len(),
        }
    }

    pub fn insert(&mut self, rank: Rank) {
        let (word, bit) = rank.split();
        if let Words::Few(few) = &self.words
            && few.len() > FEW
        {
            self.words = Words::Many(few.iter().copied().collect());
        }
        let bits = match &mut self.words {
            Words::Few(few) => {
                let position = few.binary_search_by_key(&word, |(word, _)| *word).unwrap_or_else(|position| {
                    few.insert(position, (word, 0));
                    position
                });
                &mut few[position].1
            }
            Words::Many(many) => {
                if let Some(mut last) = many.last_entry().filter(|last| *last.key() == word) {
                    self.len += usize::from(*last.get() & bit == 0);
                    return *last.get_mut() |= bit;
                }
                many.entry(word).or_default()
            }
        };
        self.len += usize::from(*bits & bit == 0);
        *bits |= bit;
    }

    pub fn remove(&mut self, rank: Rank) {
        let (word, bit) = rank.split();
        let mut clear = |bits: &mut u64| {
            self.len -= usize::from(*bits & bit != 0);
            *bits &= !bit;
            *bits == 0
        };
        match &mut self.words {
            Words::Few(few) => {
                if let Ok(position) = few.binary_search_by_key(&word, |(word, _)| *word)
                    && clear(&mut few[position].1)
                {
                    few.remove(position);
                }
            }
            Words::Many(many) => {
                // A queue is drained from its front, which needs no search.
                if let Some(mut first) = many.first_entry().filter(|first| *first.key() == word) {
                    if clear(first.get_mut()) {
                        first.remove();
                    }
                } else if many.get_mut(&word).is_some_and(clear) {
                    many.remove(&word);
                }
            }
        }
    }

    pub fn contains(&self, rank: Rank) -> bool {
        let (word, bit) = rank.split();
        self.word_from(Bound::Included(word)).is_some_and(|(found, bits)| found == word && bits & bit != 0)
    }

    #[inline]
    fn word_from(&self, from: Bound<Word>) -> Option<(Word, u64)> {
        match (&self.words, from) {
            (Words::Few(few), Bound::Unbounded) => few.first().copied(),
            (Words::Few(few), Bound::Included(from)) => few.get(few.partition_point(|(word, _)| *word < from)).copied(),
            (Words::Few(few), Bound::Excluded(from)) => {
                few.get(few.partition_point(|(word, _)| *word <= from)).copied()
            }
            (Words::Many(many), Bound::Unbounded) => many.first_key_value().map(|(word, bits)| (*word, *bits)),
            (Words::Many(many), from) => many.range((from, Bound::Unbounded)).next().map(|(word, bits)| (*word, *bits)),
        }
    }

    /// In order, starting beyond `after`.
    pub fn walk(&self, after: Option<Rank>) -> Walk<'_> {
        let (word, bits) = self
            .word_from(after.map_or(Bound::Unbounded, |after| Bound::Included(after.split().0)))
            .unwrap_or_default();
        Walk { rest: (bits != 0).then_some(self), word, bits: beyond(word, bits, after) }
    }

    fn last_before(&self, rank: Rank) -> Option<Rank> {
        let (until, bit) = rank.split();
        let last = |(word, bits): (Word, u64)| {
            let top = (if word == until { bits & (bit - 1) } else { bits }).checked_ilog2()?;
            Some(Rank { priority: word.0, place: word.1 * 64 + u64::from(top) })
        };
        match &self.words {
            Words::Few(few) => few.iter().rev().copied().filter(|(word, _)| *word <= until).find_map(last),
            Words::Many(many) => many.range(..=until).rev().map(|(word, bits)| (*word, *bits)).find_map(last),
        }
    }

    /// Latest place first. `None` if priorities differ, since places then do not follow the order.
    pub fn newest_first(&self) -> Option<impl Iterator<Item = Rank>> {
        let mut words: Box<dyn DoubleEndedIterator<Item = (Word, u64)>> = match &self.words {
            Words::Few(few) => Box::new(few.iter().copied()),
            Words::Many(many) => Box::new(many.iter().map(|(word, bits)| (*word, *bits))),
        };
        let last = words.next_back();
        let first = self.word_from(Bound::Unbounded);
        let ranks = |((priority, word), bits): (Word, u64)| {
            (0..64)
                .rev()
                .filter(move |bit| bits >> bit & 1 == 1)
                .map(move |bit| Rank { priority, place: word * 64 + bit })
        };
        (first.map(|first| first.0.0) == last.map(|last| last.0.0))
            .then(|| last.into_iter().chain(words.rev()).flat_map(ranks))
    }
}

fn beyond(word: Word, bits: u64, after: Option<Rank>) -> u64 {
    match after.map(Rank::split) {
        Some((from, bit)) if from == word => bits & !(bit | (bit - 1)),
        Some((from, _)) if from > word => 0,
        _ => bits,
    }
}

pub(crate) struct Walk<'a> {
    rest: Option<&'a RankSet>,
    word: Word,
    bits: u64,
}

impl Iterator for Walk<'_> {
    type Item = Rank;

    #[inline]
    fn next(&mut self) -> Option<Rank> {
        if self.bits == 0 {
            (self.word, self.bits) = self.rest?.word_from(Bound::Excluded(self.word))?;
        }
        let place = self.word.1 * 64 + u64::from(self.bits.trailing_zeros());
        self.bits &= self.bits - 1;
        Some(Rank { priority: self.word.0, place })
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Posting<'a> {
    One(Rank),
    Many(&'a RankSet),
}

impl<'a> Posting<'a> {
    fn walk(self, after: Option<Rank>) -> Walk<'a> {
        match self {
            Posting::One(rank) => {
                let (word, bit) = rank.split();
                Walk { rest: None, word, bits: beyond(word, bit, after) }
            }
            Posting::Many(set) => set.walk(after),
        }
    }

    fn last_before(self, rank: Rank) -> Option<Rank> {
        match self {
            Posting::One(own) => (own < rank).then_some(own),
            Posting::Many(set) => set.last_before(rank),
        }
    }
}

/// Sets with no member in common, seen as one.
#[derive(Default)]
pub(crate) struct Union<'a>(pub SmallVec<[Posting<'a>; 2]>);

impl<'a> Union<'a> {
    pub fn of(set: &'a RankSet) -> Union<'a> {
        Union(smallvec::smallvec![Posting::Many(set)])
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|posting| if let Posting::Many(set) = posting { set.len() } else { 1 }).sum()
    }

    pub fn walk(&self, after: Option<Rank>) -> Merge<'a> {
        if let [only] = self.0[..] {
            return Merge::One(only.walk(after));
        }
        let mut walks: Vec<_> = self.0.iter().map(|posting| posting.walk(after)).collect();
        let heads =
            walks.iter_mut().enumerate().filter_map(|(which, walk)| Some(Reverse((walk.next()?, which)))).collect();
        Merge::Several { walks, heads }
    }

    pub fn walk_back(&self, before: Rank) -> impl Iterator<Item = Rank> + use<'a> {
        let postings = self.0.clone();
        let mut heads: BinaryHeap<_> =
            (0..postings.len()).filter_map(|which| Some((postings[which].last_before(before)?, which))).collect();
        std::iter::from_fn(move || {
            let (rank, which) = heads.pop()?;
            heads.extend(postings[which].last_before(rank).map(|next| (next, which)));
            Some(rank)
        })
    }
}

pub(crate) enum Merge<'a> {
    One(Walk<'a>),
    Several { walks: Vec<Walk<'a>>, heads: BinaryHeap<Reverse<(Rank, usize)>> },
}

impl Iterator for Merge<'_> {
    type Item = Rank;

    #[inline]
    fn next(&mut self) -> Option<Rank> {
        match self {
            Merge::One(walk) => walk.next(),
            Merge::Several { walks, heads } => {
                let Reverse((rank, which)) = heads.pop()?;
                heads.extend(walks[which].next().map(|next| Reverse((next, which))));
                Some(rank)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_rank_set_behaves_as_an_ordered_set() {
        let mut random = fastrand::Rng::with_seed(3);
        let (mut fast, mut plain) = (RankSet::default(), BTreeSet::new());
        for _ in 0..3000 {
            let rank = Rank { priority: Reverse(random.i64(-1..2)), place: random.u64(..1000) };
            if random.bool() {
                fast.insert(rank);
                plain.insert(rank);
            } else {
                fast.remove(rank);
                plain.remove(&rank);
            }
            assert_eq!((fast.len(), fast.contains(rank)), (plain.len(), plain.contains(&rank)));
            assert!(fast.walk(Some(rank)).take(5).eq(plain.iter().copied().filter(|other| *other > rank).take(5)));
            assert!(Union::of(&fast).walk_back(rank).take(5).eq(plain.range(..rank).rev().copied().take(5)));
        }
    }
}
