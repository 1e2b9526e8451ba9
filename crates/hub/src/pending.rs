//! Hands a request to the engine, and gets its reply now or later.

use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::sync::oneshot;
use tupled_engine::{Answer, CallerId};
use tupled_journal::LogPosition;
use tupled_model::request::Request;
use tupled_model::response::Reply;

use crate::hosted::SpaceHandle;
use crate::hub::{Hub, Replying, stopping};
use crate::spaces::SpaceGuard;

pub enum Outcome {
    /// Nobody may be told until the log is durable as far as it had come.
    Ready(Reply),
    Pending(Pending),
}

/// A reply that is yet to come, and comes only once it is durable. Dropping it hangs up.
pub struct Pending {
    reply: Replying,
    caller: Option<CallerId>,
}

impl Pending {
    pub(crate) fn of(reply: Replying) -> Pending {
        Pending { reply, caller: None }
    }

    /// The waiter's name in its space, if the engine holds it.
    pub fn caller(&self) -> Option<CallerId> {
        self.caller
    }
}

impl Future for Pending {
    type Output = Reply;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Reply> {
        self.reply.as_mut().poll(context)
    }
}

impl SpaceGuard<'_> {
    #[inline]
    pub fn run(&mut self, request: impl Into<Box<Request>>) -> Outcome {
        let hosted = &mut *self.hosted;
        (hosted.last_caller, hosted.called_at) = (hosted.last_caller + 1, self.now.time);
        let caller = CallerId(hosted.last_caller);
        Outcome::Ready(match hosted.space.handle(self.now, caller, request) {
            Ok(Answer::Done(response)) => Ok(Some(response)),
            Ok(Answer::NoMatch) => Ok(None),
            Ok(Answer::Later) => return Outcome::Pending(self.wait_for(caller)),
            Err(error) => Err(error),
        })
    }

    fn wait_for(&mut self, caller: CallerId) -> Pending {
        let (sender, receiver) = oneshot::channel();
        self.hosted.callers.insert(caller, sender);
        let mut wait = Wait { hub: self.hub.clone(), handle: Some(self.handle().clone()), caller };
        let reply = Box::pin(async move {
            let answer = receiver.await;
            wait.handle = None;
            let (reply, position) = answer.map_err(|_| stopping())?;
            wait.hub.settle(position).await.and(reply)
        });
        Pending { reply, caller: Some(caller) }
    }
}

impl Hub {
    /// For a layer: gives a request straight to the engine, which ignores what only layers serve.
    pub fn submit(&self, space: &str, request: Request) -> (Outcome, LogPosition) {
        match self.lock_named(space) {
            Ok(mut guard) => (guard.run(request), guard.unlock()),
            Err(error) => (Outcome::Ready(Err(error)), LogPosition::default()),
        }
    }
}

struct Wait {
    hub: Hub,
    /// `None` once answered.
    handle: Option<SpaceHandle>,
    caller: CallerId,
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(mut guard) = self.handle.as_ref().and_then(|handle| self.hub.lock(handle)) {
            guard.hosted.callers.remove(&self.caller);
            guard.hosted.space.hang_up(self.caller);
            guard.unlock();
        }
    }
}
