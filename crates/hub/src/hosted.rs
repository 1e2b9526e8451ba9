//! One space behind its lock.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tupled_engine::{CallerId, Space};
use tupled_journal::{Journal, LogPosition};
use tupled_model::response::Reply;
use tupled_model::time::Time;

pub(crate) type SpaceHandle = Arc<Mutex<HostedSpace>>;

pub(crate) struct HostedSpace {
    pub space: Space,
    pub callers: HashMap<CallerId, oneshot::Sender<(Reply, LogPosition)>>,
    pub last_caller: u64,
    /// When a request last came, and how many had come by the timer thread's last visit.
    pub called_at: Time,
    pub callers_at_tick: u64,
    /// Of its latest chunk. Anything seen in the space may depend on it.
    pub position: LogPosition,
    /// When the timer thread is due to come.
    pub scheduled: Time,
    /// What the hub's total of memory counts for it.
    pub weight: usize,
    /// The history as the layers last saw it.
    pub announced: (u64, u64),
    /// It has been taken out of the hub, so whoever finds it must look again.
    pub evicted: bool,
}

impl HostedSpace {
    pub fn handle(mut space: Space, position: LogPosition, journal: &Option<Arc<dyn Journal>>) -> SpaceHandle {
        if journal.as_ref().is_some_and(|journal| journal.is_replicated()) {
            space.expect_successors();
        }
        Arc::new(Mutex::new(HostedSpace {
            space,
            callers: HashMap::default(),
            last_caller: 0,
            called_at: Time(0),
            callers_at_tick: 0,
            position,
            scheduled: Time::NEVER,
            weight: 0,
            announced: (0, 0),
            evicted: false,
        }))
    }
}
