//! Reads and writes a connection's stream for as long as it lasts.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::mpsc;
use tupled_model::error::{Error, refuse};
use tupled_net::frames::{Frames, Reader, Writer};

use crate::connection::{Connection, Terms};
use crate::error::Result;
use crate::site::Site;
use crate::state::State;
use crate::wire::{Frame, malformed};

const HEARTBEAT: Duration = Duration::from_secs(1);

/// A connection that is on the map. Dropping it takes it off.
pub struct Open {
    site: Arc<Site>,
    pub connection: Arc<Connection>,
    queue: mpsc::UnboundedReceiver<Vec<u8>>,
}

impl Site {
    /// The caller holds the state's lock, and advertises afterwards.
    pub fn register(self: &Arc<Self>, state: &mut State, terms: Terms) -> Open {
        let (session, peer) = (terms.session, terms.peer);
        let (connection, queue) =
            Connection::new(terms, state.traffic.entry(peer).or_default().clone(), self.largest_frame());
        let connection = Arc::new(connection);
        state.connections.insert(session, connection.clone());
        state.departing.remove(&peer);
        Open { site: self.clone(), connection, queue }
    }
}

impl Open {
    /// Runs until the connection ends, and says why it did.
    pub async fn run(mut self, Frames { reader, mut writer }: Frames) -> Error {
        // A slow neighbour is cut off by the size of its queue, and a dead one by its silence.
        writer.silence = Duration::MAX;
        let connection = &self.connection;
        let closed = async {
            connection.closed.notified().await;
            tokio::time::sleep(HEARTBEAT).await;
        };
        tokio::select! {
            Err(error) = read(&self.site, connection, reader) => error,
            outcome = write(connection, &mut self.queue, writer) => match outcome {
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

async fn read(site: &Arc<Site>, connection: &Arc<Connection>, mut from: Reader) -> Result {
    loop {
        let (frame, size) = Frame::read(&mut from).await?;
        if !matches!(frame, Frame::Ping(_) | Frame::Pong(_)) {
            connection.traffic.messages_in.fetch_add(1, Relaxed);
            connection.traffic.bytes_in.fetch_add(size as u64, Relaxed);
        }
        match frame {
            Frame::Ping(sent) => connection.enqueue(Frame::Pong(sent).encode()),
            Frame::Pong(sent) => connection.round_trip.store(connection.clock().saturating_sub(sent).max(1), Relaxed),
            Frame::News(news) => site.learn(&mut site.state.lock(), &news, connection),
            Frame::Gaps(sites) => site.tell(&site.state.lock(), connection, |advert| sites.contains(&advert.site)),
            Frame::Routed(envelope) => site.receive(connection, envelope)?,
            Frame::Bye => {
                if !connection.dialled {
                    site.durably(|space| site.forget_guest(space, connection.peer)).await?;
                }
                return Err(refuse!(TryAgain, "the other side has removed the link"));
            }
            Frame::Hello { .. } | Frame::Welcome { .. } | Frame::Unwelcome(_) | Frame::Ready(_) => {
                return Err(malformed());
            }
        }
        // Many frames can come from one read, and a flood of them must not keep the thread.
        tokio::task::coop::consume_budget().await;
    }
}

async fn write(
    connection: &Connection,
    queue: &mut mpsc::UnboundedReceiver<Vec<u8>>,
    mut to: Writer,
) -> std::io::Result<()> {
    let mut heartbeat = tokio::time::interval(HEARTBEAT);
    heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            biased;
            frame = queue.recv() => {
                let Some(frame) = frame.filter(|frame| !frame.is_empty()) else { return to.close().await };
                to.push(&frame)?;
                _ = connection.queued.fetch_update(Relaxed, Relaxed, |queued| Some(queued.saturating_sub(frame.len())));
            }
            _ = heartbeat.tick() => to.push(&Frame::Ping(connection.clock()).encode())?,
        }
        if queue.is_empty() || to.is_full() {
            to.flush().await?;
        }
    }
}
