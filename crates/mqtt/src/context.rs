//! What all sessions share: the space that stores them, the round that is open, and the budget of memory.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use tupled_engine::Space;
use tupled_model::codec::Decoder;
use tupled_model::time::Time;
use tupled_server::Login;

use crate::config::Config;
use crate::outbox::{Outbox, Round};

/// A queue that holds less than this always has room, so that others' backlogs cannot starve a prompt client.
const SMALL_QUEUE: usize = 64 << 10;

/// The kinds of record, which are the top byte of a metadata number. Links use those from 10 on.
#[derive(Clone, Copy)]
pub(crate) enum Record {
    Session = 1,
    Subscription = 2,
    Message = 3,
    Delivery = 4,
    /// The id of a QoS 2 message that a client has yet to release.
    Receipt = 5,
    Replay = 6,
    EarlyTopic = 7,
}

impl Record {
    const NUMBER: u64 = (1 << 56) - 1;

    fn key(self, number: u64) -> u64 {
        (self as u64) << 56 | number
    }

    /// In order of number.
    pub fn all(self, space: &Space) -> impl Iterator<Item = (u64, Decoder<'_>)> {
        let values = space.metadata_in(self.key(0)..=self.key(Record::NUMBER));
        values.map(|(key, value)| (key & Record::NUMBER, Decoder(value)))
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Figures {
    pub clients: u64,
    pub sessions: u64,
    pub queued: u64,
    pub received: u64,
    pub sent: u64,
    pub dropped: u64,
    pub refused: u64,
}

pub(crate) struct Common {
    pub config: Arc<Config>,
    pub tokens: Login,
    pub figures: Figures,
    /// The number of the newest record.
    pub last_number: u64,
    /// How many stored deliveries refer to each stored message.
    pub references: HashMap<u64, u32>,
    /// The round that a change made now belongs to.
    pub round: Round,
    /// Those who wait for it.
    pub waiting: Vec<Arc<Outbox>>,
    /// The bytes published in it.
    pub published: usize,
    /// The memory of all queues, and that of sessions, subscriptions and retained topics.
    pub queue_bytes: usize,
    pub other_bytes: usize,
    pub backlog: Arc<AtomicUsize>,
    /// For all queues and outboxes together.
    budget: usize,
    scratch: Vec<u8>,
}

impl Common {
    pub fn new(config: Arc<Config>, tokens: Login, max_memory: usize) -> Common {
        Common {
            config,
            tokens,
            figures: Figures::default(),
            last_number: 0,
            references: HashMap::default(),
            round: 1,
            waiting: Vec::new(),
            published: 0,
            queue_bytes: 0,
            other_bytes: 0,
            backlog: Arc::default(),
            budget: max_memory / 8,
            scratch: Vec::new(),
        }
    }

    pub fn waiting_bytes(&self) -> usize {
        self.queue_bytes + self.backlog.load(Relaxed)
    }
}

/// One hold of the space's lock.
pub(crate) struct Context<'a> {
    pub space: &'a mut Space,
    pub common: &'a mut Common,
    pub now: Time,
    /// Roughly the bytes that have been handled, by which a long run of packets is cut into turns.
    pub work: usize,
}

impl Context<'_> {
    /// What a packet that depends on the changes so far must wait for.
    pub fn round(&self) -> Round {
        if self.space.keeps_data() { self.common.round } else { 0 }
    }

    /// Whether a queue that holds this much may take another message.
    #[inline]
    pub fn has_room(&self, messages: usize, bytes: usize) -> bool {
        let Common { config, budget, .. } = &*self.common;
        messages < config.queue
            && bytes < config.queue_bytes
            && (bytes < SMALL_QUEUE || self.common.waiting_bytes() < *budget)
    }

    /// Counts a message that found no room. `has_warned` keeps the log to a line for each overflow.
    pub fn note_drop(&mut self, name: &str, has_warned: &mut bool) {
        self.common.figures.dropped += 1;
        if !std::mem::replace(has_warned, true) {
            let name = tupled_model::error::clip(name);
            tracing::warn!("the MQTT queue of {name:?} is full, so its new messages are dropped; see --mqtt-queue");
        }
    }

    /// Stores a record under `number`, which is first given a value if it is zero.
    pub fn save(&mut self, kind: Record, number: &mut u64, write: impl FnOnce(&mut Vec<u8>)) {
        let Common { last_number, scratch, .. } = self.common;
        if *number == 0 {
            *last_number += 1;
            *number = *last_number;
        }
        write(scratch);
        self.space.set_metadata(kind.key(*number), Some(scratch));
        scratch.clear();
        scratch.shrink_to(SMALL_QUEUE);
    }

    /// A number of zero means that there is no record.
    pub fn erase(&mut self, kind: Record, number: u64) {
        if number != 0 {
            self.space.set_metadata(kind.key(number), None);
        }
    }
}
