//! The request ids of recent tool calls, by which a cancellation puts back what a call has handed out.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::ids;
use crate::recent::Recent;

/// A cancellation that comes later than this did not cross the reply, so the host has the entry.
const CROSSING: Duration = Duration::from_secs(10);
const MOST_CALLS: usize = 50_000;

/// A call as its host names it: by the session and the JSON-RPC id.
#[derive(Clone, Copy)]
pub struct CallKey(u128);

impl CallKey {
    pub fn new(session: u128, id: &str) -> CallKey {
        CallKey(ids::digest(session, &[id]))
    }

    /// Every node arrives at this, so a cancellation need not reach the one that has the call.
    pub fn usual_request_id(self) -> String {
        ids::request_id(self.0)
    }
}

struct Handled {
    request: u128,
    answered: Option<Instant>,
    is_cancelled: bool,
}

pub struct Handed(Mutex<Recent<Handled>>);

impl Default for Handed {
    fn default() -> Handed {
        Handed(Mutex::new(Recent::new(MOST_CALLS)))
    }
}

pub enum Cancellation {
    Undo(String),
    TooLate,
    Unknown,
}

impl Handed {
    /// Gives the call its request id.
    pub fn begin(&self, call: CallKey) -> String {
        let mut calls = self.0.lock();
        // A host that uses an id again means a new call, which must not pass for a repeat.
        let request = if calls.get(call.0).is_some() { ids::random() } else { call.0 };
        calls.put(call.0, Handled { request, answered: None, is_cancelled: false });
        ids::request_id(request)
    }

    /// Says whether the host still wants the reply.
    pub fn answer(&self, call: CallKey) -> bool {
        let mut calls = self.0.lock();
        let Some(handled) = calls.get_mut(call.0) else { return true };
        handled.answered = Some(Instant::now());
        !handled.is_cancelled
    }

    pub fn cancel(&self, call: CallKey, now: Instant) -> Cancellation {
        match self.0.lock().get_mut(call.0) {
            Some(Handled { answered: Some(at), .. }) if now > *at + CROSSING => Cancellation::TooLate,
            Some(handled) => {
                handled.is_cancelled = true;
                Cancellation::Undo(ids::request_id(handled.request))
            }
            None => Cancellation::Unknown,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cancellation_long_after_the_reply_undoes_nothing() {
        let (handed, call, later) = (Handed::default(), CallKey::new(1, "7"), Instant::now() + CROSSING * 100);
        let request_id = handed.begin(call);
        assert!(matches!(handed.cancel(call, later), Cancellation::Undo(id) if id == request_id));
        handed.answer(call);
        assert!(matches!(handed.cancel(call, later), Cancellation::TooLate));
        assert!(matches!(handed.cancel(CallKey::new(2, "7"), later), Cancellation::Unknown));
    }
}
