//! All of a server's spaces, and the layers above them.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::RwLock;
use tokio::sync::watch;
use tupled_engine::{CallerId, Shares, Space};
use tupled_journal::{Journal, LogPosition};
use tupled_model::access::Access;
use tupled_model::call::Call;
use tupled_model::error::{Code, Error};
use tupled_model::limits::Limits;
use tupled_model::request::{Request, Scope};
use tupled_model::response::Reply;
use tupled_model::time::Now;

use crate::clock::Clock;
use crate::hosted::SpaceHandle;
use crate::inquiry::{Answering, Inquiry, Outsider, Surveying};
use crate::memory::Memory;
use crate::threads::Threads;
use crate::timers::Timers;

#[derive(Clone)]
pub struct Hub {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub limits: Limits,
    pub clock: Clock,
    /// The clock's skew as the journal has it.
    pub stored_skew: AtomicI64,
    pub shares: Shares,
    pub memory: Memory,
    pub journal: Option<Arc<dyn Journal>>,
    pub timers: Arc<Timers>,
    /// Never wait for a space's lock while holding this one.
    pub spaces: RwLock<HashMap<Box<str>, SpaceHandle>>,
    /// The latest position of any evicted space: that a space is empty may depend on it.
    pub evicted: AtomicU64,
    /// Apart, since one slow match can take minutes.
    pub matchers: Threads,
    pub helpers: Threads,
    pub layers: OnceLock<Vec<Arc<dyn Layer>>>,
    pub listener: OnceLock<Arc<dyn Listener>>,
    pub stopped: AtomicBool,
    pub stop: watch::Sender<bool>,
}

pub type Replying = Pin<Box<dyn Future<Output = Reply> + Send>>;

/// A feature above the engine, such as links or RDF. The hub owns its layers, so a layer must not own the hub. Its tasks may,
/// until [`Hub::stopped`].
pub trait Layer: Send + Sync + 'static {
    /// Asked of every request, so it must be quick.
    fn wants(&self, space: &str, request: &Request) -> bool;

    /// The reply must show only what is durable. Dropping the future means that the caller has gone.
    fn serve(self: Arc<Self>, request: Request, next: Next) -> Replying;

    /// Called under the space's lock when its history has moved, before the changes are durable.
    fn changed(&self, _space: &Space) {}

    /// Answers a linked space's [survey](Hub::survey), if the topic is this layer's. `access` may only read, and is
    /// narrowed by the caller's token and by every link on the way.
    fn answer(
        self: Arc<Self>,
        _hub: &Hub,
        _space: &str,
        _access: &Arc<Access>,
        _inquiry: &Inquiry,
    ) -> Option<Answering> {
        None
    }

    /// Carries out a [survey](Hub::survey), if this is the layer that links spaces.
    fn survey(
        self: Arc<Self>,
        _space: &str,
        _scope: &Scope,
        _access: &Arc<Access>,
        _inquiry: &Inquiry,
    ) -> Option<Surveying> {
        None
    }

    /// Gives the [outsiders](Hub::outsiders), if this is the layer that links spaces.
    fn outsiders(&self, _space: &str, _access: &Access) -> Vec<Outsider> {
        Vec::new()
    }
}

/// Acts on a space's [tapped](crate::Config::tap) changes. Like a layer, it must not own the hub.
pub trait Listener: Send + Sync + 'static {
    /// Called under the space's lock. What it logs is stored together with the changes.
    fn hear(&self, space: &mut Space);
}

/// The layers after this one, and then the engine.
#[derive(Clone)]
pub struct Next {
    pub hub: Hub,
    /// The request as its caller spelled it, with its space. It is for passing on to another server.
    pub call: Arc<Call<'static>>,
    pub unmatched: Unmatched,
    pub(crate) depth: usize,
}

/// Tells an outer layer that a request has found no match here, so that it can bring the waiter one.
#[derive(Clone, Default)]
pub struct Unmatched(pub(crate) Option<watch::Sender<Option<CallerId>>>);

impl Unmatched {
    pub fn report(&self, waiter: Option<CallerId>) {
        if let (Some(sender), Some(_)) = (&self.0, waiter) {
            sender.send_replace(waiter);
        }
    }
}

pub(crate) fn stopping() -> Error {
    Error::new(Code::TryAgain, "this server has stopped serving; try again, here or at another node")
}

impl Hub {
    /// Adds the layers, outermost first. Call it once, before serving.
    pub fn attach(&self, layers: Vec<Arc<dyn Layer>>) {
        assert!(self.shared.layers.set(layers).is_ok(), "layers are attached once");
    }

    /// Call it once, before serving.
    pub fn listen(&self, listener: Arc<dyn Listener>) {
        assert!(self.shared.listener.set(listener).is_ok(), "a hub has one listener");
    }

    #[inline]
    pub(crate) fn layers(&self) -> &[Arc<dyn Layer>] {
        self.shared.layers.get().map_or(&[], |layers| layers)
    }

    #[inline]
    pub fn is_stopped(&self) -> bool {
        self.shared.stopped.load(Ordering::SeqCst)
    }

    pub async fn stopped(&self) {
        _ = self.shared.stop.subscribe().wait_for(|stopped| *stopped).await;
    }

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    pub fn max_memory(&self) -> usize {
        self.shared.memory.limit()
    }

    /// The bytes of `--max-memory` that the spaces leave unused.
    pub fn spare_memory(&self) -> usize {
        self.shared.memory.spare()
    }

    #[inline]
    pub fn now(&self) -> Now {
        self.shared.clock.now()
    }

    /// Waits until all that was logged up to here is durable.
    #[inline]
    pub async fn settle(&self, position: LogPosition) -> Result<(), Error> {
        match &self.shared.journal {
            Some(journal) => journal.settle(position).await,
            None => Ok(()),
        }
    }

    /// As [`Hub::settle`], for what another space will rely on: it waits for the disk whatever `--sync` says.
    pub async fn secure(&self, position: LogPosition) -> Result<(), Error> {
        match &self.shared.journal {
            Some(journal) => journal.secure(position).await,
            None => Ok(()),
        }
    }
}
