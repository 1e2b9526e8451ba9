//! When each space is next due a tick.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tupled_model::time::Time;

use crate::hosted::SpaceHandle;

/// How often the wall clock and the memory in use are looked at, in milliseconds.
pub(crate) const ROUND: u64 = 500;

#[derive(Default)]
pub(crate) struct Timers {
    /// Each space is here at most once; its address tells spaces apart that are due together.
    due: Mutex<BTreeMap<(Time, usize), SpaceHandle>>,
    changed: Condvar,
}

impl Timers {
    pub fn schedule(&self, handle: &SpaceHandle, was: Time, time: Time) {
        let address = Arc::as_ptr(handle).addr();
        let mut due = self.due.lock();
        due.remove(&(was, address));
        if due.first_key_value().is_none_or(|((first, _), _)| time < *first) {
            self.changed.notify_one();
        }
        due.insert((time, address), handle.clone());
    }

    pub fn cancel(&self, handle: &SpaceHandle, was: Time) {
        self.due.lock().remove(&(was, Arc::as_ptr(handle).addr()));
    }

    pub fn clear(&self) {
        self.due.lock().clear();
        self.changed.notify_one();
    }

    /// A space that is due, or after a pause of up to a round, none.
    pub fn next(&self, now: Time) -> Option<SpaceHandle> {
        let mut due = self.due.lock();
        let pause = due.first_key_value().map_or(ROUND, |((first, _), _)| first.since(now).0.min(ROUND));
        if pause == 0 {
            return due.pop_first().map(|(_, handle)| handle);
        }
        self.changed.wait_for(&mut due, Duration::from_millis(pause));
        None
    }
}
