//! The one budget that all work under a space's lock draws on. A unit is a small entry, or at worst a microsecond.

use foldhash::HashMap;
use tupled_model::entry::Entry;
use tupled_model::template::{Template, writer};
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::halt::Stalled;

/// What one request gets before others have a turn.
pub(crate) const SLICE: usize = 256;

/// In nanoseconds at worst. A match that could take longer is made away from the lock.
const SLOW: usize = 16 << 20;
/// The same, once the budget is spent.
const QUICK: usize = 16 << 10;
const MOST_VERDICTS: usize = 1 << 15;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    pub left: usize,
    /// All that has ever been spent.
    pub spent: usize,
    /// What the last stall waits for, if it is not just its next slice.
    slow: Option<Box<SlowMatch>>,
    verdicts: HashMap<u128, bool>,
    seed: u64,
}

/// A match for some thread to make while the space serves others.
#[derive(Debug)]
pub struct SlowMatch {
    key: u128,
    template: Template,
    entry: Entry,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict(u128, bool);

impl SlowMatch {
    pub fn run(&self) -> Verdict {
        Verdict(self.key, self.template.patterns_match(&self.entry))
    }
}

impl Budget {
    /// For work that cannot be tried again.
    pub const UNLIMITED: usize = usize::MAX;

    pub fn new(seed: u64) -> Budget {
        Budget { seed, ..Budget::default() }
    }

    pub fn unlimited() -> Budget {
        Budget { left: Budget::UNLIMITED, ..Budget::default() }
    }

    #[inline]
    pub fn start(&mut self, units: usize) {
        (self.left, self.slow) = (units, None);
    }

    #[inline]
    pub fn is_spent(&self) -> bool {
        self.left == 0
    }

    #[inline]
    pub fn charge(&mut self, units: usize) {
        self.spent = self.spent.wrapping_add(units);
        if self.left != Budget::UNLIMITED {
            self.left = self.left.saturating_sub(units);
        }
    }

    /// For the next step of work that can stop here, and that reads so many bytes.
    #[inline]
    pub fn spend(&mut self, bytes: usize) -> Result<(), Stalled> {
        if self.is_spent() {
            return Err(Stalled);
        }
        self.charge(1 + bytes / 1024);
        Ok(())
    }

    /// Whether the template matches, its types apart. It stalls only to have a slow match made.
    #[inline]
    pub fn matches(&mut self, template: &Template, entry: &Entry) -> Result<bool, Stalled> {
        match self.guess(template, entry) {
            Some(matches) => Ok(matches),
            None => self.recall(template, entry),
        }
    }

    /// As [`Budget::matches`], for work that cannot stall. `None` if finding out would take too long.
    #[inline]
    pub fn guess(&mut self, template: &Template, entry: &Entry) -> Option<bool> {
        if !template.narrowing_admits(entry) {
            return Some(false);
        }
        let cost = template.cost(entry);
        if cost > QUICK && (self.is_spent() || (cost > SLOW && self.left != Budget::UNLIMITED)) {
            return None;
        }
        self.charge(cost / 1024);
        Some(template.patterns_match(entry))
    }

    /// As [`Budget::guess`] with nothing left to spend.
    pub fn guess_quickly(template: &Template, entry: &Entry) -> Option<bool> {
        let is_admitted = template.narrowing_admits(entry);
        (!is_admitted || template.cost(entry) <= QUICK).then(|| is_admitted && template.patterns_match(entry))
    }

    #[cold]
    fn recall(&mut self, template: &Template, entry: &Entry) -> Result<bool, Stalled> {
        let digest = |text: &str, seed| xxh3_128_with_seed(text.as_bytes(), self.seed ^ seed);
        let key = digest(entry.data(), template.digest()) ^ digest(writer(entry), 1);
        self.charge(entry.data().len() / 8192);
        self.verdicts.get(&key).copied().ok_or_else(|| {
            self.slow = Some(Box::new(SlowMatch { key, template: template.clone(), entry: entry.clone() }));
            Stalled
        })
    }

    #[inline]
    pub fn take_slow_match(&mut self) -> Option<Box<SlowMatch>> {
        self.slow.take()
    }

    pub fn learn(&mut self, Verdict(key, matches): Verdict) {
        if self.verdicts.len() == MOST_VERDICTS {
            self.verdicts.clear();
        }
        self.verdicts.insert(key, matches);
    }

    pub fn forget(&mut self) {
        self.verdicts = HashMap::default();
    }
}
