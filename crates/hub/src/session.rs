//! One connection's way in. It runs a whole pipeline under one hold of a space's lock.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::oneshot;
use tupled_engine::access::Access;
use tupled_engine::call::{Call, check_space_name};
use tupled_engine::error::Error;
use tupled_engine::operation::Op;
use tupled_engine::request::Parser;
use tupled_engine::space::{CallerId, Reply};
use tupled_journal::Ticket;

use crate::hub::stopping;
use crate::room::{Door, Visit};
use crate::{Hub, Next, Replying, Unmatched};

pub struct Session {
    hub: Hub,
    state: State,
}

struct State {
    parser: Parser,
    /// Layers before this one have already had their turn.
    depth: usize,
    unmatched: Unmatched,
    /// The space last used.
    room: Option<(String, Door)>,
    /// What the replies given since the last settling depend on.
    unsettled: Option<Ticket>,
}

impl Session {
    pub(crate) fn new(hub: Hub, depth: usize) -> Session {
        let (parser, unmatched) = (Parser::new(*hub.limits()), Unmatched::default());
        Session { state: State { parser, depth, unmatched, room: None, unsettled: None }, hub }
    }

    pub(crate) fn for_links(hub: Hub, depth: usize, unmatched: Unmatched) -> Session {
        let Session { hub, state } = Session::new(hub, depth);
        Session { state: State { parser: Parser::for_links(*hub.limits()), unmatched, ..state }, hub }
    }

    pub(crate) async fn call(mut self, call: Call<'_>, access: &Arc<Access>) -> Reply {
        let mut out = Vec::new();
        let outcome = self.batch().run(&call, access, &mut out);
        drop(call);
        match outcome {
            Ok(Outcome::Pending(pending)) => {
                self.state.unmatched.report(pending.caller);
                pending.await
            }
            outcome => self.settle().await.and(outcome).map(|outcome| matches!(outcome, Outcome::Done).then_some(out)),
        }
    }

    /// False once its hub has stopped.
    pub fn is_live(&self) -> bool {
        !self.hub.is_stopped()
    }

    pub fn batch(&mut self) -> Batch<'_> {
        Batch { hub: &self.hub, state: &mut self.state, visit: None }
    }

    /// Must be awaited before any reply from a batch is sent, errors included. If it fails, each of
    /// those requests gets its error instead.
    pub async fn settle(&mut self) -> Result<(), Error> {
        if let Some(ticket) = self.state.unsettled {
            let outcome = self.hub.settle(ticket).await;
            self.state.unsettled = None;
            return outcome;
        }
        Ok(())
    }
}

/// It holds the lock of the space last used, so it must not outlive an await, a system call or a [`Pending`].
pub struct Batch<'a> {
    hub: &'a Hub,
    state: &'a mut State,
    visit: Option<Visit<'a>>,
}

pub enum Outcome {
    /// The result has been appended to the output.
    Done,
    NoMatch,
    Pending(Pending),
}

impl Batch<'_> {
    #[inline]
    pub fn run(&mut self, call: &Call<'_>, access: &Arc<Access>, out: &mut Vec<u8>) -> Result<Outcome, Error> {
        if call.op == Op::Spaces {
            self.leave();
            let ticket = self.hub.list_spaces(access, out)?;
            self.state.unsettled = self.state.unsettled.max(Some(ticket));
            return Ok(Outcome::Done);
        }
        if self.state.room.as_ref().is_none_or(|(name, _)| *name != call.space) {
            check_space_name(&call.space)?;
            self.leave();
            self.state.room = None;
        }
        access.require_space(&call.space)?;
        let mut layers = self.hub.shared.layers().iter().enumerate().skip(self.state.depth);
        if let Some((position, layer)) = layers.find(|(_, layer)| layer.wants(call)) {
            self.leave();
            let next = Next { hub: self.hub.clone(), depth: position + 1, unmatched: self.state.unmatched.clone() };
            let reply = layer.clone().serve(call.clone().into_owned(), access.clone(), next);
            return Ok(Outcome::Pending(Pending { reply, caller: None }));
        }
        let request = self.state.parser.parse(call, access)?;
        match &mut self.visit {
            Some(visit) => visit.run(request, out),
            None => {
                let known = self.state.room.as_ref().and_then(|(_, door)| self.hub.enter(door));
                let visit = match known {
                    Some(visit) => visit,
                    None => self
                        .hub
                        .visit(&call.space)
                        .inspect(|visit| self.state.room = Some((call.space.to_string(), visit.door().clone())))?,
                };
                self.visit.insert(visit).run(request, out)
            }
        }
    }

    /// Whether its end will hand replies to other callers' waits.
    pub fn wakes_others(&self) -> bool {
        self.visit.as_ref().is_some_and(|visit| visit.room.space.has_replies())
    }

    fn leave(&mut self) {
        self.state.unsettled = self.state.unsettled.max(self.visit.take().map(Visit::leave));
    }
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        self.leave();
    }
}

/// A reply that is yet to come, and comes only once it is durable. Dropping it hangs up.
pub struct Pending {
    reply: Replying,
    caller: Option<CallerId>,
}

impl Pending {
    pub(crate) fn parked(
        hub: Hub,
        door: Door,
        caller: CallerId,
        receiver: oneshot::Receiver<(Reply, Ticket)>,
    ) -> Pending {
        let mut wait = Wait { hub, door: Some(door), caller };
        let reply = Box::pin(async move {
            let answer = receiver.await;
            wait.door = None;
            let (reply, ticket) = answer.map_err(|_| stopping())?;
            wait.hub.settle(ticket).await.and(reply)
        });
        Pending { reply, caller: Some(caller) }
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

struct Wait {
    hub: Hub,
    /// `None` once answered.
    door: Option<Door>,
    caller: CallerId,
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some(mut visit) = self.door.as_ref().and_then(|door| self.hub.enter(door)) {
            visit.room.callers.remove(&self.caller);
            visit.room.space.hang_up(self.caller);
            visit.leave();
        }
    }
}
