//! Finds a space's room by name, makes one on first use, and goes through them all.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::RwLock;
use tupled_engine::access::{Access, Right};
use tupled_engine::error::Error;
use tupled_engine::json::Object;
use tupled_engine::space::Space;
use tupled_engine::time::Now;
use tupled_journal::{Replay, Ticket};

use crate::Hub;
use crate::hub::{seed, stopping};
use crate::room::{Door, Room, Visit};

pub(crate) struct Rooms {
    /// Never wait for a room's lock while holding this one.
    doors: RwLock<HashMap<Box<str>, Door>>,
    /// The latest ticket of any evicted room: that a space is empty may depend on it.
    evicted: AtomicU64,
}

impl Rooms {
    pub fn new(spaces: HashMap<Box<str>, Space>) -> Rooms {
        let doors = spaces.into_iter().map(|(name, space)| (name, Room::new(space, Ticket::default())));
        Rooms { doors: RwLock::new(doors.collect()), evicted: AtomicU64::new(0) }
    }
}

impl Hub {
    /// The spaces that are in memory, sorted.
    pub fn space_names(&self) -> Vec<Box<str>> {
        let mut names: Vec<_> = self.shared.rooms.doors.read().keys().cloned().collect();
        names.sort_unstable();
        names
    }

    /// Gives `out` every space as a checkpoint, for a server that has no journal to back up.
    /// It stops at the first record that `out` refuses, and leaves `out` to say why.
    pub fn backup(&self, out: &mut dyn Replay) -> Now {
        for door in self.doors() {
            let room = door.lock();
            let Some((name, snapshot)) =
                (!room.space.is_blank()).then(|| (room.space.name().to_owned(), room.space.snapshot()))
            else {
                continue;
            };
            drop(room);
            if snapshot.records(|record| out.checkpoint(&name, record)).is_err() {
                break;
            }
        }
        self.now()
    }

    pub(crate) fn list_spaces(&self, access: &Access, out: &mut Vec<u8>) -> Result<Ticket, Error> {
        access.require(Right::Read)?;
        let mut ticket = Ticket(self.shared.rooms.evicted.load(Ordering::SeqCst));
        let mut sizes = Vec::new();
        for door in self.doors() {
            let room = door.lock();
            ticket = ticket.max(room.ticket);
            let size = room.space.size_for(access).filter(|_| access.covers_space(room.space.name()));
            sizes.extend(size.map(|size| (room.space.name().to_owned(), size)));
        }
        if self.is_stopped() {
            return Err(stopping());
        }
        sizes.sort_unstable();
        Object::new(out).array("spaces", sizes, |(name, (entries, bytes)), out| {
            Object::new(out).string("name", &name).integer("entries", entries).integer("bytes", bytes);
        });
        Ok(ticket)
    }

    pub(crate) fn doors(&self) -> Vec<Door> {
        self.shared.rooms.doors.read().values().cloned().collect()
    }

    /// `None` if the room has been evicted or the hub has stopped.
    #[inline]
    pub(crate) fn enter(&self, door: &Door) -> Option<Visit<'_>> {
        Visit::enter(self, door).filter(|_| !self.is_stopped())
    }

    pub(crate) fn visit(&self, name: &str) -> Result<Visit<'_>, Error> {
        while !self.is_stopped() {
            let known = self.shared.rooms.doors.read().get(name).cloned();
            let door = known.unwrap_or_else(|| {
                let create = || {
                    let space = Space::new(name, *self.limits(), self.now(), seed(), self.shared.journal.is_some());
                    Room::new(
                        space.sharing(self.shared.shares.clone()),
                        Ticket(self.shared.rooms.evicted.load(Ordering::SeqCst)),
                    )
                };
                self.shared.rooms.doors.write().entry(name.into()).or_insert_with(create).clone()
            });
            if let Some(visit) = self.enter(&door) {
                return Ok(visit);
            }
        }
        Err(stopping())
    }

    pub(crate) fn evict(&self, room: &mut Room) {
        room.evicted = true;
        self.shared.memory.change(room.weight, 0);
        self.shared.rooms.evicted.fetch_max(room.ticket.0, Ordering::SeqCst);
        self.shared.rooms.doors.write().remove(room.space.name());
    }
}
