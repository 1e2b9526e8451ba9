//! One space behind its lock, and all that must happen as the lock is let go.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{ArcMutexGuard, Mutex, RawMutex};
use smallvec::SmallVec;
use tokio::sync::oneshot;
use tupled_engine::error::Error;
use tupled_engine::request::Request;
use tupled_engine::space::{Answer, CallerId, Reply, Space};
use tupled_engine::time::{Now, Span, Time};
use tupled_journal::Ticket;

use crate::Hub;
use crate::hub::Shared;
use crate::session::{Outcome, Pending};

/// How long a space that has only been looked at stays in memory.
const BLANK_STAY: Span = Span::seconds(1);

pub(crate) type Door = Arc<Mutex<Room>>;

pub(crate) struct Room {
    pub space: Space,
    pub callers: HashMap<CallerId, oneshot::Sender<(Reply, Ticket)>>,
    pub last_caller: u64,
    /// When a request last came, and how many had come by the timer thread's last visit.
    pub called_at: Time,
    pub callers_at_tick: u64,
    /// Its latest chunk. Anything seen in the space may depend on it.
    pub ticket: Ticket,
    /// When the timer thread is due to come.
    pub scheduled: Time,
    /// What the hub's total of memory counts for it.
    pub weight: usize,
    /// The history as the layers last saw it.
    announced: (u64, u64),
    /// It has been taken out of the hub, so whoever finds it must look again.
    pub evicted: bool,
}

impl Room {
    pub fn new(space: Space, ticket: Ticket) -> Door {
        let callers = HashMap::default();
        Arc::new(Mutex::new(Room {
            space,
            callers,
            last_caller: 0,
            called_at: Time(0),
            callers_at_tick: 0,
            ticket,
            scheduled: Time::NEVER,
            weight: 0,
            announced: (0, 0),
            evicted: false,
        }))
    }
}

/// A hold of a room's lock. It has one instant, and makes at most one chunk.
pub(crate) struct Visit<'a> {
    hub: &'a Hub,
    pub room: ArcMutexGuard<RawMutex, Room>,
    pub now: Now,
    pub gives_way: bool,
}

impl<'a> Visit<'a> {
    /// `None` if the room has been evicted.
    #[inline]
    pub fn enter(hub: &'a Hub, door: &Door) -> Option<Visit<'a>> {
        let mut room = door.lock_arc();
        if room.evicted {
            return None;
        }
        let Shared { memory, journal, clock, .. } = &*hub.shared;
        room.space.shortage = if memory.is_short() {
            Some(memory.refusal())
        } else {
            journal.as_ref().and_then(|journal| journal.shortage())
        };
        Some(Visit { hub, room, now: clock.now(), gives_way: false })
    }

    pub fn door(&self) -> &Door {
        ArcMutexGuard::mutex(&self.room)
    }

    #[inline]
    pub fn run(&mut self, request: Request, out: &mut Vec<u8>) -> Result<Outcome, Error> {
        let room = &mut *self.room;
        (room.last_caller, room.called_at) = (room.last_caller + 1, self.now.time);
        let caller = CallerId(room.last_caller);
        Ok(match room.space.handle(self.now, caller, request, out)? {
            Answer::Done => Outcome::Done,
            Answer::NoMatch => Outcome::NoMatch,
            Answer::Later => {
                let (sender, receiver) = oneshot::channel();
                room.callers.insert(caller, sender);
                Outcome::Pending(Pending::parked(self.hub.clone(), self.door().clone(), caller, receiver))
            }
        })
    }

    /// Logs what changed, and gives the ticket that everything seen during the visit depends on.
    #[inline]
    pub fn leave(mut self) -> Ticket {
        let (shared, door) = (&*self.hub.shared, self.door().clone());
        let room = &mut *self.room;
        if let Some(ticket) =
            shared.journal.as_ref().and_then(|journal| room.space.flush(|chunk| journal.append(chunk)))
        {
            room.ticket = ticket;
        }
        let weight = room.space.weight();
        shared.memory.change(std::mem::replace(&mut room.weight, weight), weight);
        let history = (room.space.history().id(), room.space.history().kept().end);
        if std::mem::replace(&mut room.announced, history) != history {
            shared.layers().iter().for_each(|layer| layer.changed(&room.space));
        }
        let eviction = room.space.is_blank().then(|| self.now.time.after(BLANK_STAY));
        if let Some(due) =
            room.space.next_deadline().into_iter().chain(eviction).min().filter(|due| *due < room.scheduled)
        {
            shared.timers.schedule(&door, std::mem::replace(&mut room.scheduled, due), due);
        }
        let answered: SmallVec<[_; 2]> =
            room.space.replies().filter_map(|(caller, reply)| Some((room.callers.remove(&caller)?, reply))).collect();
        let ticket = room.ticket;
        // The timer thread comes straight back for a long job's next slice, and must not starve callers of the lock.
        if self.gives_way {
            ArcMutexGuard::unlock_fair(self.room)
        } else {
            drop(self.room)
        }
        answered.into_iter().for_each(|(sender, reply)| _ = sender.send((reply, ticket)));
        ticket
    }
}
