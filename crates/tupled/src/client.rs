//! The one path that every call takes: its request id, its cancelling, and closing.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::sync::Notify;
use tupled_model::call::Call;
use tupled_model::operation::Op;
use tupled_model::parameter::Param;

use crate::background::Cleanups;
use crate::call_state::{CallState, RequestId, Resend, Slots};
use crate::error::{Code, Error, Result};
use crate::payload::{Payload, Reply};
use crate::remote::Remote;

const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// What the clones of a space share.
pub(crate) struct Client {
    pub backend: Backend,
    pub cleanups: Cleanups,
    slots: Slots,
    closed: AtomicBool,
    closing: Notify,
}

pub(crate) enum Backend {
    Remote(Box<Remote>),
    #[cfg(all(unix, feature = "embedded"))]
    Embedded(crate::embedded::Embedded),
}

impl Client {
    pub fn new(backend: Backend) -> Client {
        Client {
            backend,
            cleanups: Cleanups::new(),
            slots: Slots::default(),
            closed: AtomicBool::new(false),
            closing: Notify::new(),
        }
    }

    pub fn token(&self) -> Option<&str> {
        match &self.backend {
            Backend::Remote(remote) => remote.token(),
            #[cfg(all(unix, feature = "embedded"))]
            Backend::Embedded(_) => None,
        }
    }

    pub async fn close(&self) {
        self.cleanups.finish(CLOSE_LIMIT).await;
        self.closed.store(true, SeqCst);
        self.closing.notify_waiters();
        match &self.backend {
            Backend::Remote(remote) => remote.hang_up(),
            #[cfg(all(unix, feature = "embedded"))]
            Backend::Embedded(embedded) => embedded.close(),
        }
    }

    /// Runs a call, and cancels it if `accept` refuses its result or the future is dropped.
    pub async fn exchange<T>(
        self: &Arc<Client>,
        call: Box<Call<'static>>,
        resend: Resend,
        accept: impl FnOnce(Option<Payload>) -> Result<T>,
    ) -> Result<T> {
        let state = CallState::new(self.id_for(&call), resend);
        let mut pending = Pending { client: self, call, state };
        let reply = self.run(&mut pending.call, &mut pending.state).await?;
        let accepted = accept(reply);
        if accepted.is_err()
            && let Some(cancel) = pending.cancel()
        {
            Box::pin(self.cancel(cancel)).await;
        }
        pending.state.unsettled = false;
        accepted
    }

    fn id_for(&self, call: &Call<'_>) -> RequestId {
        let needs_one = match (&self.backend, call.op) {
            (_, Op::Cancel) => return RequestId::None,
            (_, Op::Read) if call.get(Param::Reader).is_some() => true,
            (Backend::Remote(_), op) => op.changes() || (matches!(op, Op::Read | Op::Outcome) && waits(call)),
            // Nothing is resent, so an id serves only to undo.
            #[cfg(all(unix, feature = "embedded"))]
            (Backend::Embedded(_), op) => matches!(op, Op::Take | Op::Claim | Op::Atomic),
        };
        match call.get(Param::RequestId) {
            Some(given) => RequestId::Given(given.to_owned()),
            None if needs_one => RequestId::Slot(self.slots.take()),
            None => RequestId::None,
        }
    }

    async fn run(&self, call: &mut Call<'static>, state: &mut CallState) -> Reply {
        let closed = || Error::invalid("this Space has been closed; open another");
        // Made before the flag is read, so that a close in between is not missed.
        let closing = (waits(call) || state.resend.is_endless()).then(|| Box::pin(self.closing.notified()));
        if self.closed.load(SeqCst) {
            return Err(closed());
        }
        let Some(closing) = closing else { return self.send(call, state).await };
        match select(pin!(self.send(call, state)), closing).await {
            // Closing an embedded space also ends its waits from the inside.
            Either::Left((Err(error), _)) if error.code() == Code::TryAgain && self.closed.load(SeqCst) => {
                Err(closed())
            }
            Either::Left((reply, _)) => reply,
            Either::Right(_) => Err(closed()),
        }
    }

    async fn send(&self, call: &mut Call<'static>, state: &mut CallState) -> Reply {
        match &self.backend {
            Backend::Remote(remote) => Ok(remote.run(call, state).await?.map(Payload::Text)),
            #[cfg(all(unix, feature = "embedded"))]
            Backend::Embedded(embedded) => Box::pin(embedded.run(call, state)).await,
        }
    }

    /// Whether the server has heard it.
    async fn cancel(&self, mut cancel: Call<'static>) -> bool {
        // A server that is away may have taken the entry, and will undo that for as long as it remembers it.
        self.send(&mut cancel, &mut CallState::new(RequestId::None, Resend::WithinWindow)).await.is_ok()
    }
}

fn waits(call: &Call<'_>) -> bool {
    call.get(Param::Wait).is_some_and(|wait| wait != "0")
}

/// A call that has not returned. Dropping it frees its slot, after a `cancel` if the space may be acting on it.
struct Pending<'a> {
    client: &'a Arc<Client>,
    call: Box<Call<'static>>,
    state: CallState,
}

impl Pending<'_> {
    fn cancel(&self) -> Option<Call<'static>> {
        let id = match &self.state.id {
            _ if !self.state.unsettled => return None,
            RequestId::None => return None,
            RequestId::Slot(slot) => slot.id(),
            // Cancelling would bar the id, which its owner chose so as to repeat a change safely.
            RequestId::Given(_) if !self.call.op.may_not_match() => return None,
            RequestId::Given(id) => id,
        };
        Some(Call::new(Op::Cancel, self.call.space.clone()).with(Param::RequestId, id.to_owned()))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        let cancel = self.cancel();
        let id = std::mem::replace(&mut self.state.id, RequestId::None);
        match (cancel, id) {
            (Some(cancel), id) => {
                let client = self.client.clone();
                self.client.cleanups.start(async move {
                    if let (true, RequestId::Slot(slot)) = (client.cancel(cancel).await, id) {
                        client.slots.put_back(slot);
                    }
                });
            }
            (None, RequestId::Slot(slot)) => self.client.slots.put_back(slot),
            (None, _) => {}
        }
    }
}
