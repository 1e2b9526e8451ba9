//! One connection's way in. It parses a run of calls, and then runs them under one hold of a space's lock.

use std::sync::Arc;

use tupled_journal::LogPosition;
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::Error;
use tupled_model::parse::Parser;
use tupled_model::response::Response;

use crate::hosted::SpaceHandle;
use crate::hub::Hub;
use crate::pending::{Outcome, Pending};
use crate::routing::Route;

pub struct Session {
    hub: Hub,
    parser: Parser,
    /// The space of the prepared calls, and its handle if it has been locked before.
    space: (String, Option<SpaceHandle>),
    prepared: Vec<Result<Route, Error>>,
    outcomes: Vec<Outcome>,
    /// What the replies given since the last settling depend on.
    unsettled: Option<LogPosition>,
    woke_others: bool,
}

impl Hub {
    pub fn session(&self) -> Session {
        let (parser, space) = (Parser::new(*self.limits()), Default::default());
        Session {
            hub: self.clone(),
            parser,
            space,
            prepared: Vec::new(),
            outcomes: Vec::new(),
            unsettled: None,
            woke_others: false,
        }
    }
}

impl Session {
    /// Room for so many calls is kept between runs, once it has been needed.
    pub const USUAL_RUN: usize = 32;

    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    /// Whether a call can join those that are prepared.
    #[inline]
    pub fn accepts(&self, call: &Call<'_>) -> bool {
        self.prepared.last().is_none_or(|last| self.space.0 == call.space && !matches!(last, Ok(Route::Elsewhere(_))))
    }

    /// The call must be one that it [accepts](Session::accepts). A refusal keeps its place among the outcomes.
    #[inline]
    pub fn prepare(&mut self, call: Result<&Call<'_>, Error>, access: &Arc<Access>) {
        if let Some(call) = call.as_ref().ok().filter(|call| self.space.0 != call.space) {
            self.space = (call.space.to_string(), None);
        }
        self.prepared.push(call.and_then(|call| self.hub.route(&mut self.parser, call, access)));
    }

    /// Runs prepared calls in order, and gives their outcomes once the lock is gone. It stops after one that is pending, or that
    /// brings the replies to `most_bytes` or the work to `most_work` microseconds. The rest are forgotten.
    #[inline]
    pub fn run(&mut self, most_bytes: usize, most_work: usize) -> std::vec::Drain<'_, Outcome> {
        let (mut held, mut bytes, mut began) = (None, 0, 0);
        let (name, handle) = &mut self.space;
        for route in self.prepared.drain(..) {
            let outcome = match route {
                Ok(Route::Engine(request)) => {
                    if held.is_none() {
                        let known = handle.as_ref().and_then(|handle| self.hub.lock(handle));
                        let mut guard = known.map_or_else(|| self.hub.lock_named(name), Ok);
                        if let Ok(guard) = &mut guard {
                            (*handle, began) = (Some(guard.handle().clone()), guard.hosted.space.work_done());
                        }
                        held = Some(guard);
                    }
                    match held.as_mut().expect("it has just been set") {
                        Ok(guard) => guard.run(request),
                        Err(error) => Outcome::Ready(Err(error.clone())),
                    }
                }
                Ok(Route::Elsewhere(reply)) => Outcome::Pending(Pending::of(reply)),
                Err(error) => Outcome::Ready(Err(error)),
            };
            bytes += match &outcome {
                Outcome::Ready(reply) => reply.iter().flatten().map(Response::shown_len).sum(),
                Outcome::Pending(_) => most_bytes,
            };
            self.outcomes.push(outcome);
            if let Some(Ok(guard)) = &mut held {
                guard.gives_way = guard.hosted.space.work_done().wrapping_sub(began) >= most_work;
            }
            if bytes >= most_bytes || matches!(&held, Some(Ok(guard)) if guard.gives_way) {
                break;
            }
        }
        if let Some(Ok(guard)) = held {
            self.woke_others |= guard.hosted.space.has_replies();
            self.unsettled = self.unsettled.max(Some(guard.unlock()));
        }
        self.outcomes.drain(..)
    }

    /// Whether replies have been handed to other callers' waits since this was last asked.
    pub fn has_woken_others(&mut self) -> bool {
        std::mem::take(&mut self.woke_others)
    }

    /// Must be awaited before any reply that was ready is sent, errors included. If it fails, each of
    /// those requests gets its error instead.
    pub async fn settle(&mut self) -> Result<(), Error> {
        if let Some(position) = self.unsettled {
            let outcome = self.hub.settle(position).await;
            self.unsettled = None;
            return outcome;
        }
        Ok(())
    }

    /// Frees what a long run of calls took.
    pub fn rest(&mut self) {
        self.prepared.shrink_to(Session::USUAL_RUN);
        self.outcomes.shrink_to(Session::USUAL_RUN);
    }
}
