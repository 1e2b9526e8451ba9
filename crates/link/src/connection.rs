//! One open connection between neighbours. Sending never waits, so a slow neighbour stalls nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};

use crate::metadata::SiteId;
use crate::permit::Permit;
use crate::wire::Frame;

const MOST_NEWS_BYTES: usize = 256 << 10;

/// Totals for one neighbour since the server started. Heartbeats are left out.
#[derive(Default)]
pub struct Traffic {
    pub messages_out: AtomicU64,
    pub messages_in: AtomicU64,
    pub bytes_out: AtomicU64,
    pub bytes_in: AtomicU64,
    pub entries_out: AtomicU64,
    pub entries_in: AtomicU64,
}

pub struct Connection {
    pub session: u64,
    pub peer: SiteId,
    /// The link's name at the end that dialled.
    pub link: String,
    pub dialled: bool,
    pub permit: Permit,
    /// The other side may have links made here: we chose to dial it, or its token is an admin's.
    pub trusted: bool,
    pub traffic: Arc<Traffic>,
    /// In microseconds; 0 until measured.
    pub round_trip: AtomicU64,
    pub queued: AtomicUsize,
    pub largest: usize,
    /// An empty frame ends the connection.
    queue: mpsc::UnboundedSender<Vec<u8>>,
    /// Encoded updates to the map that have yet to be sent.
    news: Mutex<Vec<u8>>,
    closing: AtomicBool,
    pub closed: Notify,
    opened: Instant,
}

pub struct Terms {
    pub session: u64,
    pub peer: SiteId,
    pub link: String,
    pub dialled: bool,
    pub permit: Permit,
    pub trusted: bool,
}

impl Connection {
    /// Also gives the frames that are to be written.
    pub fn new(terms: Terms, traffic: Arc<Traffic>, largest: usize) -> (Connection, mpsc::UnboundedReceiver<Vec<u8>>) {
        let Terms { session, peer, link, dialled, permit, trusted } = terms;
        let (sender, queue) = mpsc::unbounded_channel();
        let connection = Connection {
            session,
            peer,
            link,
            dialled,
            permit,
            trusted,
            traffic,
            round_trip: AtomicU64::new(0),
            queued: AtomicUsize::new(0),
            largest,
            queue: sender,
            news: Mutex::default(),
            closing: AtomicBool::new(false),
            closed: Notify::new(),
            opened: Instant::now(),
        };
        (connection, queue)
    }

    pub fn send(&self, frame: Vec<u8>) {
        self.traffic.messages_out.fetch_add(1, Relaxed);
        self.traffic.bytes_out.fetch_add(frame.len() as u64, Relaxed);
        self.enqueue(frame);
    }

    pub fn add_news(&self, update: &[u8]) {
        let mut news = self.news.lock();
        news.extend_from_slice(update);
        if news.len() > MOST_NEWS_BYTES {
            drop(news);
            self.send_news();
        }
    }

    /// Says whether there was any.
    pub fn send_news(&self) -> bool {
        // Held until the frame is queued, so that the next cannot overtake it.
        let mut news = self.news.lock();
        let any = !news.is_empty();
        if any {
            self.send(Frame::News(std::mem::take(&mut *news).into()).encode());
        }
        any
    }

    pub fn enqueue(&self, frame: Vec<u8>) {
        if self.is_closing() {
            return;
        }
        if self.queued.fetch_add(frame.len(), Relaxed) > self.largest {
            // Dropping only this frame would leave both ends waiting; a break makes them ask again.
            return self.close(false);
        }
        _ = self.queue.send(frame);
    }

    pub fn is_closing(&self) -> bool {
        self.closing.load(Relaxed)
    }

    /// What is queued still gets a moment to go. `for_good` tells the other side not to expect us back.
    pub fn close(&self, for_good: bool) {
        if !self.closing.swap(true, Relaxed) {
            for frame in for_good.then(|| Frame::Bye.encode()).into_iter().chain([Vec::new()]) {
                _ = self.queue.send(frame);
            }
            self.closed.notify_one();
        }
    }

    pub fn clock(&self) -> u64 {
        self.opened.elapsed().as_micros() as u64
    }
}
