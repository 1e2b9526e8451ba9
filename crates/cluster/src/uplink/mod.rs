//! A follower's one stream to the leader, which all of its clients share.

pub(crate) mod message;
mod slots;

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tupled_model::access::Access;
use tupled_net::frames::Reader;

pub(crate) use self::message::Attempt;
use self::message::{Down, Up, encode_access};
pub(crate) use self::slots::{Slot, Slots};
use crate::peer::{Dialer, Peer, Question, receive, send_all};

/// Calls wait while this much is queued for the leader.
const QUEUED_BYTES: usize = 32 << 20;

/// Well within the time for which the leader remembers a request id.
pub(crate) const LONGEST_GAP: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Uplink {
    current: tokio::sync::Mutex<Current>,
}

#[derive(Default)]
struct Current {
    link: Option<(Peer, Arc<Link>)>,
    /// When dialling last failed.
    failed: Option<Instant>,
}

pub(crate) struct Link {
    queue: mpsc::UnboundedSender<Up>,
    room: Arc<Semaphore>,
    state: Mutex<State>,
    /// When the leader was last heard. It stands still after a long gap, since what arrives then may be as old.
    heard: Mutex<Instant>,
}

/// A call that keeps its room in the queue until it is sent, even if its caller has gone.
struct Queued {
    call: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Queued {
    fn as_ref(&self) -> &[u8] {
        &self.call
    }
}

#[derive(Default)]
struct State {
    last_number: u64,
    caller: Option<Arc<Access>>,
    waiting: HashMap<u64, oneshot::Sender<Attempt>>,
    is_broken: bool,
}

impl Uplink {
    pub(crate) async fn to(&self, dialer: &Dialer, leader: &Peer) -> Option<Arc<Link>> {
        let asked = Instant::now();
        let mut current = self.current.lock().await;
        match &current.link {
            Some((peer, link)) if peer == leader && !link.state.lock().is_broken => return Some(link.clone()),
            // All who queued behind one attempt share its failure.
            _ if current.failed.is_some_and(|failed| failed > asked) => return None,
            _ => {}
        }
        let link = Link::open(dialer, leader).await.ok();
        current.failed = link.is_none().then(Instant::now);
        current.link = link.clone().map(|link| (leader.clone(), link));
        link
    }
}

impl Link {
    async fn open(dialer: &Dialer, leader: &Peer) -> io::Result<Arc<Link>> {
        let mut connection = dialer.connect(leader).await?;
        connection.send(&Question::Calls).await?;
        let (queue, queued) = mpsc::unbounded_channel();
        let room = Arc::new(Semaphore::new(QUEUED_BYTES));
        let link = Arc::new(Link { queue, room, state: Mutex::default(), heard: Mutex::new(Instant::now()) });
        let weak = Arc::downgrade(&link);
        tokio::spawn(async move {
            tokio::select! {
                _ = send_all(connection.writer, queued, Up::Idle) => {}
                _ = deliver(connection.reader, &weak) => {}
            }
            if let Some(link) = weak.upgrade() {
                *link.state.lock() = State { is_broken: true, ..State::default() };
            }
        });
        Ok(link)
    }

    /// Whether this process has been frozen for so long that repeating a call might apply it twice.
    pub fn is_stale(&self) -> bool {
        self.heard.lock().elapsed() > LONGEST_GAP
    }

    /// Dropping the future hangs up at the leader.
    pub async fn send(&self, frame: fn(u64, Bytes) -> Up, call: Vec<u8>, access: &Arc<Access>) -> Attempt {
        let (sender, reply) = oneshot::channel();
        let Ok(_room) = self.room.clone().acquire_many_owned(call.len().min(QUEUED_BYTES) as u32).await else {
            return Attempt::Declined;
        };
        let call = Bytes::from_owner(Queued { call, _room });
        let _pending = {
            let mut state = self.state.lock();
            if state.is_broken {
                return Attempt::Declined;
            }
            if state.caller.replace(access.clone()).is_none_or(|last| last != *access) {
                _ = self.queue.send(Up::Access(encode_access(access)));
            }
            state.last_number += 1;
            let number = state.last_number;
            state.waiting.insert(number, sender);
            _ = self.queue.send(frame(number, call));
            Pending { link: self, number }
        };
        reply.await.unwrap_or(Attempt::InDoubt)
    }
}

struct Pending<'a> {
    link: &'a Link,
    number: u64,
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.link.state.lock().waiting.remove(&self.number).is_some() {
            _ = self.link.queue.send(Up::Abandon(self.number));
        }
    }
}

async fn deliver(mut reader: Reader, link: &Weak<Link>) -> io::Result<()> {
    loop {
        let frame = receive(&mut reader).await?;
        let Some(link) = link.upgrade() else { return Ok(()) };
        if !link.is_stale() {
            *link.heard.lock() = Instant::now();
        }
        if let Down::Reply(number, attempt) = frame
            && let Some(caller) = link.state.lock().waiting.remove(&number)
        {
            _ = caller.send(attempt);
        }
    }
}
