//! A wait that this layer satisfies, or an arrival by a link. It is parked in the engine, so that `cancel`, repeats,
//! `waiters` and the end of its transaction or space all work on it.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tupled_engine::CallerId;
use tupled_hub::{Outcome, Pending};
use tupled_model::error::Error;
use tupled_model::request::Request;
use tupled_model::response::{Reply, Response};
use tupled_model::time::Span;

use crate::changes::LOOK_AGAIN;
use crate::feed::Seen;
use crate::graphs::Graphs;
use crate::linked::Sources;
use crate::viewer::Viewer;

/// How often a wait looks again if its pattern asks what time it is.
const TICK: Duration = Duration::from_secs(1);

pub enum Parking {
    /// It is a repeat, or was cancelled before it came.
    Answered(Option<Response>),
    /// The engine's answer, if it gives one, and the layer's side of the wait.
    Parked(Pending, Wait),
}

pub struct Wait {
    pub caller: CallerId,
    /// It was asked to wait, not merely to look.
    pub blocking: bool,
    deadline: Option<Instant>,
    changes: watch::Receiver<()>,
}

impl Graphs {
    pub async fn park(&self, mut request: Request, viewer: &Viewer) -> Result<Parking, Error> {
        // It matches nothing but what it is offered, until the layer ends its wait.
        request.narrow(Vec::new());
        let wait = std::mem::replace(&mut request.wait, Span::FOREVER);
        let deadline = wait.to_duration().and_then(|wait| Instant::now().checked_add(wait));
        match viewer.hub.submit(&viewer.space, request) {
            (Outcome::Pending(pending), _) => {
                let caller = pending.caller().expect("the engine holds what was submitted to it");
                let (changes, _) = viewer.hub.with_space(&viewer.space, |space, now| {
                    space.plan_end_of_wait(caller, now.time.after(wait));
                    self.changes.watch(space)
                })?;
                Ok(Parking::Parked(pending, Wait { caller, blocking: wait.0 > 0, deadline, changes }))
            }
            (Outcome::Ready(reply), position) => viewer.hub.settle(position).await.and(reply).map(Parking::Answered),
        }
    }
}

impl Wait {
    pub fn is_over(&self) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= Instant::now())
    }

    /// Returns when it is worth looking again, or with false when the time is up.
    pub async fn next_chance(&mut self, seen: &Seen, rests_on_time: bool, sources: &Sources) -> bool {
        if self.is_over() {
            return false;
        }
        tokio::select! {
            _ = self.changes.changed() => true,
            () = sources.changed() => true,
            () = sleep(LOOK_AGAIN), if seen.has_hidden => true,
            () = sleep(TICK), if rests_on_time => true,
            () = sleep_until(self.deadline.unwrap_or_else(Instant::now)), if self.deadline.is_some() => false,
        }
    }

    /// Has the engine answer *no match*, unless it has already answered.
    pub async fn give_up(&self, pending: Pending, viewer: &Viewer) -> Reply {
        // If the hub has stopped, only the reply knows whether it had been served.
        _ = viewer.hub.with_space(&viewer.space, |space, _| space.end_wait(self.caller));
        pending.await
    }
}
