//! The handle on a space, and the one path that every call takes.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use serde::Serialize;
use tokio::sync::Notify;
use tupled_engine::call::check_space_name;
use tupled_engine::error::clip;

use crate::background::{Errands, pause};
use crate::builder::identity_text;
use crate::encode::to_json;
use crate::remote::{RESEND_WINDOW, Remote, Reply};
use crate::slot::{Flight, RequestId, Slots};
use crate::{Builder, Call, Code, Error, Op, Param, Result};

const CLOSE_LIMIT: Duration = Duration::from_secs(5);

/// A tuple space. Clones are cheap and share its connections.
#[derive(Clone)]
pub struct Space(Arc<View>);

struct View {
    core: Arc<Core>,
    name: String,
    /// JSON text.
    identity: Option<String>,
}

struct Core {
    backend: Backend,
    slots: Slots,
    errands: Errands,
    closed: AtomicBool,
    closing: Notify,
}

pub(crate) enum Backend {
    Remote(Box<Remote>),
    #[cfg(feature = "embedded")]
    Embedded(crate::embedded::Embedded),
}

impl Space {
    pub(crate) fn new(backend: Backend, name: &str, identity: Option<String>) -> Space {
        let core = Core {
            backend,
            slots: Slots::default(),
            errands: Errands::new(),
            closed: AtomicBool::new(false),
            closing: Notify::new(),
        };
        Space(Arc::new(View { core: Arc::new(core), name: name.to_owned(), identity }))
    }

    #[cfg(feature = "links")]
    pub(crate) fn backend(&self) -> &Backend {
        &self.0.core.backend
    }

    /// Connects to a server at a URL such as `tupled://127.0.0.1:8875/main`.
    ///
    /// Separate several hosts with commas, and use `tupleds://` for TLS. `TUPLED_TOKEN`, `TUPLED_AS` and
    /// `TUPLED_CA` are honoured; [`Space::builder`] sets them in code.
    pub async fn connect(url: impl AsRef<str>) -> Result<Space> {
        Space::builder(url).connect().await
    }

    /// Starts the settings for connecting to a server.
    pub fn builder(url: impl AsRef<str>) -> Builder {
        Builder::new(url.as_ref())
    }

    /// The space's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Another space on the same server, in the same folder or in the same memory. Closing either closes both.
    pub fn with_name(&self, name: impl Into<String>) -> Result<Space> {
        let name = name.into();
        check_space_name(&name)?;
        Ok(Space(Arc::new(View { core: self.0.core.clone(), name, identity: self.0.identity.clone() })))
    }

    /// This space as seen by another caller: an object with any of `instance`, `app`, `device`, `person` and `group`.
    ///
    /// ```
    /// # use serde_json::{Value, json};
    /// # tupled::example(async |space| {
    /// space.write("slide", json!({"page": 7})).to(json!({"device": "front"})).await?;
    /// assert!(space.read::<Value>("slide").wait("0").await?.is_none());
    ///
    /// let front = space.with_identity(json!({"device": "front"}))?;
    /// assert_eq!(front.read::<Value>("slide").await?.data["page"], 7);
    /// # Ok(()) });
    /// ```
    pub fn with_identity(&self, identity: impl Serialize) -> Result<Space> {
        let identity = Some(identity_text(identity, "the identity")?);
        Ok(Space(Arc::new(View { core: self.0.core.clone(), name: self.0.name.clone(), identity })))
    }

    /// Runs an operation by its name, with an object of its arguments and options as HTTP takes them. It gives the
    /// result as JSON text, or `None` for no match.
    ///
    /// It resends and cancels as the typed methods do, but waits only if given `wait`, and renews nothing.
    ///
    /// ```
    /// # use serde_json::json;
    /// # tupled::example(async |space| {
    /// space.run("write", json!({"type": "point", "data": [3, 4], "ttl": "5m"})).await?;
    /// assert_eq!(space.run("count", json!({"type": "point"})).await?.unwrap(), r#"{"count":1}"#);
    /// # Ok(()) });
    /// ```
    pub async fn run(&self, operation: &str, arguments: impl Serialize) -> Result<Option<String>> {
        let unknown = || Error::invalid(format!("there is no operation {:?}", clip(operation)));
        let op = Op::from_name(operation.as_bytes()).ok_or_else(unknown)?;
        self.request(Call::from_json(op, "", to_json("the arguments", arguments)?.as_bytes())?).await
    }

    /// As [`Space::run`]. A call whose space is empty goes to this one.
    #[doc(hidden)]
    pub async fn request(&self, call: Call<'static>) -> Result<Option<String>> {
        self.exchange(Box::new(call), Ok).await
    }

    /// Gives dropped calls, claims and transactions up to 5 s to tell the space, then closes it for every clone.
    /// Waits and later calls get `INVALID`.
    ///
    /// Call it before the program ends, or an entry that a dropped `take` had just got may be lost.
    pub async fn close(&self) {
        let core = &self.0.core;
        core.errands.finish(CLOSE_LIMIT).await;
        core.closed.store(true, SeqCst);
        core.closing.notify_waiters();
        match &core.backend {
            Backend::Remote(remote) => remote.hang_up(),
            #[cfg(feature = "embedded")]
            Backend::Embedded(embedded) => embedded.close(),
        }
    }

    /// Starts work that [`Space::close`] waits for.
    pub(crate) fn start_errand(&self, errand: impl Future<Output = ()> + Send + 'static) {
        self.0.core.errands.start(errand);
    }

