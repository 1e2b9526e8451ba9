//! The thread that ends leases, delays and waits, works through long jobs, and watches the clock and memory.

use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tupled_model::time::{Span, Time};

use crate::clock::wall;
use crate::hosted::SpaceHandle;
use crate::hub::{Hub, Shared};

use crate::spaces::SpaceGuard;
use crate::timers::{ROUND, Timers};

/// While callers are about, a long job rests between slices and leaves them the cores and the disk. Under heavy
/// traffic it does not, since expiry must keep up with the writes.
const BREATHER: Duration = Duration::from_micros(100);
/// After a slice that logged changes. Callers' commits carry those along, and large ones cost several times as much.
const LONG_BREATHER: Duration = Duration::from_micros(600);
const RECENTLY: Span = Span(2);
const HEAVY_TRAFFIC: u64 = 16;

/// Runs until the hub is stopped or dropped.
pub(crate) fn run(timers: &Timers, shared: &Weak<Shared>) {
    let live = || shared.upgrade().map(|shared| Hub { shared }).filter(|hub| !hub.is_stopped());
    let mut last_round = Time(0);
    while let Some(now) = live().map(|hub| hub.now().time) {
        let handle = timers.next(now);
        let Some(hub) = live() else { return };
        if let Some(handle) = handle {
            tick(&hub, &handle);
        }
        if now.since(last_round).0 >= ROUND {
            last_round = now;
            compare_clocks(&hub);
            hub.reclaim();
        }
    }
}

fn tick(hub: &Hub, handle: &SpaceHandle) {
    let Some(mut guard) = hub.lock(handle) else { return };
    guard.hosted.scheduled = Time::NEVER;
    let SpaceGuard { hosted, now, .. } = &mut guard;
    if hosted.space.is_blank() && hosted.callers.is_empty() && now.time > hosted.space.now().time {
        return hub.evict(hosted);
    }
    hosted.space.tick(*now);
    let requests = hosted.last_caller - hosted.callers_at_tick;
    hosted.callers_at_tick = hosted.last_caller;
    let has_more = hosted.space.next_deadline().is_some_and(|due| due <= now.time);
    let is_leisurely = has_more && requests < HEAVY_TRAFFIC && now.time.since(hosted.called_at) <= RECENTLY;
    let position_before = hosted.position;
    guard.gives_way = true;
    let breather = if guard.unlock() == position_before { BREATHER } else { LONG_BREATHER };
    // Better to lose the core now than later, with the lock held.
    if is_leisurely { std::thread::sleep(breather) } else { std::thread::yield_now() }
}

/// Stores a step of the wall clock even if no space changes, or the next start would count it as downtime.
pub(crate) fn compare_clocks(hub: &Hub) {
    hub.shared.clock.compare(wall());
    let skew = hub.now().skew;
    if hub.shared.stored_skew.swap(skew, Ordering::Relaxed) != skew
        && let Some(mut guard) =
            hub.handles().iter().filter_map(|handle| hub.lock(handle)).find(|guard| !guard.hosted.space.is_blank())
    {
        guard.hosted.space.store_clock(guard.now);
        guard.unlock();
    }
}
