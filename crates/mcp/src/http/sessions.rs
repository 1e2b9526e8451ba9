//! What a node remembers of its agents. A session's id says all that is needed to serve it, so it may forget any of this.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::presence::Presence;
use crate::recent::Recent;

const MOST_SESSIONS: usize = 10_000;

/// One agent's stay: a session, or the calls under one name that have none.
#[derive(Default)]
pub struct Visit {
    pub presence: Presence,
    has_ended: watch::Sender<bool>,
}

impl Visit {
    pub fn end(&self) {
        self.has_ended.send_replace(true);
    }

    pub fn has_ended(&self) -> bool {
        *self.has_ended.borrow()
    }

    pub async fn ended(&self) {
        _ = self.has_ended.subscribe().wait_for(|has_ended| *has_ended).await;
    }
}

pub struct Sessions(Mutex<Recent<Arc<Visit>>>);

impl Default for Sessions {
    fn default() -> Sessions {
        Sessions(Mutex::new(Recent::new(MOST_SESSIONS)))
    }
}

impl Sessions {
    pub fn visit(&self, key: u128) -> Arc<Visit> {
        let mut visits = self.0.lock();
        let visit = visits.get(key).cloned().unwrap_or_default();
        visits.put(key, visit.clone());
        visit
    }
}
