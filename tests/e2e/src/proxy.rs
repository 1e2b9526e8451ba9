//! A TCP proxy that cuts, delays and stalls connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tupled::Space;

use crate::patience::PATIENCE;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Requests,
    Replies,
    Both,
}

/// Connections are numbered from 0 as they arrive, so a bound names all that were open at some moment.
#[derive(Clone, Copy, Default)]
struct Faults {
    cut_below: u64,
    requests_stalled_below: u64,
    replies_stalled_below: u64,
    cut_chance: f64,
    longest_delay: Duration,
}

struct Shared {
    faults: watch::Sender<Faults>,
    accepted: AtomicU64,
    random_cuts: AtomicU64,
}

/// Dropping it cuts every connection.
pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl Proxy {
    pub async fn to(target: SocketAddr) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let faults = watch::Sender::new(Faults::default());
        let shared = Arc::new(Shared { faults, accepted: AtomicU64::new(0), random_cuts: AtomicU64::new(0) });
        Proxy { address, shared: shared.clone(), task: tokio::spawn(accept(listener, target, shared)) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// It names no space.
    pub fn url(&self) -> String {
        format!("tupled://{}", self.address)
    }

    /// A client of the space `main`, patient enough to sit out a restart.
    pub async fn connect(&self) -> Space {
        Space::builder(self.url()).timeout(PATIENCE).connect().await.unwrap()
    }

    /// Closes the open connections, and discards what they were holding back.
    pub fn cut(&self) {
        self.shared.faults.send_modify(|faults| faults.cut_below = faults.cut_below.max(self.connections()));
    }

    /// Closes open and new connections until [`heal`](Proxy::heal).
    pub fn refuse(&self) {
        self.shared.faults.send_modify(|faults| faults.cut_below = u64::MAX);
    }

    /// The open connections pass on nothing in this direction, not even a close. New ones work.
    pub fn stall(&self, direction: Direction) {
        self.stall_below(direction, self.connections());
    }

    /// Stalls open and new connections until [`heal`](Proxy::heal).
    pub fn partition(&self, direction: Direction) {
        self.stall_below(direction, u64::MAX);
    }

    /// Each piece of data has this chance of ending its connection, with part of it passed on.
    pub fn cut_at_random(&self, chance: f64) {
        self.shared.faults.send_modify(|faults| faults.cut_chance = chance);
    }

    /// Holds each piece of data for up to this long.
    pub fn delay(&self, longest: Duration) {
        self.shared.faults.send_modify(|faults| faults.longest_delay = longest);
    }

    /// Ends every fault, and delivers what was held back. Connections that were cut stay cut.
    pub fn heal(&self) {
        self.shared.faults.send_modify(|faults| {
            *faults = Faults { cut_below: faults.cut_below.min(self.connections()), ..Faults::default() };
        });
    }

    /// How many it has accepted.
    pub fn connections(&self) -> u64 {
        self.shared.accepted.load(SeqCst)
    }

    pub fn random_cuts(&self) -> u64 {
        self.shared.random_cuts.load(SeqCst)
    }

    fn stall_below(&self, direction: Direction, bound: u64) {
        self.shared.faults.send_modify(|faults| {
            if direction != Direction::Replies {
                faults.requests_stalled_below = bound;
            }
            if direction != Direction::Requests {
                faults.replies_stalled_below = bound;
            }
        });
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(listener: TcpListener, target: SocketAddr, shared: Arc<Shared>) {
    let mut relays = JoinSet::new();
    loop {
        let (client, _) = listener.accept().await.unwrap();
        let number = shared.accepted.fetch_add(1, SeqCst);
        relays.spawn(Relay { shared: shared.clone(), number }.run(client, target));
        while relays.try_join_next().is_some() {}
    }
}

struct Relay {
    shared: Arc<Shared>,
    number: u64,
}

impl Relay {
    async fn run(self, mut client: TcpStream, target: SocketAddr) {
        let Ok(mut server) = TcpStream::connect(target).await else { return };
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        tokio::select! {
            biased;
            () = self.until(|faults| self.number < faults.cut_below) => {}
            () = self.carry(from_client, to_server, |faults| faults.requests_stalled_below, self.number * 2) => {}
            () = self.carry(from_server, to_client, |faults| faults.replies_stalled_below, self.number * 2 + 1) => {}
        }
    }

    async fn until(&self, holds: impl FnMut(&Faults) -> bool) {
        self.shared.faults.subscribe().wait_for(holds).await.expect("the sender is shared");
    }

    async fn carry(&self, mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, stalled: fn(&Faults) -> u64, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut buffer = vec![0; 16 << 10];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let faults = *self.shared.faults.borrow();
            if !faults.longest_delay.is_zero() {
                tokio::time::sleep(faults.longest_delay.mul_f64(random.f64())).await;
            }
            self.until(|faults| self.number >= stalled(faults).max(faults.cut_below)).await;
            if length > 0 && random.f64() < faults.cut_chance {
                self.shared.random_cuts.fetch_add(1, SeqCst);
                let passed = if random.bool() { length } else { random.usize(..length) };
                let _ = to.write_all(&buffer[..passed]).await;
                return;
            }
            if length == 0 || to.write_all(&buffer[..length]).await.is_err() {
                return;
            }
        }
    }
}
