//! Finds a space by name, makes one on first use, and does all that must happen as its lock is let go.

use std::sync::atomic::Ordering;

use parking_lot::{ArcMutexGuard, RawMutex};
use smallvec::SmallVec;
use tupled_engine::{Chore, Space};
use tupled_journal::{LogPosition, Replay};
use tupled_model::access::Access;
use tupled_model::error::Error;
use tupled_model::json::Object;
use tupled_model::response::Response;
use tupled_model::time::{Now, Span};

use crate::hosted::{HostedSpace, SpaceHandle};
use crate::hub::{Hub, stopping};
use crate::recovery::seed;

/// How long a space that has only been looked at stays in memory.
const BLANK_STAY: Span = Span::seconds(1);

/// A hold of a space's lock. It has one instant, and makes at most one chunk.
pub(crate) struct SpaceGuard<'a> {
    pub hub: &'a Hub,
    pub hosted: ArcMutexGuard<RawMutex, HostedSpace>,
    pub now: Now,
    /// It comes straight back for more, and must not starve others of the lock.
    pub gives_way: bool,
}

impl SpaceGuard<'_> {
    pub fn handle(&self) -> &SpaceHandle {
        ArcMutexGuard::mutex(&self.hosted)
    }

    /// Logs what changed, and gives the position that everything seen under the lock depends on.
    #[inline]
    pub fn unlock(mut self) -> LogPosition {
        let (shared, handle) = (&*self.hub.shared, self.handle().clone());
        let hosted = &mut *self.hosted;
        if let Some(listener) = hosted.space.has_tapped().then(|| shared.listener.get()).flatten() {
            listener.hear(&mut hosted.space);
        }
        let journal = shared.journal.as_ref().filter(|_| !hosted.space.has_tapped());
        if let Some(position) = journal.and_then(|journal| hosted.space.flush(|chunk| journal.append(chunk))) {
            hosted.position = position;
        }
        let weight = hosted.space.weight();
        shared.memory.change(std::mem::replace(&mut hosted.weight, weight), weight);
        if hosted.space.oldest_record().is_some() && !shared.memory.has_records.load(Ordering::Relaxed) {
            shared.memory.has_records.store(true, Ordering::Relaxed);
        }
        let history = (hosted.space.history().id(), hosted.space.history().kept().end);
        if std::mem::replace(&mut hosted.announced, history) != history {
            self.hub.layers().iter().for_each(|layer| layer.changed(&hosted.space));
        }
        let eviction = hosted.space.is_blank().then(|| self.now.time.after(BLANK_STAY));
        if let Some(due) =
            hosted.space.next_deadline().into_iter().chain(eviction).min().filter(|due| *due < hosted.scheduled)
        {
            shared.timers.schedule(&handle, std::mem::replace(&mut hosted.scheduled, due), due);
        }
        let answered: SmallVec<[_; 2]> = hosted
            .space
            .replies()
            .filter_map(|(caller, reply)| Some((hosted.callers.remove(&caller)?, reply)))
            .collect();
        let (position, chores) = (hosted.position, hosted.space.chores());
        if self.gives_way {
            ArcMutexGuard::unlock_fair(self.hosted)
        } else {
            drop(self.hosted)
        }
        answered.into_iter().for_each(|(sender, reply)| _ = sender.send((reply, position)));
        chores.into_iter().for_each(|chore| self.hub.start_chore(&handle, chore));
        position
    }
}

