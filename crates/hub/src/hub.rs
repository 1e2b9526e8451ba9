//! All of a server's spaces.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::watch;
use tupled_engine::access::Access;
use tupled_engine::call::Call;
use tupled_engine::error::{Code, Error};
use tupled_engine::limits::Limits;
use tupled_engine::request::Request;
use tupled_engine::shares::Shares;
use tupled_engine::space::{Reply, Space};
use tupled_engine::time::Now;
use tupled_journal::{Journal, Local, OpenError, Options, Summary, Ticket};

use crate::clock::{Clock, wall};
use crate::memory::Memory;
use crate::room::Room;
use crate::rooms::Rooms;
use crate::timers::{self, Timers};
use crate::{Config, Layer, Outcome, Recovery, Session};

#[derive(Clone)]
pub struct Hub {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    limits: Limits,
    pub clock: Clock,
    /// The clock's skew as the journal has it.
    stored_skew: AtomicI64,
    pub shares: Shares,
    pub memory: Memory,
    pub journal: Option<Arc<dyn Journal>>,
    pub timers: Arc<Timers>,
    pub rooms: Rooms,
    layers: OnceLock<Vec<Arc<dyn Layer>>>,
    stopped: AtomicBool,
    stop: watch::Sender<bool>,
}

impl Shared {
    #[inline]
    pub fn layers(&self) -> &[Arc<dyn Layer>] {
        self.layers.get().map_or(&[], |layers| layers)
    }
}

pub(crate) fn seed() -> u64 {
    getrandom::u64().expect("the system has a source of random numbers")
}

pub(crate) fn stopping() -> Error {
    Error::new(Code::TryAgain, "this server has stopped serving; try again, here or at another node")
}

impl Hub {
    pub fn in_memory(config: Config) -> Hub {
        Hub::start(Recovery::new(config), None, Now::default(), false)
    }

    /// Opens or creates a data folder. To close it, call [`Hub::stop`] and then [`Local::close`].
    pub fn open(dir: &Path, config: Config, options: Options) -> Result<(Hub, Arc<Local>), OpenError> {
        let mut recovery = Recovery::new(config);
        let (journal, recovered) = Local::open(dir, options, &mut recovery)?;
        let journal = Arc::new(journal);
        let hub = Hub::start(recovery, Some(journal.clone()), recovered.now, recovered.new_history);
        if recovered.new_history {
            journal.history_started();
        }
        Ok((hub, journal))
    }

    /// Reads all of a data folder without changing it, and counts each space's entries.
    pub fn check(dir: &Path) -> Result<(Summary, Vec<(String, u64)>), OpenError> {
        let mut recovery = Recovery::new(Config::default());
        let summary = tupled_journal::check(dir, &mut recovery)?;
        let mut spaces: Vec<_> =
            recovery.spaces().map(|space| (space.name().to_owned(), space.entry_count() as u64)).collect();
        spaces.sort_unstable();
        Ok((summary, spaces))
    }

    /// Starts serving recovered spaces. `last` is the time of the newest chunk ever stored, and
    /// `new_history` says that acknowledged changes may have been lost.
    pub fn start(recovery: Recovery, journal: Option<Arc<dyn Journal>>, last: Now, new_history: bool) -> Hub {
        let Recovery { config, spaces, shares, .. } = recovery;
        let shared = Arc::new(Shared {
            limits: config.limits_within_memory(),
            clock: Clock::resume(last, wall(), new_history),
            stored_skew: last.skew.into(),
            shares,
            memory: Memory::new(config.max_memory),
            journal,
            timers: Arc::default(),
            rooms: Rooms::new(spaces),
            layers: OnceLock::new(),
            stopped: AtomicBool::new(false),
            stop: watch::Sender::new(false),
        });
        let hub = Hub { shared };
        for mut visit in hub.doors().iter().filter_map(|door| hub.enter(door)) {
            visit.room.space.resume(visit.now, seed(), new_history);
            visit.leave();
        }
        let (timers, weak) = (hub.shared.timers.clone(), Arc::downgrade(&hub.shared));
        let thread = std::thread::Builder::new().name("tupled-timers".into());
        thread.spawn(move || timers::run(&timers, &weak)).expect("a thread can be started");
        hub
    }

