//! Requests with ids: answering a repeat, remembering what became of each, and `cancel`.

use tupled_model::error::{Code, Error, invalid, refuse};
use tupled_model::operation::Op;
use tupled_model::request::{Request, RequestId};
use tupled_model::response::Response;
use tupled_model::time::Span;

use super::parts::{Answer, Space};
use crate::halt::CallerId;
use crate::operations::{cancel, readers};
use crate::requests::{Given, RequestState, Undo};

impl Space {
    /// For a space that other nodes take over. One of them may still hold a copy of a request whose client has been
    /// told here that nothing came of it, and that copy must not run there.
    pub fn expect_successors(&mut self) {
        self.requests.stores_fruitless = true;
    }

    /// Answers a request that has been seen before, or is stale. `None` means that it should run.
    pub(super) fn recognise(&mut self, caller: CallerId, request: &mut Request) -> Option<Result<Answer, Error>> {
        let id = request.id.as_ref()?;
        let Some(known) = self.requests.get(id) else {
            // A slot holds one result at a time, so clients that use slots can always drain the space.
            let would_grow = self.is_exhausted && id.counter.is_none() && request.has_effect();
            return self.draft.shortage.clone().filter(|_| would_grow).map(Err);
        };
        let counter = id.counter.unwrap_or(0);
        if counter > known.counter {
            if let RequestState::Waiting(arrival) = known.state {
                self.end_wait_of(arrival);
            }
            return None;
        }
        Some(match &known.state {
            _ if counter < known.counter => {
                Err(refuse!(TryAgain, "the client has since sent a newer request on this slot, so this copy is stale"))
            }
            RequestState::Cancelled if request.op.may_not_match() => Ok(Answer::NoMatch),
            RequestState::Cancelled => Err(refuse!(Conflict, "the request with this id was cancelled; use a new id")),
            RequestState::Open => return None,
            _ if known.fingerprint != id.fingerprint => {
                Err(invalid!("request_id: it has been used for a different request; use a new id"))
            }
            RequestState::NoMatch => Ok(Answer::NoMatch),
            RequestState::Refused(error) => Err(error.clone()),
            RequestState::Seen => {
                request.wait = Span::ZERO;
                return None;
            }
            RequestState::Done(response, _) => Ok(Answer::Done(response.clone())),
            RequestState::Waiting(arrival) => {
                let replaced = self.waiters.take_over(*arrival, caller, self.draft.now().time.after(request.wait))?;
                self.replies
                    .push((replaced, Err(refuse!(TryAgain, "a repeat of this request has taken over its wait"))));
                Ok(Answer::Later)
            }
        })
    }

    #[inline]
    pub(super) fn commit_and_remember(&mut self, request: &Request, response: &Response) {
        let Some(id) = &request.id else { return self.commit() };
        if !request.has_effect() {
            self.note_fruitless(
                request,
                if request.op.may_not_match() { RequestState::Seen } else { RequestState::Open },
            );
            return self.commit();
        }
        let state = RequestState::Done(response.clone(), Undo::of(request));
        // A restart ends every transaction, and a repeat must then be told so.
        if request.txn.is_some() || request.op == Op::Begin {
            self.requests.set(id, state, self.draft.now().time);
            return self.commit();
        }
        self.requests.release(id, &mut self.log);
        self.commit_keeping(request.op != Op::Commit);
        self.requests.store(id, state, &mut self.draft, &mut self.log);
    }

    pub(super) fn note_refusal(&mut self, request: &Request, error: Error) -> Error {
        if request.id.is_some() {
            self.note_fruitless(
                request,
                if error.code == Code::TryAgain { RequestState::Open } else { RequestState::Refused(error.clone()) },
            );
        }
        error
    }

    /// Only a slot remembers a request that had no effect.
    pub(super) fn note_fruitless(&mut self, request: &Request, state: RequestState) {
        let is_stored = self.requests.stores_fruitless
            && request.has_effect()
            && matches!(state, RequestState::NoMatch | RequestState::Refused(_));
        match &request.id {
            Some(id) if id.counter.is_some() && is_stored => {
                self.requests.store(id, state, &mut self.draft, &mut self.log)
            }
            Some(id) if id.counter.is_some() => _ = self.requests.set(id, state, self.draft.now().time),
            Some(id) => _ = self.requests.remove(&id.name),
            None => {}
        }
    }

    /// Ends a wait, bars a request that has not come, or takes back what one was given.
    pub(super) fn cancel(&mut self, id: &RequestId) -> Response {
        let counter = id.counter.unwrap_or(0);
        match self.requests.get(id).map(|known| (known.counter, &known.state)) {
            Some((latest, _)) if latest > counter => return Response::Ok,
            Some((_, RequestState::Waiting(arrival))) => self.end_wait_of(*arrival),
            Some((latest, RequestState::Done(response, undo))) if latest == counter => match undo.given(response) {
                Some(given) => self.take_back(given),
                None => return Response::Ok,
            },
            _ => {}
        }
        self.requests.store(id, RequestState::Cancelled, &mut self.draft, &mut self.log);
        Response::Ok
    }

    fn take_back(&mut self, Given { taken, txn, claimed, read }: Given) {
        let draft = &mut self.draft;
        claimed.into_iter().for_each(|(id, fence)| cancel::unclaim(draft, id, fence));
        if let Some((reader, positions)) = read {
            readers::unread(draft, &reader, &positions);
        }
        if let Some(txn) = txn {
            return self.transactions.untake(txn, draft, taken);
        }
        for entry in taken {
            // It keeps its position, which readers may have looked past.
            self.reader_hints = Default::default();
            cancel::untake(draft, entry);
        }
    }
}
