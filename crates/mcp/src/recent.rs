//! A map that stays bounded by forgetting what has gone unused for longest.

use std::collections::HashMap;

/// Remembers at least the last `size` keys that were put, and at most twice as many.
pub struct Recent<V> {
    size: usize,
    newer: HashMap<u128, V>,
    older: HashMap<u128, V>,
}

impl<V> Recent<V> {
    pub fn new(size: usize) -> Recent<V> {
        Recent { size, newer: HashMap::new(), older: HashMap::new() }
    }

    pub fn get(&self, key: u128) -> Option<&V> {
        self.newer.get(&key).or_else(|| self.older.get(&key))
    }

    pub fn get_mut(&mut self, key: u128) -> Option<&mut V> {
        self.newer.get_mut(&key).or_else(|| self.older.get_mut(&key))
    }

    pub fn put(&mut self, key: u128, value: V) {
        if self.newer.len() >= self.size {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, value);
    }
}

#[cfg(test)]
mod tests {
    use super::Recent;

    #[test]
    fn it_keeps_the_latest_and_stays_bounded() {
        let mut recent = Recent::new(10);
        for key in 0..1000 {
            recent.put(key, key);
            assert!((key.saturating_sub(9)..=key).all(|kept| recent.get(kept) == Some(&kept)));
            assert!(recent.newer.len() + recent.older.len() <= 20);
        }
    }
}