    /// Stores a step of the wall clock even if no space changes, or the next start would count it as downtime.
    pub(crate) fn compare_clocks(&self) {
        self.shared.clock.compare(wall());
        let skew = self.now().skew;
        if self.shared.stored_skew.swap(skew, Ordering::Relaxed) != skew
            && let Some(mut visit) =
                self.doors().iter().filter_map(|door| self.enter(door)).find(|visit| !visit.room.space.is_blank())
        {
            visit.room.space.store_clock(visit.now);
            visit.leave();
        }
    }

    /// Adds the layers, outermost first. Call it once, before serving.
    pub fn attach(&self, layers: Vec<Arc<dyn Layer>>) {
        assert!(self.shared.layers.set(layers).is_ok(), "layers are attached once");
    }

    /// Every wait and every later call gets `TRYAGAIN`, and work that is half done `INDOUBT`. Nothing is appended to
    /// the journal once it returns.
    pub fn stop(&self) {
        self.compare_clocks();
        self.shared.stopped.store(true, Ordering::SeqCst);
        let half_done = Error::new(Code::InDoubt, "this server stopped serving with part of it applied; repeat it");
        for door in self.doors() {
            let Room { space, callers, ticket, .. } = &mut *door.lock();
            for sender in space.partly_served().filter_map(|caller| callers.remove(&caller)) {
                _ = sender.send((Err(half_done.clone()), *ticket));
            }
            callers.clear();
        }
        self.shared.timers.clear();
        self.shared.stop.send_replace(true);
    }

    /// Stops, and frees the spaces, which an idle connection's session would otherwise keep in memory.
    pub fn discard(&self) {
        self.stop();
        for door in self.doors() {
            let mut room = door.lock();
            let empty = Space::new(room.space.name(), self.shared.limits, self.now(), 0, false);
            let _freed_after_unlocking = std::mem::replace(&mut room.space, empty);
            drop(room);
        }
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

    /// The bytes of `--max-memory` that the spaces leave unused.
    pub fn spare_memory(&self) -> usize {
        self.shared.memory.spare()
    }

    pub fn now(&self) -> Now {
        self.shared.clock.now()
    }

    pub fn session(&self) -> Session {
        Session::new(self.clone(), 0)
    }

    /// Resolves once the reply is durable. Dropping the future hangs up its wait.
    pub async fn call(&self, call: Call<'_>, access: &Arc<Access>) -> Reply {
        self.session().call(call, access).await
    }

    /// For a layer: runs a request that it has parsed itself. Unless the outcome is pending, the
    /// ticket must be settled before anyone is told.
    pub fn submit(&self, space: &str, request: Request, out: &mut Vec<u8>) -> (Result<Outcome, Error>, Ticket) {
        match self.visit(space) {
            Ok(mut visit) => (visit.run(request, out), visit.leave()),
            Err(error) => (Err(error), Ticket::default()),
        }
    }

    /// For a layer: works on a space under its lock. The ticket must be settled before anything
    /// seen or done there is told to anyone.
    pub fn with_space<T>(&self, space: &str, work: impl FnOnce(&mut Space, Now) -> T) -> Result<(T, Ticket), Error> {
        let mut visit = self.visit(space)?;
        Ok((work(&mut visit.room.space, visit.now), visit.leave()))
    }

    #[inline]
    pub async fn settle(&self, ticket: Ticket) -> Result<(), Error> {
        match &self.shared.journal {
            Some(journal) => journal.settle(ticket).await,
            None => Ok(()),
        }
    }

    /// As [`Hub::settle`], for what another space will rely on: it waits for the disk whatever `--sync` says.
    pub async fn secure(&self, ticket: Ticket) -> Result<(), Error> {
        match &self.shared.journal {
            Some(journal) => journal.secure(ticket).await,
            None => Ok(()),
        }
    }
}
