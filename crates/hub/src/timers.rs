//! The thread that ends leases, delays and waits, and works through long jobs.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tupled_engine::time::{Span, Time};

use crate::Hub;
use crate::hub::Shared;
use crate::room::{Door, Visit};

/// How often the wall clock and the memory in use are looked at, in milliseconds.
const ROUND: u64 = 500;

/// While callers are about, a long job rests between slices and leaves them the cores and the disk. Under heavy
/// traffic it does not, since expiry must keep up with the writes.
const BREATHER: Duration = Duration::from_micros(100);
/// After a slice that logged changes. Callers' commits carry those along, and large ones cost several times as much.
const LONG_BREATHER: Duration = Duration::from_micros(600);
const RECENTLY: Span = Span(2);
const HEAVY_TRAFFIC: u64 = 16;

#[derive(Default)]
pub(crate) struct Timers {
    /// Each room is here at most once; its address tells rooms apart that are due together.
    due: Mutex<BTreeMap<(Time, usize), Door>>,
    changed: Condvar,
}

impl Timers {
    pub fn schedule(&self, door: &Door, was: Time, time: Time) {
        let address = Arc::as_ptr(door).addr();
        let mut due = self.due.lock();
        due.remove(&(was, address));
        if due.first_key_value().is_none_or(|((first, _), _)| time < *first) {
            self.changed.notify_one();
        }
        due.insert((time, address), door.clone());
    }

    pub fn clear(&self) {
        self.due.lock().clear();
        self.changed.notify_one();
    }

    /// A room that is due, or after a pause of up to a round, none.
    fn next(&self, now: Time) -> Option<Door> {
        let mut due = self.due.lock();
        let pause = due.first_key_value().map_or(ROUND, |((first, _), _)| first.since(now).0.min(ROUND));
        if pause == 0 {
            return due.pop_first().map(|(_, door)| door);
        }
        self.changed.wait_for(&mut due, Duration::from_millis(pause));
        None
    }
}

/// Runs until the hub is stopped or dropped.
pub(crate) fn run(timers: &Timers, shared: &Weak<Shared>) {
    let live = || shared.upgrade().map(|shared| Hub { shared }).filter(|hub| !hub.is_stopped());
    let mut last_round = Time(0);
    while let Some(now) = live().map(|hub| hub.now().time) {
        let door = timers.next(now);
        let Some(hub) = live() else { return };
        door.into_iter().for_each(|door| tick(&hub, &door));
        if now.since(last_round).0 >= ROUND {
            last_round = now;
            hub.compare_clocks();
            if hub.shared.memory.is_short() {
                hub.doors().iter().for_each(|door| shed(&hub, door));
            }
        }
    }
}

fn tick(hub: &Hub, door: &Door) {
    let Some(mut visit) = hub.enter(door) else { return };
    visit.room.scheduled = Time::NEVER;
    let Visit { room, now, .. } = &mut visit;
    if room.space.is_blank() && room.callers.is_empty() && now.time > room.space.now().time {
        return hub.evict(room);
    }
    room.space.tick(*now);
    let requests = room.last_caller - room.callers_at_tick;
    room.callers_at_tick = room.last_caller;
    let more = room.space.next_deadline().is_some_and(|due| due <= now.time);
    let leisurely = more && requests < HEAVY_TRAFFIC && now.time.since(room.called_at) <= RECENTLY;
    let ticket_before = room.ticket;
    visit.gives_way = true;
    let breather = if visit.leave() == ticket_before { BREATHER } else { LONG_BREATHER };
    // Better to lose the core now than later, with the lock held.
    if leisurely { std::thread::sleep(breather) } else { std::thread::yield_now() }
}

fn shed(hub: &Hub, door: &Door) {
    if let Some(mut visit) = hub.enter(door) {
        visit.room.space.shed();
        visit.leave();
    }
}
