//! The calls that have just handed out an entry, whose cancellation may still be on its way.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rmcp::model::RequestId;

/// A cancellation that comes later than this did not cross the reply, so the host has the entry.
const CROSSING: Duration = Duration::from_secs(10);

struct Answered {
    at: Instant,
    call: RequestId,
    undo_id: String,
}

/// Oldest first.
#[derive(Default)]
pub struct Handed(Mutex<VecDeque<Answered>>);

impl Handed {
    pub fn record(&self, call: RequestId, undo_id: String) {
        self.recent().push_back(Answered { at: Instant::now(), call, undo_id });
    }

    /// The `request_id` to cancel at the server.
    pub fn undo_id(&self, call: &RequestId) -> Option<String> {
        self.recent().iter().rfind(|answered| answered.call == *call).map(|answered| answered.undo_id.clone())
    }

    fn recent(&self) -> MutexGuard<'_, VecDeque<Answered>> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        while all.pop_front_if(|answered| answered.at.elapsed() > CROSSING).is_some() {}
        all
    }
}
