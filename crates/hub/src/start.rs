//! Starts a hub, and stops it.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;
use tokio::sync::watch;
use tupled_engine::{Shares, Space};
use tupled_journal::{Journal, Local, LogPosition, OpenError, Options, Recovered, Summary};
use tupled_model::error::{Code, Error};

use crate::clock::{Clock, wall};
use crate::config::Config;
use crate::hosted::HostedSpace;
use crate::hub::{Hub, Shared};
use crate::memory::Memory;
use crate::recovery::{Recovery, seed};
use crate::upkeep;

impl Hub {
    pub fn in_memory(config: Config) -> Hub {
        Hub::start(Recovery::new(config), None, Recovered::default())
    }

    /// Opens or creates a data folder. To close it, call [`Hub::stop`] and then [`Local::close`].
    pub fn open(dir: &Path, config: Config, options: Options) -> Result<(Hub, Arc<Local>), OpenError> {
        let mut recovery = Recovery::new(config);
        let (journal, recovered) = Local::open(dir, options, &mut recovery)?;
        let journal = Arc::new(journal);
        let hub = Hub::start(recovery, Some(journal.clone()), recovered);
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

    /// Starts serving recovered spaces.
    pub fn start(recovery: Recovery, journal: Option<Arc<dyn Journal>>, recovered: Recovered) -> Hub {
        let Recovered { now: last, new_history, was_restored } = recovered;
        let Recovery { config, limits, spaces, shares, .. } = recovery;
        let spaces = spaces
            .into_iter()
            .map(|(name, space)| (name, HostedSpace::handle(space, LogPosition::default(), &journal)));
        let spaces = RwLock::new(spaces.collect());
        let shared = Arc::new(Shared {
            limits,
            clock: Clock::resume(last, wall(), new_history),
            stored_skew: last.skew.into(),
            shares,
            memory: Memory::new(config.max_memory),
            journal,
            timers: Arc::default(),
            spaces,
            evicted: 0.into(),
            matchers: Default::default(),
            helpers: Default::default(),
            layers: OnceLock::new(),
            listener: OnceLock::new(),
            stopped: false.into(),
            stop: watch::Sender::new(false),
        });
        let hub = Hub { shared };
        let tap = |space: &mut Space| {
            config.tap.iter().for_each(|(name, tapped)| {
                if space.name() == name {
                    space.tap(tapped)
                }
            })
        };
        for mut guard in hub.handles().iter().filter_map(|handle| hub.lock(handle)) {
            tap(&mut guard.hosted.space);
            guard.hosted.space.resume(guard.now, seed(), new_history);
            if was_restored {
                guard.hosted.space.start_schedules_afresh();
            }
            guard.unlock();
        }
        // The space may be a new one.
        _ = config.tap.as_ref().map(|(name, _)| hub.with_space(name, |space, _| tap(space)));
        let (timers, weak) = (hub.shared.timers.clone(), Arc::downgrade(&hub.shared));
        let thread = std::thread::Builder::new().name("tupled-timers".into());
        thread.spawn(move || upkeep::run(&timers, &weak)).expect("a thread can be started");
        hub
    }

    /// Every wait and every later call gets `TRYAGAIN`, and work that is half done `INDOUBT`. Nothing is appended to
    /// the journal once it returns.
    pub fn stop(&self) {
        upkeep::compare_clocks(self);
        self.shared.stopped.store(true, Ordering::SeqCst);
        let half_done = Error::new(Code::InDoubt, "this server stopped serving with part of it applied; repeat it");
        for handle in self.handles() {
            let HostedSpace { space, callers, position, .. } = &mut *handle.lock();
            for sender in space.partly_served().filter_map(|caller| callers.remove(&caller)) {
                _ = sender.send((Err(half_done.clone()), *position));
            }
            callers.clear();
        }
        self.shared.timers.clear();
        self.shared.stop.send_replace(true);
    }

    /// Stops, and frees the spaces, which an idle connection's session would otherwise keep in memory.
    pub fn discard(&self) {
        self.stop();
        for handle in self.handles() {
            let mut hosted = handle.lock();
            let empty = Space::new(hosted.space.name(), self.shared.limits, self.now(), 0, false, Shares::default());
            let _freed_after_unlocking = std::mem::replace(&mut hosted.space, empty);
            drop(hosted);
        }
    }
}