impl Hub {
    /// `None` if the space has been evicted or the hub has stopped.
    #[inline]
    pub(crate) fn lock(&self, handle: &SpaceHandle) -> Option<SpaceGuard<'_>> {
        self.reclaim_if_due();
        let (mut hosted, memory) = (handle.lock_arc(), &self.shared.memory);
        if hosted.evicted || self.is_stopped() {
            return None;
        }
        let on_disk = || self.shared.journal.as_ref().and_then(|journal| journal.shortage());
        hosted.space.set_shortage(memory.is_short().then(|| memory.refusal()).or_else(on_disk), memory.is_exhausted());
        Some(SpaceGuard { hub: self, hosted, now: self.now(), gives_way: false })
    }

    pub(crate) fn lock_named(&self, name: &str) -> Result<SpaceGuard<'_>, Error> {
        let shared = &self.shared;
        while !self.is_stopped() {
            let known = shared.spaces.read().get(name).cloned();
            let handle = known.unwrap_or_else(|| {
                let create = || {
                    let space = Space::new(
                        name,
                        shared.limits,
                        self.now(),
                        seed(),
                        shared.journal.is_some(),
                        shared.shares.clone(),
                    );
                    HostedSpace::handle(space, LogPosition(shared.evicted.load(Ordering::SeqCst)), &shared.journal)
                };
                shared.spaces.write().entry(name.into()).or_insert_with(create).clone()
            });
            if let Some(guard) = self.lock(&handle) {
                return Ok(guard);
            }
        }
        Err(stopping())
    }

    /// For a layer: works on a space under its lock. The position must be settled before anything
    /// seen or done there is told to anyone.
    pub fn with_space<T>(
        &self,
        space: &str,
        work: impl FnOnce(&mut Space, Now) -> T,
    ) -> Result<(T, LogPosition), Error> {
        let mut guard = self.lock_named(space)?;
        Ok((work(&mut guard.hosted.space, guard.now), guard.unlock()))
    }

    #[cold]
    fn start_chore(&self, handle: &SpaceHandle, chore: Chore) {
        let (hub, handle) = (self.clone(), handle.clone());
        match chore {
            Chore::Free(garbage) => self.shared.helpers.run(move || drop(garbage)),
            Chore::Match(arrival, slow) => self.shared.matchers.run(move || {
                let is_wanted = !hub.is_stopped() && handle.lock().space.wants_verdict(arrival);
                if let Some(verdict) = is_wanted.then(|| slow.run())
                    && let Some(mut guard) = hub.lock(&handle)
                {
                    guard.hosted.space.resume_with(guard.now, arrival, verdict);
                    guard.unlock();
                }
            }),
        }
    }

    pub(crate) fn handles(&self) -> Vec<SpaceHandle> {
        self.shared.spaces.read().values().cloned().collect()
    }

    pub(crate) fn evict(&self, hosted: &mut HostedSpace) {
        hosted.evicted = true;
        self.shared.memory.change(hosted.weight, 0);
        self.shared.evicted.fetch_max(hosted.position.0, Ordering::SeqCst);
        self.shared.spaces.write().remove(hosted.space.name());
    }

    /// The spaces that are in memory, sorted.
    pub fn space_names(&self) -> Vec<Box<str>> {
        let mut names: Vec<_> = self.shared.spaces.read().keys().cloned().collect();
        names.sort_unstable();
        names
    }

    /// Gives `out` every space as a checkpoint, for a server that has no journal to back up.
    /// It stops at the first record that `out` refuses, and leaves `out` to say why.
    pub fn backup(&self, out: &mut dyn Replay) -> Now {
        for handle in self.handles() {
            let hosted = handle.lock();
            let taken = (!hosted.space.is_blank()).then(|| (hosted.space.name().to_owned(), hosted.space.snapshot()));
            drop(hosted);
            if taken.is_some_and(|(name, snapshot)| snapshot.records(|record| out.checkpoint(&name, record)).is_err()) {
                break;
            }
        }
        self.now()
    }

    pub(crate) fn list_spaces(&self, access: &Access) -> Result<(Response, LogPosition), Error> {
        let (mut position, mut sizes) = (LogPosition(self.shared.evicted.load(Ordering::SeqCst)), Vec::new());
        for handle in self.handles() {
            let hosted = handle.lock();
            position = position.max(hosted.position);
            let size = hosted.space.size_for(access).filter(|_| access.covers_space(hosted.space.name()));
            sizes.extend(size.map(|size| (hosted.space.name().to_owned(), size)));
        }
        if self.is_stopped() {
            return Err(stopping());
        }
        sizes.sort_unstable();
        let response = Response::json(|out| {
            Object::new(out).array("spaces", sizes, |(name, (entries, bytes)), out| {
                Object::new(out).string("name", &name).integer("entries", entries).integer("bytes", bytes);
            });
        });
        Ok((response, position))
    }
}