    /// For destructors. If the call fails, a lease or a `ttl` does the same work later.
    pub(crate) fn send_later(&self, call: Call<'static>) {
        let space = self.clone();
        self.start_errand(async move { drop(space.request(call).await) });
    }

    /// Whether the error only means that the server is away for now.
    pub(crate) fn may_get_over(&self, error: &Error) -> bool {
        self.0.core.may_get_over(error)
    }

    /// If `accept` refuses the result, the call is cancelled, which puts back what it took.
    pub(crate) async fn exchange<T>(
        &self,
        mut call: Box<Call<'static>>,
        accept: impl FnOnce(Option<String>) -> Result<T>,
    ) -> Result<T> {
        let View { core, name, identity } = &*self.0;
        if call.space.is_empty() && call.op.has_space() {
            call.space = name.clone().into();
        }
        if let (Some(identity), None) = (identity, call.get(Param::As)) {
            call.set(Param::As, identity.clone());
        }
        let flight = Flight { id: core.id_for(&call), unsettled: false };
        let mut pending = Pending { core, call, flight };
        let reply = core.run(&mut pending.call, &mut pending.flight).await?;
        let accepted = accept(reply);
        if accepted.is_err()
            && let Some(cancel) = pending.cancel()
        {
            Box::pin(core.cancel(cancel)).await;
        }
        pending.flight.unsettled = false;
        accepted
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Space").field("name", &self.name()).finish_non_exhaustive()
    }
}

impl Core {
    fn id_for(&self, call: &Call<'_>) -> RequestId {
        let needs_one = match (&self.backend, call.op) {
            (_, Op::Cancel) => return RequestId::None,
            (_, Op::Read) if call.get(Param::Reader).is_some() => true,
            (Backend::Remote(_), op) => op.changes() || (op == Op::Read && waits(call)),
            // Nothing is resent, so an id serves only to undo.
            #[cfg(feature = "embedded")]
            (Backend::Embedded(_), op) => matches!(op, Op::Take | Op::Claim | Op::Atomic),
        };
        match call.get(Param::RequestId) {
            Some(given) => RequestId::Given(given.to_owned()),
            None if needs_one => RequestId::Slot(self.slots.take()),
            None => RequestId::None,
        }
    }

    async fn run(&self, call: &mut Call<'static>, flight: &mut Flight) -> Reply {
        let closed = || Error::invalid("this Space has been closed; open another");
        // Made before the flag is read, so that a close in between is not missed.
        let closing = waits(call).then(|| Box::pin(self.closing.notified()));
        if self.closed.load(SeqCst) {
            return Err(closed());
        }
        let Some(closing) = closing else { return self.send(call, flight).await };
        match select(pin!(self.send(call, flight)), closing).await {
            // Closing an embedded space also ends its waits from the inside.
            Either::Left((Err(error), _)) if error.code() == Code::TryAgain && self.closed.load(SeqCst) => {
                Err(closed())
            }
            Either::Left((reply, _)) => reply,
            Either::Right(_) => Err(closed()),
        }
    }

    async fn send(&self, call: &mut Call<'static>, flight: &mut Flight) -> Reply {
        match &self.backend {
            Backend::Remote(remote) => remote.run(call, flight).await,
            #[cfg(feature = "embedded")]
            Backend::Embedded(embedded) => Box::pin(embedded.run(call, flight)).await,
        }
    }

    /// Whether the server has heard it.
    async fn cancel(&self, cancel: Call<'static>) -> bool {
        // A server that is away may have taken the entry, and will undo that for as long as it remembers it.
        let started = Instant::now();
        loop {
            match self.send(&mut cancel.clone(), &mut Flight { id: RequestId::None, unsettled: false }).await {
                Err(error) if self.may_get_over(&error) && started.elapsed() < RESEND_WINDOW => pause().await,
                reply => return reply.is_ok(),
            }
        }
    }

    fn may_get_over(&self, error: &Error) -> bool {
        error.is_passing() && matches!(self.backend, Backend::Remote(_)) && !self.closed.load(SeqCst)
    }
}

fn waits(call: &Call<'_>) -> bool {
    call.get(Param::Wait).is_some_and(|wait| wait != "0")
}

/// A call that has not returned. Dropping it frees its slot, after a `cancel` if the space may be acting on it.
struct Pending<'a> {
    core: &'a Arc<Core>,
    call: Box<Call<'static>>,
    flight: Flight,
}

impl Pending<'_> {
    fn cancel(&self) -> Option<Call<'static>> {
        let id = match &self.flight.id {
            _ if !self.flight.unsettled => return None,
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
        let id = std::mem::replace(&mut self.flight.id, RequestId::None);
        match (cancel, id) {
            (Some(cancel), id) => {
                let core = self.core.clone();
                self.core.errands.start(async move {
                    if let (true, RequestId::Slot(slot)) = (core.cancel(cancel).await, id) {
                        core.slots.put_back(slot);
                    }
                });
            }
            (None, RequestId::Slot(slot)) => self.core.slots.put_back(slot),
            (None, _) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn calls_can_move_between_threads() {
        let task = tokio::spawn(async {
            let space = Space::connect("nonsense").await?;
            space.run("stats", serde_json::json!({})).await?;
            space.close().await;
            Ok::<_, Error>(())
        });
        assert_eq!(task.await.unwrap().unwrap_err().code(), Code::Invalid);
    }
}
