//! How much of the committed log each node is known to have stored.
//!
//! A folder never loses committed entries, so a node with fewer than it is known to have had is running on an old
//! copy. It has forgotten what it promised, and its vote could elect a leader that lacks acknowledged changes.
//! Nodes compare notes before anything else on each stream, so it finds out before it has a say.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use parking_lot::Mutex;
use tupled_journal::{Store, StoreError};

use crate::storage::{load, save};

const HELD: &str = "cluster-held";
const OWED: &str = "cluster-owed";

/// Nodes by id, each with a position.
pub(crate) type Held = Vec<(u64, u64)>;

pub(crate) struct Holdings {
    store: Arc<Store>,
    node: u64,
    known: Mutex<Known>,
    /// The most that this node has been told it held, when its folder had less.
    owed: AtomicU64,
    /// `tupled cluster add` has let it catch up.
    is_readmitted: AtomicBool,
}

struct Known {
    held: BTreeMap<u64, u64>,
    is_saved: bool,
}

impl Holdings {
    pub fn open(store: Arc<Store>, node: u64) -> Result<Holdings, StoreError> {
        let held = load::<Held>(&store, HELD)?.unwrap_or_default().into_iter().collect();
        let owed = load::<u64>(&store, OWED)?.unwrap_or(0).into();
        Ok(Holdings {
            store,
            node,
            known: Mutex::new(Known { held, is_saved: true }),
            owed,
            is_readmitted: false.into(),
        })
    }

    /// For a folder that leaves its cluster.
    pub fn erase(store: &Store) -> Result<(), StoreError> {
        [HELD, OWED].into_iter().try_for_each(|name| store.set_metadata(name, None))
    }

    pub fn all(&self) -> Held {
        self.known.lock().held.iter().map(|(node, position)| (*node, *position)).collect()
    }

    pub fn of(&self, node: u64) -> u64 {
        self.known.lock().held.get(&node).copied().unwrap_or(0)
    }

    pub fn learn(&self, news: impl IntoIterator<Item = (u64, u64)>) {
        let Known { held, is_saved } = &mut *self.known.lock();
        for (node, position) in news {
            if position <= held.get(&node).copied().unwrap_or(0) {
                continue;
            }
            if node != self.node || self.has(position) {
                held.insert(node, position);
                *is_saved = false;
            } else if self.owed.fetch_max(position, Relaxed) < position {
                // At once, so that a restart among nodes that know less cannot clear its name.
                save(&self.store, OWED, Some(&position));
            }
        }
    }

    /// Notes that a leader's own log is committed this far.
    pub fn learn_committed(&self, position: u64) {
        self.learn([(self.node, position.min(self.store.last_position()))]);
    }

    fn has(&self, position: u64) -> bool {
        position <= self.store.last_position() || position <= self.store.folded().position
    }

    /// Until it has all that it once had, it may not vote or lead.
    pub fn is_outdated(&self) -> bool {
        !self.has(self.owed.load(Relaxed))
    }

    /// It may not even follow.
    pub fn is_barred(&self) -> bool {
        self.is_outdated() && !self.is_readmitted.load(Relaxed)
    }

    pub fn readmit(&self) {
        self.is_readmitted.store(true, Relaxed);
    }

    /// Stores what is known of these nodes, and forgets the rest. It blocks.
    pub fn save(&self, members: &[u64]) {
        let mut known = self.known.lock();
        known.held.retain(|node, _| members.contains(node));
        if !std::mem::replace(&mut known.is_saved, true) {
            drop(known);
            save(&self.store, HELD, Some(&self.all()));
        }
    }
}
