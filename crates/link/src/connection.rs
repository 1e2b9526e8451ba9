//! One open connection between neighbours. Sending never waits, so a slow neighbour stalls nobody.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use tokio::io::{AsyncWriteExt, BufReader, BufWriter, ReadHalf, WriteHalf};
use tokio::sync::{Notify, mpsc};
use tupled_model::error::Error;

use crate::metadata::SiteId;
use crate::permit::Permit;
use crate::site::Site;
use crate::wire::{Frame, malformed};
use crate::{Result, Stream, refuse};

const HEARTBEAT: Duration = Duration::from_secs(1);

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
    largest: usize,
    /// An empty frame ends the connection.
    queue: mpsc::UnboundedSender<Vec<u8>>,
    closing: AtomicBool,
    closed: Notify,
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

/// A connection that is on the map. Dropping it takes it off.
pub struct Open {
    site: Arc<Site>,
    pub connection: Arc<Connection>,
    queue: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl Connection {
    pub fn send(&self, frame: Vec<u8>) {
        self.traffic.messages_out.fetch_add(1, Relaxed);
        self.traffic.bytes_out.fetch_add(frame.len() as u64, Relaxed);
        self.enqueue(frame);
    }

    fn enqueue(&self, frame: Vec<u8>) {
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

    fn clock(&self) -> u64 {
        self.opened.elapsed().as_micros() as u64
    }
}

impl Site {
    /// An entry or a page of any size that this server allows fits in it.
    pub fn largest_frame(&self) -> usize {
        self.hub.limits().request.max(64 << 20).saturating_add(24 << 20)
    }

    /// The caller holds the state's lock, and advertises afterwards.
    pub fn register(self: &Arc<Self>, state: &mut crate::site::State, terms: Terms) -> Open {
        let Terms { session, peer, link, dialled, permit, trusted } = terms;
        let (sender, queue) = mpsc::unbounded_channel();
        let connection = Arc::new(Connection {
            session,
            peer,
            link,
            dialled,
            permit,
            trusted,
            traffic: state.traffic.entry(peer).or_default().clone(),
            round_trip: AtomicU64::new(0),
            queued: AtomicUsize::new(0),
            largest: self.largest_frame(),
            queue: sender,
            closing: AtomicBool::new(false),
            closed: Notify::new(),
            opened: Instant::now(),
        });
        state.connections.insert(session, connection.clone());
        state.departing.remove(&peer);
        Open { site: self.clone(), connection, queue }
    }
}

impl Open {
    /// Runs until the connection ends, and says why it did.
    pub async fn run(mut self, stream: Stream) -> Error {
        let (reader, writer) = tokio::io::split(stream);
        let connection = &self.connection;
        let closed = async {
            connection.closed.notified().await;
            tokio::time::sleep(HEARTBEAT).await;
        };
        tokio::select! {
            Err(error) = read(&self.site, connection, BufReader::with_capacity(64 << 10, reader)) => error,
            outcome = write(connection, &mut self.queue, BufWriter::new(writer)) => match outcome {
                Ok(()) => refuse!(TryAgain, "this side closed the connection"),
                Err(cause) => refuse!(TryAgain, "the connection broke: {cause}"),
            },
            () = closed => refuse!(TryAgain, "the other side does not read what it is sent"),
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut state = self.site.state.lock();
        state.connections.remove(&self.connection.session);
        self.site.advertise(&mut state);
    }
}

async fn read(site: &Arc<Site>, connection: &Arc<Connection>, mut from: BufReader<ReadHalf<Stream>>) -> Result {
    loop {
        let (frame, size) = Frame::read(&mut from, connection.largest).await?;
        if !matches!(frame, Frame::Ping(_) | Frame::Pong(_)) {
            connection.traffic.messages_in.fetch_add(1, Relaxed);
            connection.traffic.bytes_in.fetch_add(size as u64, Relaxed);
        }
        match frame {
            Frame::Ping(sent) => connection.enqueue(Frame::Pong(sent).encode()),
            Frame::Pong(sent) => connection.round_trip.store(connection.clock().saturating_sub(sent).max(1), Relaxed),
            Frame::Adverts(adverts) | Frame::Ready(adverts) => site.learn(adverts, connection),
            Frame::Routed(envelope) => site.receive(connection, envelope)?,
            Frame::Bye => {
                if !connection.dialled {
                    site.durably(|space| site.forget_guest(space, connection.peer)).await?;
                }
                return Err(refuse!(TryAgain, "the other side has removed the link"));
            }
            Frame::Hello { .. } | Frame::Welcome { .. } | Frame::Unwelcome(_) => return Err(malformed()),
        }
        // Many frames can come from one read, and a flood of them must not keep the thread.
        tokio::task::coop::consume_budget().await;
    }
}

async fn write(
    connection: &Connection,
    queue: &mut mpsc::UnboundedReceiver<Vec<u8>>,
    mut to: BufWriter<WriteHalf<Stream>>,
) -> std::io::Result<()> {
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            frame = queue.recv() => {
                let Some(frame) = frame.filter(|frame| !frame.is_empty()) else { return to.shutdown().await };
                to.write_all(&frame).await?;
                _ = connection.queued.fetch_update(Relaxed, Relaxed, |queued| Some(queued.saturating_sub(frame.len())));
            }
            _ = heartbeat.tick() => to.write_all(&Frame::Ping(connection.clock()).encode()).await?,
        }
        if queue.is_empty() {
            to.flush().await?;
        }
    }
}
