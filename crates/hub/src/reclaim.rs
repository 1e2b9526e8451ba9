//! Frees the memory that spaces can do without, so that no write is refused for its sake.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tupled_model::pattern::expression;

use crate::hosted::SpaceHandle;
use crate::hub::Hub;
use crate::memory::history_cap;
use crate::spaces::SpaceGuard;

impl Hub {
    /// Each request comes by here, since a fast writer can fill the memory between two rounds of upkeep.
    #[inline]
    pub(crate) fn reclaim_if_due(&self) {
        let memory = &self.shared.memory;
        if memory.has_grown() {
            self.reclaim();
        }
        if memory.is_short() && memory.has_records.load(Relaxed) {
            self.shed_records();
        }
    }

    /// The caller may hold another space's lock, so no wait here may last.
    fn try_lock(&self, handle: &SpaceHandle) -> Option<SpaceGuard<'_>> {
        let hosted = handle.try_lock_arc_for(Duration::from_millis(100)).filter(|hosted| !hosted.evicted)?;
        (!self.is_stopped()).then(|| SpaceGuard { hub: self, hosted, now: self.now(), gives_way: false })
    }

    /// Cuts histories, and if memory is short lets go of large views and of spaces that hold nothing.
    #[cold]
    pub(crate) fn reclaim(&self) {
        let memory = &self.shared.memory;
        let Some(_alone) = memory.reclaiming.try_lock_for(Duration::from_secs(1)) else { return };
        let has_many_expressions = expression::bytes_in_use() > memory.for_expressions();
        if memory.is_worth_reclaiming() || has_many_expressions {
            let (handles, is_short) = (self.handles(), memory.is_short());
            let histories = handles.iter().filter_map(|it| Some(self.try_lock(it)?.hosted.space.history().bytes()));
            let cap = history_cap(histories, if is_short { self.limits().history / 16 } else { memory.for_history() });
            for mut guard in handles.iter().filter_map(|handle| self.try_lock(handle)) {
                guard.hosted.space.shed_history(cap);
                if is_short || has_many_expressions {
                    guard.hosted.space.shed_views();
                }
                if is_short {
                    guard.hosted.space.forget_if_emptied();
                }
                guard.unlock();
            }
            if is_short {
                self.evict_blank(&handles);
            }
            expression::forget_unused();
        }
        memory.note_reclaimed();
    }

    fn evict_blank(&self, handles: &[SpaceHandle]) {
        for mut guard in handles.iter().filter_map(|handle| self.try_lock(handle)) {
            if guard.hosted.space.is_blank()
                && guard.hosted.callers.is_empty()
                && guard.now.time > guard.hosted.space.now().time
            {
                self.shared.timers.cancel(guard.handle(), guard.hosted.scheduled);
                self.evict(&mut guard.hosted);
            }
        }
    }

    /// Removes the oldest records of all spaces.
    #[cold]
    fn shed_records(&self) {
        let (memory, mut handles) = (&self.shared.memory, self.handles());
        memory.has_records.store(false, Relaxed);
        while memory.excess() > 0 {
            let mut oldest = Vec::new();
            let oldest_in = |handle: &SpaceHandle| self.try_lock(handle)?.hosted.space.oldest_record();
            handles.retain(|handle| oldest_in(handle).map(|time| oldest.push(time)).is_some());
            let position = (0..handles.len()).min_by_key(|position| oldest[*position]);
            let Some(mut guard) = position.and_then(|position| self.try_lock(&handles[position])) else { return };
            guard.hosted.space.shed_records(memory.excess());
            guard.unlock();
        }
        memory.has_records.store(true, Relaxed);
    }
}
