//! Lets a change that has been upset by other writers of graphs make them wait while it is worked out again.

use std::sync::Arc;

use arcstr::ArcStr;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockWriteGuard, RwLock};

/// Each lock serves its callers in order, so writers get through between one turn and the next.
#[derive(Default)]
pub struct Turns(Mutex<HashMap<ArcStr, Arc<RwLock<()>>>>);

pub type Turn = OwnedRwLockWriteGuard<()>;

impl Turns {
    pub async fn take(&self, space: &ArcStr) -> Turn {
        let lock = self.0.lock().entry(space.clone()).or_default().clone();
        lock.write_owned().await
    }

    /// Waits for the turns that have been asked for. One that follows is upset at most once by this caller.
    pub async fn give_way(&self, space: &str) {
        let Some(lock) = self.0.lock().get(space).cloned() else { return };
        drop(lock.read().await);
    }

    pub fn forget_unused(&self) {
        self.0.lock().retain(|_, lock| Arc::strong_count(lock) > 1);
    }
}
