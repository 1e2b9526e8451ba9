//! A follower's one stream to the leader, which all of its clients share.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use tupled_engine::access::Access;
use tupled_engine::call::Call;

use super::Attempt;
use super::message::{Down, Up, encode_access, encode_call};
use crate::peer::{Dialer, Peer, Question, Reader, send_all};

#[derive(Default)]
pub(crate) struct Uplink {
    current: tokio::sync::Mutex<Current>,
}

#[derive(Default)]
struct Current {
    link: Option<(Peer, Arc<Link>)>,
    /// When dialling last failed.
    failed: Option<std::time::Instant>,
}

pub(super) struct Link {
    /// Bounded by the clients' connections, each of which has at most two calls in flight.
    queue: mpsc::UnboundedSender<Up>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_number: u64,
    caller: Option<Arc<Access>>,
    waiting: HashMap<u64, oneshot::Sender<Attempt>>,
    is_broken: bool,
}

impl Uplink {
    pub(super) async fn to(&self, dialer: &Dialer, leader: &Peer) -> Option<Arc<Link>> {
        let asked = std::time::Instant::now();
        let mut current = self.current.lock().await;
        match &current.link {
            Some((peer, link)) if peer == leader && !link.state.lock().is_broken => return Some(link.clone()),
            // All who queued behind one attempt share its failure.
            _ if current.failed.is_some_and(|failed| failed > asked) => return None,
            _ => {}
        }
        let link = Link::open(dialer, leader).await.ok();
        current.failed = link.is_none().then(std::time::Instant::now);
        current.link = link.clone().map(|link| (leader.clone(), link));
        link
    }
}

impl Link {
    async fn open(dialer: &Dialer, leader: &Peer) -> io::Result<Arc<Link>> {
        let mut connection = dialer.connect(leader).await?;
        connection.send(&Question::Calls).await?;
        let (queue, queued) = mpsc::unbounded_channel();
        let link = Arc::new(Link { queue, state: Mutex::default() });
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

    /// Dropping the future hangs up at the leader.
    pub async fn call(&self, call: &Call<'_>, access: &Arc<Access>) -> Attempt {
        let ((sender, reply), call) = (oneshot::channel(), encode_call(call));
        let _pending = {
            let mut state = self.state.lock();
            if state.is_broken {
                return Attempt::Declined;
            }
            if state.caller.replace(access.clone()).is_none_or(|last| last != *access) {
                _ = self.queue.send(Up::Caller(encode_access(access)));
            }
            state.last_number += 1;
            let number = state.last_number;
            state.waiting.insert(number, sender);
            _ = self.queue.send(Up::Call(number, call));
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
            _ = self.link.queue.send(Up::HangUp(self.number));
        }
    }
}

async fn deliver(mut reader: Reader, link: &Weak<Link>) -> io::Result<()> {
    loop {
        if let Down::Reply(number, attempt) = reader.receive().await?
            && let Some(caller) = link.upgrade().and_then(|link| link.state.lock().waiting.remove(&number))
        {
            _ = caller.send(attempt);
        }
    }
}
